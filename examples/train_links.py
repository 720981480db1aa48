"""Predict links in an undirected graph, with each batch's own links hidden from the model.

python examples/train_links.py                   # a generated graph
python examples/train_links.py --data cora.npz   # edge_index with both directions, x
"""

import argparse
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn
from tqdm import tqdm
from train_sage import Sage, generated_graph, read, roc_auc

import featurecache as fc


def train_and_test(
    model: nn.Module,
    score: Callable[[fc.Batch], torch.Tensor],
    train: fc.DataLoader,
    test: fc.DataLoader,
    steps: int,
) -> None:
    """Fit the scores of the pairs to their labels, and print how well they rank the test links."""
    optimizer = torch.optim.Adam(model.to(train.device).parameters(), lr=0.005)
    epochs = -(-steps // len(train))
    for batch in tqdm((b for _ in range(epochs) for b in train), total=epochs * len(train), unit="batch"):
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(score(batch), batch.links.labels).backward()
        optimizer.step()

    model.eval()
    with torch.no_grad():
        results = [(score(batch), batch.links.labels) for batch in test]
    print(f"test ROC AUC: {roc_auc(*map(torch.cat, zip(*results, strict=True))):.1f}%")
    print(f"miss rate: {train.stats.miss_rate:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", metavar="FILE.npz")
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()

    torch.manual_seed(0)
    data = read(parser, args.data, "edge_index", "x") if args.data else generated_graph(8000)
    edges, x = data["edge_index"], data["x"]
    links = edges[:, edges[0] < edges[1]].unique(dim=1)
    held_out = torch.rand(links.shape[1]) < 0.1
    known = torch.cat([links[:, ~held_out], links[:, ~held_out].flip(0)], dim=1)

    graph, sampler = fc.Graph.from_edges(known, len(x)), fc.NeighborSampler([10, 5])
    shared = {"features": {"x": x}, "batch_size": 512, "cache": "20%"}
    train = fc.DataLoader(graph, fc.Links(known, negatives=fc.Negatives()), sampler, shuffle=True, **shared)
    unseen = fc.Links(links[:, held_out], negatives=fc.Negatives(strict=True))
    test = fc.DataLoader(graph, unseen, sampler, **shared)
    model = Sage(x.shape[1], 128, 64, layers=2, dropout=0.5)

    def score(batch: fc.Batch) -> torch.Tensor:
        sources, targets = model(batch)[batch.links.pairs]
        return (sources * targets).sum(1)

    train_and_test(model, score, train, test, args.steps)


if __name__ == "__main__":
    main()

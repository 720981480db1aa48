"""Classify the nodes of one type in a typed graph.

python examples/train_typed.py                   # a generated graph
python examples/train_typed.py --data imdb.npz   # x__TYPE, edge_index__SRC__NAME__DST, y__TYPE, masks
"""

import argparse
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn
from tqdm import trange
from train_sage import read

import featurecache as fc


class TypedSage(nn.Module):
    """A node adds up its own row and, for each relation, the mean of its neighbours'."""

    def __init__(self, graph: fc.Graph, inputs: dict[str, int], widths: list[int]) -> None:
        super().__init__()
        self.embed = nn.ModuleDict({kind: nn.Linear(width, widths[0]) for kind, width in inputs.items()})
        names = [*inputs, *("__".join(relation.name) for relation in graph.relations)]
        self.layers = nn.ModuleList(
            nn.ModuleDict({name: nn.Linear(*pair) for name in names}) for pair in pairwise(widths)
        )

    def forward(self, batch: fc.Batch) -> dict[str, torch.Tensor]:
        h = {kind: self.embed[kind](x) for kind, x in batch.features["x"].items()}
        for layer, blocks in zip(self.layers, batch.blocks, strict=True):
            h, out = {kind: F.dropout(rows.relu(), 0.5, self.training) for kind, rows in h.items()}, {}
            for (src, name, dst), block in blocks.items():
                if dst not in out:
                    out[dst] = layer[dst](h[dst][: block.num_dst])
                mean = F.embedding_bag(block.indices, h[src], block.indptr, include_last_offset=True)
                out[dst] = out[dst] + layer[f"{src}__{name}__{dst}"](mean)
            h = out
        return h


def generated_graph(papers: int = 6000, authors: int = 2000, classes: int = 5) -> dict[str, torch.Tensor]:
    """Most of a paper's authors work in its field, and features of two widths hint at the field."""
    y, fields = torch.arange(papers) % classes, torch.arange(authors) % classes
    paper = torch.arange(papers).repeat(4)
    strays = (torch.rand(len(paper)) < 0.2) * torch.randint(classes, paper.shape)
    author = torch.randint(authors // classes, paper.shape) * classes + (y[paper] + strays) % classes
    part = torch.rand(papers)
    return {
        "x__paper": torch.randn(papers, 32) + 0.2 * torch.randn(classes, 32)[y],
        "x__author": torch.randn(authors, 8) + 0.5 * torch.randn(classes, 8)[fields],
        "edge_index__author__writes__paper": torch.stack([author, paper]),
        "edge_index__paper__by__author": torch.stack([paper, author]),
        "y__paper": y,
        "train_mask__paper": part < 0.3,
        "test_mask__paper": part >= 0.7,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", metavar="FILE.npz")
    parser.add_argument("--epochs", type=int, default=15)
    args = parser.parse_args()

    torch.manual_seed(0)
    data = read(parser, args.data) if args.data else generated_graph()
    parts = {tuple(key.split("__")): value for key, value in data.items()}
    x, y = ({key[1]: value for key, value in parts.items() if key[0] == n and key[1:]} for n in "xy")
    if len(y) != 1:
        parser.error(f"{args.data} must have labels y__TYPE for one node type")
    (target,) = y
    edges = {key[1:]: value for key, value in parts.items() if key[0] == "edge_index"}

    graph = fc.Graph.from_edges(edges, {kind: len(rows) for kind, rows in x.items()})
    shared = {"features": {"x": x}, "labels": {"y": y}, "batch_size": 256, "cache": "20%"}
    train, test = (
        fc.DataLoader(
            graph, {target: parts[mask, target]}, fc.NeighborSampler([k, k]), shuffle=True, **shared
        )
        for mask, k in (("train_mask", 10), ("test_mask", -1))
    )
    inputs = {kind: rows.shape[1] for kind, rows in x.items()}
    model = TypedSage(graph, inputs, [64, 64, int(y[target].max()) + 1]).to(train.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=0.001)
    for _ in trange(args.epochs, unit="epoch"):
        for batch in train:
            optimizer.zero_grad()
            F.cross_entropy(model(batch)[target], batch.labels["y"][target]).backward()
            optimizer.step()

    model.eval()
    with torch.no_grad():
        right = torch.cat([model(batch)[target].argmax(1) == batch.labels["y"][target] for batch in test])
    print(f"test accuracy: {right.float().mean():.1%}")
    for kind, counts in train.stats.types.items():
        print(f"miss rate of {kind}: {counts.miss_rate:.1%}")


if __name__ == "__main__":
    main()

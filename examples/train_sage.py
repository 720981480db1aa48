"""Train a compiled GraphSAGE on padded batches whose features come through the cache.

python examples/train_sage.py                   # a generated graph
python examples/train_sage.py --data cora.npz   # edge_index, x, y, train_mask, val_mask, test_mask
"""

import argparse
import copy
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from tqdm import tqdm

import featurecache as fc

ARRAYS = ("edge_index", "x", "y", "train_mask", "val_mask", "test_mask")


class Sage(nn.Module):
    def __init__(self, inputs: int, hidden: int, classes: int, layers: int, dropout: float) -> None:
        super().__init__()
        widths = list(pairwise([inputs, *[hidden] * (layers - 1), classes]))
        self.own = nn.ModuleList(nn.Linear(*pair) for pair in widths)
        self.neighbors = nn.ModuleList(nn.Linear(*pair, bias=False) for pair in widths)
        self.dropout = nn.Dropout(dropout)

    def forward(self, batch: fc.Batch) -> torch.Tensor:
        h = batch.features["x"]
        for layer, block in enumerate(batch.blocks):
            if layer > 0:
                h = self.dropout(h.relu())
            mean = F.embedding_bag(block.indices, h, block.indptr, mode="mean", include_last_offset=True)
            h = self.own[layer](h[: block.num_dst]) + self.neighbors[layer](mean)
        return h

    def loss(self, batch: fc.Batch) -> torch.Tensor:
        # Padding seeds get the label that cross_entropy ignores.
        return F.cross_entropy(self(batch), batch.labels["y"].masked_fill(~batch.seed_mask, -100))


def generated_graph(nodes: int = 50_000, classes: int = 8, width: int = 64) -> dict[str, torch.Tensor]:
    """Most edges join nodes of one class, and a node's own features only hint at it."""
    y = torch.arange(nodes) % classes
    popularity = torch.empty(nodes // classes).log_normal_(0, 1.25)
    u, v = torch.multinomial(popularity, 10 * nodes, replacement=True).view(2, -1) * classes
    kind = torch.randint(classes, u.shape)
    u, v = u + kind, v + torch.where(torch.rand(u.shape) < 0.7, kind, torch.randint(classes, u.shape))
    part = torch.rand(nodes)
    return {
        "edge_index": torch.stack([torch.cat([u, v]), torch.cat([v, u])]),
        "x": torch.randn(nodes, width) + 0.2 * torch.randn(classes, width)[y],
        "y": y,
        "train_mask": part < 0.3,
        "val_mask": (part >= 0.3) & (part < 0.35),
        "test_mask": part >= 0.9,
    }


def roc_auc(scores: torch.Tensor, y: torch.Tensor) -> float:
    """In percent."""
    negatives, positives = scores[y == 0].sort().values, scores[y == 1]
    beaten = sum(torch.searchsorted(negatives, positives, right=side) for side in (False, True)) / 2
    return 100 * beaten.mean().item() / len(negatives)


def read(parser: argparse.ArgumentParser, path: str, *names: str) -> dict[str, torch.Tensor]:
    """The arrays of an .npz file, which must have these."""
    with np.load(path) as file:
        if missing := [name for name in names if name not in file]:
            parser.error(f"{path} has no {', '.join(missing)}")
        return {name: torch.from_numpy(file[name]) for name in file}


def labelled_graph(description: str, nodes: int = 20_000) -> dict[str, torch.Tensor]:
    """For the other examples: the graph that `--data` names, or a generated one."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", metavar="FILE.npz")
    path = parser.parse_args().data
    torch.manual_seed(0)
    return read(parser, path, *ARRAYS) if path else generated_graph(nodes)


@torch.no_grad()
def evaluate(model: Sage, loader: fc.DataLoader) -> dict[str, float]:
    """Accuracy, and before it ROC AUC if there are two classes, in percent."""
    model.eval()
    outputs = [(model(batch).cpu(), batch.labels["y"].cpu()) for batch in loader]
    logits, y = (torch.cat(parts) for parts in zip(*outputs, strict=True))
    scores = {}
    if logits.shape[1] == 2:
        margin = logits[:, 1] - logits[:, 0]
        scores["ROC AUC"] = roc_auc(margin, y)
    return scores | {"accuracy": 100 * (logits.argmax(1) == y).float().mean().item()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", metavar="FILE.npz")
    parser.add_argument("--epochs", type=int, help="default: enough for 300 steps")
    parser.add_argument("--batch-size", type=int, default=512)
    parser.add_argument("--fanouts", type=int, nargs="+", default=[15, 10])
    parser.add_argument("--labor", type=int, metavar="N", help="sample by LABOR with this batch dependency")
    parser.add_argument("--cache", default="20%", help="a share, a size such as 4GiB, or auto")
    parser.add_argument("--device")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    data = read(parser, args.data, *ARRAYS) if args.data else generated_graph()
    if (data["x"] != data["x"].round()).any():  # measurements are standardised, and word counts are not
        data["x"] = (data["x"] - data["x"].mean(0)) / data["x"].std(0).clamp(min=1e-6)

    graph = fc.Graph.from_edges(data["edge_index"], num_nodes=len(data["x"]))
    shared = {
        "features": {"x": data["x"]},
        "labels": {"y": data["y"]},
        "batch_size": args.batch_size,
        "cache": args.cache,
        "device": args.device,
    }
    sampler = fc.NeighborSampler(args.fanouts)
    if args.labor:
        sampler = fc.LaborSampler(args.fanouts, batch_dependency=args.labor)
    wider = fc.NeighborSampler([max(3 * k, -1) for k in args.fanouts])
    train = fc.DataLoader(graph, data["train_mask"], sampler, shuffle=True, buckets=True, **shared)
    validation, test = (
        fc.DataLoader(graph, data[mask], wider, **shared) for mask in ("val_mask", "test_mask")
    )

    classes = int(data["y"].max()) + 1
    model = Sage(data["x"].shape[1], 128, classes, len(args.fanouts), dropout=0.5).to(train.device)
    decay = 1 / int(data["train_mask"].sum())  # the fewer the labels, the stronger the prior
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay)
    compiled_loss = fc.compile(model.loss, fullgraph=True)

    epochs = args.epochs or -(-300 // len(train))
    best, best_weights = -1.0, None
    with tqdm(total=epochs * len(train), desc="training (the first step compiles)", unit="batch") as bar:
        for _ in range(epochs):
            model.train()
            for batch in train:
                optimizer.zero_grad()
                compiled_loss(batch).backward()
                optimizer.step()
                bar.update()
            score = next(iter(evaluate(model, validation).values()))
            if score > best:
                best, best_weights = score, copy.deepcopy(model.state_dict())
            bar.set_postfix(validation=f"{score:.1f}", miss_rate=f"{train.stats.miss_rate:.2f}")

    model.load_state_dict(best_weights)
    print(train)
    for name, score in evaluate(model, test).items():
        print(f"test {name}: {score:.1f}%")
    print(f"miss rate: {train.stats.miss_rate:.1%}")
    print(f"compiles: {sum(1 + variant.recompiles for variant in compiled_loss.variants)}")


if __name__ == "__main__":
    main()

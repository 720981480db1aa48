"""Predict who sends a message to whom, from each node's most recent contacts before that moment.

python examples/train_temporal.py                         # generated messages
python examples/train_temporal.py --data collegemsg.npz   # edge_index, edge_time
"""

import argparse

import torch
import torch.nn.functional as F
from torch import nn
from train_links import train_and_test
from train_sage import read

import featurecache as fc


class Recency(nn.Module):
    """Describes a node by whom it has been in touch with, and how long ago."""

    def __init__(self, hidden: int = 64) -> None:
        super().__init__()
        self.message = nn.Sequential(nn.Linear(1, hidden), nn.ReLU(), nn.Linear(hidden, hidden + 1))
        self.head = nn.Sequential(nn.Linear(2 * hidden + 2, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, batch: fc.Batch) -> torch.Tensor:
        (block,), x = batch.blocks, batch.features["x"]
        sources, seeds = block.edge_index
        ages = batch.seed_times[seeds] - block.features["time"]
        messages = self.message(ages.float().log1p()[:, None] / 5 - 2)
        activity = x.new_zeros(block.num_dst, messages.shape[1] - 1).index_add(0, seeds, messages[:, 1:]) / 10
        contacts = x.new_zeros(block.num_dst, x.shape[1]).index_add(0, seeds, x[sources] * messages[:, :1])
        u, v = batch.links.pairs
        familiar = [(contacts[a] * x[b]).sum(1, keepdim=True) for a, b in ((u, v), (v, u))]
        return self.head(torch.cat([activity[u], activity[v], *familiar], dim=1)).squeeze(1)


def generated_messages(nodes: int = 2000, count: int = 40_000) -> dict[str, torch.Tensor]:
    """Conversations: bursts of messages between two people."""
    pairs = torch.randint(nodes, (2, count // 8)).repeat(1, 8)
    times = torch.randint(10**7, (count // 8,)).repeat(8) + torch.randint(10**4, (count,))
    return {"edge_index": torch.where(torch.rand(count) < 0.5, pairs, pairs.flip(0)), "edge_time": times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", metavar="FILE.npz")
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()

    torch.manual_seed(0)
    data = read(parser, args.data, "edge_index", "edge_time") if args.data else generated_messages()
    edges, times = data["edge_index"], data["edge_time"]
    # The graph has every message, in both directions. A link sees only those before its own time.
    graph, both = fc.Graph.from_edges(torch.cat([edges, edges.flip(0)], dim=1)), times.repeat(2)
    x = F.normalize(torch.randn(graph.num_nodes, 64))  # a random signature for each node
    early = times <= times.sort().values[int(0.85 * len(times))]
    train, test = (
        fc.DataLoader(
            graph,
            fc.Links(edges[:, part], times=times[part], negatives=fc.Negatives()),
            fc.NeighborSampler([20], edge_times=both, recent=True),
            features={"x": x},
            edge_features={"time": both},
            batch_size=256,
            shuffle=True,
            cache="20%",
        )
        for part in (early, ~early)
    )
    model = Recency()
    train_and_test(model, model, train, test, args.steps)


if __name__ == "__main__":
    main()

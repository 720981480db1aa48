"""A DGL script in which only the loader's import has changed.

python examples/train_dgl.py [--data cora.npz]
"""

import dgl
import numpy as np
import torch
import torch.nn.functional as F
from dgl.nn import SAGEConv
from train_sage import labelled_graph

from featurecache.dgl import DataLoader, NeighborSampler  # was: from dgl.dataloading import ...

data = labelled_graph(__doc__)
dgl.seed(0)
np.random.seed(0)
g = dgl.graph(tuple(data["edge_index"].long()), num_nodes=len(data["x"]))
g.ndata.update(x=data["x"], y=data["y"])
train, test = (
    DataLoader(g, data[mask].nonzero()[:, 0], NeighborSampler([10, 15]), batch_size=512, shuffle=True)
    for mask in ("train_mask", "test_mask")
)
first, second = layers = torch.nn.ModuleList(
    [
        SAGEConv(data["x"].shape[1], 64, "mean", activation=F.relu),
        SAGEConv(64, int(data["y"].max()) + 1, "mean", 0.5),
    ]
)
optimizer = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=0.005)


def model(blocks: list) -> torch.Tensor:
    return second(blocks[1], first(blocks[0], blocks[0].srcdata["x"]))


for _ in range(-(-100 // len(train))):
    for _, _, blocks in train:
        optimizer.zero_grad()
        F.cross_entropy(model(blocks), blocks[-1].dstdata["y"]).backward()
        optimizer.step()

layers.eval()
right = torch.cat([model(blocks).argmax(1) == blocks[-1].dstdata["y"] for _, _, blocks in test])
print(f"test accuracy: {right.float().mean():.1%}\n{train.stats}")

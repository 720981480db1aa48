"""Kipf and Welling's GCN with their settings, on featurecache.nn. Prints the mean of five seeds.

python examples/train_gcn.py [--data cora.npz]
"""

import torch
import torch.nn.functional as F
from train_sage import labelled_graph

import featurecache as fc

data = labelled_graph(__doc__, nodes=2000)
x, y, loops = data["x"], data["y"], torch.arange(len(data["x"])).expand(2, -1)
x = F.normalize(x, p=1) if x.min() >= 0 else x  # word counts become shares
edges = torch.cat([data["edge_index"], loops], dim=1)
graph, features = fc.Graph.from_edges(edges, len(x)), {"x": x, "degree": edges[1].bincount()}
# Each split is one batch with every neighbour, so it is the same in every epoch.
(train,), (test,) = (
    fc.DataLoader(
        graph, data[mask], fc.NeighborSampler([-1, -1]), features=features, labels={"y": y}, batch_size=len(x)
    )
    for mask in ("train_mask", "test_mask")
)


def forward(layers: torch.nn.ModuleList, batch: fc.Batch, words: torch.Tensor) -> torch.Tensor:
    """Dropout needs to visit only the features that are not zero."""
    h, degree = batch.features["x"].flatten(), batch.features["degree"]
    h = h.index_put((words,), F.dropout(h[words], 0.5, layers.training)).view(len(degree), -1)
    h = F.dropout(layers[0](batch.blocks[0], h, degree).relu(), 0.5, layers.training)
    return layers[1](batch.blocks[1], h, degree[: len(h)])


scores = []
train_words, test_words = (batch.features["x"].flatten().nonzero()[:, 0] for batch in (train, test))
for seed in range(5):
    torch.manual_seed(seed)
    layers = torch.nn.ModuleList([fc.nn.GCN(x.shape[1], 16), fc.nn.GCN(16, int(y.max()) + 1)]).to(
        train.seeds.device
    )
    groups = [{"params": layers[0].parameters(), "weight_decay": 5e-4}, {"params": layers[1].parameters()}]
    optimizer = torch.optim.Adam(groups, lr=0.01)
    for _ in range(200):
        optimizer.zero_grad()
        F.cross_entropy(forward(layers, train, train_words), train.labels["y"]).backward()
        optimizer.step()
    scores.append((forward(layers.eval(), test, test_words).argmax(1) == test.labels["y"]).float().mean())
print(f"test accuracy: {sum(scores) / len(scores):.1%}")

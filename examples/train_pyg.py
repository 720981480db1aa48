"""A PyG script in which only the loader's import has changed.

python examples/train_pyg.py [--data cora.npz]
"""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE
from train_sage import labelled_graph

from featurecache.pyg import NeighborLoader  # was: from torch_geometric.loader import NeighborLoader

arrays = labelled_graph(__doc__)
data = Data(arrays["x"], arrays["edge_index"].long(), y=arrays["y"])
train, test = (
    NeighborLoader(data, [15, 10], arrays[mask], batch_size=512, shuffle=True)
    for mask in ("train_mask", "test_mask")
)
model = GraphSAGE(data.num_features, 64, 2, int(data.y.max()) + 1, dropout=0.5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=0.005)

for _ in range(-(-100 // len(train))):
    for batch in train:
        optimizer.zero_grad()
        F.cross_entropy(
            model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]
        ).backward()
        optimizer.step()

model.eval()
right = torch.cat([(model(b.x, b.edge_index).argmax(1) == b.y)[: b.batch_size] for b in test])
print(f"test accuracy: {right.float().mean():.1%}\n{train.stats}")

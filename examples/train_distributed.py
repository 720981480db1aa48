"""Data parallel GraphSAGE with the features sharded over the ranks, on a generated graph.

torchrun --standalone --nproc-per-node=2 examples/train_distributed.py
"""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F

import featurecache as fc

NODES, CLASSES, WIDTH = 40_000, 8, 32


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = fc.nn.SAGE(WIDTH, 64, relu=True), fc.nn.SAGE(64, CLASSES)

    def forward(self, blocks: list[fc.Block], x: torch.Tensor) -> torch.Tensor:
        return self.second(blocks[1], self.first(blocks[0], x))


gpu = torch.cuda.is_available()
if gpu:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl" if gpu else "gloo")

torch.manual_seed(0)  # every rank has the whole graph, and only its own rows of the features
y, targets = torch.arange(NODES) % CLASSES, torch.randint(NODES, (20 * NODES,))
sources = (torch.rand(len(targets)) ** 3 * (NODES // CLASSES)).long() * CLASSES + y[targets]
graph, centres = fc.Graph.from_edges([sources, targets], NODES), 0.2 * torch.randn(CLASSES, WIDTH)
own = y.tensor_split(dist.get_world_size())[dist.get_rank()]

with fc.ShardedFeatures(centres[own] + torch.randn(len(own), WIDTH), cache="20%") as x:
    shared = {"features": {"x": x}, "labels": {"y": y}, "batch_size": 256}
    sampler = fc.NeighborSampler([10, 10])
    train = fc.DataLoader(graph, range(NODES // 2), sampler, shuffle=True, distributed=True, **shared)
    test = fc.DataLoader(graph, range(NODES // 2, NODES), sampler, distributed="eval", **shared)
    model = torch.nn.parallel.DistributedDataParallel(Model().to(train.device))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(2):
        for batch in train:
            optimizer.zero_grad()
            F.cross_entropy(model(batch.blocks, batch.features["x"]), batch.labels["y"]).backward()
            optimizer.step()
    right = torch.zeros((), device=test.device)
    with torch.no_grad():
        for batch in test:
            right += (model(batch.blocks, batch.features["x"]).argmax(1) == batch.labels["y"]).sum()

dist.all_reduce(right)
stats = train.stats.over_ranks()
if dist.get_rank() == 0:
    print(f"{stats}\ntest accuracy {right.item() / (NODES // 2):.1%}")
dist.destroy_process_group()

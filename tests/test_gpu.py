"""What only a real GPU shows: streams that race, page-locked memory, and CUDA graphs beside a loader."""

import copy
import gc
import os
from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import featurecache as fc
from featurecache.fill import lane_for, resolve_device
from tests.helpers import N, assert_rows, make_loader, random_edges, table

pytestmark = pytest.mark.gpu
routes = pytest.mark.parametrize("route", ["host", "mixed", "resident"])
NODES = 200_000


@cache
def large():
    """Batches that take many programs, so that they really run at once."""
    x = torch.randint(2**20, (NODES, 100), generator=torch.Generator().manual_seed(0), dtype=torch.int32)
    graph = fc.Graph.from_edges(random_edges(NODES, 4_000_000), NODES)
    return {"x": x, "graph": graph, "seeds": range(30_000), "batch_size": 2048, "labels": {"y": x[:, 0]}}


def digest(batch):
    """Sums in which each position counts differently, queued without waiting for the device."""
    parts = [batch.node_ids, batch.seeds, batch.features["x"].sum(1), batch.labels["y"], batch.node_mask]
    parts += [part for b in batch.blocks for part in (b.indptr, b.indices, b.edge_ids, b.dst_mask)]
    return torch.stack([(part * torch.arange(1, len(part) + 1, device=part.device)).sum() for part in parts])


@routes
@pytest.mark.parametrize("slow", ["step", "lane"])
@pytest.mark.parametrize(
    "options",
    [
        {"cache": None, "sampler": fc.NeighborSampler([10, 5, 3], resample=False)},
        {"cache": "20%", "sampler": fc.NeighborSampler([15, 10]), "policy": "lru", "buckets": True},
        {"cache": "5%", "sampler": fc.LaborSampler([10, 10], batch_dependency=4), "policy": "frequency"},
        {"cache": "20%", "sampler": fc.NeighborSampler([15, 10]), "buckets": True},
    ],
    ids=["uncached", "lru", "frequency", "lookahead"],
)
def test_batches_are_the_cpus_whichever_stream_lags_and_nothing_synchronises(route, slow, options):
    ours = make_loader(**large(), **options, device="cuda", route=route, threads=None)
    reference, lane, digests = make_loader(**large(), **options), lane_for(resolve_device("cuda")), []
    for _ in range(2):
        batches = iter(ours)
        digests.append(digest(next(batches)))
        torch.cuda.set_sync_debug_mode("error")
        try:
            for batch in batches:
                if slow == "lane":
                    lane.queue(lambda: torch.cuda._sleep(10_000_000))
                else:
                    torch.cuda._sleep(10_000_000)
                digests.append(digest(batch))
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(digests).tolist() == [digest(b).tolist() for _ in range(2) for b in reference]


@pytest.mark.parametrize(
    ("route", "backward_every", "step_every"), [("host", 1, 1), ("resident", 1, 3), ("resident", 2, 2)]
)
def test_training_on_cuda_graphs_follows_eager_training(route, backward_every, step_every):
    torch.manual_seed(0)
    start, x = (
        torch.nn.ModuleList([fc.nn.SAGE(8, 16, relu=True), fc.nn.SAGE(16, 3)]).cuda(),
        torch.randn(N, 8),
    )

    def train(wrap):
        model = copy.deepcopy(start)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)

        def loss(batch):
            out = model[1](batch.blocks[1], model[0](batch.blocks[0], batch.features["x"]))
            return fc.nn.masked_mean(F.cross_entropy(out, batch.seeds % 3, reduction="none"), batch.seed_mask)

        step, losses = wrap(loss), []
        for batch in make_loader(x, device="cuda", route=route, cache=100, buckets=True):
            losses.append(step(batch))
            if len(losses) % backward_every == 0:
                sum(losses[-backward_every:]).backward()
            if len(losses) % step_every == 0:
                optimizer.step()
                optimizer.zero_grad()
        return torch.stack(losses), list(model.parameters())

    torch.testing.assert_close(train(fc.compile), train(lambda loss: loss), rtol=1e-3, atol=1e-4)


def test_a_refused_lock_is_named_and_leaves_cuda_usable():
    from featurecache.resident.memory import CannotLock, Pinned

    memory, device = np.zeros(1 << 16, np.uint8), resolve_device("cuda")
    middle = torch.from_numpy(memory[20_000:30_000])
    torch.cuda.cudart().cudaHostRegister(middle.data_ptr(), len(middle), 0)
    with pytest.raises(CannotLock, match="already"):
        Pinned(memory, device)
    assert torch.ones(3, device=device).sum() == 3
    torch.cuda.cudart().cudaHostUnregister(middle.data_ptr())
    whole, part = Pinned(memory, device), Pinned(middle, device)
    del whole
    assert middle.is_pinned()
    del part
    assert not middle.is_pinned()


def test_a_locked_table_stays_usable_and_is_released_with_its_loader():
    x, neighbour = table(), table()
    loaders = [make_loader(rows, device="cuda", route="resident") for rows in (x, x[:, :4], neighbour)]
    for loader in loaders:
        for batch in loader:
            assert_rows(batch, loader.features["x"])
    assert x.is_pinned() and torch.equal(x[5:].cuda().cpu(), table()[5:])
    if (child := os.fork()) == 0:
        os._exit(int((x.numpy() != neighbour.numpy()).any()))
    assert os.waitpid(child, 0)[1] == 0
    del loader, loaders, batch
    gc.collect()
    assert not x.is_pinned()

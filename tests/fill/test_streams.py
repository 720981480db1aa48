import threading
from itertools import islice

import pytest
import torch

import featurecache as fc
from tests.helpers import N, make_loader, table

pytest.importorskip("triton")
from featurecache.fill.cuda import CudaLane
from tests.fill.lazy_cuda import GPU, Intercept, LazyCuda, Stream


@pytest.fixture(params=[False, True], ids=["late", "eager-side"])
def gpu(request, monkeypatch):
    return LazyCuda(monkeypatch, request.param)


def train(gpu, batches):
    """Queue a read of each batch, and let go of the batch before the read has run."""
    return [[gpu.read_later(t) for t in (b.node_ids, b.features["x"], b.blocks[0].indices)] for b in batches]


def same_as_cpu(gpu, script, **options):
    x = table(2)
    seen = train(gpu, script(make_loader(x, device="cuda", **options)))
    assert threading.main_thread() not in gpu.blocked_threads
    gpu.main.synchronize()
    expected = script(make_loader(x, **options | {"cache": None}))
    return seen == [
        [t.tolist() for t in (b.node_ids, b.features["x"], b.blocks[0].indices)] for b in expected
    ]


def two_epochs(loader):
    yield from loader
    yield from loader


def two_iterators(loader):
    for pair in zip(loader, loader, strict=True):
        yield from pair


def with_breaks(loader):
    for stop in (1, 4, 2, None):
        yield from islice(loader, stop)


@pytest.mark.parametrize("script", [two_epochs, two_iterators, with_breaks])
@pytest.mark.parametrize(
    "options", [{"cache": None}, {"cache": 60}, {"cache": 200, "policy": "lru", "buckets": True}, {}], ids=str
)
def test_the_step_sees_the_right_rows_and_never_blocks(gpu, script, options):
    assert same_as_cpu(gpu, script, **options)


def test_the_double_catches_a_missing_wait(monkeypatch):
    gpu = LazyCuda(monkeypatch, eager_side=False)
    monkeypatch.setattr(Stream, "wait_event", lambda self, event: None)
    assert not same_as_cpu(gpu, iter, cache=60)


def test_the_double_catches_early_reuse(monkeypatch):
    gpu = LazyCuda(monkeypatch, eager_side=True)
    monkeypatch.setattr(CudaLane, "lend", lambda self, tensors: None)
    assert not same_as_cpu(gpu, iter, cache=60)


def test_a_loop_that_never_synchronises_stays_a_few_steps_ahead(gpu):
    steps = []
    for batch in make_loader(table(), device="cuda", cache=60):
        steps.append(gpu.read_later(batch.node_ids))
        assert sum(not done for done in steps) <= 4


def test_an_automatic_cache_follows_free_memory(gpu):
    loader = make_loader(table(32), device="cuda", batch_size=1)
    assert "not yet allocated" in repr(loader)
    next(iter(loader))
    assert "256 rows" in repr(loader)  # half of the double's 64 KiB


def test_the_keyed_cache_waits_for_the_values(gpu):
    cache, x, seen = fc.GPUFeatureCache((4, 2), torch.float32, route="host"), table(2), []
    for key in range(0, N, 50):
        with Intercept(gpu):
            cache.replace(torch.tensor([key]), x[key : key + 1].to(GPU, non_blocking=True))
        seen += [gpu.read_later(cache.query(torch.tensor([key]), async_op=True).wait()[0])]
    gpu.main.synchronize()
    assert seen == x[::50, None].tolist()

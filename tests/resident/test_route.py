"""The resident route beside the host's: on the GPU if there is one, and else in Triton's interpreter."""

import threading
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

import featurecache as fc
from featurecache.fill import resolve_device
from featurecache.samplers import tuning
from featurecache.stores import Column, Table
from tests.helpers import (
    BY,
    CITES,
    EDGES,
    NONE,
    TYPED,
    TYPED_EDGES,
    WRITES,
    N,
    assert_rows,
    bits,
    make_loader,
    our_threads,
    small_graphs,
    star,
    table,
)

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")
GPU = torch.cuda.is_available()
resident = partial(make_loader, seeds=range(40), route="resident", device=None)


def everything(value):
    """A batch to the last bit, padding included."""
    if isinstance(value, torch.Tensor):
        return bits(value)
    if isinstance(value, list):
        return list(map(everything, value))
    value = vars(value) if hasattr(value, "__dict__") else value
    return {key: everything(part) for key, part in value.items()} if isinstance(value, dict) else value


def same(x=None, epochs=1, **options):
    loaders = resident(x, **options), resident(x, **options | {"route": "host", "device": "cpu"})
    for _ in range(epochs):
        assert everything(list(loaders[0])) == everything(list(loaders[1]))
    assert f"route={options.get('route', 'resident')!r}," in repr(loaders[0])
    return loaders


@settings(max_examples=25)
@given(
    small_graphs(),
    st.lists(st.sampled_from([0, 1, 3]), max_size=2) | st.sampled_from([[-1], [-1, -1]]),
    st.sampled_from(["resample", "once", "labor", "drift"]),
    st.booleans(),
    st.sampled_from([None, 0, 3, 99]),
    st.sampled_from(["lru", "frequency", "lookahead"]),
    st.booleans(),
)
def test_any_small_case_gives_the_same_bits(case, fanouts, kind, links, cache, policy, buckets):
    nodes, edges, seeds = case
    sampler = fc.NeighborSampler(fanouts, resample=kind == "resample")
    if kind in ("labor", "drift"):
        sampler = fc.LaborSampler(fanouts, batch_dependency=3 if kind == "drift" else 1)
    seeds = fc.Links([seeds, seeds[::-1]], negatives=fc.Negatives()) if links else seeds
    shared = {"graph": fc.Graph.from_edges(edges, nodes), "seeds": seeds, "sampler": sampler, "batch_size": 4}
    same(
        table(3),
        cache=cache,
        policy=policy,
        buckets=buckets,
        edge_features={"e": torch.arange(edges.shape[1])},
        **shared,
    )


SAMPLERS = [
    fc.NeighborSampler([40, 2]),
    fc.NeighborSampler([2, 5, 1], resample=False),
    fc.NeighborSampler([2, -1]),
    fc.LaborSampler([4, 3], layer_dependency=True),
    fc.LaborSampler([4, 3], batch_dependency=4),
]


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_samplers_give_the_same_bits_with_links_hidden(sampler):
    same(
        table(),
        seeds=fc.Links(EDGES[:, :20], negatives=fc.Negatives(2, triplet=True)),
        sampler=sampler,
        batch_size=10,
    )


@pytest.mark.parametrize("labor", [False, True])
def test_typed_graphs_give_the_same_bits(labor):
    fanouts = {WRITES: [2, 0], BY: [-1, 1], CITES: [3, 2], NONE: [1, 1]}
    x, sampler = (
        {"paper": table(), "author": table(3).half()},
        (fc.LaborSampler if labor else fc.NeighborSampler)(fanouts),
    )
    seeds = (
        fc.Links({WRITES: TYPED_EDGES[WRITES][:, :12]}) if labor else {"paper": range(9), "author": [3, 3, 7]}
    )
    same(
        x,
        graph=TYPED,
        seeds=seeds,
        sampler=sampler,
        batch_size=8,
        cache="2KiB",
        buckets=True,
        labels={"y": x},
    )


def test_a_hub_and_a_graph_that_is_copied_to_the_device(monkeypatch):
    monkeypatch.setattr("featurecache.resident.graph.SHARE_OF_FREE_MEMORY", 0.25 * GPU)
    same(graph=star(100_000), seeds=[0, 5], sampler=fc.NeighborSampler([20]))
    monkeypatch.setattr("featurecache.fill.Lane.free_bytes", lambda lane: 0 if GPU else 2**30)
    monkeypatch.setattr("featurecache.resident.graph.SHARE_OF_FREE_MEMORY", 0.25)
    same(graph=fc.Graph.from_edges(EDGES))


def test_every_dtype_shape_and_row_stride_keeps_its_bits():
    x = torch.randn(N, 3, 5).masked_fill(torch.rand(N, 3, 5) < 0.1, torch.nan) * -torch.randint(2, (N, 1, 1))
    read_only = np.arange(2 * N * 3, dtype=np.int16).reshape(-1, 3)[::2]
    read_only.flags.writeable = False
    features = {
        "bool": x > 0,
        "bf16": x.bfloat16(),
        "f64": x[:, 0, 0].double(),
        "empty": x[:, :0],
        "part": x[:, 1],
    }
    same(
        features=features
        | {"array": read_only, "wide": torch.randn(N, 5000), "same": torch.ones(2).expand(N, 2)},
        cache=30,
        seeds=range(8),
        sampler=fc.NeighborSampler([2]),
        batch_size=4,
    )


@settings(max_examples=60)
@given(st.sampled_from([1, 2, 4, 8, 16]), st.integers(1, 70), st.integers(0, 9), st.integers(0, 130))
def test_rows_are_read_whole_wherever_they_lie_in_a_line(unit, width, gap, offset):
    from featurecache.resident.reading import lock, read

    memory = torch.randint(256, (unit * (offset + 20 * (width + gap)),), dtype=torch.uint8)
    x, device = memory[unit * offset :].view(20, -1)[:, : unit * width], resolve_device(None)
    ids, out = torch.randperm(20), torch.full((23, unit * width), 7, dtype=torch.uint8, device=device)
    rows = Table(x, "x", 20)
    assert lock({Column("features", "x", 0): rows}, device)
    assert torch.equal(read(rows, ids.to(device), out).cpu(), F.pad(x[ids], (0, 0, 0, 3)))


@pytest.mark.parametrize("policy", ["lru", "frequency", "lookahead"])
def test_policies_hit_as_on_the_host(policy):
    loaders = same(
        table(), epochs=2, seeds=range(96), sampler=fc.NeighborSampler([6]), cache=100, policy=policy
    )
    ours, hosts = (loader.stats for loader in loaders)
    assert (
        ours.misses == pytest.approx(hosts.misses, rel=0 if policy == "lru" else 0.05)
        and ours.miss_rate < 0.8
    )
    assert (ours.queries, ours.reread_bytes) == (hosts.queries, hosts.reread_bytes)


def test_a_batch_that_overflows_is_redone_and_gets_a_larger_bucket():
    batches = [[0], [1]]
    loaders = same(table(), batch_sampler=batches, buckets=True, threads=0)
    sampler = loaders[0]._pipeline.router._sampler[1]
    redone = sampler.redone
    batches.append(range(40))
    assert everything(list(loaders[0])) == everything(list(loaders[1]))
    assert sampler.redone > redone and "buckets=2" in repr(loaders[0])


def test_changed_features_are_seen_and_gradients_reach_their_source():
    x, weight = table().numpy(), torch.nn.Parameter(table())
    loader = resident(features={"x": x, "w": weight}, sampler=fc.NeighborSampler([3]), cache=200)
    for _ in range(2):
        for batch in loader:
            assert_rows(batch, x)
        x *= 2
    batch.features["w"].sum().backward()
    assert weight.grad.sum() == 8 * batch.num_nodes
    loader.features["x"] = x = table()
    for number, batch in enumerate(loader):
        assert_rows(batch, x)
        x.neg_()
        if number == 1:
            loader.features["x"] = x = table(16)[:, ::2]


def test_breaks_errors_and_two_iterators_spoil_nothing(monkeypatch):
    from featurecache.resident import planner, sampler

    x = table()
    loader = resident(x, sampler=fc.NeighborSampler([3]), cache=20, buckets=True)
    for module in (planner, sampler):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            launch = module.launch_flat
            failing = ("commit", "assign")
            patch.setattr(
                module,
                "launch_flat",
                lambda k, *a, go=launch, bad=failing, **o: (
                    go(k, *a, **o) or (k.fn.__name__.startswith(bad) and 1 / 0)
                ),
            )
            list(loader)
    kept = [*islice(loader, 1), *(batch for pair in zip(loader, loader, strict=True) for batch in pair)]
    for batch in kept:
        assert_rows(batch, x)
    loader.set_epoch(0)
    expected = resident(x, sampler=fc.NeighborSampler([3]), buckets=True, route="host", device="cpu")
    assert everything(list(loader)) == everything(list(expected)) and not our_threads()


class NoWaiting(TorchFunctionMode):
    """Fails the operations that would make a GPU's host wait, outside the interpreter and `read_back`."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        assert func.__name__ not in (
            "item",
            "__bool__",
            "__int__",
            "__index__",
            "nonzero",
            "unique",
            "masked_select",
        )
        if func.__name__ in ("__getitem__", "__setitem__"):
            assert getattr(args[1], "dtype", None) != torch.bool
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("policy", ["lru", "lookahead"])
def test_nothing_waits_for_the_device_and_counts_are_read_in_the_background(monkeypatch, policy):
    x, readers = table(), []
    options = {"sampler": fc.NeighborSampler([3]), "cache": 50, "policy": policy, "buckets": True}
    loader = resident(x, **options)
    lane = loader._pipeline.lane
    read_back = lane.read_back
    monkeypatch.setattr(
        lane, "read_back", lambda values: readers.append(threading.current_thread()) or read_back(values)
    )
    if GPU:
        torch.cuda.set_sync_debug_mode("error")
    try:
        batches = list(loader)
        assert readers and threading.current_thread() not in readers
        with NoWaiting():
            batches += resident(x, threads=0, **options)
    finally:
        if GPU:
            torch.cuda.set_sync_debug_mode("default")
    for batch in batches:
        assert_rows(batch, x)


@pytest.mark.skipif(GPU, reason="a GPU runs programs in an order of its own")
@pytest.mark.parametrize("sampler", [SAMPLERS[0], SAMPLERS[-1]], ids=repr)
def test_programs_may_run_in_any_order(monkeypatch, sampler):
    from triton.runtime.interpreter import GridExecutor, interpreter_builder

    rng, orders, shuffled = np.random.default_rng(0), [], set()
    call, set_index = GridExecutor.__call__, interpreter_builder.set_grid_idx

    def shuffle(executor, *args, **kwargs):
        orders.append(rng.permutation(executor.grid[0]).tolist())
        if orders[-1] != sorted(orders[-1]):
            shuffled.add(executor.fn.__name__.removesuffix("_kernel"))
        return call(executor, *args, **kwargs)

    monkeypatch.setattr(GridExecutor, "__call__", shuffle)
    monkeypatch.setattr(interpreter_builder, "set_grid_idx", lambda x, y, z: set_index(orders[-1][x], y, z))
    with tuning.trying({"index.block": 32, "fill.block": 64}):
        same(
            table(),
            seeds=[*range(35), *range(35)] * 2,
            sampler=sampler,
            batch_size=70,
            cache=100,
            buckets=True,
        )
    picking = "scan" if isinstance(sampler, fc.LaborSampler) else "floyd"
    assert shuffled == {
        picking,
        "pad",
        *["claim", "flag", "assign", "label", "mark", "count", "look_up", "offer", "score", "commit", "fill"],
    }

"""Which route a pass takes."""

import pytest
import torch

import featurecache as fc
from tests.helpers import EDGES, assert_rows, make_loader, table
from tests.resident.test_route import resident, same

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"sampler": fc.NeighborSampler([2], replace=True)}, "replace"),
        ({"sampler": fc.NeighborSampler([1000])}, "a fanout above 256"),
        ({"x": table(16)[:, ::2]}, "'x', whose rows"),
        ({"sampler": fc.NeighborSampler([2], disjoint=True), "route": "mixed"}, "repeat nodes"),
        ({"x": table(), "aggregate": {"x": "sum"}}, "aggregate"),
    ],
)
def test_other_tasks_take_the_host_route_and_say_so(options, reason):
    loader = resident(**options)
    assert len(list(loader)) == 3 and loader.route == "host" and reason in repr(loader)


@pytest.mark.parametrize("cache", [None, 60])
@pytest.mark.parametrize("buckets", [False, True])
def test_the_mixed_route_takes_any_sampler(cache, buckets):
    sampler, edges = fc.NeighborSampler([3, 2], replace=True), {"e": torch.arange(EDGES.shape[1])}
    same(table(), 2, route="mixed", sampler=sampler, cache=cache, buckets=buckets, edge_features=edges)


def test_a_tensor_that_hides_a_mapped_file_is_not_locked(tmp_path):
    torch.save(table(), tmp_path / "x.pt")
    loader = resident(torch.load(tmp_path / "x.pt", mmap=True))
    assert len(list(loader)) == 3 and "in a file" in repr(loader)
    same(table().share_memory_(), sampler=fc.NeighborSampler([2]))


@pytest.mark.parametrize("good_locks", [0, 1])
def test_a_table_that_cannot_be_locked_is_gathered_on_the_host(monkeypatch, good_locks):
    from featurecache.resident import CannotLock, reading

    def pinned(*arguments, ways=[reading.Pinned] * good_locks):
        if not ways:
            raise CannotLock
        return ways.pop()(*arguments)

    monkeypatch.setattr(reading, "Pinned", pinned)
    loader = resident(table(), sampler=fc.NeighborSampler([2]), cache=20, batch_size=5)
    for batch in loader:
        assert_rows(batch, loader.features["x"])
        loader.features["x"] = -loader.features["x"]
    assert loader.route == ("host", "resident")[good_locks]


@pytest.mark.parametrize(
    ("options", "route"),
    [
        ({"batch_size": 40}, "resident"),
        ({"batch_size": 40, "sampler": fc.NeighborSampler([3], replace=True)}, "host"),
        ({"batch_size": 10}, "host"),
        ({"batch_size": 40, "sampler": fc.NeighborSampler([3], disjoint=True)}, "host"),
    ],
)
def test_auto_takes_the_device_where_batches_are_large_enough(monkeypatch, options, route):
    monkeypatch.setattr("featurecache.routes.TritonLane", object)
    monkeypatch.setattr("featurecache.routes._PAYS_FROM", 80)
    loader = resident(table(), **{"sampler": fc.NeighborSampler([3]), "route": "auto"} | options)
    assert loader.route == "auto"
    assert_rows(next(iter(loader)), table())
    assert loader.route == route


def test_loaders_over_a_large_table_share_its_cache_whatever_their_batches(monkeypatch):
    monkeypatch.setattr("featurecache.routes.TritonLane", object)
    monkeypatch.setattr("featurecache.routes._PAYS_FROM", 80)
    monkeypatch.setattr("featurecache.routes._LARGE", 1000)
    x, options = table(), {"sampler": fc.NeighborSampler([3]), "route": "auto", "cache": 50}
    small, large = (resident(x, seeds=range(size), batch_size=size, **options) for size in (2, 40))
    for batch in (*small, *large, *small):
        assert_rows(batch, x)
    assert small.route == large.route == "resident"
    assert small._pipeline.cache is large._pipeline.cache


def test_logs_trace_the_same_nodes_on_every_route(tmp_path):
    for route in ("host", "resident"):
        list(resident(table(), sampler=fc.NeighborSampler([3]), route=route, log=tmp_path / route))
    host, ours = (file.read_bytes() for file in tmp_path.glob("*/*.trace"))
    assert host == ours


def test_a_route_that_cannot_run_is_named(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    for route, message in (("gpu", "route is 'gpu'"), ("resident", "needs Triton, and CUDA")):
        with pytest.raises(ValueError, match=message):
            make_loader(route=route)

import os
import pickle

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import featurecache as fc
from featurecache.tiers import disk
from tests.helpers import GRAPH, TYPED, N, assert_rows, bits, epoch, make_loader, table, typed_edges


@pytest.fixture
def saved(tmp_path):
    def save(x, name="x.npy"):
        np.save(tmp_path / name, x)
        return tmp_path / name

    return save


@pytest.mark.parametrize("host", [None, 3, "20%", "1GiB"])
@pytest.mark.parametrize("policy", ["lru", "lookahead"])
@pytest.mark.parametrize(
    "options", [{"cache": None}, {"cache": 50, "buckets": True}, {"cache": 50, "policy": "lru", "threads": 0}]
)
def test_caches_stack_and_change_no_bit(saved, device, host, policy, options):
    x = fc.DiskFeatures(saved(table()), host, policy)
    ours, plain = (
        make_loader(x, labels={"y": x}, device=device, **options),
        make_loader(table(), labels={"y": table()}),
    )
    assert [epoch(ours), epoch(ours)] == [epoch(plain), epoch(plain)]
    above, below = ours.stats.tiers["device"], ours.stats.tiers["host"]
    assert below.queries == above.misses == ours.stats.misses and below.missed_bytes == 32 * below.misses
    assert (below.misses < below.queries) == bool(host) or host == 3


@settings(max_examples=40)
@given(
    st.sampled_from(["?", "i1", "f2", "f4", "f8"]),
    st.sampled_from([(), (1,), (0,), (3, 5), (700,), (40_000,)]),
    st.sampled_from("CF"),
    st.lists(st.integers(0, 49), max_size=80),
)
def test_any_layout_gives_the_rows_that_indexing_does(tmp_path_factory, dtype, shape, order, ids):
    x = (
        np.random.default_rng(0)
        .integers(0, 100, (50, *shape))
        .astype(dtype, order="C" if shape == (40_000,) else order)
    )
    np.save(path := tmp_path_factory.getbasetemp() / "layout.npy", x)
    assert torch.equal(fc.DiskFeatures(path)[ids], torch.from_numpy(x[ids]))


def test_rows_beyond_four_gibibytes(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.uint8, (2**23 + 5, 512))
    x[-1], x[3] = 7, 9
    assert pickle.loads(pickle.dumps(fc.DiskFeatures(x.filename)))[[len(x) - 1, 0, 3]][:, -1].tolist() == [
        7,
        0,
        9,
    ]


def test_reads_are_merged(saved):
    x, calls = fc.DiskFeatures(saved(table(100))), psutil.Process().io_counters
    x[[0]]
    before = calls().read_count
    assert torch.equal(x[range(N - 1, -1, -1)], table(100).flip(0)) and calls().read_count - before < 10


@pytest.mark.parametrize("options", [{"aggregate": {"x": "mean"}}, {"cache_dtype": torch.float16}])
@pytest.mark.parametrize("cache", [None, 40])
def test_aggregates_and_rounding(saved, options, cache):
    sources = fc.DiskFeatures(saved(table()), 100), table()
    for ours, plain in zip(
        *(make_loader(x, cache=cache, buckets=True, **options) for x in sources), strict=True
    ):
        for part in ("features", "aggregates"):
            assert [*map(bits, getattr(ours, part).values())] == [*map(bits, getattr(plain, part).values())]


def test_lookahead_reads_least_and_loaders_share_the_cache(saved):
    reads = {}
    for policy in ("lru", "frequency", "lookahead"):
        x = fc.DiskFeatures(saved(table()), "20%", policy)
        train, test = make_loader(x, range(N), batch_size=4), make_loader(x)
        epoch(train), epoch(test)
        reads[policy] = train.stats.tiers["host"].misses
        assert train._pipeline._host_caches == test._pipeline._host_caches != {}
    assert reads["lookahead"] < 0.9 * min(reads["lru"], reads["frequency"])


def test_writes_are_seen_and_a_read_only_file_is_not_read_twice(saved):
    path, x = saved(table()), table()
    loader, mapped = make_loader(fc.DiskFeatures(path), cache=100), np.load(path, mmap_mode="r+")
    for _ in range(3):  # a write to a page that is dirty already leaves the file's time as it is
        for batch in loader:
            assert_rows(batch, mapped)
        mapped *= 2
    for number, batch in enumerate(loader):
        assert_rows(batch, mapped if number == 0 else x)
        os.replace(saved(x := table(number + 1), "new.npy"), path)
    path.chmod(0o444)
    epoch(loader), epoch(loader)
    last = loader.stats.epochs[-1]
    assert last.reread_bytes == 0 and last.tiers["host"].miss_rate < 0.1


def test_a_bad_file_is_named(saved, tmp_path):
    whole = saved(table()).read_bytes()
    np.savez(tmp_path / "zipped.npz", x=table())
    (tmp_path / "short.npy").write_bytes(whole[:-1])
    (tmp_path / "header.npy").write_bytes(whole[:20])
    (tmp_path / "empty.npy").touch()
    saved(np.array([{}], object), "objects.npy"), saved(np.array(["a"]), "text.npy"), saved(1.0, "scalar.npy")
    for path in {*tmp_path.iterdir(), tmp_path / "missing.npy"} - {tmp_path / "x.npy"}:
        with pytest.raises((OSError, ValueError, TypeError), match=path.name):
            fc.DiskFeatures(path)
    with pytest.raises(ValueError, match="needs 600 rows"):
        make_loader(fc.DiskFeatures(saved(table()[1:])))
    with pytest.raises(ValueError, match="ids has 599"):
        fc.DiskFeatures(saved(table()[1:]))[[599]]


@pytest.mark.parametrize("harm", ["truncated", "removed", "truncated during a read"])
def test_a_file_that_is_harmed_in_mid_pass_is_named(saved, monkeypatch, harm):
    path, read = saved(table()), disk.read_kernel
    with pytest.raises((OSError, ValueError), match=r"x\.npy"):
        for batch in make_loader(fc.DiskFeatures(path, 20), threads=0):
            assert_rows(batch, table())
            if harm == "truncated during a read":
                monkeypatch.setattr(disk, "read_kernel", lambda *args: os.truncate(path, 500) or read(*args))
            else:
                os.truncate(path, 500) if harm == "truncated" else path.unlink()


def test_memory_stays_within_the_cache_and_the_batches_in_flight(tmp_path):
    nodes, process = 2**18, psutil.Process()
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (nodes, 512))  # 512 MiB
    graph = fc.Graph.from_edges([[], []], nodes)
    epoch(make_loader(fc.DiskFeatures(tmp_path / "x.npy", 10)))
    before = process.memory_info().rss
    loader = make_loader(
        fc.DiskFeatures(tmp_path / "x.npy", "64MiB"), range(nodes), graph=graph, batch_size=1024
    )
    assert max(process.memory_info().rss for _ in loader) - before < (64 + 32) << 20


def test_a_saved_graph_is_mapped_and_gives_the_same_batches(tmp_path):
    GRAPH.save(tmp_path / "plain"), TYPED.save(tmp_path / "typed")
    plain, typed = fc.Graph.open(tmp_path / "plain"), fc.Graph.open(tmp_path / "typed")
    assert epoch(make_loader(graph=plain)) == epoch(make_loader())
    ours, theirs = (next(iter(make_loader(graph=g, seeds={"paper": range(9)}))) for g in (typed, TYPED))
    assert typed_edges(ours, 0) == typed_edges(theirs, 0)
    mapped = np.load(tmp_path / "plain/edges.0.npy", mmap_mode="r+")
    mapped[0, 0] = (first := plain.relations[0].csc.indices[0]) + 1
    assert plain.relations[0].csc.indices[0] == first + 1
    with pytest.raises(FileExistsError, match="plain"):
        TYPED.save(tmp_path / "plain")


def test_a_graph_of_format_1_opens(tmp_path):
    description = '{"format": 1, "typed": true, "nodes": {"a": 3, "b": 2}, "relations": [["a", "to", "b"]]}'
    (tmp_path / "graph.json").write_text(description)
    np.save(tmp_path / "indptr.0.npy", [0, 0, 2]), np.save(tmp_path / "edges.0.npy", [[2, 1], [0, 0]])
    assert np.array(fc.Graph.open(tmp_path).in_edges([1], ("a", "to", "b"))).tolist() == [
        [2, 0],
        [1, 1],
        [1, 0],
    ]


@pytest.mark.parametrize("name", ["graph.json", "indptr.0.npy", "edges.0.npy"])
def test_a_damaged_graph_names_the_file(tmp_path, name):
    GRAPH.save(tmp_path / "g")
    whole = (path := tmp_path / "g" / name).read_bytes()
    for harm in (
        lambda: path.write_bytes(whole[:-9]),
        lambda: path.write_bytes(whole[:-8] + b"\x7f" * 8),
        path.unlink,
    ):
        harm()
        with pytest.raises((OSError, ValueError), match=name):
            fc.Graph.open(tmp_path / "g")

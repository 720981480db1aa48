import json
import pickle
import shutil
import struct
import subprocess
import sys
import time
from itertools import islice

import numpy as np
import pytest
import torch

import featurecache as fc
from featurecache.monitor import open_runs
from featurecache.monitor.curve import curve_of
from featurecache.monitor.verdict import verdict_of
from featurecache.stats import Counts, Feature
from featurecache.stores import RowReader
from tests.helpers import EDGES, TYPED, N, epoch, make_loader, random_edges, table


def test_a_log_adds_up_to_the_stats(tmp_path):
    np.save(tmp_path / "x.npy", table())
    x = {"paper": fc.DiskFeatures(tmp_path / "x.npy", 90), "author": table(3)}
    loader = make_loader(x, {"paper": range(99)}, graph=TYPED, cache=60, buckets=True, log=tmp_path / "a")
    list(loader), list(islice(loader, 2))
    loader.features["z"] = {"paper": table(2)}
    list(loader)
    (run,) = open_runs(tmp_path)
    assert run.stats().as_dict() == pytest.approx(loader.stats.as_dict()) and len(run.features) == 4
    assert run.name == "a" and run.columns["pass"].tolist() == [0] * 7 + [1] * 2 + [2] * 7


def test_loaders_that_share_a_folder_stay_apart(tmp_path):
    for seeds in (range(32), range(48)):
        assert epoch(make_loader(table(), seeds, log=tmp_path / "a")) == epoch(make_loader(table(), seeds))
    assert [(run.name, len(run)) for run in open_runs(tmp_path)] == [("a, loader 1", 2), ("a, loader 2", 3)]


@pytest.mark.filterwarnings("ignore")
def test_the_drop_ins_record(tmp_path):
    dgl, pyg = pytest.importorskip("dgl"), pytest.importorskip("torch_geometric")
    from featurecache.dgl import DataLoader, NeighborSampler
    from featurecache.pyg import NeighborLoader

    edges, options = torch.from_numpy(EDGES), {"batch_size": 100, "cache": 50}
    g = dgl.graph(tuple(edges), num_nodes=N)
    g.ndata["x"], sampler = table(), NeighborSampler([3], prefetch_node_feats=["x"])
    loaders = [
        DataLoader(g, torch.arange(N), sampler, log=tmp_path / "dgl", **options),
        pickle.loads(
            pickle.dumps(NeighborLoader(pyg.data.Data(table(), edges), [3], log=tmp_path / "pyg", **options))
        ),
    ]
    assert [len(list(loader)) for loader in loaders] == [6, 6]
    assert (
        [run.stats().misses for run in open_runs(tmp_path)]
        == [loader.stats.misses for loader in loaders]
        != [0, 0]
    )


def test_compiles_are_counted(tmp_path):
    step = torch.compile(lambda x: x + 1, backend="eager", dynamic=False)
    sizes = [len(step(batch.features["x"])) for batch in make_loader(table(), range(96), log=tmp_path)]
    (run,) = open_runs(tmp_path)
    assert np.ptp(run.columns["compiles"]) == len(set(sizes[:-1]))
    assert "buckets=True" in " ".join(verdict_of(run, None).advice)


def test_a_killed_run_opens(tmp_path):
    script = f"""
import os, time
from tests.helpers import make_loader, table
for number, _ in enumerate(make_loader(table(), log={str(tmp_path)!r})):
    time.sleep(0.6 * (number == 4))
    number < 7 or os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert 6 <= len(open_runs(tmp_path)[0]) <= 8


def test_a_log_that_is_cut_anywhere_gives_its_whole_batches(tmp_path):
    list(make_loader(table(), range(48), cache=50, log=tmp_path))
    (batches,), (trace,) = tmp_path.glob("*.batches"), tmp_path.glob("*.trace")
    whole, traced, lengths = batches.read_bytes(), trace.read_bytes(), []
    for size in range(0, len(traced), 97):
        trace.write_bytes(traced[:size])
        lengths.append((curve_of(open_runs(tmp_path)[0]) or [0])[-1])
    assert lengths == sorted(lengths) and set(lengths) == {0, 1, 2}
    for size in range(len(whole) + 1):
        batches.write_bytes(whole[:size])
        assert sum(map(len, open_runs(tmp_path))) == max(size - whole.index(b"\n") - 1, 0) // 120
    batches.write_bytes(whole + bytes(4096))
    assert len(open_runs(tmp_path)[0]) == 3


def test_a_log_of_format_1_opens_and_others_are_named(tmp_path):
    header = {"format": 1, "rank": 1, "ranks": 2, "features": [["device", "node", "x"]], "device": "cuda:0"}
    header |= {"threads": 2, "buckets": False, "policy": "lru", "cache_bytes": 16, "rereads": True}
    header["needs"] = {"0": [4, 8, 2.0]}
    row = struct.pack("<15d", 1e9, 0, 0, 2, 0, 0, 0.1, 0.2, 0.3, 0.1, 0.5, 0.25, 2, 1, 8)
    (tmp_path / "a.0.batches").write_bytes(json.dumps(header).encode() + b"\n" + row * 2)
    trace = b'{"format": 1, "nodes": [4], "limit": 4294967296}\n' + struct.pack("<5I", 0, 2, 2, 7, 9) * 2
    (tmp_path / "a.trace").write_bytes(trace)
    (run,) = open_runs(tmp_path)
    assert run.name.endswith(", rank 1") and run.stats().seconds["wait"] == 1
    assert run.stats().features == {Feature("device", "node", "x"): Counts(4, 2, 16)}
    assert curve_of(run, (0.0, 0.5)).rates["lru"] == [1, 0.5]
    for bad, cause in ((b'{"format": 2}\n', "format 2"), (b"\xff\x00\n", "")):
        (tmp_path / "b.0.batches").write_bytes(bad)
        with pytest.raises(ValueError, match=rf"b\.\*\.batches.*{cause}"):
            open_runs(tmp_path)
        assert len(open_runs(tmp_path, problems=(problems := []))) == len(problems) == 1


def test_a_log_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        make_loader(log=tmp_path / "file")
    loader = make_loader(table(), log=tmp_path / "gone")
    shutil.rmtree(tmp_path / "gone")
    with pytest.warns(UserWarning, match="ends here"):
        assert len(list(loader)) == 13


def test_the_curve_is_within_two_points_of_real_runs(tmp_path):
    nodes, shares = 100_000, (0.05, 0.2, 0.5)
    graph, x = fc.Graph.from_edges(random_edges(nodes, 20 * nodes), nodes), torch.ones(nodes, 1)

    def miss_rate(**options):
        loader = make_loader(
            x, range(5000), fc.NeighborSampler([10, 10]), graph, batch_size=256, shuffle=True, **options
        )
        list(loader), list(loader)
        return loader.stats.miss_rate

    miss_rate(log=tmp_path)
    for policy, rates in curve_of(open_runs(tmp_path)[0], shares).rates.items():
        real = [miss_rate(cache=f"{share:.0%}", policy=policy) for share in shares]
        assert rates == pytest.approx(real, abs=0.02), policy


class Slow(RowReader):
    shape, dtype = (N, 4), torch.float32

    def read(self, ids, out):
        time.sleep(0.05)
        out[:] = 0


def test_the_verdict_names_the_slow_part(tmp_path):
    for _ in make_loader(table(), log=tmp_path / "1"):
        time.sleep(0.05)
    list(make_loader(Slow(), cache=6, policy="lru", device="meta", log=tmp_path / "2"))
    verdicts = [verdict_of(run, curve_of(run)) for run in open_runs(tmp_path)]
    assert [verdict.limit for verdict in verdicts] == ["step", "read"]
    assert any(line.startswith("cache='") for line in verdicts[1].advice)

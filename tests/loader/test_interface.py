import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.helpers import EDGES, N, make_loader, table


@pytest.mark.parametrize(
    ("seeds", "drop_last", "sizes"), [(33, False, [16, 16, 1]), (33, True, [16, 16]), (5, True, [])]
)
def test_len_counts_batches(seeds, drop_last, sizes):
    loader = make_loader(seeds=range(seeds), drop_last=drop_last)
    assert [batch.num_seeds for batch in loader] == sizes and len(loader) == len(sizes)


def test_stats_count_rows_that_crossed():
    loader = make_loader(features={"x": table(), "z": table(2)}, cache="100%", buckets=True)
    first, second = ([n for b in loader for n in b.node_ids[b.node_mask].tolist()] for _ in range(2))
    stats = loader.stats
    assert [e.queries for e in stats.epochs] == [len(first), len(second)]
    assert [e.misses for e in stats.epochs] == [len(set(first)), len(set(second) - set(first))]
    assert [e.reread_bytes for e in stats.epochs] == [0, 40 * len(set(first))]
    assert stats.misses == len(set(first + second)) == stats.missed_bytes / 40
    assert stats.miss_rate == stats.misses / len(first + second) and stats.batches == 2 * len(loader)


def test_the_cpu_has_no_cache_unless_asked():
    loader = make_loader(table())
    assert loader.stats.miss_rate == 0.0
    list(loader)
    assert loader.stats.miss_rate == 1.0 and "cache: none" in repr(loader)


def test_repr():
    loader = make_loader(table(), cache="20%", policy="lru")
    list(loader)
    for part in (
        "nodes=600",
        "NeighborSampler([4, 3])",
        "200 seeds in 13 batches",
        "120 rows",
        "lru",
        "'cpu'",
    ):
        assert part in repr(loader)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": [0, -1]}, "seeds has -1 at position 1"),
        ({"seeds": [N]}, "seeds has 600 at position 0.*below 600"),
        ({"seeds": [1.0]}, "seeds must hold integers"),
        ({"seeds": [[1]]}, r"seeds.*\(1, 1\)"),
        ({"seeds": [True, False]}, r"mask of shape \(2,\).*\(600,\)"),
        ({"seeds": {"a": [1]}}, "not typed"),
        ({"x": torch.zeros(N - 1, 2)}, r"features\['x'\] has shape \(599, 2\), but needs 600 rows"),
        ({"labels": {"y": np.zeros(3)}}, r"labels\['y'\].*600 rows"),
        ({"x": [1.0] * N}, "tensor or an array"),
        ({"x": np.array(["a"] * N)}, "dtype <U1"),
        ({"x": np.zeros(N, ">f4")}, "dtype >f4"),
        ({"x": torch.eye(N).to_sparse()}, "dense"),
        ({"features": torch.zeros(N)}, "features must be a dict"),
        ({"graph": EDGES}, "Graph.from_edges"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"policy": "mru"}, "'mru'.*lookahead"),
        ({"cache": 0.2}, "'20%'"),
        ({"threads": -1}, "threads"),
    ],
)
def test_bad_arguments_are_named_before_any_batch(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_loader(**options)


def test_importing_changes_no_global_state_and_ignores_a_local_samplers_file(tmp_path):
    (tmp_path / "samplers.py").write_text("raise RuntimeError('shadowed')")
    script = """
import os, sys, threading, numba, torch
def state():
    return dict(os.environ), torch.get_num_threads(), torch.get_rng_state().tolist(), threading.active_count()
before = state()
import featurecache
print(state() == before, {'triton', 'dgl', 'torch_geometric'} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "True set()\n"

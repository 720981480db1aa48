"""Ranks as real processes, which run the functions of `on_ranks.py`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurecache import progress
from tests.helpers import make_loader

ROOT = Path(__file__).parents[2]
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


@given(st.integers(0, 40), st.integers(1, 5), st.integers(1, 9), st.sampled_from([True, "eval", "drop_last"]))
def test_ranks_take_as_many_steps_on_disjoint_seeds(count, ranks, batch_size, mode):
    count, passes = count if mode == "eval" or not count else max(count, ranks), []
    options = {"distributed": mode if mode == "eval" else True, "drop_last": mode == "drop_last"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(progress, "gather", lambda value: [value])
        for rank in range(ranks):
            patch.setattr(progress, "launched_place", lambda rank=rank: (rank, ranks))
            loader = make_loader(
                None, range(count), batch_size=batch_size, shuffle=True, threads=0, **options
            )
            passes.append([batch.seeds.tolist() for batch in loader])
            assert len(loader) == len(passes[-1]) == len(passes[0])
    batches = [batch for batches in passes for batch in batches]
    seen = [seed for batch in batches for seed in batch]
    assert len(seen) == len(set(seen)) and all(len(batch) <= batch_size for batch in batches)
    assert mode == "eval" or all(batches)
    lost = {
        "eval": 0,
        True: count % ranks if batch_size == 1 else 0,
        "drop_last": count % (ranks * batch_size),
    }
    assert len(seen) == count - lost[mode]


def test_settings_that_cannot_be_split_are_refused(monkeypatch):
    for options in (
        {"distributed": "test"},
        {"distributed": "eval", "drop_last": True},
        {"distributed": True, "batch_sampler": [[0]]},
    ):
        with pytest.raises(ValueError, match="distributed"):
            make_loader(**options)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="init_process_group"):
        len(make_loader(distributed=True))


def run(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=LOOPBACK, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def torchrun(ranks, *arguments):
    return run(
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={ranks}",
        *arguments,
    )


@pytest.mark.parametrize("ranks", [2, 4])
def test_under_torchrun(ranks, tmp_path):
    assert torchrun(ranks, "-m", "tests.scale.on_ranks", "healthy", tmp_path).count("passed") == ranks


def test_under_spawn(tmp_path):
    assert run("-m", "tests.scale.on_ranks", "spawned", tmp_path).count("passed") == 2


def test_the_example_learns():
    assert float(torchrun(2, "examples/train_distributed.py").split()[-1].rstrip("%")) > 90


def test_under_lightning(tmp_path):
    pytest.importorskip("lightning")
    assert run("-m", "tests.scale.on_lightning", tmp_path).count("passed") == 2


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("leaves", 0, "passed"),
        ("leaves_a_barrier", 1, "RuntimeError"),
        ("is_killed", 1, "rank 1 has ended"),
        ("raises", 1, "rank 1 has ended"),
        ("freezes", 1, "sent no rows for 3 s"),
    ],
)
def test_no_rank_hangs_when_another_stops(tmp_path, fault, status, message):
    command = [sys.executable, "-m", "tests.scale.on_ranks", fault, tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    ranks = [subprocess.Popen(command, cwd=ROOT, env=LOOPBACK | {"RANK": rank}, **pipes) for rank in "01"]
    try:
        output = ranks[0].communicate(timeout=120)[0]
        assert (ranks[0].returncode, message in output) == (status, True), output
        assert not fault.startswith("leaves") or ranks[1].wait(30) == 0
    finally:
        for rank in ranks:
            rank.kill()
            rank.communicate()

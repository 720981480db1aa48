import gc
import threading
import time
from itertools import count

import psutil
import pytest
import torch

from featurecache.fill.cpu import CpuLane
from featurecache.planning import policies
from featurecache.samplers import neighbor
from featurecache.stores import Table
from tests.helpers import assert_rows, content, epoch, make_loader, our_threads, table


@pytest.fixture(autouse=True)
def no_thread_is_left():
    gc.collect()
    yield
    assert [name for name in our_threads() if "query" not in name] == []


@pytest.mark.parametrize("cache", [None, 100])
def test_batches_belong_to_their_holder(device, cache):
    x = table(512)
    loader = make_loader(x, cache=cache, device=device)
    batches = list(loader)
    views = [(batch.node_ids[3:5].cpu(), batch.features["x"].detach()[3:5]) for batch in loader]
    for batch in loader:
        assert_rows(batch, x)
        batch.features["x"].zero_()
        batch.node_ids.fill_(-(10**9))
    for batch in batches:
        assert_rows(batch, x)
    assert all(torch.equal(rows.cpu(), x[ids]) for ids, rows in views)


def test_breaking_200_times_keeps_memory_flat(device):
    x, used = table(4096), []
    loader = make_loader(x, cache=100, device=device)
    for _ in range(200):
        for batch in loader:
            assert_rows(batch, x)
            break
        used.append(psutil.Process().memory_info().rss)
    assert used[-1] - used[50] < 64 << 20  # leaking one batch a pass would add over 300 MB


@pytest.mark.parametrize("policy", ["lru", "frequency", "lookahead"])
def test_interleaved_passes_share_one_cache(device, policy):
    x = table()
    train, test = (
        make_loader(x, range(n, n + 200), cache=80, policy=policy, device=device) for n in (0, 300)
    )
    for batches in zip(train, test, train, strict=True):
        for batch in batches:
            assert_rows(batch, x)
    assert train._pipeline.cache is test._pipeline.cache is not None


def test_passes_on_several_threads():
    x = table()
    expected = epoch(make_loader(x))
    results = []
    threads = [
        threading.Thread(target=lambda: results.append(epoch(make_loader(x, cache=80)))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [expected] * 4


def fail_once(monkeypatch, owner, name, error, call):
    original, calls = getattr(owner, name), count()

    def flaky(*args):
        if next(calls) == call:
            raise error
        return original(*args)

    monkeypatch.setattr(owner, name, flaky)


FAULTS = [(neighbor, "expand_kernel"), (policies, "commit_kernel"), (Table, "read"), (CpuLane, "admit")]


@pytest.mark.parametrize(("owner", "name"), FAULTS)
@pytest.mark.parametrize(("threads", "error"), [(2, OSError), (0, OSError), (0, KeyboardInterrupt)])
def test_a_failure_is_raised_in_the_loop_and_spoils_nothing(monkeypatch, owner, name, threads, error):
    x = table()
    loader = make_loader(x, cache=80, threads=threads)
    fail_once(monkeypatch, owner, name, error, call=7)
    with pytest.raises(error):
        for batch in loader:
            assert_rows(batch, x)
    for batch in loader:
        assert_rows(batch, x)


def test_a_failure_in_one_pass_leaves_another_right(monkeypatch):
    x = table()
    loader, failures = make_loader(x, cache=300, policy="lru"), 0
    fail_once(monkeypatch, CpuLane, "admit", OSError, call=7)
    passes = [iter(loader), iter(loader)]
    for running in passes * (len(loader) + 1):
        try:
            if batch := next(running, None):
                assert_rows(batch, x)
        except OSError:
            failures += 1
    assert failures == 1


def test_an_exception_in_the_loop_ends_the_threads():
    with pytest.raises(KeyboardInterrupt):
        for _ in make_loader(table(), cache=80):
            assert our_threads()
            raise KeyboardInterrupt


def test_an_abandoned_pass_may_be_collected_by_a_worker(monkeypatch):
    x, read = table(), Table.read
    loader = make_loader(x, cache=80)
    cycle = [iter(loader)]
    cycle.append(cycle)
    next(cycle[0])
    monkeypatch.setattr(Table, "read", lambda *args: (gc.collect(1), read(*args)))
    del cycle
    for batch in loader:
        assert_rows(batch, x)
    gc.collect()
    for thread in threading.enumerate():
        if thread.name.startswith(("featurecache-s", "featurecache-f")):
            thread.join(10)


def test_work_runs_ahead_of_the_step_but_not_far(monkeypatch):
    reads, read = [], Table.read
    monkeypatch.setattr(Table, "read", lambda *args: (read(*args), reads.append(threading.current_thread())))
    running = iter(make_loader(table(), cache=80))
    first = content(next(running))
    while len(reads) < 3:
        time.sleep(0.01)
    running.close()
    assert first and len(reads) == 3 and threading.main_thread() not in reads

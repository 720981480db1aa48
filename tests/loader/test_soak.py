"""Early breaks, interleaved loaders, failing reads and Ctrl-C, at random."""

import gc
import os
import random
import signal
import threading
from collections import Counter
from itertools import islice

import numpy as np
import psutil
import pytest
import torch

import featurecache as fc
from featurecache.stores import Table
from tests.helpers import EDGES, make_loader, our_threads, table

BATCHES = int(os.environ.get("FEATURECACHE_SOAK", 1500))


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell's background jobs ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Ctrl-C inside a finalizer
def test_no_wrong_row_no_hang_and_no_growth(tmp_path, monkeypatch, device):
    rng, faults, x, read, events = random.Random(0), random.Random(1), table(1024), Table.read, Counter()
    np.save(tmp_path / "x.npy", x)
    shared = {"device": device, "batch_size": 8, "shuffle": True}
    loaders = [
        make_loader(x, cache=80, log=tmp_path, **shared),
        make_loader(x, cache=80, threads=0, **shared),
        make_loader(x, sampler=fc.LaborSampler([3, 3]), cache=80, buckets=True, **shared),
        make_loader(
            x, fc.Links(EDGES[:, :200], negatives=fc.Negatives()), cache="30%", policy="lru", **shared
        ),
        make_loader(fc.DiskFeatures(tmp_path / "x.npy", 200), cache=40, policy="frequency", **shared),
        make_loader(x, **shared),
    ]

    def flaky(*arguments):
        if faults.random() < 0.01:
            raise OSError("injected")
        return read(*arguments)

    def consume(chosen, steps):
        for batches in islice(zip(*chosen, strict=True), steps):
            for batch in batches:
                real = batch.num_nodes
                assert torch.equal(batch.features["x"][:real].cpu(), x[batch.node_ids[:real].cpu()])
                events["batches"] += 1

    consume(loaders, 25)
    monkeypatch.setattr(Table, "read", flaky)
    used, events["batches"] = [], 0
    while events["batches"] < BATCHES:
        ctrl_c = threading.Timer(rng.uniform(0, 0.02), os.kill, (os.getpid(), signal.SIGINT))
        try:
            try:
                if rng.random() < 0.4:
                    ctrl_c.start()
                consume(rng.choices(loaders, k=rng.randint(1, 3)), rng.randint(1, 30))
            finally:
                ctrl_c.cancel()
                ctrl_c.ident and ctrl_c.join()
        except (KeyboardInterrupt, OSError) as error:
            events[type(error)] += 1
        used.append(psutil.Process().memory_info().rss)
    gc.collect()
    for thread in threading.enumerate():
        if thread.name.startswith(("featurecache-s", "featurecache-f")):
            thread.join(10)
    print(f"{dict(events)}, resident {used[len(used) // 3] >> 20} MiB and then {used[-1] >> 20} MiB")
    assert (
        events[KeyboardInterrupt] and events[OSError] and not [n for n in our_threads() if "query" not in n]
    )
    assert used[-1] - used[len(used) // 3] < 64 << 20  # a batch is 0.3 MB

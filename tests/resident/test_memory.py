"""Who holds a page lock, against a double of CUDA's runtime."""

import threading
import time
import weakref
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

pytest.importorskip("triton")
from featurecache.resident.memory import CannotLock, Pinned, _lock

GPU = torch.device("cuda", 0)


@pytest.fixture
def locked(monkeypatch):
    spans, empty = {}, torch.empty

    def register(address, size, flags):
        refused = size > 5000 or any(address < at + n and at < address + size for at, n in spans.items())
        spans.update({} if refused else {address: size})
        return int(refused)

    runtime = SimpleNamespace(
        cudaHostRegister=register,
        cudaHostUnregister=spans.pop,
        cudaError=SimpleNamespace(success=0),
        cudaGetErrorString=lambda status: "out of memory",
    )
    monkeypatch.setattr(torch.cuda, "cudart", lambda: runtime)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", id)
    monkeypatch.setattr(torch, "empty", lambda size, device: empty(size))
    return spans


def test_a_lock_lasts_as_long_as_any_part_needs_it(locked):
    memory = np.zeros(1000, np.uint8)
    whole, part = Pinned(memory[::2], GPU), Pinned(torch.from_numpy(memory[200:300]), GPU)
    del whole
    assert locked == {memory.ctypes.data: 1000}
    del part
    assert not locked


def test_a_refused_or_overlapping_lock_is_named(locked):
    memory = np.zeros(1000, np.uint8)
    part = Pinned(torch.from_numpy(memory[:300]), GPU)
    for source, reason in ((memory, "locked already"), (np.zeros(9000, np.uint8), "out of memory")):
        with pytest.raises(CannotLock, match=reason):
            Pinned(source, GPU)
    assert part.holds(memory.ctypes.data) and locked == {memory.ctypes.data: 300}


def test_a_lock_that_another_thread_is_about_to_release_is_taken_over(locked):
    source = np.zeros(1000, np.uint8)
    old = [Pinned(source, GPU)]
    gone, releasing = weakref.ref(old[0]), threading.Thread(target=old.clear)
    with _lock:
        releasing.start()
        while old or gone() is not None:
            time.sleep(0.001)
        new = Pinned(source, GPU)
    releasing.join()
    assert new.holds(source.ctypes.data) and locked == {source.ctypes.data: 1000}

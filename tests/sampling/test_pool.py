import numpy as np
import pytest
import torch

from featurecache.samplers import BufferPool

COUNT = 50_000


@pytest.mark.parametrize(
    "hold", [lambda a: a[5:][:3], lambda a: torch.from_numpy(a[:9]).detach()[2:], lambda a: a.view(np.uint8)]
)
def test_a_buffer_is_reused_only_after_its_last_view(hold):
    pool = BufferPool(spare=1)
    array = pool.empty(COUNT)
    address, view = array.ctypes.data, hold(array)
    del array
    other = pool.empty(COUNT)
    assert other.ctypes.data != address
    del view
    assert pool.empty(COUNT).ctypes.data == address


def test_idle_memory_is_bounded():
    pool = BufferPool(spare=3)
    arrays = [pool.empty(COUNT) for _ in range(20)]
    del arrays
    assert len(pool._idle) == 3

"""Let kernels read host memory where it lies."""

import ctypes
import mmap
import threading
import weakref
from collections import Counter
from typing import Any

import numpy as np
import torch

_PORTABLE_AND_MAPPED = 3

_holders: Counter[int] = Counter()  # of each allocation that we have locked
_lock = threading.RLock()


def allocation(source: Any) -> tuple[Any, int, int] | None:
    """The owner, address and size of all the memory that a view is part of, unless that is a mapped file."""
    while isinstance(source, np.ndarray) and source.base is not None:
        if not isinstance(source.base, np.ndarray | torch.Tensor | mmap.mmap):
            break
        source = source.base
    if isinstance(source, torch.Tensor):
        storage = source.untyped_storage()
        return storage, storage.data_ptr(), storage.nbytes()
    if isinstance(source, np.ndarray) and (source.flags.c_contiguous or source.flags.f_contiguous):
        return source, source.ctypes.data, source.nbytes
    return None


class Pinned:
    """Page-locks an allocation in place for as long as it lives. `pin_memory()` would make a second copy."""

    def __init__(self, source: Any, device: torch.device) -> None:
        found = allocation(source)
        assert found is not None
        self._owner, self._address, size = found
        self._bytes = torch.frombuffer((ctypes.c_uint8 * size).from_address(self._address), dtype=torch.uint8)
        with _lock:
            if device.type == "cuda" and (_holders[self._address] or not self._bytes.is_pinned()):
                if not _holders[self._address]:
                    with torch.cuda.device(device):
                        status = torch.cuda.cudart().cudaHostRegister(
                            self._address, size, _PORTABLE_AND_MAPPED
                        )
                    torch.cuda.check_error(status)
                _holders[self._address] += 1
                weakref.finalize(self, _unpin, self._owner, self._address, device).atexit = False

    def holds(self, address: int) -> bool:
        return 0 <= address - self._address < len(self._bytes)

    def at(self, address: int, dtype: torch.dtype) -> torch.Tensor:
        """A tensor that begins at this address, to be given to a kernel as a pointer."""
        rest = self._bytes[address - self._address :]
        return torch.frombuffer(rest.numpy(), dtype=dtype, count=len(rest) // dtype.itemsize)


def _unpin(owner: Any, address: int, device: torch.device) -> None:
    """`owner` keeps the memory until the device has finished with it."""
    with _lock:
        _holders[address] -= 1
        if _holders[address] == 0:
            del _holders[address]
            torch.cuda.synchronize(device)
            torch.cuda.cudart().cudaHostUnregister(address)


class DevicePool:
    """What padding needs of a `BufferPool`, from torch's allocator."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def empty(self, count: int) -> Any:
        return torch.empty(count, dtype=torch.int64, device=self._device)

    def arange(self, count: int) -> Any:
        return torch.arange(count, device=self._device)

"""Let kernels read host memory where it lies."""

import ctypes
import mmap
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

_PORTABLE_AND_MAPPED = 3

_holders: dict[range, list[Any]] = {}  # for each span that we have locked, its owner once for each user
_lock = threading.RLock()


class CannotLock(RuntimeError):
    """Host memory could not be page-locked."""


def lockable(source: Any) -> bool:
    """Whether it is plain memory. Locking a mapped file, which a tensor may hide, would read all of it."""
    if (found := allocation(source)) is None:
        return False
    with suppress(FileNotFoundError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, access, _, _, _, *name = line.split()
            start, end = (int(address, 16) for address in span.split(b"-"))
            if start <= found[1] < end:
                return b"w" in access and (not name or name[0].startswith((b"[", b"/dev/", b"/memfd:")))
    return True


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
        self._owner, address, size = found
        self._span = range(address, address + size)
        self._pointers: dict[tuple[int, torch.dtype], torch.Tensor] = {}
        with _lock:
            if device.type == "cuda" and size and (span := _hold(self._owner, self._span, device)):
                weakref.finalize(self, _let_go, span, device).atexit = False

    def holds(self, address: int) -> bool:
        return address in self._span

    def at(self, address: int, dtype: torch.dtype) -> torch.Tensor:
        """A tensor that begins at this address, to be given to a kernel as a pointer."""
        if (address, dtype) not in self._pointers:
            self._pointers[address, dtype] = _view(range(address, self._span.stop), dtype)
        return self._pointers[address, dtype]


def _hold(owner: Any, span: range, device: torch.device) -> range | None:
    """The locked span that covers this one, or `None` if the user has locked it."""
    for other, holders in list(_holders.items()):  # the collector may empty one on this very thread
        if holders and span.start < other.stop and other.start < span.stop:
            if span[0] not in other or span[-1] not in other:
                raise CannotLock("part of which is page-locked already")
            holders.append(holders[0])
            return other
    if all(_view(end, torch.uint8).is_pinned() for end in (span[:1], span[-1:])):
        return None
    with torch.cuda.device(device):
        runtime, spare = torch.cuda.cudart(), torch.empty(1, device=device)
        status = runtime.cudaHostRegister(span.start, len(span), _PORTABLE_AND_MAPPED)
        if status != runtime.cudaError.success:
            with suppress(RuntimeError):
                spare.zero_()  # CUDA repeats the error at this thread's next launch
            raise CannotLock(f"which cannot be page-locked: {runtime.cudaGetErrorString(status)}")
    _holders[span] = [owner]
    return span


def _let_go(span: range, device: torch.device) -> None:
    with _lock:
        if len(_holders[span]) > 1:
            _holders[span].pop()
            return
        torch.cuda.synchronize(device)
        torch.cuda.cudart().cudaHostUnregister(span.start)
        _holders.pop(span).clear()  # only now, since the owner keeps the memory


def _view(span: range, dtype: torch.dtype) -> torch.Tensor:
    memory = (ctypes.c_uint8 * len(span)).from_address(span.start)
    return torch.frombuffer(memory, dtype=dtype, count=len(span) // dtype.itemsize)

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

_locked: "weakref.WeakSet[_Locked]" = weakref.WeakSet()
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
            self._locked = (
                _lock_span(self._owner, self._span, device) if device.type == "cuda" and size else None
            )

    def holds(self, address: int) -> bool:
        return address in self._span

    def at(self, address: int, dtype: torch.dtype) -> torch.Tensor:
        """A tensor that begins at this address, to be given to a kernel as a pointer."""
        if (address, dtype) not in self._pointers:
            self._pointers[address, dtype] = _view(range(address, self._span.stop), dtype)
        return self._pointers[address, dtype]


class _Locked:
    """Addresses that we have locked, which views of one array share."""

    def __init__(self, owner: Any, span: range, device: torch.device) -> None:
        self.span, runtime = span, torch.cuda.cudart()
        with torch.cuda.device(device):
            spare = torch.empty(1, device=device)
            status = runtime.cudaHostRegister(span.start, len(span), _PORTABLE_AND_MAPPED)
            if status != runtime.cudaError.success:
                with suppress(RuntimeError):
                    spare.zero_()  # CUDA repeats the error at this thread's next launch
                raise CannotLock(f"which cannot be page-locked: {runtime.cudaGetErrorString(status)}")
        weakref.finalize(self, _unlock, owner, span.start, device).atexit = False
        _locked.add(self)


def _lock_span(owner: Any, span: range, device: torch.device) -> _Locked | None:
    """`None` if the user has locked it."""
    ours = [other for other in _locked if span.start < other.span.stop and other.span.start < span.stop]
    if ours and not (span[0] in ours[0].span and span[-1] in ours[0].span):
        raise CannotLock("part of which is page-locked already")
    if ours:
        return ours[0]
    if all(_view(end, torch.uint8).is_pinned() for end in (span[:1], span[-1:])):
        return None
    return _Locked(owner, span, device)


def _unlock(owner: Any, address: int, device: torch.device) -> None:
    """`owner` keeps the memory until the device has finished with it."""
    with _lock:
        torch.cuda.synchronize(device)
        torch.cuda.cudart().cudaHostUnregister(address)


def _view(span: range, dtype: torch.dtype) -> torch.Tensor:
    memory = (ctypes.c_uint8 * len(span)).from_address(span.start)
    return torch.frombuffer(memory, dtype=dtype, count=len(span) // dtype.itemsize)

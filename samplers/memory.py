"""Refuse what cannot fit in the host's memory, before the system kills the process for it."""

import psutil

_UNCHECKED = 64 << 20  # bytes. Asking the system costs as much as a small batch


def free_memory() -> int:
    return psutil.virtual_memory().available


def check_fits(size: int, what: str, advice: str) -> None:
    if size > _UNCHECKED and size > (free := free_memory()):
        raise MemoryError(f"{what} needs {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free: {advice}")

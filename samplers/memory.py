"""Refuse what cannot fit in the host's memory, before the system kills the process for it."""

import psutil

SMALLER = "lower batch_size or the fanouts"
_UNCHECKED = 64 << 20  # bytes. Asking the system costs as much as a small batch


def free_memory() -> int:
    return psutil.virtual_memory().available


def fits(size: float) -> bool:
    return size <= _UNCHECKED or size <= free_memory()


def check_fits(size: float, what: str, advice: str) -> None:
    if not fits(size):
        free = free_memory()
        raise MemoryError(f"{what} needs {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free: {advice}")

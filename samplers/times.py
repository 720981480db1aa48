"""Times are int64 or float64, and are compared exactly, even one kind with the other."""

from typing import Any

import numpy as np

from .checks import as_numbers

_LARGEST_FLOAT = np.nextafter(2.0**63, 0)  # that an int64 can hold


def as_times(value: Any, name: str, count: int, noun: str) -> np.ndarray:
    """Checked times, without a copy if they are int64 or float64."""
    times = as_numbers(value, name, count, noun)
    if times.dtype.kind == "f":
        if count and np.isnan(times.min()):
            raise ValueError(f"{name} has nan at position {np.isnan(times).argmax()}")
        return times.astype(np.float64, copy=False)
    if times.dtype == np.uint64 and times.max(initial=0) >= 2**63:
        raise ValueError(f"{name} has {times.max()}, which does not fit an int64")
    return times.astype(np.int64, copy=False)


def latest(times: np.ndarray, dtype: np.dtype, strict: bool) -> np.ndarray:
    """For each time, the largest value of `dtype` that is not later, or if `strict` is earlier."""
    if dtype.kind == "i":
        if times.dtype.kind == "f":
            times = np.clip(np.ceil(times) if strict else np.floor(times), -(2.0**63), _LARGEST_FLOAT)
        whole = times.astype(np.int64)
        return np.maximum(whole, -(2**63) + 1) - 1 if strict else whole
    nearest = times.astype(np.float64)
    back = times if times.dtype.kind == "f" else np.minimum(nearest, _LARGEST_FLOAT).astype(np.int64)
    late = (back >= times if strict else back > times) | (
        (nearest > _LARGEST_FLOAT) & (times.dtype.kind == "i")
    )
    return np.where(late, np.nextafter(nearest, -np.inf), nearest)

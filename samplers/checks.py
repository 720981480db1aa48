"""The door: kernels check no bounds, so every id from a user passes through here once."""

import operator
import sys
from typing import Any

import numpy as np


def as_array(value: Any) -> np.ndarray:
    """A tensor on any device, an array or a sequence as an array, without a copy where possible."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    if isinstance(value, range):
        return np.arange(value.start, value.stop, value.step)
    return np.asarray(value)


def as_integers(value: Any, name: str, limit: int | None = None) -> np.ndarray:
    """A one-dimensional int32 or int64 array whose values lie in `range(limit)`."""
    array = as_array(value)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if array.size == 0:
        return np.empty(0, np.int64)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, but has dtype {array.dtype}")
    limit = 2**63 if limit is None else limit
    if int(array.min()) < 0 or int(array.max()) >= limit:
        position = int(array.argmin() if array.min() < 0 else array.argmax())
        allowed = "not be negative" if limit == 2**63 else f"be at least 0 and below {limit}"
        raise ValueError(f"{name} has {array[position]} at position {position}, but must {allowed}")
    return array if array.dtype in (np.int32, np.int64) else array.astype(np.int64)


def as_ids(value: Any, name: str, limit: int) -> np.ndarray:
    """A private int64 copy of ids below `limit`, given as integers or as a boolean mask."""
    array = as_array(value)
    if array.dtype != np.bool_:
        return as_integers(array, name, limit).astype(np.int64)
    if array.shape != (limit,):
        raise ValueError(f"{name} is a mask of shape {array.shape}, but must have shape ({limit},)")
    return np.flatnonzero(array)


def as_numbers(value: Any, name: str, count: int, noun: str) -> np.ndarray:
    """A one-dimensional array of `count` booleans or real numbers. A single column is one too."""
    array = as_array(value)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(f"{name} has shape {array.shape}, but needs one number for each of {count} {noun}")
    if array.size and array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {array.dtype}")
    return array.reshape(count)


def as_weights(value: Any, name: str, count: int, noun: str) -> np.ndarray:
    """A mask, or finite numbers that are not negative."""
    array = as_numbers(value, name, count, noun)
    if count and not 0 <= array.min() <= array.max() < np.inf:
        at = int(np.argmin(np.isfinite(array) & (array >= 0)))
        raise ValueError(f"{name} has {array[at]} at position {at}, but must be finite and not negative")
    return array


def as_count(value: Any, name: str, least: int = 0) -> int:
    """A Python integer of at least `least`."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, but is {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, but is {count}")
    return count


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Kernels then compile once for arrays and memory maps alike."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view

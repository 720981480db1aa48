"""Sums of rows that are never put together in one tensor.

Every lane adds a bag's rows in order, in float32 or for float64 rows in float64, so all give the same bits.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from ..samplers import array_at, kernel, prefetch
from ..stores.kernels import Rows, prefetch_row, rows_ahead
from .kernels import locate

_PATTERNS = {
    torch.float32: np.float32,
    torch.float64: np.float64,
    torch.float16: np.uint16,
    torch.bfloat16: np.uint16,
}
SUMMABLE = tuple(_PATTERNS)


class Bags(NamedTuple):
    """Bag `v` has the rows at `places[indices[indptr[v]:indptr[v + 1]]]`."""

    indptr: np.ndarray
    indices: np.ndarray
    mean: bool


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


@cache
def _floats(dtype: torch.dtype) -> np.ndarray:
    """The value of each 16-bit pattern, which Numba cannot work out."""
    patterns = torch.from_numpy(
        np.arange(2**16 if dtype.itemsize == 2 else 0, dtype=np.uint16).view(np.int16)
    )
    return patterns.view(dtype).float().numpy() if len(patterns) else np.empty(0, np.float32)


def sum_on_host(
    out: torch.Tensor, slots: Rows, staged: Rows, places: np.ndarray, bags: Bags, dtype: torch.dtype
) -> None:
    """See `Lane.reduce`. `out` has rows of bytes."""
    sums = out.numpy().view(np.float64 if dtype == torch.float64 else np.float32)
    _sum_kernel(sums, slots, staged, places, bags, np.empty(0, _PATTERNS[dtype]), _floats(dtype))


@kernel
def _sum_kernel(
    out: np.ndarray,
    slots: Rows,
    staged: Rows,
    places: np.ndarray,
    bags: Bags,
    like: np.ndarray,
    floats: np.ndarray,
) -> None:
    indptr, indices, mean = bags
    last, ahead, width = len(indices) - 1, rows_ahead(slots.width), out.shape[1]
    for bag in range(len(out)):
        total = out[bag]
        for j in range(width):
            total[j] = 0
        for at in range(indptr[bag], indptr[bag + 1]):
            prefetch(places, indices[min(at + 3 * ahead, last)])
            prefetch_row(locate(slots, staged, 0, places[indices[min(at + ahead, last)]]), slots.width)
            row = array_at(locate(slots, staged, 0, places[indices[at]]), like)
            if len(floats):
                for j in range(width):
                    total[j] += floats[np.uint16(row[j])]
            else:
                for j in range(width):
                    total[j] += row[j]
        if mean:
            count = np.float32(max(indptr[bag + 1] - indptr[bag], 1))
            for j in range(width):
                total[j] /= count

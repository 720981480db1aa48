"""A table whose rows travel, and are cached, in half precision."""

import numpy as np
import torch

from .table import Table, from_bytes

_PIECE = 1 << 20  # bytes of exact rows that are gathered at a time


class RoundedTable(Table):
    """Every row is rounded as it is read, so a hit and a miss give the same bits."""

    def __init__(self, exact: Table, dtype: torch.dtype) -> None:
        self._exact, self.source, self.stamp = exact, exact.source, exact.stamp
        self.exact_dtype, self.writable = exact.dtype, exact.writable
        self.on_host, self.thread_safe, self.row_shape = True, exact.thread_safe, exact.row_shape
        self.dtype, self.width = dtype, exact.width // exact.dtype.itemsize * dtype.itemsize

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        step = max(1, _PIECE // max(self._exact.width, 1))
        piece = np.empty((min(step, len(ids)), self._exact.width), np.uint8)
        for first in range(0, len(ids), step):
            part = ids[first : first + step]
            self._exact.read(part, piece[: len(part)])
            exact = from_bytes(torch.from_numpy(piece[: len(part)]), self._exact.dtype, self.row_shape)
            from_bytes(torch.from_numpy(out[first : first + step]), self.dtype, self.row_shape).copy_(exact)

    def in_place(self) -> None:
        return None

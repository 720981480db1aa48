"""Tables whose rows are not in this process's memory."""

import math

import numpy as np
import torch

from .table import Table, stamp_of


class RowReader:
    """A source that is asked for rows. Subclasses set `shape` and `dtype`."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    thread_safe = True

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        """Copy the rows with these checked ids into contiguous rows of bytes."""
        raise NotImplementedError


class ReaderTable(Table):
    def __init__(self, source: RowReader, name: str, rows: int) -> None:
        if not source.shape or source.shape[0] < rows:
            raise ValueError(f"{name} has shape {source.shape}, but needs {rows} rows")
        self.source, self.stamp, self.thread_safe = source, stamp_of(source), source.thread_safe
        self.row_shape, self.dtype, self.on_host = source.shape[1:], source.dtype, True
        self.width = math.prod(self.row_shape) * self.dtype.itemsize

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        self.source.read(ids, out)

    def in_place(self) -> None:
        return None

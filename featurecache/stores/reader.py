"""Tables whose rows are not in this process's memory."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from ..samplers import as_integers
from .table import Table


class RowReader:
    """A source that is asked for rows. Subclasses set `shape` and `dtype`."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    thread_safe = writable = True
    version: Hashable = None  # changes with the rows, where that can be known

    def now(self) -> RowReader:
        """What to read from, for as long as its `version` stays."""
        return self

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        """Copy the rows with these checked ids into contiguous rows of bytes."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, ids: Any) -> torch.Tensor:
        """The rows for a list, array or tensor of ids, past any cache."""
        table = ReaderTable(self, "the table", 0)
        ids = as_integers(ids, "ids", len(self)).astype(np.int64)
        table.read(ids, rows := np.empty((len(ids), table.width), np.uint8))
        return table.values(torch.from_numpy(rows), table.dtype)


class ReaderTable(Table):
    def __init__(self, source: RowReader, name: str, rows: int) -> None:
        self._reader = reader = source.now()
        if not reader.shape or reader.shape[0] < rows:
            raise ValueError(f"{name} has shape {reader.shape}, but needs {rows} rows")
        self.source, self.stamp = source, (id(source), reader.version)
        self.thread_safe, self.writable = reader.thread_safe, reader.writable
        self.row_shape, self.dtype, self.on_host = reader.shape[1:], reader.dtype, True
        self.width = math.prod(self.row_shape) * self.dtype.itemsize

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        self._reader.read(ids, out)

    def in_place(self) -> None:
        return None


def table_of(source: Any, name: str, rows: int) -> Table:
    return (ReaderTable if isinstance(source, RowReader) else Table)(source, name, rows)

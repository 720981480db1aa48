"""A table of which each rank holds one part."""

from __future__ import annotations

from collections.abc import Hashable
from multiprocessing.util import Finalize
from typing import Any

import numpy as np
import torch.distributed as dist

from ..ranks import gather
from ..stores import RowReader, Table, stamp_of, table_of
from .exchange import Exchange
from .host import CachedReader


class ShardedFeatures(CachedReader):
    """The ranks' parts, one after another, as one table. Every rank builds it, and serves its part.

    Args:
        part: This rank's rows: a host tensor, an array or `DiskFeatures`.
        cache: This rank's host cache, as for `DiskFeatures`.
        timeout: Seconds to wait for another rank's rows, and in `close` for its next request.
    """

    def __init__(
        self, part: Any, cache: int | str | None = "1GiB", policy: str = "lookahead", timeout: float = 60
    ) -> None:
        super().__init__(cache, policy)
        if not timeout > 0:
            raise ValueError(f"timeout is {timeout!r}, but must be a positive number of seconds")
        if not dist.is_initialized():
            raise RuntimeError("ShardedFeatures needs torch.distributed: call init_process_group first")
        self._part, self._table = part, table_of(part, "part", 0)
        if not self._table.on_host:
            raise ValueError("part must be in host memory or on disk, and must not require grad")
        self.dtype, row_shape = self._table.dtype, self._table.row_shape
        parts = gather((len(part), row_shape, self.dtype))
        for rank, (_, *layout) in enumerate(parts):
            if layout != [row_shape, self.dtype]:
                raise ValueError(f"part has rows of {row_shape, self.dtype}, but rank {rank}'s {(*layout,)}")
        self._starts = np.cumsum([0, *(rows for rows, _, _ in parts)])
        self.shape = (int(self._starts[-1]), *row_shape)
        if not isinstance(part, RowReader):
            self.near = range(*self._starts[dist.get_rank() :][:2])
        self._exchange = Exchange(self._table, timeout)
        # Unlike atexit's handlers, this also runs in the children of multiprocessing.
        self._finalize = Finalize(None, self._exchange.close, exitpriority=0)

    @property
    def received_bytes(self) -> int:
        """The rows that other ranks have sent to this one."""
        return self._exchange.received_bytes

    @property
    def version(self) -> Hashable:  # type: ignore[override]
        return stamp_of(self._part)

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        if out.size:
            owners = (np.searchsorted(self._starts, ids, "right") - 1).astype(np.uint16)
            order = np.argsort(owners, kind="stable")
            cuts = np.cumsum(np.bincount(owners, minlength=len(self._starts) - 1))
            rows = self._exchange.fetch((ids - self._starts[owners])[order], [0, *cuts.tolist()])
            places = np.empty_like(order)
            places[order] = np.arange(len(order))
            Table(rows, "rows", 0).read(places, out)

    def close(self) -> None:
        """Keep serving until every rank has closed, or none has asked for `timeout` seconds. Runs at exit."""
        self._finalize()

    def __enter__(self) -> ShardedFeatures:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self._exchange.hang_up("this rank has failed")
        self.close()

    def __repr__(self) -> str:
        parts = len(self._starts) - 1
        return f"ShardedFeatures({self.shape}, {self.dtype}, {parts} parts, cache={self.cache!r})"

"""Ask other ranks for rows, and serve theirs."""

import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from ..samplers import BufferPool
from ..stores import Table

_COUNT, _IDS, _ROWS, _NOTHING = range(4)  # message tags
_GOODBYE = -1  # as a count
_FOREVER = timedelta(days=3650)


class Exchange:
    """Point-to-point messages in a gloo group of its own, with a thread that serves each other rank."""

    def __init__(self, table: Table, timeout: float) -> None:
        self._table, self._timeout, self._rank = table, timedelta(seconds=timeout), dist.get_rank()
        self._group: Any = dist.new_group(backend="gloo")
        self._peers = [rank for rank in range(dist.get_world_size()) if rank != self._rank]
        self._pool, self._asking = BufferPool(spare=3), threading.Lock()
        self._ended: str | None = None  # why no more rows can be had
        self._last_asked, self.received_bytes = 0.0, 0
        self._servers = [
            threading.Thread(target=self._serve, args=(peer,), name="featurecache-serve", daemon=True)
            for peer in self._peers
        ]
        for server in self._servers:
            server.start()

    def fetch(self, ids: np.ndarray, cuts: list[int]) -> np.ndarray:
        """The rows `ids[cuts[r]:cuts[r + 1]]` of each rank's part, as bytes."""
        rows, works = self._rows(len(ids)), []
        parts = [slice(*cuts[rank : rank + 2]) for rank in range(len(cuts) - 1)]
        self._table.read(ids[parts[self._rank]], rows[parts[self._rank]])
        with self._asking:
            if self._ended:
                raise ConnectionError(f"the sharded features cannot be read, because {self._ended}")
            try:
                for peer in self._peers:
                    if count := len(ids[parts[peer]]):
                        works.append((peer, self._receive(rows[parts[peer]], peer, _ROWS)))
                        works.append((peer, self._send(np.array([count]), peer, _COUNT)))
                        works.append((peer, self._send(ids[parts[peer]], peer, _IDS)))
                for peer, work in works:  # noqa: B007 (the error names it)
                    work.wait(self._timeout)
            except BaseException as error:  # a late answer must not be taken for the next request's
                self.hang_up(
                    f"rank {peer} has ended, or sent no rows for {self._timeout.total_seconds():g} s"
                )
                if isinstance(error, RuntimeError):
                    raise ConnectionError(
                        f"the sharded features cannot be read, because {self._ended}"
                    ) from error
                raise
            self.received_bytes += rows.nbytes - rows[parts[self._rank]].nbytes
        return rows

    def close(self) -> None:
        if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):  # the script is ending with an exception
            self.hang_up("this rank has failed")
        with self._asking:
            self._ended, self._last_asked = self._ended or "they were closed", time.monotonic()
            for peer in self._peers:
                with suppress(RuntimeError):  # it has gone already
                    self._send(np.array([_GOODBYE]), peer, _COUNT).wait(self._timeout)
        for server in self._servers:
            while server.is_alive() and time.monotonic() - self._last_asked < self._timeout.total_seconds():
                server.join(0.1)
        if any(server.is_alive() for server in self._servers):
            self.hang_up("they were closed")
        for server in self._servers:
            server.join()

    def hang_up(self, reason: str) -> None:
        """Fail every wait on this group. Gloo cannot cancel one, but one that times out ends them all."""
        self._ended = self._ended or reason
        for peer in self._peers:
            with suppress(RuntimeError):
                self._receive(np.empty(1), peer, _NOTHING).wait(timedelta(milliseconds=1))

    def _serve(self, peer: int) -> None:
        count = np.empty(1, np.int64)
        with suppress(RuntimeError):  # the peer has gone. That matters only to a rank that asks it for rows
            while True:
                self._receive(count, peer, _COUNT).wait(_FOREVER)
                if count[0] == _GOODBYE:
                    return
                self._last_asked = time.monotonic()
                ids = self._pool.empty(count[0])
                rows = self._rows(count[0])
                self._receive(ids, peer, _IDS).wait(self._timeout)
                try:
                    self._table.read(ids, rows)
                except Exception as error:
                    self.hang_up(f"this rank's part failed: {error}")
                    raise
                self._send(rows, peer, _ROWS).wait(self._timeout)

    def _rows(self, count: int) -> np.ndarray:
        return self._pool.empty(count * self._table.width, np.uint8).reshape(count, self._table.width)

    def _send(self, array: np.ndarray, peer: int, tag: int) -> Any:
        return self._group.send([torch.from_numpy(array)], peer, tag)

    def _receive(self, array: np.ndarray, peer: int, tag: int) -> Any:
        return self._group.recv([torch.from_numpy(array)], peer, tag)

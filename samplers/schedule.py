"""Which seeds go in which batch, and with which random key."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .checks import as_integers
from .kernels.rng import draw, permutation_kernel
from .sample import Clock, Request
from .seeds import Seeds


@dataclass(frozen=True)
class Epoch:
    """Batch `i` is made of the seeds at the positions `order[cuts[i]:cuts[i + 1]]`."""

    seeds: Seeds
    run: int
    number: int
    order: np.ndarray
    cuts: np.ndarray

    def __len__(self) -> int:
        return len(self.cuts) - 1

    @property
    def batch_size(self) -> int:
        return int(np.diff(self.cuts).max(initial=0))

    def request(self, batch: int) -> Request:
        """Thread-safe, and a pure function of the run, the epoch and the batch's number."""
        key = draw(draw(self.run, self.number), batch)
        clock = Clock(key, draw(self.run, -1), self.number * len(self) + batch)
        return self.seeds.request(self.order[self.cuts[batch] : self.cuts[batch + 1]], clock)


@dataclass(frozen=True)
class Schedule:
    """Cuts seeds into batches of one size, or into those that a `batch_sampler` lists anew for each epoch."""

    seeds: Seeds
    batch_size: int
    shuffle: bool
    drop_last: bool
    batch_sampler: Collection[Any] | None = None
    rank: int = 0
    ranks: int = 1

    @property
    def share(self) -> int:
        """The seeds of each rank. All get as many: the last few are dropped, or the first few repeated."""
        return (len(self.seeds) + (0 if self.drop_last else self.ranks - 1)) // self.ranks

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        return (self.share + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def epoch(self, seed: int, number: int) -> Epoch:
        return self._epoch(draw((seed + 2**63) % 2**64 - 2**63, 0), number)

    def probes(self, epoch: Epoch, count: int) -> Iterator[Request]:
        """Batches like an epoch's, from across the whole seed list, with keys that no pass uses."""
        listed = self.batch_sampler is not None  # and not to be listed again, which may use up random numbers
        full = len(epoch) if listed else max(self.share // self.batch_size, 1)
        for first in range(0, count, full):
            other = replace(epoch, number=-2 - first) if listed else self._epoch(epoch.run, -2 - first)
            yield from map(
                other.request, np.linspace(0, full - 1, min(full, count - first), dtype=int).tolist()
            )

    def _epoch(self, run: int, number: int) -> Epoch:
        size = len(self.seeds)
        if self.batch_sampler is not None:
            batches = [as_integers(batch, "a batch of batch_sampler", size) for batch in self.batch_sampler]
            order, cuts = (
                np.concatenate([np.empty(0, np.int64), *batches]),
                np.cumsum([0, *map(len, batches)]),
            )
        else:
            order, share = np.arange(size), self.share
            if self.shuffle:  # not by NumPy, whose streams may change with its version
                permutation_kernel(draw(draw(run, number), -1), order)
            if self.ranks > 1:
                order = order.take(np.arange(share) + self.rank * share, mode="wrap")
            cuts = np.minimum(np.arange(len(self) + 1) * min(self.batch_size, share), share)
        return Epoch(self.seeds, run, number, order, cuts)

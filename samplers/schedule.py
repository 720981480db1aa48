"""Which seeds go in which batch, and with which random key."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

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
    rank: int = 0

    def __len__(self) -> int:
        return len(self.cuts) - 1

    @property
    def batch_size(self) -> int:
        return int(np.diff(self.cuts).max(initial=0))

    def request(self, batch: int) -> Request:
        """Thread-safe, and a pure function of the run, the epoch, the rank and the batch's number."""
        key = draw(draw(self.run, self.number), batch + (self.rank << 40))
        clock = Clock(key, draw(self.run, -1), self.number * len(self) + batch)
        return self.seeds.request(self.order[self.cuts[batch] : self.cuts[batch + 1]], clock)


@dataclass(frozen=True)
class Schedule:
    """Cuts seeds into batches of one size, or into those that a `batch_sampler` lists anew for each epoch.

    All ranks get as many batches. Where they do not divide the seeds, `drop_last` drops the `remainder`.
    Otherwise "repeat" fills it up with the first seeds, "keep" gives some ranks one more, and so does
    "spread" unless a batch would then be empty.
    """

    seeds: Seeds
    batch_size: int
    shuffle: bool
    drop_last: bool
    batch_sampler: Collection[Any] | None = None
    rank: int = 0
    ranks: int = 1
    remainder: Literal["repeat", "keep", "spread"] = "repeat"

    @property
    def total(self) -> int:
        """The seeds that the ranks share out."""
        least, over = divmod(len(self.seeds), self.ranks)
        empty = least * self.batch_size <= least  # a rank has too few seeds for one more step
        if self.drop_last or (self.remainder == "spread" and empty):
            return least * self.ranks
        return (least + bool(over)) * self.ranks if self.remainder == "repeat" else len(self.seeds)

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        step = self.ranks * self.batch_size
        return (self.total + (0 if self.drop_last else step - 1)) // step

    def epoch(self, seed: int, number: int) -> Epoch:
        return self._epoch(draw((seed + 2**63) % 2**64 - 2**63, 0), number)

    def probes(self, epoch: Epoch, count: int) -> Iterator[Request]:
        """Batches like an epoch's, from across the whole seed list, with keys that no pass uses."""
        listed = self.batch_sampler is not None  # and not to be listed again, which may use up random numbers
        full = len(epoch) if listed else max(self.total // (self.ranks * self.batch_size), 1)
        for first in range(0, count, full):
            other = replace(epoch, number=-2 - first) if listed else self._epoch(epoch.run, -2 - first)
            yield from map(
                other.request, np.linspace(0, full - 1, min(full, count - first), dtype=int).tolist()
            )

    def _epoch(self, run: int, number: int) -> Epoch:
        size = len(self.seeds)
        if self.batch_sampler is not None:
            batches = [as_integers(batch, "a batch of batch_sampler", size) for batch in self.batch_sampler]
            order = np.concatenate([np.empty(0, np.int64), *batches])
            cuts = np.cumsum([0, *map(len, batches)])
        else:
            order, steps = np.arange(size), np.arange(len(self) + 1)
            if self.shuffle:  # not by NumPy, whose streams may change with its version
                permutation_kernel(draw(draw(run, number), -1), order)
            if self.ranks > 1:
                ends = (-(-self.total * rank // self.ranks) for rank in (self.rank, self.rank + 1))
                order = order.take(np.arange(*ends), mode="wrap")
            room = len(order) - steps[::-1]  # leaves a seed for each later step
            cuts = np.minimum(steps * min(self.batch_size, len(order)), room).clip(min=0)
        return Epoch(self.seeds, run, number, order, cuts, self.rank)

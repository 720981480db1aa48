"""Which seeds go in which batch, and with which random key."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .kernels.rng import draw, permutation_kernel
from .sample import Request
from .seeds import NodeSeeds


@dataclass(frozen=True)
class Schedule:
    """Every batch is a pure function of the seed, the epoch and its own number."""

    seeds: NodeSeeds
    batch_size: int
    shuffle: bool
    drop_last: bool

    def __len__(self) -> int:
        return (len(self.seeds) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def epoch(self, seed: int, epoch: int) -> Callable[[int], Request]:
        """A thread-safe function from a batch's number to its request."""
        key = draw(draw((seed + 2**63) % 2**64 - 2**63, 0), epoch)
        order = np.arange(len(self.seeds))
        if self.shuffle:
            permutation_kernel(draw(key, -1), order)  # not NumPy's, whose streams may change with its version
        size = self.batch_size
        return lambda number: self.seeds.request(
            order[number * size : (number + 1) * size], draw(key, number)
        )

    def probes(self, seed: int, count: int) -> Iterator[Request]:
        """Batches from across the whole seed list, in epochs that no pass uses. A short one is left out."""
        full = max(len(self.seeds) // self.batch_size, 1)
        for first in range(0, count, full):
            request = self.epoch(seed, -2 - first)
            yield from map(request, np.linspace(0, full - 1, min(full, count - first), dtype=int).tolist())

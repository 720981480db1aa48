"""Many binary searches at once, and the sorting that they rely on."""

import numpy as np

from .jit import allocating_kernel, helper, kernel, prefetch, select
from .rng import draw

GROUP = 64


@helper
def _probe(start: int, length: int) -> int:
    return np.uint64(max(start + ((length + 1) >> 1) - 1, 0))  # type: ignore[return-value]


@helper
def halve(keys: np.ndarray, start: int, length: int, limit: float) -> int:
    """One step of a search. The next has the returned start and half of the length, rounded down."""
    return start + select(keys[_probe(start, length)] <= limit, (length + 1) >> 1, 0)


@kernel
def search_kernel(keys: np.ndarray, starts: np.ndarray, lengths: np.ndarray, limits: np.ndarray) -> None:
    """Move `starts[i]` past the keys up to `limits[i]`, within an ascending run. `lengths` is used up.

    A step is a cache miss that the next one depends on, so a group of searches take their steps in turn.
    """
    for first in range(0, len(starts), GROUP):
        group, longest = range(first, min(first + GROUP, len(starts))), 0
        for i in group:
            prefetch(keys, _probe(starts[i], lengths[i]))
            longest |= lengths[i]
        while longest:
            for at in group:
                i = np.uint64(at)  # type: ignore[assignment]
                starts[i] = halve(keys, starts[i], lengths[i], limits[i])
                lengths[i] >>= 1
                prefetch(keys, _probe(starts[i], lengths[i]))
            longest >>= 1


@allocating_kernel
def sort_kernel(indptr: np.ndarray, keys: np.ndarray, pairs: np.ndarray) -> None:
    """Sort each node's keys, stably, and its rows of `pairs` with them."""
    for node in range(len(indptr) - 1):
        run = slice(indptr[node], indptr[node + 1])
        for at in range(indptr[node] + 1, indptr[node + 1]):
            if keys[at] < keys[at - 1]:
                old_keys, old_pairs = keys[run].copy(), pairs[run].copy()
                for to, origin in enumerate(np.argsort(old_keys, kind="mergesort"), indptr[node]):
                    keys[to] = old_keys[origin]
                    pairs[to, 0], pairs[to, 1] = old_pairs[origin, 0], old_pairs[origin, 1]
                break


@kernel
def checksum_kernel(words: np.ndarray) -> int:
    total = 0
    for i in range(len(words)):
        total += draw(np.int64(words[i]), i)  # type: ignore[arg-type]
    return total

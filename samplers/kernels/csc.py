"""Group an edge list by destination."""

import numpy as np

from .jit import kernel, prefetch

AHEAD = 16


@kernel
def count_kernel(targets: np.ndarray, counts: np.ndarray) -> bool:
    """Count each target's edges, and return whether the edges are already grouped in order."""
    last = len(targets) - 1
    ordered = True
    for i in range(len(targets)):
        prefetch(counts, targets[min(i + AHEAD, last)])
        counts[targets[i]] += 1
        ordered &= targets[i] <= targets[min(i + 1, last)]
    return ordered


@kernel
def place_kernel(sources: np.ndarray, targets: np.ndarray, cursor: np.ndarray, pairs: np.ndarray) -> None:
    """A stable counting sort into `pairs`, which interleaves each edge's source and id."""
    last = len(targets) - 1
    for i in range(len(targets)):
        prefetch(cursor, targets[min(i + 2 * AHEAD, last)])
        prefetch(pairs, 2 * cursor[targets[min(i + AHEAD, last)]])
        position = cursor[targets[i]]
        cursor[targets[i]] = position + 1
        pairs[2 * position] = sources[i]
        pairs[2 * position + 1] = i

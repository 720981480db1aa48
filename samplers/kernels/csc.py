"""Group an edge list by destination."""

import numpy as np

from .jit import kernel, prefetch, tuned
from .pick import Edges

distance = tuned("build.prefetch")


@kernel
def count_kernel(targets: np.ndarray, counts: np.ndarray) -> bool:
    """Count each target's edges, and return whether the edges are already grouped in order."""
    last = len(targets) - 1
    ordered = True
    for i in range(len(targets)):
        prefetch(counts, targets[min(i + distance(), last)])
        counts[targets[i]] += 1
        ordered &= targets[i] <= targets[min(i + 1, last)]
    return ordered


@kernel
def place_kernel(sources: np.ndarray, targets: np.ndarray, cursor: np.ndarray, pairs: np.ndarray) -> None:
    """A stable counting sort into `pairs`, which interleaves each edge's source and id."""
    last = len(targets) - 1
    for i in range(len(targets)):
        prefetch(cursor, targets[min(i + 2 * distance(), last)])
        prefetch(pairs, 2 * cursor[targets[min(i + distance(), last)]])
        position = cursor[targets[i]]
        cursor[targets[i]] = position + 1
        pairs[2 * position] = sources[i]
        pairs[2 * position + 1] = i


@kernel
def list_kernel(
    edges: Edges, first: int, gaps: tuple[int, int], sources: np.ndarray, targets: np.ndarray, ids: np.ndarray
) -> None:
    """Write edges as three lists, with destinations counted from `first`.

    Sources from `gaps[0]` on and destinations from `gaps[1]` on are moved up by one.
    """
    for i in range(len(edges.indptr) - 1):
        target = first + i + (first + i >= gaps[1])
        for at in range(edges.indptr[i], edges.indptr[i + 1]):
            targets[np.uint64(at)] = target
    for at in range(len(edges.indices)):
        sources[at] = edges.indices[at] + (edges.indices[at] >= gaps[0])
        ids[at] = edges.edge_ids[at]

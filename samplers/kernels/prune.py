"""Remove edges from a layer, in place. Each kernel returns how many are left."""

from typing import NamedTuple

import numpy as np

from .jit import helper, kernel
from .pick import Edges
from .search import halve


class Banned(NamedTuple):
    """Sorted pairs of a destination and a value. `marks[v % len(marks)]` is set if any pair is for `v`."""

    targets: np.ndarray
    values: np.ndarray
    marks: np.ndarray


@helper
def _after(keys: np.ndarray, start: int, length: int, limit: int) -> int:
    while length:
        start, length = halve(keys, start, length, limit), length >> 1
    return start


@helper
def _move(edges: Edges, to: int, origin: int) -> None:
    edges.indices[np.uint64(to)] = edges.indices[np.uint64(origin)]
    edges.edge_ids[np.uint64(to)] = edges.edge_ids[np.uint64(origin)]


@kernel
def ban_kernel(banned: Banned, nodes: np.ndarray, tested: np.ndarray, edges: Edges) -> int:
    """Drop the edges whose destination and `tested` value, their source or their id, are a banned pair."""
    total = begin = 0
    for i in range(len(nodes)):
        low = high = 0
        if banned.marks[np.uint64(nodes[i] & (len(banned.marks) - 1))]:
            low = _after(banned.targets, 0, len(banned.targets), nodes[i] - 1)
            high = _after(banned.targets, low, len(banned.targets) - low, nodes[i])
        for at in range(begin, edges.indptr[i + 1]):
            if low < high:
                after = _after(banned.values, low, high - low, tested[at])
                if after > low and banned.values[after - 1] == tested[at]:
                    continue
            _move(edges, total, at)
            total += 1
        begin, edges.indptr[i + 1] = edges.indptr[i + 1], total
    return total


@kernel
def coalesce_kernel(seen: np.ndarray, edges: Edges) -> int:
    """Keep the first of each set of parallel edges. `seen` is a zero for each source."""
    total = begin = 0
    for i in range(1, len(edges.indptr)):
        for at in range(begin, edges.indptr[i]):
            source = np.uint64(edges.indices[at])
            _move(edges, total, at)
            total += seen[source] != i
            seen[source] = i
        begin, edges.indptr[i] = edges.indptr[i], total
    return total

"""A relation's edges filtered and sorted for sampling by mask, weight or time."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from .checks import frozen
from .csc import CSC, index_dtype
from .kernels.search import checksum_kernel, sort_kernel
from .kernels.weighted import tails_kernel


@dataclass(frozen=True, eq=False)
class Arranged:
    """The edges that may be picked. `times` or `tails` (see `kernels.weighted`) ascend for each node."""

    csc: CSC
    times: np.ndarray | None = None
    tails: np.ndarray | None = None


_in_use: WeakValueDictionary[Hashable, Arranged] = WeakValueDictionary()


def arrange(csc: CSC, weights: np.ndarray | None, times: np.ndarray | None, of_sources: bool) -> Arranged:
    """Arrange by checked values for each edge id, or with `of_sources` by times for each source.

    The result is reused while any loader holds it and the values are the same, however they were written.
    """
    if weights is None and times is None:
        return Arranged(csc)
    key = (csc, checksum(weights), checksum(times), of_sources)
    return _in_use.get(key) or _in_use.setdefault(key, _build(csc, weights, times, of_sources))


def checksum(values: np.ndarray | None) -> Hashable:
    """Equal for equal contents, and all but certainly different for others."""
    if values is None:
        return None
    data = np.ascontiguousarray(values).view(np.uint8)
    whole = len(data) // 8 * 8
    return values.dtype, checksum_kernel(frozen(data[:whole].view(np.int64))), data[whole:].tobytes()


def _build(csc: CSC, weights: np.ndarray | None, times: np.ndarray | None, of_sources: bool) -> Arranged:
    indptr, sources, ids = csc.indptr.astype(np.int64), csc.indices, csc.ids()
    if weights is not None and not weights.all():
        kept = np.flatnonzero((weights > 0)[ids])
        indptr, sources, ids = np.searchsorted(kept, indptr), sources[kept], ids[kept]
    pairs = np.empty((len(ids), 2), index_dtype(max(len(csc.indices), int(sources.max(initial=0)))))
    pairs[:, 0], pairs[:, 1] = sources, ids
    tails = None
    if times is not None:
        times = times[sources if of_sources else ids]
        sort_kernel(indptr, times, pairs)
    elif weights is not None and weights.dtype != np.bool_:
        tails = np.negative(weights[ids], dtype=np.float64)
        sort_kernel(indptr, tails, pairs)
        tails_kernel(indptr, tails)
    return Arranged(CSC(frozen(indptr), frozen(pairs[:, 0]), frozen(pairs[:, 1])), times, tails)

"""One relation's edges, grouped by destination."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .checks import as_array, as_integers, frozen
from .kernels.csc import count_kernel, place_kernel
from .kernels.pick import Adjacency
from .kernels.scan import STEP
from .memory import check_fits


def index_dtype(limit: int) -> type[np.signedinteger]:
    return np.int32 if limit < 2**31 else np.int64


def as_edge_list(edge_index: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The two rows of a 2 x E tensor or array, or of a pair of them. Their values are not checked."""
    rows = edge_index if isinstance(edge_index, tuple | list) else as_array(edge_index)
    if isinstance(rows, np.ndarray) and (rows.ndim != 2 or len(rows) != 2):
        raise ValueError(f"{name} must have shape (2, edges), but has shape {rows.shape}")
    if len(rows) != 2:
        raise ValueError(f"{name} must be two rows, sources and targets, but has {len(rows)}")
    sources, targets = as_array(rows[0]), as_array(rows[1])
    if sources.shape != targets.shape:
        raise ValueError(f"{name} has sources of shape {sources.shape} but targets of shape {targets.shape}")
    return sources, targets


@dataclass(frozen=True, eq=False)
class CSC:
    """Node `v` receives from `indices[indptr[v]:indptr[v + 1]]`. Without `edge_ids`, ids are positions."""

    indptr: np.ndarray
    indices: np.ndarray
    edge_ids: np.ndarray | None

    @classmethod
    def checked(cls, indptr: Any, indices: Any, edge_ids: Any, num_src: int | None = None) -> CSC:
        """Wrap a user's arrays, without a copy if they are int32 or int64."""
        indptr = as_integers(indptr, "indptr")
        if len(indptr) == 0 or indptr[0] != 0:
            raise ValueError(f"indptr must begin with 0, but begins with {indptr[:1].tolist()}")
        drops = np.flatnonzero(indptr[1:] < indptr[:-1])
        if len(drops):
            at = drops[0]
            raise ValueError(f"indptr decreases from {indptr[at]} to {indptr[at + 1]} at position {at + 1}")
        indices = as_integers(indices, "indices", len(indptr) - 1 if num_src is None else num_src)
        if indptr[-1] != len(indices):
            raise ValueError(f"indptr ends with {indptr[-1]}, but indices has {len(indices)} elements")
        if edge_ids is not None:
            edge_ids = frozen(as_integers(edge_ids, "edge_ids", len(indices)))
            if len(edge_ids) != len(indices):
                raise ValueError(f"edge_ids has {len(edge_ids)} elements, but indices has {len(indices)}")
        return cls(frozen(indptr), frozen(indices), edge_ids)

    @classmethod
    def from_edges(cls, sources: np.ndarray, targets: np.ndarray, num_src: int, num_dst: int) -> CSC:
        """Group checked edges. Edge ids are positions in the given list."""
        sources, targets = frozen(sources), frozen(targets)
        dtype = index_dtype(max(num_src, len(sources)))
        size = 16 * num_dst + 2 * len(sources) * np.dtype(dtype).itemsize
        what = f"a graph of {num_dst:,} nodes"
        check_fits(size, what, "number the nodes from 0, or write it to disk with `featurecache convert`")
        indptr = np.zeros(num_dst + 1, np.int64)
        ordered = count_kernel(targets, indptr[1:])
        np.cumsum(indptr, out=indptr)
        if ordered:
            return cls(frozen(indptr), frozen(sources.astype(dtype)), None)
        # Side by side, a neighbour and its edge id cost one cache miss instead of two.
        pairs = np.empty(2 * len(sources), dtype)
        place_kernel(sources, targets, indptr.copy(), pairs)
        return cls(frozen(indptr), frozen(pairs[0::2]), frozen(pairs[1::2]))

    @cached_property
    def adjacency(self) -> Adjacency:
        """The arrays as kernels take them."""
        edge_ids = self.indices[:0] if self.edge_ids is None else self.edge_ids
        return Adjacency(self.indptr, self.indices, edge_ids)

    def packed(self, num_src: int) -> CSC:
        """A copy laid out as `from_edges` does it, so that a pick costs one cache miss."""
        dtype, indptr = index_dtype(max(num_src, len(self.indices))), frozen(self.indptr.astype(np.int64))
        if self.edge_ids is None:
            return CSC(indptr, frozen(self.indices.astype(dtype)), None)
        pairs = np.empty((len(self.indices), 2), dtype)
        pairs[:, 0], pairs[:, 1] = self.indices, self.edge_ids
        return CSC(indptr, frozen(pairs[:, 0]), frozen(pairs[:, 1]))

    def ids(self) -> np.ndarray:
        """The id of the edge at each position."""
        return np.arange(len(self.indices)) if self.edge_ids is None else self.edge_ids

    def transposed(self, num_src: int) -> CSC:
        """The same edges and ids, flipped. Each node's neighbours come out sorted."""
        degrees = np.diff(self.indptr)
        targets = np.repeat(np.arange(len(degrees), dtype=index_dtype(len(degrees))), degrees)
        flipped = CSC.from_edges(targets, self.indices, len(degrees), num_src)
        if self.edge_ids is None:
            return flipped
        ids = self.edge_ids[flipped.ids()].astype(flipped.indices.dtype, copy=False)
        return CSC(flipped.indptr, flipped.indices, frozen(ids))

    @cached_property
    def scannable(self) -> np.ndarray:
        """`indices` as the scanning kernels take them: contiguous, with spare elements at the end."""
        return np.concatenate([self.indices, np.zeros(STEP, self.indices.dtype)])

    @cached_property
    def max_degree(self) -> int:
        return int(np.diff(self.indptr).max(initial=0))

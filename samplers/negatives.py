"""Pairs of nodes that serve as false links."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from .checks import as_weights
from .csc import CSC
from .graph import Graph
from .kernels.rng import draw, fractions_kernel
from .kernels.search import search_kernel
from .times import latest

_REDRAWS = 24  # before the few negatives that are still real edges are drawn by a pass over all nodes


@dataclass(eq=False, frozen=True)
class Negatives:
    """How to draw negatives: each keeps a link's source and time, and gets a random target.

    Args:
        count: Negatives for each link. Binary negatives may have a fraction, which is rounded up in a batch.
        triplet: List them as other targets of their link, instead of as pairs with the label 0.
        weights: "degree" draws nodes by their degree in the relation. An array (a dict of them by node type
            for a typed graph) draws by those weights. The default is uniform.
        strict: Never draw an edge of the graph or one of the seed links.
        both_ends: Draw the sources too. Only for binary negatives.
        source_weights: Other weights for those sources.
    """

    count: float = 1
    _: KW_ONLY
    triplet: bool = False
    weights: Any = None
    strict: bool = False
    both_ends: bool = False
    source_weights: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.count, Real) or not 0 < self.count < 2**31:
            raise ValueError(f"count must be a positive number, but is {self.count!r}")
        if self.triplet and (self.both_ends or self.count % 1):
            raise ValueError("triplet negatives need a whole count, and keep their link's source")
        if self.source_weights is not None and not self.both_ends:
            raise ValueError("source_weights needs both_ends=True")
        for weights in (self.weights, self.source_weights):
            if isinstance(weights, str) and weights != "degree":
                raise ValueError(f"weights is {weights!r}, but must be 'degree', an array or None")

    def total(self, links: int) -> int:
        """How many negatives go with so many links."""
        return math.ceil(round(self.count * links, 6))


def _search(keys: np.ndarray, starts: np.ndarray, lengths: np.ndarray, limits: np.ndarray) -> np.ndarray:
    ends = starts.astype(np.int64)
    search_kernel(keys, ends, lengths.astype(np.int64), limits)
    return ends


class _Urn:
    """The nodes of one type that can be drawn, earliest first if they have times."""

    def __init__(self, size: int, weights: np.ndarray | None, times: np.ndarray | None) -> None:
        self._size, self._nodes, self._times, self._sums = size, None, None, None
        if weights is not None or times is not None:
            nodes = np.arange(size) if weights is None else np.flatnonzero(weights)
            if times is not None:
                nodes = nodes[np.argsort(times[nodes], kind="stable")]
                self._times = times[nodes]
            self._size, self._nodes = len(nodes), nodes
            if weights is not None:
                self._sums = np.cumsum(weights[nodes] / np.float64(weights.max(initial=0) or 1))
        if self._size == 0:
            raise ValueError("negatives cannot be drawn, because no node has a weight above zero")

    def available(self, count: int, times: np.ndarray | None) -> np.ndarray:
        """For each of `count` draws, how many nodes exist at its time. The earliest always does."""
        if self._times is None or times is None:
            return np.full(count, self._size)
        return np.maximum(np.searchsorted(self._times, latest(times, self._times.dtype, False), "right"), 1)

    def draw(self, key: int, available: np.ndarray) -> np.ndarray:
        shares = np.empty(len(available))
        fractions_kernel(key, shares)
        if self._sums is None:
            at = (shares * available).astype(np.int64)
        else:
            at = _search(
                self._sums, np.zeros_like(available), available - 1, shares * self._sums[available - 1]
            )
        return at if self._nodes is None else self._nodes[at]

    def without(self, available: int, taken: np.ndarray, size: int) -> np.ndarray:
        """The weights of all `size` nodes, with zeros for those that are taken or too late."""
        weights = np.zeros(size)
        nodes = slice(available) if self._nodes is None else self._nodes[:available]
        weights[nodes] = 1 if self._sums is None else np.diff(self._sums[:available], prepend=0)
        weights[taken] = 0
        return weights


class NegativeDrawer:
    """Draws the negatives of one relation."""

    def __init__(
        self,
        graph: Graph,
        number: int,
        settings: Negatives,
        links: tuple[np.ndarray, np.ndarray],
        node_times: dict[int, np.ndarray],
    ) -> None:
        _, src, dst, csc = graph.relations[number]
        self._num_dst = graph.sizes[dst]

        def urn(kind: int, weights: Any, as_source: bool) -> _Urn:
            size = graph.sizes[kind]
            if isinstance(weights, str):
                weights = np.bincount(csc.indices, minlength=size) if as_source else np.diff(csc.indptr)
            elif weights is not None:
                weights = graph.per_type(weights, "weights").get(kind)
            if weights is not None:
                weights = as_weights(weights, graph.label("weights", graph.node_types[kind]), size, "nodes")
            return _Urn(size, weights, node_times.get(kind))

        self._targets, self._sources = urn(dst, settings.weights, False), None
        if settings.both_ends:
            given = settings.source_weights
            self._sources = urn(src, settings.weights if given is None else given, True)
        self._real: list[CSC] = []  # each source's targets, sorted
        if settings.strict:
            seeds = CSC.from_edges(*links, graph.sizes[src], graph.sizes[dst])
            self._real = [edges.transposed(graph.sizes[src]) for edges in (csc, seeds)]

    def draw(self, sources: np.ndarray, times: np.ndarray | None, key: int) -> np.ndarray:
        """A target for each source. With `both_ends`, the sources are replaced in place."""
        targets, todo = np.empty_like(sources), np.arange(len(sources))
        available = self._targets.available(len(sources), times)
        for attempt in range(_REDRAWS):
            if self._sources:
                existing = self._sources.available(len(sources), times)[todo]
                sources[todo] = self._sources.draw(draw(key, -1 - attempt), existing)
            targets[todo] = self._targets.draw(draw(key, attempt), available[todo])
            todo = todo[self._are_real(sources[todo], targets[todo])]
            if len(todo) == 0:
                return targets
        for at in todo.tolist():
            source = sources[at]
            taken = np.concatenate([e.indices[e.indptr[source] : e.indptr[source + 1]] for e in self._real])
            weights = self._targets.without(available[at], taken, self._num_dst)
            if not weights.any():
                raise ValueError(f"node {source} has an edge to every possible negative: set strict=False")
            urn = _Urn(self._num_dst, weights, None)
            targets[at] = urn.draw(draw(key, _REDRAWS + at), urn.available(1, None))[0]
        return targets

    def _are_real(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        real = np.zeros(len(sources), np.bool_)
        for edges in self._real:
            if len(edges.indices):
                starts = edges.indptr[sources]
                ends = _search(edges.indices, starts, edges.indptr[sources + 1] - starts, targets)
                real |= (ends > starts) & (edges.indices[ends - 1] == targets)
        return real

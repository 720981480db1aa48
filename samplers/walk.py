"""The loop that every sampler shares: pick edges, drop the excluded, relabel, and move outward."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .csc import CSC
from .frontier import DisjointFrontier, Frontier
from .graph import Graph
from .kernels.pick import Edges, Spans, lay_out, span_kernel
from .kernels.rng import draw
from .memory import SMALLER, check_fits
from .pool import BufferPool
from .sample import Clock, Request, Sample
from .workspace import Workspace, borrow

MAX_LAYER_EDGES = 2**31


class Front(NamedTuple):
    """The destinations that one relation picks edges for in one hop, and a key for just that."""

    nodes: np.ndarray
    roots: np.ndarray | None
    key: int
    request: Request
    frontier: Frontier
    workspace: Workspace

    def spans(self, csc: CSC) -> Spans:
        """All of their edges."""
        empty, count = self.workspace.pool.empty, len(self.nodes)
        spans = Spans(self.nodes, empty(count), empty(count))
        span_kernel(csc.indptr, spans)
        # Kernels draw by `spans.nodes`, and a node must not repeat its picks for every seed that reaches it.
        return spans if self.roots is None else spans._replace(nodes=np.arange(count))

    def room(self, spans: Spans, fanout: int, replace: bool = False) -> Edges:
        """Arrays for their picks, with `indptr` filled in."""
        empty = self.workspace.pool.empty
        indptr = empty(len(self.nodes) + 1)
        total = lay_out(spans.degrees, fanout, replace, indptr)
        if total >= MAX_LAYER_EDGES:
            raise ValueError(f"a layer would have {total:,} edges: {SMALLER}")
        check_fits(total * (24 if self.roots is None else 64), f"a layer of {total:,} edges", SMALLER)
        return Edges(indptr, empty(total), empty(total))


Picker = Callable[[Front], Edges]  # whose `indices` are node ids


def hop_key(clock: Clock, hop: int, relation: int) -> int:
    return draw(draw(clock.key, hop), relation)


def walk(
    graph: Graph,
    layers: Sequence[Sequence[Picker]],
    resample: Sequence[bool],
    disjoint: bool,
    request: Request,
    join: bool = True,
) -> Sample:
    """Sample with a picker for each hop and relation.

    A hop that does not resample extends the one before, or without `join` has only its new destinations.
    """
    with borrow(graph) as workspace:
        frontier = (DisjointFrontier if disjoint else Frontier)(workspace, request.seeds)
        counts = [list(frontier.counts)]
        hops: list[list[Edges]] = []
        for hop, pickers in enumerate(layers):
            layer = []
            for number, (_, src, dst, _) in enumerate(graph.relations):
                part = slice(0 if resample[hop] or hop == 0 else counts[hop - 1][dst], counts[hop][dst])
                nodes, roots = frontier.nodes(dst)[part], frontier.roots(dst)
                roots = None if roots is None else roots[part]
                key = hop_key(request.clock, hop, number)
                edges = pickers[number](Front(nodes, roots, key, request, frontier, workspace))
                if number in request.excluded:
                    edges = request.excluded[number].apply(nodes, edges)
                frontier.add(src, edges, roots)
                layer.append(_join(hops[-1][number], edges, workspace.pool) if part.start and join else edges)
            hops.append(layer)
            counts.append(list(frontier.counts))
        owners = [roots for kind in range(len(graph.sizes)) if (roots := frontier.roots(kind)) is not None]
        return Sample(request, frontier.finish(), counts, hops, owners or None)


def _join(inner: Edges, outer: Edges, pool: BufferPool) -> Edges:
    """The edges of `inner`'s destinations followed by those of `outer`'s."""
    outer = outer._replace(indptr=outer.indptr[1:] + inner.indptr[-1])
    pairs = zip(inner, outer, strict=True)
    return Edges(*(np.concatenate((a, b), out=pool.empty(len(a) + len(b))) for a, b in pairs))

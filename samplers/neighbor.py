"""Uniform neighbour sampling."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .checks import as_count
from .csc import CSC
from .frontier import Frontier
from .graph import Graph
from .kernels.pick import Edges, Spans, span_kernel, uniform_kernel
from .kernels.rng import draw
from .pool import BufferPool
from .sample import Request, Sample
from .workspace import Workspace, borrow

_ALL = 2**62


class NeighborSampler:
    """Keeps at most `fanouts[h]` in-edges of each node at hop `h`, uniformly and without replacement.

    Fanouts are listed outward from the seeds, and -1 keeps every edge. By default every destination is
    sampled afresh at every layer, as in DGL. With `resample=False` each node is expanded once and keeps
    those edges in the wider layers, as in PyG.
    """

    def __init__(self, fanouts: Sequence[int], *, resample: bool = True) -> None:
        self.fanouts = [as_count(fanout, "a fanout", -1) for fanout in fanouts]
        self.resample = resample

    def bind(self, graph: Graph) -> Callable[[Request], Sample]:
        fanouts = [as_count(fanout, "a fanout", -1) for fanout in self.fanouts]
        return partial(_sample, graph, [_ALL if k < 0 else min(k, _ALL) for k in fanouts], self.resample)

    def __repr__(self) -> str:
        return f"NeighborSampler({self.fanouts}{'' if self.resample else ', resample=False'})"


def _sample(graph: Graph, fanouts: list[int], resample: bool, request: Request) -> Sample:
    with borrow(graph) as workspace:
        frontier = Frontier(workspace, request.seeds)
        counts = [list(frontier.counts)]
        hops: list[list[Edges]] = []
        for hop, fanout in enumerate(fanouts):
            layer = []
            for number, (_, src, dst, csc) in enumerate(graph.relations):
                expanded = 0 if resample or hop == 0 else counts[hop - 1][dst]
                nodes = frontier.nodes(dst)[expanded : counts[hop][dst]]
                edges = _pick(csc, nodes, fanout, draw(draw(request.key, hop), number), workspace)
                frontier.add(src, edges.indices)
                layer.append(_join(hops[-1][number], edges, workspace.pool) if expanded else edges)
            hops.append(layer)
            counts.append(list(frontier.counts))
        return Sample(frontier.finish(), counts, hops)


def _pick(csc: CSC, nodes: np.ndarray, fanout: int, key: int, workspace: Workspace) -> Edges:
    empty = workspace.pool.empty
    spans, indptr = Spans(nodes, empty(len(nodes)), empty(len(nodes))), empty(len(nodes) + 1)
    total = span_kernel(csc.adjacency, spans, fanout, indptr)
    edges = Edges(indptr, empty(total), empty(total))
    uniform_kernel(csc.adjacency, spans, key, workspace.taken, edges)
    return edges


def _join(inner: Edges, outer: Edges, pool: BufferPool) -> Edges:
    """The edges of `inner`'s destinations followed by those of `outer`'s."""
    outer = outer._replace(indptr=outer.indptr[1:] + inner.indptr[-1])
    pairs = zip(inner, outer, strict=True)
    return Edges(*(np.concatenate((a, b), out=pool.empty(len(a) + len(b))) for a, b in pairs))

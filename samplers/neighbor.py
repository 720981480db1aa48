"""Neighbour sampling: uniform, by weight or by time."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from .arranged import Arranged, arrange
from .checks import as_weights
from .fanouts import ALL, Fanouts, as_fanouts, spell_out
from .graph import Graph
from .kernels.pick import (
    Edges,
    Spans,
    expand_kernel,
    first_edges,
    last_kernel,
    replace_kernel,
    uniform_kernel,
)
from .kernels.search import search_kernel
from .kernels.weighted import accept_kernel, distinct_kernel, propose_kernel
from .sample import Request, Sample, Sampler
from .subgraph import bidirectional, induced
from .times import as_times, latest
from .walk import Front, Picker, walk

_SUBGRAPHS = (None, "induced", "bidirectional")
_SMALL_FANOUT, _SMALL_ROOM = 32, 1 << 24  # up to which room is made without counting the edges first


@dataclass(eq=False, repr=False)
class NeighborSampler(Sampler):
    """Keeps at most `fanouts[h]` in-edges of each node at hop `h`. Settings may be changed between passes.

    For a typed graph, weights and times are dicts, and a relation that has none is sampled uniformly.

    Args:
        fanouts: Listed outward from the seeds; -1 keeps every edge. For a typed graph a hop may be a dict by
            relation, or the whole a dict of lists.
        resample: Sample every destination afresh at every layer, as DGL does. Otherwise each node is
            expanded once and keeps those edges in the wider layers, as in PyG.
        replace: Draw exactly the fanout, with replacement, for every node that has an edge.
        weights: A number for each edge to draw in proportion to, or a mask. Zero is never picked.
        node_times: A time for each node. No seed then reaches a node that is later than its own time.
        edge_times: The same for edges.
        recent: With times, keep the latest edges instead of uniform ones.
        disjoint: Give each seed a neighbourhood of its own. Times imply it.
        subgraph: "induced" or "bidirectional": yield one subgraph over the sampled nodes instead of layers.
    """

    fanouts: Fanouts
    _: KW_ONLY
    resample: bool = True
    replace: bool = False
    weights: Any = None
    node_times: Any = None
    edge_times: Any = None
    recent: bool = False
    disjoint: bool = False
    subgraph: str | None = None

    def __post_init__(self) -> None:
        self.fanouts = as_fanouts(self.fanouts)
        self._check()

    def bind(self, graph: Graph, join: bool = True) -> Callable[[Request], Sample]:
        """See `walk` for `join`."""
        self._check()
        relations = self._arranged(graph)
        layers: list[list[Picker]] = [
            [
                partial(_pick, edges, k, self.replace, self.recent)
                for edges, k in zip(relations, hop, strict=True)
            ]
            for hop in spell_out(self.fanouts, graph)
        ]
        resample = [self.resample] * len(layers)
        if self.subgraph == "induced":
            return induced(graph, relations, layers, resample)
        sample = partial(walk, graph, layers, resample, self.disjoint or self.timed)
        return bidirectional(graph, sample, self.resample) if self.subgraph else partial(sample, join=join)

    def _check(self) -> None:
        if self.subgraph not in _SUBGRAPHS:
            raise ValueError(f"subgraph is {self.subgraph!r}, but must be one of {_SUBGRAPHS}")
        if self.node_times is not None and self.edge_times is not None:
            raise ValueError("give node_times or edge_times, not both: an edge can take the later of the two")
        if self.recent and not self.timed:
            raise ValueError("recent=True needs node_times or edge_times")
        if self.subgraph == "induced" and (self.disjoint or self.timed):
            raise ValueError("an induced subgraph joins the neighbourhoods that times or disjoint keep apart")

    def _arranged(self, graph: Graph) -> list[Arranged]:
        weights = {} if self.weights is None else graph.per_relation(self.weights, "weights")
        of_edges = {} if self.edge_times is None else graph.per_relation(self.edge_times, "edge_times")
        of_nodes = checked_node_times(graph, self.node_times)
        arranged = []
        for number, (name, src, _, csc) in enumerate(graph.relations):
            weight, times, count = None, of_nodes.get(src), len(csc.indices)
            if number in weights:
                weight = as_weights(weights[number], graph.label("weights", name), count, "edges")
            if number in of_edges:
                times = as_times(of_edges[number], graph.label("edge_times", name), count, "edges")
            if weight is not None and times is not None and weight.dtype != np.bool_:
                raise ValueError(f"{graph.label('weights', name)} must be a boolean mask to go with times")
            arranged.append(arrange(csc, weight, times, src in of_nodes))
        return arranged

    def __repr__(self) -> str:
        changed = [
            (f.name, getattr(self, f.name))
            for f in fields(self)[1:]
            if getattr(self, f.name) is not f.default
        ]
        shown = [
            f", {name}={repr(value) if isinstance(value, int | str) else '...'}" for name, value in changed
        ]
        return f"NeighborSampler({self.fanouts}{''.join(shown)})"


def checked_node_times(graph: Graph, node_times: Any) -> dict[int, np.ndarray]:
    """The times of each node type that has them."""
    given = {} if node_times is None else graph.per_type(node_times, "node_times")
    return {
        kind: as_times(times, graph.label("node_times", graph.node_types[kind]), graph.sizes[kind], "nodes")
        for kind, times in given.items()
    }


def _pick(edges: Arranged, fanout: int, replace: bool, recent: bool, front: Front) -> Edges:
    small = fanout <= _SMALL_FANOUT and fanout * len(front.nodes) <= _SMALL_ROOM
    if small and front.roots is None and edges.tails is None and not replace:
        return _pick_in_one_call(edges, fanout, front)
    graph, spans, workspace = edges.csc.adjacency, front.spans(edges.csc), front.workspace
    if edges.times is not None:
        if front.request.times is None:
            raise ValueError("the sampler has been given times since the loader was built: build a new one")
        limits = latest(front.request.times, edges.times.dtype, front.request.strict)[front.roots]
        ends = spans.starts.copy()
        search_kernel(edges.times, ends, spans.degrees, limits)
        np.subtract(ends, spans.starts, out=spans.degrees)
    last = fanout == ALL or (recent and edges.times is not None)
    out = front.room(spans, fanout, replace and not last)
    if last:
        last_kernel(graph, spans, out)
    elif edges.tails is not None:
        limits = workspace.pool.empty(len(out.indices), np.float64)
        propose_kernel(edges.tails, spans, front.key, out, limits)
        search_kernel(edges.tails, out.edge_ids, out.indices, limits)
        if replace:
            accept_kernel(graph, out)
        else:
            distinct_kernel(graph, edges.tails, spans, front.key, workspace.taken, out)
    elif replace:
        replace_kernel(graph, spans, front.key, out)
    else:
        uniform_kernel(graph, spans, front.key, workspace.taken, out)
    return out


def _pick_in_one_call(edges: Arranged, fanout: int, front: Front) -> Edges:
    count, empty = len(front.nodes), front.workspace.pool.empty
    spans = Spans(front.nodes, *empty(2 * count).reshape(2, count))
    out = Edges(empty(count + 1), empty(count * fanout), empty(count * fanout))
    return first_edges(
        out, expand_kernel(edges.csc.adjacency, spans, fanout, front.key, front.workspace.taken, out)
    )

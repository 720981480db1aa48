"""Choose which edges of each destination to keep, and read them.

Reading a picked edge is a cache miss. So `keep` only starts the load, and finishes the pick made `lag`
picks earlier: the waiting then overlaps the arithmetic of choosing.
"""

from typing import NamedTuple

import numpy as np

from .jit import helper, kernel, prefetch, select, tuned
from .rng import below, draw

distance = tuned("sample.prefetch")
lag = tuned("sample.lag")


class Adjacency(NamedTuple):
    """A relation's CSC. Empty `edge_ids` mean that an edge's id is its position."""

    indptr: np.ndarray
    indices: np.ndarray
    edge_ids: np.ndarray


class Spans(NamedTuple):
    """Node `nodes[i]` may pick from the `degrees[i]` edges that begin at position `starts[i]`."""

    nodes: np.ndarray
    starts: np.ndarray
    degrees: np.ndarray


class Edges(NamedTuple):
    """One relation's edges in one layer, grouped by destination, as int64 arrays."""

    indptr: np.ndarray
    indices: np.ndarray
    edge_ids: np.ndarray


def first_edges(edges: Edges, count: int) -> Edges:
    """Cut the arrays to the `count` edges that a kernel has left."""
    return Edges(edges.indptr, edges.indices[:count], edges.edge_ids[:count])


@helper
def _read(graph: Adjacency, out: Edges, at: int) -> None:
    position = np.uint64(out.edge_ids[np.uint64(at)])
    out.indices[np.uint64(at)] = graph.indices[position]
    if len(graph.edge_ids):
        out.edge_ids[np.uint64(at)] = graph.edge_ids[position]


@helper
def keep(graph: Adjacency, out: Edges, at: int, position: int) -> None:
    """Make the edge at `position` pick number `at`. Picks are numbered in order; `flush` ends them."""
    out.edge_ids[np.uint64(at)] = position
    prefetch(graph.indices, position)
    if len(graph.edge_ids):  # in the same cache line, unless they are a user's own array
        prefetch(graph.edge_ids, position)
    if at >= lag():
        _read(graph, out, at - lag())


@helper
def flush(graph: Adjacency, out: Edges, total: int) -> None:
    for at in range(max(total - lag(), 0), total):
        _read(graph, out, at)


@kernel
def span_kernel(indptr: np.ndarray, spans: Spans) -> None:
    """Look up each node's edges."""
    nodes, starts, degrees = spans
    last = len(nodes) - 1
    for i in range(len(nodes)):
        prefetch(indptr, nodes[min(i + distance(), last)])
        starts[i] = indptr[nodes[i]]
        degrees[i] = indptr[nodes[i] + 1] - starts[i]


@helper
def lay_out(degrees: np.ndarray, fanout: int, replace: bool, indptr: np.ndarray) -> int:
    """Make room for each node's picks. Returns their total."""
    total = indptr[0] = 0
    for i in range(len(degrees)):
        total += fanout * (degrees[i] > 0) if replace else min(degrees[i], fanout)
        indptr[i + 1] = total
    return total


@kernel
def last_kernel(graph: Adjacency, spans: Spans, out: Edges) -> None:
    """Pick as many of each span's last edges as there is room for, in order."""
    for i in range(len(spans.nodes)):
        shift = spans.starts[i] + spans.degrees[i] - out.indptr[i + 1]
        for at in range(out.indptr[i], out.indptr[i + 1]):
            keep(graph, out, at, shift + at)
    flush(graph, out, out.indptr[-1])


@kernel
def replace_kernel(graph: Adjacency, spans: Spans, key: int, out: Edges) -> None:
    """Uniform picks with replacement."""
    for i in range(len(spans.nodes)):
        first, stream = out.indptr[i], draw(key, spans.nodes[i])
        for j in range(out.indptr[i + 1] - first):
            keep(graph, out, first + j, spans.starts[i] + below(draw(stream, j), spans.degrees[i]))
    flush(graph, out, out.indptr[-1])


@kernel
def uniform_kernel(graph: Adjacency, spans: Spans, key: int, taken: np.ndarray, out: Edges) -> None:
    """Uniform picks without replacement, by Floyd's algorithm: the time follows the fanout.

    `taken[j]` equals the node's stamp if it has picked its edge `j`. `taken[-1]` keeps the newest stamp.
    """
    stamp = taken[-1]
    for i in range(len(spans.nodes)):
        first, start, degree = out.indptr[i], spans.starts[i], spans.degrees[i]
        count = out.indptr[i + 1] - first
        stream = draw(key, spans.nodes[i])
        stamp += 1
        for j in range(count):
            newest = degree - count + j
            pick = below(draw(stream, j), newest + 1)
            pick = select(taken[np.uint64(pick)] == stamp, newest, pick)
            taken[np.uint64(pick)] = stamp
            keep(graph, out, first + j, start + pick)
    taken[-1] = stamp
    flush(graph, out, out.indptr[-1])


@kernel
def expand_kernel(
    graph: Adjacency, spans: Spans, fanout: int, key: int, taken: np.ndarray, out: Edges
) -> int:
    """All steps of uniform sampling, given room for `fanout` picks a node. Returns their total.

    Every call hands the GIL to another thread and waits to get it back, which small batches feel.
    """
    span_kernel(graph.indptr, spans)
    total = lay_out(spans.degrees, fanout, False, out.indptr)
    uniform_kernel(graph, spans, key, taken, out)
    return total

"""Picks in proportion to weights.

Each node's edges are sorted heaviest first, and `tails[p]` is minus the weight of edge `p` and all after it.
A draw is then a binary search, and no step visits all of a hub's edges.
"""

import numpy as np

from .jit import helper, kernel, prefetch
from .pick import Adjacency, Edges, Spans, distance, flush, keep
from .rng import draw, fraction
from .search import halve


@kernel
def tails_kernel(indptr: np.ndarray, weights: np.ndarray) -> None:
    """Turn sorted negated weights into tails. Each node's heaviest counts as 1, so no sum overflows."""
    for node in range(len(indptr) - 1):
        total = 0.0
        for at in range(indptr[node + 1] - 1, indptr[node] - 1, -1):
            total -= weights[at] / weights[indptr[node]]
            weights[at] = total


@helper
def _limit(tail: float, bits: int) -> float:
    return tail * (1.0 - fraction(bits))


@kernel
def propose_kernel(tails: np.ndarray, spans: Spans, key: int, out: Edges, limits: np.ndarray) -> None:
    """Set up a search for each pick, with the starts in `out.edge_ids` and the lengths in `out.indices`."""
    last = len(spans.nodes) - 1
    for i in range(len(spans.nodes)):
        prefetch(tails, spans.starts[min(i + distance(), last)])
        stream = draw(key, spans.nodes[i])
        for at in range(out.indptr[i], out.indptr[i + 1]):
            limits[at] = _limit(tails[spans.starts[i]], draw(stream, at - out.indptr[i]))
            out.edge_ids[at], out.indices[at] = spans.starts[i] + 1, spans.degrees[i] - 1


@kernel
def accept_kernel(graph: Adjacency, out: Edges) -> None:
    """Keep every proposal, which is sampling with replacement."""
    for at in range(len(out.edge_ids)):
        keep(graph, out, at, out.edge_ids[at] - 1)
    flush(graph, out, len(out.edge_ids))


@kernel
def distinct_kernel(
    graph: Adjacency, tails: np.ndarray, spans: Spans, key: int, taken: np.ndarray, out: Edges
) -> None:
    """Keep the proposals, drawing again for each repeat. `taken` is as in `uniform_kernel`.

    New draws start at the heaviest edge that is still free. No taken edge after it is heavier, so a draw
    succeeds at least once in `fanout` tries on average, however skewed the weights.
    """
    stamp = taken[-1]
    for i in range(len(spans.nodes)):
        first, start, degree = out.indptr[i], spans.starts[i], spans.degrees[i]
        count = tries = out.indptr[i + 1] - first
        stamp += 1
        free = 0
        for j in range(count):
            pick = j if count == degree else out.edge_ids[first + j] - 1 - start
            while taken[pick] == stamp:
                while taken[free] == stamp:
                    free += 1
                limit = _limit(tails[start + free], draw(draw(key, spans.nodes[i]), tries))
                tries += 1
                after, length = start + free + 1, degree - free - 1
                while length and limit < 0:  # a tail of 0 has underflowed, and the heaviest is taken
                    after, length = halve(tails, after, length, limit), length >> 1
                pick = after - 1 - start
            taken[pick] = stamp
            keep(graph, out, first + j, start + pick)
    taken[-1] = stamp
    flush(graph, out, out.indptr[-1])

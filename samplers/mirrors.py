"""Find the relation that holds another one's edges flipped, whatever it is called."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .graph import Graph


class Mirror(NamedTuple):
    """The edge with id `e` is, flipped, edge `ids[e]` of the relation with this number."""

    number: int
    ids: np.ndarray


_found: WeakKeyDictionary[Graph, dict[int, list[Mirror]]] = WeakKeyDictionary()


def opposites(graph: Graph, number: int) -> list[int]:
    """The relations that join the same node types the other way."""
    _, src, dst, _ = graph.relations[number]
    return [at for at, other in enumerate(graph.relations) if (other.src, other.dst) == (dst, src)]


def mirrors(graph: Graph, number: int) -> list[Mirror]:
    """The opposite relations that have exactly these edges, flipped."""
    known = _found.setdefault(graph, {})
    if number not in known:
        _, src, dst, csc = graph.relations[number]
        found, flipped = [], None
        for at in opposites(graph, number):
            other = graph.relations[at].csc
            if len(other.indices) != len(csc.indices):
                continue
            flipped = flipped or csc.transposed(graph.sizes[src])
            if np.array_equal(flipped.indptr, other.indptr):
                other = other.transposed(graph.sizes[dst]).transposed(graph.sizes[src])  # sorts it
                if np.array_equal(flipped.indices, other.indices):
                    ids = np.zeros(len(csc.indices), other.ids().dtype)
                    ids[flipped.ids()] = other.ids()
                    found.append(Mirror(at, ids))
        known[number] = found
    return known[number]

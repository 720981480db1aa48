"""Turn node ids into positions in the batch."""

from typing import NamedTuple

import numpy as np

from .jit import helper, kernel, prefetch, select, tuned
from .pick import Edges
from .rng import below, draw

distance = tuned("relabel.prefetch")


class Labels(NamedTuple):
    """`of[node] - base` is a node's position in `nodes`, or negative if the batch does not have it.

    Raising `base` forgets a whole batch, so the map is not walked a second time to reset it.
    """

    of: np.ndarray
    base: int
    nodes: np.ndarray


@kernel
def seed_kernel(labels: Labels, count: int) -> None:
    """Label the first `count` nodes. A node that repeats keeps its first position."""
    for i in range(count - 1, -1, -1):
        labels.of[labels.nodes[i]] = labels.base + i


@kernel
def relabel_kernel(labels: Labels, count: int, neighbors: np.ndarray) -> int:
    """Replace neighbours by their labels, appending new ones to the `count` nodes. Returns the new count.

    `labels.nodes` needs one spare element, because every neighbour is written before it is known to be new.
    """
    of, base, nodes = labels
    last = len(neighbors) - 1
    for i in range(len(neighbors)):
        prefetch(of, neighbors[np.uint64(min(i + distance(), last))])
        node = neighbors[i]
        label = of[np.uint64(node)] - base
        new = label < 0
        label = select(new, count, label)
        of[np.uint64(node)] = base + label
        nodes[np.uint64(count)] = node
        neighbors[i] = label
        count += new
    return count


class Members(NamedTuple):
    """Position `p` is `nodes[p]` as reached from seed `roots[p]`. `slots` hashes the pair to `p + 1`."""

    slots: np.ndarray
    nodes: np.ndarray
    roots: np.ndarray


@helper
def _home(members: Members, root: int, node: int) -> int:
    return below(draw(root << 40, node), len(members.slots))


@helper
def _find(members: Members, root: int, node: int) -> int:
    """The slot that holds a pair, or the free one where it belongs."""
    slot = _home(members, root, node)
    while members.slots[np.uint64(slot)]:
        held = np.uint64(members.slots[np.uint64(slot)] - 1)
        if members.roots[held] == root and members.nodes[held] == node:
            break
        slot = select(slot + 1 < len(members.slots), slot + 1, 0)
    return slot


@kernel
def index_kernel(members: Members, count: int) -> None:
    """Enter the first `count` pairs in empty slots."""
    for i in range(count):
        members.slots[_find(members, members.roots[i], members.nodes[i])] = i + 1


@kernel
def disjoint_kernel(members: Members, count: int, roots: np.ndarray, edges: Edges) -> int:
    """`relabel_kernel` for the neighbours of destinations with these roots. Needs room for every edge."""
    neighbors, owners = edges.indices, members.roots[count:]  # new roots are written behind the reading
    for i in range(len(roots)):
        for at in range(edges.indptr[i], edges.indptr[i + 1]):
            owners[np.uint64(at)] = roots[i]
    for i in range(len(neighbors)):
        soon = np.uint64(min(i + distance(), len(neighbors) - 1))
        prefetch(members.slots, _home(members, owners[soon], neighbors[soon]))
        slot = np.uint64(_find(members, owners[i], neighbors[i]))
        if members.slots[slot] == 0:
            members.nodes[np.uint64(count)], members.roots[np.uint64(count)] = neighbors[i], owners[i]
            count += 1
            members.slots[slot] = count
        neighbors[i] = members.slots[slot] - 1
    return count

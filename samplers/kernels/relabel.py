"""Turn node ids into positions in the batch."""

from typing import NamedTuple

import numpy as np

from .jit import kernel, prefetch, select

AHEAD = 64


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
        prefetch(of, neighbors[np.uint64(min(i + AHEAD, last))])
        node = neighbors[i]
        label = of[np.uint64(node)] - base
        new = label < 0
        label = select(new, count, label)
        of[np.uint64(node)] = base + label
        nodes[np.uint64(count)] = node
        neighbors[i] = label
        count += new
    return count

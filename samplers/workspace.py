"""The scratch memory that one thread needs to sample from one graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import numpy as np

from .graph import Graph
from .pool import BufferPool

# A label is `base + position` in an int32, so bases and positions each get half of its range.
MAX_BATCH_NODES = 2**30


class Workspace:
    """A relabel map for each type (see `Labels`), scratch for one node's edges, and the graph's pool."""

    def __init__(self, graph: Graph, pool: BufferPool) -> None:
        self.pool = pool
        self.labels = [np.zeros(size, np.int32) for size in graph.sizes]
        self.base = 1
        self.taken = np.zeros(max((r.csc.max_degree for r in graph.relations), default=0) + 1, np.int64)
        self.flags = np.zeros((len(self.taken) // 64 + 1) * 64, np.uint8)
        self.bins = np.zeros(len(self.flags), np.uint32)

    def forget(self, count: int) -> None:
        """Forget a batch that gave out labels below `count`."""
        self.base += count
        if self.base >= MAX_BATCH_NODES:
            for labels in self.labels:
                labels.fill(0)
            self.base = 1


_idle: WeakKeyDictionary[Graph, tuple[BufferPool, list[Workspace]]] = WeakKeyDictionary()


@contextmanager
def borrow(graph: Graph) -> Iterator[Workspace]:
    """A workspace for one batch. One that was interrupted is not reused, since it may be half written."""
    pool, idle = _idle.get(graph) or _idle.setdefault(graph, (BufferPool(spare=48), []))
    try:
        workspace = idle.pop()
    except IndexError:
        workspace = Workspace(graph, pool)
    yield workspace
    idle.append(workspace)

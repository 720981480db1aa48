"""The nodes of one batch, as they grow outward from the seeds."""

import numpy as np

from .kernels.pick import Edges
from .kernels.relabel import Labels, Members, disjoint_kernel, index_kernel, relabel_kernel, seed_kernel
from .workspace import MAX_BATCH_NODES, Workspace

_SLOTS_PER_NODE = 3


class Frontier:
    """Gives each node a position in the batch: the seeds as they are, then each new neighbour once."""

    def __init__(self, workspace: Workspace, seeds: list[np.ndarray]) -> None:
        self._workspace = workspace
        self._buffers = [ids.copy() for ids in seeds]
        self.counts = [len(ids) for ids in seeds]
        self._seed_counts = list(self.counts)
        self._begin()

    def nodes(self, kind: int) -> np.ndarray:
        """The nodes of one type so far."""
        return self._buffers[kind][: self.counts[kind]]

    def roots(self, kind: int) -> np.ndarray | None:
        """For each of them, the seed in whose neighbourhood it is, if neighbourhoods are kept apart."""
        return None

    def add(self, kind: int, edges: Edges, roots: np.ndarray | None) -> None:
        """Replace the edges' sources by positions, in place. `roots` are those of the destinations."""
        possible = self._seed_counts[kind] + len(self._workspace.labels[kind])
        self._reserve(self._buffers, kind, min(self.counts[kind] + len(edges.indices), possible) + 1)
        self.counts[kind] = relabel_kernel(self._labels(kind), self.counts[kind], edges.indices)

    def finish(self) -> list[np.ndarray]:
        """The nodes of every type. The workspace is then free for another batch."""
        self._workspace.forget(max(self.counts))
        return [self.nodes(kind) for kind in range(len(self.counts))]

    def _begin(self) -> None:
        for kind, count in enumerate(self.counts):
            if count:
                seed_kernel(self._labels(kind), count)

    def _reserve(self, buffers: list[np.ndarray], kind: int, size: int) -> None:
        if size > MAX_BATCH_NODES:
            raise ValueError(f"a batch could reach {size:,} nodes: lower batch_size or the fanouts")
        if size > len(buffers[kind]):
            grown = self._workspace.pool.empty(max(size, 2 * len(buffers[kind])))
            grown[: self.counts[kind]] = buffers[kind][: self.counts[kind]]
            buffers[kind] = grown

    def _labels(self, kind: int) -> Labels:
        return Labels(self._workspace.labels[kind], self._workspace.base, self._buffers[kind])


class DisjointFrontier(Frontier):
    """Gives a node a position for each seed that reaches it. Seeds are numbered one type after another."""

    def roots(self, kind: int) -> np.ndarray:
        return self._roots[kind][: self.counts[kind]]

    def add(self, kind: int, edges: Edges, roots: np.ndarray | None) -> None:
        assert roots is not None
        size = self.counts[kind] + len(edges.indices)
        self._reserve(self._buffers, kind, size)
        self._reserve(self._roots, kind, size)
        members = Members(self._slots[kind], self._buffers[kind], self._roots[kind])
        if 2 * size > len(members.slots):
            self._slots[kind] = self._workspace.pool.empty(_SLOTS_PER_NODE * size, np.int32)
            self._slots[kind].fill(0)
            members = members._replace(slots=self._slots[kind])
            index_kernel(members, self.counts[kind])
        self.counts[kind] = disjoint_kernel(members, self.counts[kind], roots, edges)

    def _begin(self) -> None:
        self._roots = np.split(np.arange(sum(self.counts)), np.cumsum(self.counts)[:-1])
        self._slots = [np.zeros(0, np.int32) for _ in self.counts]

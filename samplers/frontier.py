"""The nodes of one batch, as they grow outward from the seeds."""

import numpy as np

from .kernels.relabel import Labels, relabel_kernel, seed_kernel
from .workspace import MAX_BATCH_NODES, Workspace


class Frontier:
    """Gives each node a position in the batch: the seeds as they are, then each new neighbour once."""

    def __init__(self, workspace: Workspace, seeds: list[np.ndarray]) -> None:
        self._workspace = workspace
        self._buffers = [ids.copy() for ids in seeds]
        self.counts = [len(ids) for ids in seeds]
        self._seed_counts = list(self.counts)
        for kind, count in enumerate(self.counts):
            if count:
                seed_kernel(self._labels(kind), count)

    def nodes(self, kind: int) -> np.ndarray:
        """The nodes of one type so far."""
        return self._buffers[kind][: self.counts[kind]]

    def add(self, kind: int, neighbors: np.ndarray) -> None:
        """Replace node ids by positions, in place."""
        possible = self._seed_counts[kind] + len(self._workspace.labels[kind])
        self._reserve(kind, min(self.counts[kind] + len(neighbors), possible) + 1)
        self.counts[kind] = relabel_kernel(self._labels(kind), self.counts[kind], neighbors)

    def finish(self) -> list[np.ndarray]:
        """The nodes of every type. The workspace is then free for another batch."""
        self._workspace.forget(max(self.counts))
        return [self.nodes(kind) for kind in range(len(self.counts))]

    def _reserve(self, kind: int, size: int) -> None:
        if size > MAX_BATCH_NODES:
            raise ValueError(f"a batch could reach {size:,} nodes: lower batch_size or the fanouts")
        if size > len(self._buffers[kind]):
            grown = self._workspace.pool.empty(max(size, 2 * len(self._buffers[kind])))
            grown[: self.counts[kind]] = self.nodes(kind)
            self._buffers[kind] = grown

    def _labels(self, kind: int) -> Labels:
        return Labels(self._workspace.labels[kind], self._workspace.base, self._buffers[kind])

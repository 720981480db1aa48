"""Edges that one batch must not see."""

import numpy as np

from .kernels.pick import Edges, first_edges
from .kernels.prune import Banned, ban_kernel


class Exclusion:
    """The edges of one relation into `targets[i]` whose source, or with `by_id` whose id, is `values[i]`."""

    def __init__(self, targets: np.ndarray, values: np.ndarray, by_id: bool = False) -> None:
        order = np.lexsort((values, targets))
        marks = np.zeros(32 << len(targets).bit_length(), np.bool_)
        marks[targets & (len(marks) - 1)] = True
        self._banned, self._by_id = Banned(targets[order], values[order], marks), by_id

    def pairs(self) -> np.ndarray:
        """The sorted targets, followed by their values."""
        return np.concatenate(self._banned[:2])

    def apply(self, nodes: np.ndarray, edges: Edges) -> Edges:
        """Remove them from the edges into `nodes`, whose sources are still node ids."""
        tested = edges.edge_ids if self._by_id else edges.indices
        return first_edges(edges, ban_kernel(self._banned, nodes, tested, edges))

"""The seeds of a whole epoch, from which batches are cut."""

from typing import Any

import numpy as np

from .checks import as_ids
from .graph import Graph
from .sample import Request


class NodeSeeds:
    """Checked node ids, numbered one type after another."""

    def __init__(self, graph: Graph, seeds: Any) -> None:
        given = graph.per_type(seeds, "seeds")
        self.types = list(given)
        self._ids = [
            as_ids(given.get(kind, ()), f"seeds[{name!r}]" if graph.typed else "seeds", graph.sizes[kind])
            for kind, name in enumerate(graph.node_types)
        ]

    def __len__(self) -> int:
        return sum(map(len, self._ids))

    def most(self, batch_size: int) -> list[int]:
        """The most seed nodes of each type that a batch can have."""
        return [min(batch_size, len(ids)) for ids in self._ids]

    def request(self, positions: np.ndarray, key: int) -> Request:
        """The batch made of the seeds at these positions."""
        seeds, first = [], 0
        for ids in self._ids:
            seeds.append(ids[positions[(positions >= first) & (positions < first + len(ids))] - first])
            first += len(ids)
        return Request(seeds, key)

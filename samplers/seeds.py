"""The seeds of a whole epoch, from which batches are cut."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .checks import as_ids
from .graph import Graph
from .neighbor import checked_node_times
from .sample import Clock, Request, Sampler
from .times import as_times


@dataclass(eq=False)
class Nodes:
    """Seed nodes with a time for each, for a sampler that has times. For a typed graph, both are dicts."""

    ids: Any
    times: Any = None


class Seeds:
    """Checked nodes or links in groups, a node type or a relation each, numbered one group after another."""

    types: list[int]  # the node types that a batch's seeds can have

    def __init__(self, sizes: Mapping[int, int], sampler: Sampler) -> None:
        self.sizes, self.disjoint = sizes, sampler.disjoint or sampler.timed

    def __len__(self) -> int:
        return sum(self.sizes.values())

    def most(self, batch_size: int) -> dict[int, int]:
        """The most seed nodes of each of `types` that a batch can have."""
        raise NotImplementedError

    def request(self, positions: np.ndarray, clock: Clock) -> Request:
        """The batch made of the items at these positions."""
        raise NotImplementedError

    def split(self, positions: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each group, with the positions that fall in it counted from its start."""
        first = 0
        for group, size in self.sizes.items():
            inside = (
                positions
                if len(self.sizes) == 1
                else positions[(positions >= first) & (positions < first + size)]
            )
            yield group, inside - first
            first += size


def seed_times(
    sampler: Sampler, given: Mapping[int, Any], sizes: Mapping[int, int], labels: Mapping[int, str]
) -> dict[int, np.ndarray]:
    """A private copy of each group's times. There must be times exactly if the sampler has some."""
    if given and not sampler.timed:
        raise ValueError("the seeds have times, but the sampler has no node_times or edge_times")
    if sampler.timed and (missing := [labels[group] for group in sizes if group not in given]):
        raise ValueError(f"the sampler has times, so the seeds need {missing[0]}: see fc.Nodes and fc.Links")
    if extra := [labels[group] for group in given if group not in sizes]:
        raise ValueError(f"{extra[0]} has no seeds to go with")
    times = {
        group: as_times(value, labels[group], sizes[group], "seeds").copy() for group, value in given.items()
    }
    if len({values.dtype for values in times.values() if len(values)}) > 1:
        raise TypeError("the seeds' times must be all integers or all floats")
    return times


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """One array of the dtype that its elements have, which an empty part may not."""
    return np.concatenate([part for part in parts if len(part)] or parts[:1])


class NodeSeeds(Seeds):
    def __init__(self, graph: Graph, seeds: Nodes, sampler: Sampler) -> None:
        names, self._kinds = graph.node_types, range(len(graph.sizes))
        self._ids = {
            kind: as_ids(ids, graph.label("seeds", names[kind]), graph.sizes[kind])
            for kind, ids in graph.per_type(seeds.ids, "seeds").items()
        }
        super().__init__({kind: len(ids) for kind, ids in self._ids.items()}, sampler)
        self.types = list(self._ids)
        own = checked_node_times(graph, sampler.node_times)
        given = {kind: own[kind][ids] for kind, ids in self._ids.items() if kind in own}
        given |= {} if seeds.times is None else graph.per_type(seeds.times, "times")
        labels = {kind: graph.label("times", name) for kind, name in enumerate(names)}
        self._times = seed_times(sampler, given, self.sizes, labels)

    def most(self, batch_size: int) -> dict[int, int]:
        return {kind: min(batch_size, size) for kind, size in self.sizes.items()}

    def request(self, positions: np.ndarray, clock: Clock) -> Request:
        parts = dict(self.split(positions))
        seeds = [self._ids[k][parts[k]] if k in parts else np.empty(0, np.int64) for k in self._kinds]
        times = joined([self._times[kind][at] for kind, at in sorted(parts.items())]) if self._times else None
        return Request(seeds, positions, clock, times)

"""Seed links: their ends become a batch's seed nodes, and the links themselves are hidden from it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .checks import as_integers
from .csc import as_edge_list
from .exclusion import Exclusion
from .graph import Graph
from .kernels.rng import draw
from .mirrors import mirrors, opposites
from .negatives import NegativeDrawer, Negatives
from .neighbor import checked_node_times
from .sample import Clock, Pairs, Request, Sampler
from .seeds import Seeds, joined, seed_times


@dataclass(eq=False)
class Links:
    """Pairs of nodes to score. For a typed graph, `edges`, `labels` and `times` are dicts by relation.

    Args:
        edges: A 2 x P tensor or array of sources and targets. They need not be edges of the graph.
        labels: A row for each link. The default is 1.0. Binary negatives get zeros.
        times: A time for each link, for a sampler that has times.
        negatives: How to draw negatives, if at all.
        exclude: Leave a batch's links and their reverses out of every layer, or the model would read the
            answer. Where edges have times, only those earlier than the link are seen instead.
        reverse: For a typed graph, `{relation: the relation that holds its reverses, or None}`. By default
            that is the one with exactly the flipped edges, and failing that every opposite relation.
    """

    edges: Any
    labels: Any = None
    _: KW_ONLY
    times: Any = None
    negatives: Negatives | None = None
    exclude: bool = True
    reverse: Any = None


class LinkSeeds(Seeds):
    def __init__(self, graph: Graph, links: Links, sampler: Sampler) -> None:
        self._graph, self._ends = graph, {}
        for number, edges in graph.per_relation(links.edges, "edges").items():
            name, src, dst, _ = graph.relations[number]
            label = graph.label("edges", name)
            sources, targets = (
                as_integers(ids, f"row {row} of {label}", graph.sizes[kind]).astype(np.int64)
                for row, (kind, ids) in enumerate(zip((src, dst), as_edge_list(edges, label), strict=True))
            )
            self._ends[number] = (sources, targets)
        super().__init__({number: len(ends[0]) for number, ends in self._ends.items()}, sampler)
        self.types = sorted({kind for number in self._ends for kind in graph.relations[number][1:3]})
        given = {} if links.times is None else graph.per_relation(links.times, "times")
        labels = {number: graph.label("times", r.name) for number, r in enumerate(graph.relations)}
        self._times = seed_times(sampler, given, self.sizes, labels)

        if not isinstance(links.negatives, Negatives | None):
            raise TypeError(f"negatives must be an fc.Negatives or None, but is {links.negatives!r}")
        self._negatives, node_times = links.negatives, checked_node_times(graph, sampler.node_times)
        self._drawers = {
            number: NegativeDrawer(graph, number, links.negatives, ends, node_times)
            for number, ends in self._ends.items()
            if links.negatives and self.sizes[number]
        }

        timed = {} if sampler.edge_times is None else graph.per_relation(sampler.edge_times, "edge_times")
        self._strict = links.exclude and bool(timed)
        self._hidden = (
            [entry for entry in self._to_hide(links) if entry[1] not in timed] if links.exclude else []
        )

    def most(self, batch_size: int) -> dict[int, int]:
        return {kind: 2 * (batch_size + self._extra(batch_size) + len(self.sizes)) for kind in self.types}

    def request(self, positions: np.ndarray, clock: Clock) -> Request:
        relations, parts = self._graph.relations, dict(self.split(positions))
        ends: list[list[np.ndarray]] = [[] for _ in self._graph.sizes]
        times: list[list[np.ndarray]] = [[] for _ in self._graph.sizes]
        for number, at in parts.items():
            for kind, (nodes, owners) in zip(
                relations[number][1:3], self._with_negatives(number, at, clock), strict=True
            ):
                ends[kind].append(nodes)
                if self._times:
                    times[kind].append(self._times[number][owners])
        seeds, places = zip(*map(self._merge, ends), strict=True)
        request = Request(list(seeds), positions, clock, strict=self._strict, excluded=self.excluded(parts))
        if self._times:
            request.times = joined([part for kind in times for part in kind])
        width = int(self._negatives.count) if self._negatives and self._negatives.triplet else 0
        for number, at in parts.items():
            sources, targets = (places[kind].pop(0) for kind in relations[number][1:3])
            others = targets[len(sources) :].reshape(width, len(sources)).T
            request.links[number] = Pairs(sources, targets[: len(sources)], at, others)
        return request

    def excluded(self, parts: dict[int, np.ndarray]) -> dict[int, Exclusion]:
        """What the batch with these links of each relation must not see."""
        hidden: dict[int, list[list[np.ndarray]]] = {}
        for number, relation, flipped in self._hidden:
            ends = [ids[parts[number]] for ids in self._ends[number]]
            hidden.setdefault(relation, []).append(ends if flipped else ends[::-1])
        return {relation: Exclusion(*np.concatenate(ends, axis=1)) for relation, ends in hidden.items()}

    def _to_hide(self, links: Links) -> list[tuple[int, int, bool]]:
        """Each seed relation with each relation that may hold its links, and whether flipped."""
        graph, hidden = self._graph, []
        named = {} if links.reverse is None else graph.per_relation(links.reverse, "reverse")
        for number in self._ends:
            reverses = opposites(graph, number)
            if number in named:
                allowed = reverses
                reverses = [at for at in reverses if graph.relations[at].name == named[number]]
                if named[number] is not None and not reverses:
                    names = [graph.relations[at].name for at in allowed]
                    raise ValueError(
                        f"reverse names {named[number]!r}, but the opposite relations are {names}"
                    )
            elif len(reverses) > 1 and (exact := [mirror.number for mirror in mirrors(graph, number)]):
                reverses = [at for at in reverses if at in exact or at == number]
            hidden += [(number, number, False), *((number, at, True) for at in reverses)]
        return hidden

    def _extra(self, links: int) -> int:
        return self._negatives.total(links) if self._negatives else 0

    def _with_negatives(
        self, number: int, at: np.ndarray, clock: Clock
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The sources and then the targets, each with the link that every one of them belongs to."""
        sources, targets = (ids[at] for ids in self._ends[number])
        if self._negatives is None or len(at) == 0:
            return [(sources, at), (targets, at)]
        owners = at[np.arange(self._extra(len(at))) % len(at)]
        starts, times = self._ends[number][0][owners], self._times[number][owners] if self._times else None
        drawn = self._drawers[number].draw(starts, times, draw(draw(clock.key, -1), number))
        owners = np.concatenate([at, owners])
        first = (sources, at) if self._negatives.triplet else (np.concatenate([sources, starts]), owners)
        return [first, (np.concatenate([targets, drawn]), owners)]

    def _merge(self, ends: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The seed nodes of one type, and each list of ends as positions among them."""
        nodes = np.concatenate([np.empty(0, np.int64), *ends])
        nodes, places = (
            (nodes, np.arange(len(nodes))) if self.disjoint else np.unique(nodes, return_inverse=True)
        )
        return nodes, np.split(places, np.cumsum([len(part) for part in ends[:-1]], dtype=np.int64))

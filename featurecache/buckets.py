"""Pad samples to a few learned shapes, so that a compiled step is reused."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .samplers import BufferPool, Edges, Graph, Pairs, Sample

_DEVIATIONS = 4.5  # of headroom over the mean, but within these multiples of the largest probe:
_LEAST_HEADROOM, _MOST_HEADROOM = 1.02, 1.3
_GROWTH = 1.25


class Shape(NamedTuple):
    """Padded sizes, indexed like a sample's `counts` and `hops`, and like its request's `links`."""

    counts: list[list[int]]
    edges: list[list[int]]
    pairs: list[int]


class Buckets:
    """Starts with one bucket that covers the probes, and adds a larger one whenever a sample overflows.

    A bucket bounds the real nodes of each level and type, and how far each relation's real edges outnumber
    their destinations. Every padded destination then has room for an edge, however short the batch.
    """

    def __init__(self, graph: Graph, probes: Sequence[Sample], most_seeds: Mapping[int, int]) -> None:
        self._graph = graph
        self._most_seeds = np.array([most_seeds.get(kind, 0) for kind in range(len(graph.sizes))])
        self._hops = len(probes[0].hops)
        sizes = np.array([self._measure(probe) for probe in probes])
        largest, spread = sizes.max(0), sizes.std(0, ddof=min(len(sizes) - 1, 1))
        likely = sizes.mean(0) + _DEVIATIONS * spread
        self._bounds: list[np.ndarray] = []
        self.shapes: list[Shape] = []
        self._add(np.clip(likely, _LEAST_HEADROOM * largest, _MOST_HEADROOM * largest))

    def choose(self, sample: Sample) -> Shape:
        """The smallest bucket that holds the sample."""
        sizes = self._measure(sample)
        for bounds, shape in zip(self._bounds, self.shapes, strict=False):
            if (sizes <= bounds).all():
                return shape
        np.maximum(self._most_seeds, sample.counts[0], out=self._most_seeds)
        # All sizes grow together, and faster each time, because every new shape costs a compile.
        return self._add(np.maximum(self._bounds[-1] * _GROWTH ** len(self.shapes), sizes * _GROWTH))

    def _measure(self, sample: Sample) -> np.ndarray:
        if len(sample.hops) != self._hops:
            raise ValueError(f"buckets need one number of hops, but got {self._hops} and {len(sample.hops)}")
        pairs = [len(links.sources) for links in sample.request.links.values()]
        surplus = [max(len(e.indices) - len(e.indptr) + 1, 0) for hop in sample.hops for e in hop]
        return np.array([count for level in sample.counts for count in level] + surplus + pairs)

    def _add(self, wanted: np.ndarray) -> Shape:
        relations, types = self._graph.relations, len(self._graph.sizes)
        bounds = np.ceil(wanted).astype(np.int64)
        levels, surplus, pairs = np.split(
            bounds, np.cumsum([(self._hops + 1) * types, self._hops * len(relations)])
        )
        levels = levels.reshape(-1, types)
        levels[0] = np.minimum(levels[0], self._most_seeds)
        np.maximum.accumulate(levels, out=levels)
        counts = levels + 1  # a spare node, for padding edges to join
        edges = counts[:-1, [r.dst for r in relations]] + surplus.reshape(self._hops, len(relations))
        shape = Shape(counts.tolist(), edges.tolist(), pairs.tolist())
        self.shapes.append(shape)
        self._bounds.append(bounds)
        return shape


class Padder:
    """Pads arrays on the host."""

    def __init__(self, pool: BufferPool) -> None:
        self._pool = pool

    def ids(self, ids: np.ndarray, size: int) -> np.ndarray:
        return pad_ids(ids, size, self._pool)

    def edges(self, edges: Edges, size: int, num_dst: int, spare: range) -> Edges:
        real, real_dst = len(edges.indices), len(edges.indptr) - 1
        indptr, indices = self.ids(edges.indptr, num_dst + 1), self.ids(edges.indices, size)
        # Spread over all padding nodes, since one node with every edge would hold up a parallel kernel.
        extra, extra_dst = size - real, num_dst - real_dst
        indptr[real_dst:] = real + np.arange(extra_dst + 1) * extra // extra_dst
        indices[real:] = spare.start + np.arange(extra) % len(spare)
        return Edges(indptr, indices, self.ids(edges.edge_ids, size))


def pad(graph: Graph, sample: Sample, shape: Shape, padder: Padder) -> Sample:
    """The sample followed by padding. Padding has id 0, and its edges join only padding nodes."""
    nodes = [padder.ids(ids, size) for ids, size in zip(sample.nodes, shape.counts[-1], strict=True)]
    hops = []
    for hop, layer in enumerate(sample.hops):
        padded = []
        for edges, size, (_, src, dst, _) in zip(layer, shape.edges[hop], graph.relations, strict=True):
            spare = range(sample.counts[hop + 1][src], shape.counts[hop + 1][src])
            padded.append(padder.edges(edges, size, shape.counts[hop][dst], spare))
        hops.append(padded)
    roots = sample.roots and [
        padder.ids(ids, len(all_ids)) for ids, all_ids in zip(sample.roots, nodes, strict=True)
    ]
    links = pad_links(graph, sample, shape.pairs, [count - 1 for count in shape.counts[0]])
    return Sample(replace(sample.request, links=links), nodes, shape.counts, hops, roots)


def pad_links(graph: Graph, sample: Sample, sizes: list[int], spares: list[int]) -> dict[int, Pairs]:
    """Each relation's pairs, followed by pairs of the spare seed of each type."""
    return {
        number: _pad_pairs(pairs, size, *(spares[kind] for kind in graph.relations[number][1:3]))
        for (number, pairs), size in zip(sample.request.links.items(), sizes, strict=True)
    }


def pad_ids(ids: np.ndarray, size: int, pool: BufferPool) -> np.ndarray:
    """A copy, followed by zeros up to `size`."""
    out = pool.empty(size)
    out[: len(ids)], out[len(ids) :] = ids, 0
    return out


def _pad_pairs(pairs: Pairs, size: int, spare_source: int, spare_target: int) -> Pairs:
    def grown(ends: np.ndarray, spare: int) -> np.ndarray:
        return np.concatenate([ends, np.full((size - len(ends), *ends.shape[1:]), spare)])

    sources, targets = grown(pairs.sources, spare_source), grown(pairs.targets, spare_target)
    return Pairs(sources, targets, pairs.ids, grown(pairs.negatives, spare_target))

"""Run a user's own sampler, check what it returns, and relabel it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .checks import as_integers, frozen
from .fanouts import ALL
from .graph import Graph
from .kernels.pick import Adjacency, Edges, Spans, last_kernel
from .sample import Request, Sample, Sampler
from .walk import Front, Picker, walk


@runtime_checkable
class CustomSampler(Protocol):
    """What a user's own sampler provides."""

    def sample(self, graph: Graph, seeds: Any, rng: np.random.Generator) -> Sequence[Any]:
        """For each hop outward from the seeds, `(sources, targets)` or `(sources, targets, edge_ids)`.

        These are the graph's own ids. A target must be a seed or a source of an earlier hop. For a typed
        graph, `seeds` is a dict by node type and each hop a dict by relation. It is called from several
        threads at once, and repeats with the loader's seed if all of its randomness comes from `rng`.
        """


def as_sampler(sampler: Sampler | CustomSampler) -> Sampler:
    if isinstance(sampler, Sampler):
        return sampler
    if not isinstance(sampler, CustomSampler):
        raise TypeError(
            f"sampler is a {type(sampler).__name__}, which has no sample(graph, seeds, rng) method"
        )
    return _Wrapped(sampler)


class _Wrapped(Sampler):
    def __init__(self, custom: CustomSampler) -> None:
        self._custom = custom

    def bind(self, graph: Graph) -> Callable[[Request], Sample]:
        return partial(self._sample, graph)

    def _sample(self, graph: Graph, request: Request) -> Sample:
        seeds = graph.by_type({kind: np.unique(ids) for kind, ids in enumerate(request.seeds)})
        hops = self._custom.sample(graph, seeds, np.random.default_rng(request.clock.key % 2**64))
        layers: list[list[Picker]] = []
        for hop, returned in enumerate(hops):
            name = f"hop {hop} of {type(self._custom).__name__}.sample"
            given = graph.per_relation(returned, name)
            numbers = range(len(graph.relations))
            layers.append([partial(_pick, graph, at, given.get(at, ((), ())), name) for at in numbers])
        return walk(graph, layers, [True] * len(layers), False, request)


def _pick(graph: Graph, number: int, edges: Any, name: str, front: Front) -> Edges:
    relation, src, dst, csc = graph.relations[number]
    name = graph.label(name, relation)
    if len(edges) not in (2, 3) or len({len(row) for row in edges}) > 1:
        raise ValueError(f"{name} must be sources, targets and optionally edge ids, all of one length")
    limits = {"source": graph.sizes[src], "target": graph.sizes[dst], "edge id": len(csc.indices)}
    sources, targets, *ids = (
        as_integers(row, f"the {noun} list in {name}", limit).astype(np.int64, copy=False)
        for row, (noun, limit) in zip(edges, limits.items(), strict=False)
    )
    strangers = targets[~np.isin(targets, front.nodes)]
    if len(strangers):
        raise ValueError(f"{name} has an edge to node {strangers[0]}, which is no seed or earlier source")
    order = np.argsort(targets, kind="stable")
    starts, ends = (np.searchsorted(targets[order], front.nodes, side) for side in ("left", "right"))
    spans = Spans(front.nodes, starts, ends - starts)
    out = front.room(spans, ALL)
    known = ids[0][order] if ids else np.full(len(order), -1)
    last_kernel(Adjacency(frozen(starts), frozen(sources[order]), frozen(known)), spans, out)
    return out

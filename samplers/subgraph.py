"""One subgraph over the sampled nodes, in place of layers.

Such a sample has two hops: the subgraph's edges into the seeds, and then all of its edges.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .arranged import Arranged
from .csc import CSC
from .graph import Graph
from .kernels.pick import Edges, first_edges
from .kernels.prune import coalesce_kernel
from .kernels.scan import induced_kernel, member_kernel
from .mirrors import mirrors, opposites
from .sample import Request, Sample
from .scanning import scan
from .walk import Front, Picker, walk

_LIKELY_INDUCED = 256  # edges a node. Room that is never written costs nothing, and a second scan does


def induced(
    graph: Graph, relations: Sequence[Arranged], layers: list[list[Picker]], resample: list[bool]
) -> Callable[[Request], Sample]:
    """Sample nodes, and keep every edge between them that could have been picked."""
    last: list[Picker] = [
        partial(_between, edges, r.src, graph.sizes[r.src])
        for edges, r in zip(relations, graph.relations, strict=True)
    ]

    def sample(request: Request) -> Sample:
        walked = walk(graph, [*layers, last], [*resample, True], False, request)
        return _as_subgraph(graph, walked, walked.hops[-1])

    return sample


def _between(edges: Arranged, kind: int, size: int, front: Front) -> Edges:
    members = np.zeros(size // 32 + 1, np.uint32)  # unlike the relabel map, bits fit the CPU's cache
    member_kernel(front.frontier.nodes(kind), members)
    return scan(induced_kernel, edges.csc, front, _LIKELY_INDUCED, members)


def bidirectional(
    graph: Graph, layered: Callable[[Request], Sample], resample: bool
) -> Callable[[Request], Sample]:
    """Keep the sampled edges and their flips, with parallel edges merged."""
    homes = [home for number in range(len(graph.relations)) if (home := home_of_flips(graph, number))]
    if len(homes) < len(graph.relations):
        name = next(r.name for number, r in enumerate(graph.relations) if not home_of_flips(graph, number))
        raise ValueError(f"a bidirectional subgraph needs a relation with the edges of {name} flipped")

    def sample(request: Request) -> Sample:
        walked = layered(request)
        parts: list[list[tuple[np.ndarray, ...]]] = [[] for _ in graph.relations]
        for layer in walked.hops if resample else walked.hops[-1:]:
            for number, ((indptr, sources, ids), (home, renumbered)) in enumerate(
                zip(layer, homes, strict=True)
            ):
                targets = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
                parts[number].insert(0, (sources, targets, ids))  # in front, so that it keeps its own id
                parts[home].append((targets, sources, ids if renumbered is None else renumbered[ids]))
        sizes = walked.counts[-1]
        whole = [
            _merge(part, sizes[r.src], sizes[r.dst]) for part, r in zip(parts, graph.relations, strict=True)
        ]
        return _as_subgraph(graph, walked, whole)

    return sample


def home_of_flips(graph: Graph, number: int) -> tuple[int, np.ndarray | None] | None:
    """The relation that takes a relation's flipped edges, and their ids there if they are others."""
    _, src, dst, _ = graph.relations[number]
    found = [] if opposites(graph, number) == [number] else mirrors(graph, number)
    if found and all(mirror.number != number for mirror in found):
        return found[0]
    return (number, None) if src == dst else None


def _merge(parts: list[tuple[np.ndarray, ...]], num_src: int, num_dst: int) -> Edges:
    nothing = np.empty(0, np.int64)
    sources, targets, ids = (np.concatenate([nothing, *(part[row] for part in parts)]) for row in range(3))
    csc = CSC.from_edges(sources, targets, num_src, num_dst)
    edges = Edges(csc.indptr.copy(), csc.indices.astype(np.int64), ids[csc.ids()])
    return first_edges(edges, coalesce_kernel(np.zeros(num_src, np.int32), edges))


def _as_subgraph(graph: Graph, walked: Sample, whole: list[Edges]) -> Sample:
    seeds, into_seeds = walked.counts[0], []
    for edges, relation in zip(whole, graph.relations, strict=True):
        indptr = edges.indptr[: seeds[relation.dst] + 1]
        into_seeds.append(Edges(*map(np.copy, first_edges(edges._replace(indptr=indptr), indptr[-1]))))
    counts = [seeds, walked.counts[-1], walked.counts[-1]]
    return Sample(walked.request, walked.nodes, counts, [into_seeds, whole], walked.roots)

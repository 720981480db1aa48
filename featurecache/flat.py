"""A sample as one edge list for each relation, in the order of the hops, as PyG wants it.

With buckets, a spare node follows the real seeds of each type, and each hop ends in loops on it. However
the outer hops are then trimmed, that node remains, and no padding edge touches a real one.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from .buckets import Shape, pad_ids, pad_links
from .samplers import BufferPool, Edges, Graph, Sample, list_kernel

_NO_GAP = 2**62


@dataclass
class Flat(Sample):
    """`pairs[r]` is 2 x E, with the ids `hops[0][r].edge_ids`. `sizes[r]` counts each hop's edges."""

    pairs: list[np.ndarray] = field(default_factory=list)
    sizes: list[list[int]] = field(default_factory=list)
    masks: list[np.ndarray] = field(default_factory=list)  # with buckets, of each relation's real edges


def with_spares(sample: Sample) -> Sample:
    """Insert the spare nodes, which have id 0. The edges are renumbered only by `flatten`."""

    def spaced(arrays: list[np.ndarray]) -> list[np.ndarray]:
        return [np.insert(ids, seeds, 0) for ids, seeds in zip(arrays, sample.counts[0], strict=True)]

    counts = [[count + 1 for count in level] for level in sample.counts]
    return replace(
        sample, nodes=spaced(sample.nodes), counts=counts, roots=sample.roots and spaced(sample.roots)
    )


def flatten(graph: Graph, sample: Sample, shape: Shape | None, pool: BufferPool) -> Flat:
    """Each hop of the sample must have edges for the last nodes of its level, and for no others."""
    spare = [count - 1 if shape else _NO_GAP for count in sample.counts[0]]
    flat = Flat(sample.request, sample.nodes, shape.counts if shape else sample.counts, [[]], sample.roots)
    for number, (_, src, dst, _) in enumerate(graph.relations):
        layers = [hop[number] for hop in sample.hops]
        sizes = [level[number] for level in shape.edges] if shape else [len(e.indices) for e in layers]
        pairs, ids, start = pool.empty(2 * sum(sizes)).reshape(2, -1), pool.empty(sum(sizes)), 0
        mask = np.ones(len(ids) if shape else 0, np.bool_)
        for hop, (edges, size) in enumerate(zip(layers, sizes, strict=True)):
            first = sample.counts[hop][dst] - bool(shape) - (len(edges.indptr) - 1)
            rest = slice(start + len(edges.indices), start + size)
            list_kernel(
                edges, first, (spare[src], spare[dst]), pairs[0, start:], pairs[1, start:], ids[start:]
            )
            if shape:
                pairs[0, rest], pairs[1, rest], ids[rest], mask[rest] = spare[src], spare[dst], 0, False
            start += size
        flat.hops[0].append(Edges(ids[:0], pairs[0], ids))
        flat.pairs.append(pairs)
        flat.sizes.append(sizes)
        flat.masks.append(mask)
    if shape:
        flat.nodes = [pad_ids(ids, size, pool) for ids, size in zip(flat.nodes, flat.counts[-1], strict=True)]
        flat.roots = flat.roots and [
            pad_ids(a, len(b), pool) for a, b in zip(flat.roots, flat.nodes, strict=True)
        ]
        flat.request = replace(sample.request, links=pad_links(graph, sample, shape.pairs, spare))
    return flat

"""Exact outputs for every node, computed one layer at a time."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch

from .loader import DataLoader
from .samplers import Graph, NeighborSampler, as_count
from .stores import from_bytes


@torch.no_grad()
def infer(
    graph: Graph,
    layers: Iterable[Callable[[Any, Any], Any]],
    x: Any,
    *,
    max_edges: int = 200_000,
    scratch: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Any:
    """Apply each layer to all nodes, with all of their in-edges, before the next. Returns a host tensor.

    Args:
        layers: Each is called as `layer(block, h)` with a row of `h` for each source, and returns a row for
            each destination. Further rows are ignored. For a typed graph, `x`, `block`, `h` and the results
            are dicts. Put your modules in eval mode first.
        max_edges: A batch has at most this many edges and destinations together. A node with more edges
            is a batch by itself.
        scratch: A folder in which to keep the layers' outputs, in unnamed files, instead of in memory.
        options: For the `DataLoader`: `device`, `cache`, `policy`, `threads`, `buckets`, `edge_features`.

    >>> graph = Graph.from_edges([[0, 1], [1, 2]])
    >>> def add(block, h):
    ...     return h[: block.num_dst].index_add(0, block.edge_index[1], h[block.indices])
    >>> infer(graph, [add, add], torch.ones(3)).tolist()
    [1.0, 3.0, 4.0]
    """
    seeds = graph.by_type({kind: range(size) for kind, size in enumerate(graph.sizes)})
    batches = _cut(graph, as_count(max_edges, "max_edges", 1))
    for number, layer in enumerate(layers):
        loader = DataLoader(
            graph, seeds, NeighborSampler([-1]), features={"h": x}, batch_sampler=batches, seed=0, **options
        )
        x = _run(loader, layer, f"the result of layer {number}", scratch)
    return x


def _cut(graph: Graph, max_edges: int) -> list[range]:
    costs = [np.ones(size, np.int64) for size in graph.sizes]
    for relation in graph.relations:
        costs[relation.dst] += np.diff(relation.csc.indptr)
    totals = np.cumsum(np.concatenate([[0], *costs]))
    batches, first = [], 0
    while first < graph.num_nodes:
        limit = min(int(totals[first]) + max_edges, totals[-1])
        batches.append(range(first, max(int(np.searchsorted(totals, limit, "right")) - 1, first + 1)))
        first = batches[-1].stop
    return batches or [range(0)]


def _run(loader: DataLoader, layer: Callable[[Any, Any], Any], name: str, scratch: Any) -> Any:
    graph, done = loader.graph, [0] * len(loader.graph.sizes)
    outputs: dict[int, torch.Tensor] = {}
    for batch in loader:
        counts = graph.per_type(batch.num_seeds, "seeds")
        for kind, rows in graph.per_type(layer(batch.blocks[0], batch.features["h"]), name).items():
            if len(rows) < counts[kind]:
                raise ValueError(f"{name} has {len(rows)} rows for {counts[kind]} destinations")
            if kind not in outputs:
                outputs[kind] = _allocate(graph.sizes[kind], rows, scratch)
            outputs[kind][done[kind] : done[kind] + counts[kind]] = rows[: counts[kind]]
            done[kind] += counts[kind]
    for kind in outputs:
        if done[kind] != graph.sizes[kind]:
            raise ValueError(f"{name} has the type {graph.node_types[kind]!r} in some batches but not in all")
    return graph.by_type(outputs)


def _allocate(count: int, like: torch.Tensor, scratch: Any) -> torch.Tensor:
    shape = (count, like.shape[1:].numel() * like.element_size())
    if scratch is None or 0 in shape:
        memory = np.empty(shape, np.uint8)
    else:
        with TemporaryFile(dir=Path(scratch)) as file:
            if hasattr(os, "posix_fallocate"):  # a full disk is then an error, and not a crash in a write
                os.posix_fallocate(file.fileno(), 0, shape[0] * shape[1])
            memory = np.memmap(file, np.uint8, "r+", shape=shape)
    return from_bytes(torch.from_numpy(memory), like.dtype, tuple(like.shape[1:]))

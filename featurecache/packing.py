"""Turn a sample and its rows into a `Batch` on the device."""

from collections.abc import Sequence

import numpy as np
import torch

from .batch import Batch, Block
from .fill import Lane
from .samplers import Graph, Sample
from .stores import Column


def ids_for(column: Column, sample: Sample) -> np.ndarray:
    """The rows of a column that a sample needs."""
    return sample.nodes[column.kind][: sample.counts[0 if column.group == "labels" else -1][column.kind]]


def send_structure(
    lane: Lane, graph: Graph, seed_types: Sequence[int], real: Sample, padded: Sample
) -> tuple[Batch, list[torch.Tensor]]:
    """A batch without rows, and a list of its tensors. This is work for the lane."""
    tensors = []

    def send(array: np.ndarray) -> torch.Tensor:
        tensors.append(lane.send(array))
        return tensors[-1]

    def mask(level: int, kind: int) -> torch.Tensor:
        flags = np.zeros(padded.counts[level][kind], np.bool_)
        flags[: real.counts[level][kind]] = True
        return send(flags)

    def block(hop: int, number: int) -> Block:
        _, src, dst, _ = graph.relations[number]
        indptr, indices, edge_ids = map(send, padded.hops[hop][number])
        return Block(
            indptr, indices, edge_ids, padded.counts[hop + 1][src], padded.counts[hop][dst], mask(hop, dst)
        )

    def seeds(kind: int) -> torch.Tensor:
        ids, count = np.zeros(padded.counts[0][kind], np.int64), real.counts[0][kind]
        ids[:count] = real.nodes[kind][:count]
        return send(ids)

    types, relations = range(len(graph.sizes)), range(len(graph.relations))
    batch = Batch(
        node_ids=graph.by_type({kind: send(padded.nodes[kind]) for kind in types}),
        node_mask=graph.by_type({kind: mask(-1, kind) for kind in types}),
        num_nodes=graph.by_type({kind: real.counts[-1][kind] for kind in types}),
        seeds=graph.by_type({kind: seeds(kind) for kind in seed_types}),
        seed_mask=graph.by_type({kind: mask(0, kind) for kind in seed_types}),
        num_seeds=graph.by_type({kind: real.counts[0][kind] for kind in seed_types}),
        blocks=[graph.by_relation({r: block(hop, r) for r in relations}) for hop in range(len(real.hops))][
            ::-1
        ],
        features={},
        labels={},
    )
    return batch, tensors


def attach(graph: Graph, batch: Batch, column: Column, rows: torch.Tensor) -> None:
    """Put one column's rows in a batch."""
    group = getattr(batch, column.group)
    if graph.typed:
        group.setdefault(column.name, {})[graph.node_types[column.kind]] = rows
    else:
        group[column.name] = rows

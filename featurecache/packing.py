"""Turn a sample and its rows into what a loader yields."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .batch import Batch, Block, LinkBatch
from .buckets import Padder, Shape, pad
from .fill import Lane
from .samplers import BufferPool, Graph, Pairs, Sample
from .stores import Column, Tables, as_bytes, from_bytes


class Sender:
    """Moves the arrays of one batch to the device, and lists the tensors. This is work for the lane."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self.tensors: list[torch.Tensor] = []

    def __call__(self, array: np.ndarray | torch.Tensor) -> torch.Tensor:
        if isinstance(array, torch.Tensor):  # a sample that was made on the device
            self.tensors.append(array)
            return array
        if array.ndim != 1:
            return self(array.ravel()).view(array.shape)
        self.tensors.append(self._lane.send(array))
        return self.tensors[-1]

    def tensor(self, values: torch.Tensor) -> torch.Tensor:
        """A short host tensor of any dtype."""
        if values.requires_grad or self._lane.device.type == "cpu":
            return values.to(self._lane.device)
        width = values.shape[1:].numel() * values.element_size()
        return from_bytes(self(as_bytes(values, width).numpy()), values.dtype, tuple(values.shape[1:]))

    def mask(self, real: int, size: int) -> torch.Tensor:
        flags = np.zeros(size, np.bool_)
        flags[:real] = True
        return self(flags)

    def padded(self, array: np.ndarray, size: int, fill: int = 0) -> torch.Tensor:
        """A copy of a short array, followed by `fill` up to `size`."""
        out = np.full(size, fill, array.dtype)
        out[: len(array)] = array
        return self(out)


class Packer:
    """Makes a `Batch`. The drop-in loaders have subclasses that make their library's objects."""

    moves = True  # whether rows from another device go to the loader's

    def __init__(
        self, graph: Graph, seed_types: Sequence[int], aggregate: Mapping[str, str] | None = None
    ) -> None:
        self.graph, self.seed_types, self.aggregate = graph, seed_types, aggregate or {}

    def pad(self, sample: Sample, shape: Shape | None, pool: BufferPool) -> Sample:
        """The sample as the batch will have it."""
        return pad(self.graph, sample, shape, Padder(pool)) if shape else sample

    def columns(self, tables: Tables, sample: Sample) -> Tables:
        """Everything to read for a sample. A table of edges is read once for each hop."""
        return {
            column._replace(hop=hop): table
            for column, table in tables.items()
            for hop in range(len(sample.hops) if column.group == "edge_features" else 1)
        }

    def rows(self, column: Column, real: Sample, padded: Sample) -> tuple[np.ndarray, int]:
        """The rows of a column that a sample needs, and their number once zeros are appended."""
        if column.group == "links":
            return real.request.links[column.kind].ids, len(padded.request.links[column.kind].sources)
        if column.group == "edge_features":
            ids, all_ids = (sample.hops[column.hop][column.kind].edge_ids for sample in (real, padded))
            if isinstance(ids, np.ndarray) and len(ids) and ids[0] < 0:
                raise ValueError("edge_features needs edge ids, which the sampler did not return")
            return ids, len(all_ids)
        if column.group == "labels":
            return real.request.seeds[column.kind], padded.counts[0][column.kind]
        return real.nodes[column.kind], padded.counts[-1][column.kind]

    def structure(self, send: Sender, real: Sample, padded: Sample) -> Any:
        """A batch without rows. Called in the background."""
        graph, types = self.graph, range(len(self.graph.sizes))
        seeds = {kind: (real.counts[0][kind], padded.counts[0][kind]) for kind in self.seed_types}

        def block(hop: int, number: int) -> Block:
            _, src, dst, _ = graph.relations[number]
            indptr, indices, edge_ids = map(send, padded.hops[hop][number])
            num_src, num_dst = padded.counts[hop + 1][src], padded.counts[hop][dst]
            return Block(
                indptr, indices, edge_ids, num_src, num_dst, send.mask(real.counts[hop][dst], num_dst)
            )

        relations, hops = range(len(graph.relations)), reversed(range(len(real.hops)))
        batch = Batch(
            node_ids=graph.by_type({kind: send(padded.nodes[kind]) for kind in types}),
            node_mask=graph.by_type({k: send.mask(real.counts[-1][k], padded.counts[-1][k]) for k in types}),
            num_nodes=graph.by_type({kind: real.counts[-1][kind] for kind in types}),
            seeds=graph.by_type(
                {k: send.padded(real.request.seeds[k], size) for k, (_, size) in seeds.items()}
            ),
            seed_mask=graph.by_type({kind: send.mask(*sizes) for kind, sizes in seeds.items()}),
            num_seeds=graph.by_type({kind: real.counts[0][kind] for kind in seeds}),
            blocks=[graph.by_relation({number: block(hop, number) for number in relations}) for hop in hops],
        )
        if padded.roots is not None:
            batch.roots = graph.by_type({kind: send(padded.roots[kind]) for kind in types})
        if real.request.times is not None:
            batch.seed_times = send.padded(real.request.times, sum(size for _, size in seeds.values()))
        if links := real.request.links:
            batch.links = graph.by_relation(
                {n: _links(send, links[n], padded.request.links[n]) for n in links}
            )
        return batch

    def finish(self, batch: Any, rows: dict[Column, torch.Tensor]) -> Any:
        """Put the rows in. Called on the training thread."""
        graph = self.graph
        for (group, name, kind, hop), values in rows.items():
            if group in ("links", "edge_features"):
                part = batch.links if group == "links" else batch.blocks[-1 - hop]
                part = part[graph.relations[kind].name] if graph.typed else part
                if group == "links":
                    part.labels = values
                else:
                    part.features[name] = values
            elif graph.typed and group == "aggregates":
                batch.aggregates.setdefault(name, {})[graph.relations[kind].name] = values
            elif graph.typed:
                getattr(batch, group).setdefault(name, {})[graph.node_types[kind]] = values
            else:
                getattr(batch, group)[name] = values
        return batch


def _links(send: Sender, real: Pairs, padded: Pairs) -> LinkBatch:
    size, triplet = len(padded.sources), padded.negatives.shape[1] > 0
    return LinkBatch(
        pairs=send(np.stack([padded.sources, padded.targets])),
        ids=send.padded(real.ids, size, -1),
        mask=send.mask(len(real.sources), size),
        negatives=send(padded.negatives) if triplet else None,
    )

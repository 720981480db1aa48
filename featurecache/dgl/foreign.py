"""Batches from a sampler that runs as written, with their node features sent through the cache."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import dgl
import numpy as np
import torch
from dgl import frame
from dgl.dataloading.dataloader import restore_parent_storage_columns
from dgl.utils import recursive_apply

from ..packing import Packer, Sender
from ..samplers import Clock, Graph, Request, Sample, as_integers
from ..stats import Stats
from ..stores import Column
from .columns import Demand

_NO_REQUEST = Request([], np.empty(0, np.int64), Clock(0, 0, 0))


@dataclass
class Foreign(Sample):
    """Whatever a sampler returned. Its nodes are those of `frames`: each type's largest, if it has ids."""

    batch: Any = None
    frames: dict[int, Any] = field(default_factory=dict)


def _graphs(batch: Any) -> Iterator[Any]:
    if isinstance(batch, dgl.DGLGraph):
        yield batch
    elif isinstance(batch, Mapping | list | tuple):
        for item in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _graphs(item)


class ForeignPacker(Packer):
    def __init__(self, loader: Any, demand: Demand, stats: Stats) -> None:
        self._g = g = loader.graph
        super().__init__(Graph({kind: g.num_nodes(kind) for kind in g.ntypes}, {}, typed=True), [])
        self._device = loader.device
        self._others = loader.other_storages
        self._demand = demand
        self._stats = stats

    def wrap(self, batch: Any) -> Foreign:
        g, names = self._g, self.graph.node_types
        batch = recursive_apply(batch, restore_parent_storage_columns, g)
        frames: dict[int, Any] = {}
        for graph in _graphs(batch):
            for name, found in zip(graph.ntypes, graph._node_frames, strict=True):
                if name in names and any(self._asks(found, key, names.index(name)) for key in found):
                    known = frames.setdefault(names.index(name), found)
                    frames[names.index(name)] = found if found.num_rows > known.num_rows else known
        nodes = [
            as_integers(frames[kind][dgl.NID] if kind in frames else (), "a batch's dgl.NID", size).astype(
                np.int64
            )
            for kind, size in enumerate(self.graph.sizes)
        ]
        return Foreign(_NO_REQUEST, nodes, [list(map(len, nodes))], [], None, batch, frames)

    def structure(self, send: Sender, real: Sample, padded: Sample) -> Any:
        return real

    def finish(self, batch: Foreign, rows: dict[Column, torch.Tensor]) -> Any:
        for kind, found in batch.frames.items():
            for key, column in found._columns.items():
                lazy = isinstance(column, frame.LazyFeature)
                place = Column("features", (column.name or key) if lazy else key, kind)
                if self._asks(found, key, kind):
                    if place in rows:
                        column = frame.Column(rows[place])
                    elif lazy:
                        column = self._g._node_frames[kind]._columns[place.name].subcolumn(found[dgl.NID])
                    found._columns[key] = self._demand.watch(
                        place, column, self._stats, self.graph.node_types[kind]
                    )
        return recursive_apply(batch.batch, self._complete)

    def _asks(self, found: Any, key: str, kind: int) -> bool:
        """Whether a column stands for the rows `found[NID]` of one of the graph's, and has not read them."""
        column, parent = found._columns[key], self._g._node_frames[kind]._columns
        if dgl.NID not in found or key == dgl.NID:
            return False
        if isinstance(column, frame.LazyFeature):
            return column.id_ is None and (column.name or key) in parent
        same = key in parent and column.storage is parent[key].storage and parent[key].index is None
        if not (same and isinstance(column.index, torch.Tensor) and column.deferred_dtype is None):
            return False
        return torch.equal(column.index.cpu().long(), found[dgl.NID].cpu().long())

    def _complete(self, item: Any) -> Any:
        """Fetch what else the sampler asked for, and move the item to the device."""
        if isinstance(item, frame.LazyFeature):
            fetched = self._others[item.name].fetch(item.id_, self._device)
            return fetched.wait() if hasattr(fetched, "wait") else fetched
        if isinstance(item, dgl.DGLGraph):
            for frames, names, storage, id_name in (
                (item._node_frames, item.ntypes, self._g.get_node_storage, dgl.NID),
                (item._edge_frames, item.canonical_etypes, self._g.get_edge_storage, dgl.EID),
            ):
                for found, name in zip(frames, names, strict=True):
                    for key, column in found._columns.items():
                        if isinstance(column, frame.LazyFeature):
                            ids = found[id_name] if column.id_ is None else column.id_
                            found[key] = storage(column.name or key, name).fetch(ids, self._device)
        return item.to(self._device) if hasattr(item, "to") else item

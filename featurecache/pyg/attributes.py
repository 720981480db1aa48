"""The attributes of a user's data that have a row for each node or edge."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from ..samplers import Graph
from ..stores import Column, RowReader, Source, as_bytes

ADJACENCY = ("edge_index", "adj_t", "adj")


class StoredRows(RowReader):
    """One tensor of a `FeatureStore`, which is only ever called from the training thread."""

    thread_safe = False

    def __init__(self, store: Any, attr: Any, count: int, first: torch.Tensor) -> None:
        self._store, self._attr = store, attr
        self.shape, self.dtype = (count, *first.shape[1:]), first.dtype

    def read(self, ids: np.ndarray, out: np.ndarray) -> None:
        if len(ids):
            rows = torch.as_tensor(fetch(self._store, self._attr, torch.from_numpy(ids.copy()))).cpu()
            if (rows.shape, rows.dtype) != ((len(ids), *self.shape[1:]), self.dtype):
                raise ValueError(
                    f"the store gave {rows.dtype} {tuple(rows.shape)} for {len(ids)} ids of {self._attr}"
                )
            out[:] = as_bytes(rows, out.shape[1]).numpy()


def fetch(store: Any, attr: Any, ids: torch.Tensor) -> Any:
    attr = copy(attr)
    attr.index = ids
    return store.get_tensor(attr)


class Attributes:
    """Sorts attributes into those that the pipeline reads, and the `others`, which PyG must index."""

    def __init__(self, loader: Any, graph: Graph) -> None:
        self._loader, self._graph = loader, graph
        self.others: dict[Column, Any] = {}
        self._layout: Any = None
        self._columns: list[tuple[Column, Any, int]] = []
        self._stored: list[Source] = []
        if isinstance(loader.data, tuple):
            self._survey_store(loader.data[0], getattr(loader, "_stored", []))
            loader._stored = self._stored  # the same objects, for the same cache

    def sources(self) -> Iterator[Source]:
        data = self._loader.data
        if not isinstance(data, Data | HeteroData):
            yield from self._stored
            return
        stores = data.stores
        layout = [
            (id(s), name, type(v), getattr(v, "shape", None))
            for s in stores
            for name, v in s._mapping.items()
        ]
        if layout != self._layout:
            self._survey(data)
            self._layout = layout
        for column, store, rows in self._columns:
            yield Source(column, store[column.name], f"data[{column.name!r}]", rows)

    def _survey(self, data: Any) -> None:
        graph, self._columns, self.others = self._graph, [], {}
        places: list[tuple[str, int, Any, int]]
        places = [("features", kind, name, graph.sizes[kind]) for kind, name in enumerate(graph.node_types)]
        places += [("edge_features", at, r.name, len(r.csc.indices)) for at, r in enumerate(graph.relations)]
        stores = dict(data.node_items() + data.edge_items()) if graph.typed else {}
        for group, kind, key, rows in places:
            store = stores.get(key) if graph.typed else data._store
            if store is None:
                continue
            fresh = copy(store)  # a store remembers what its attributes once were
            belongs = fresh.is_node_attr if group == "features" else fresh.is_edge_attr
            for name, value in store.items():
                if isinstance(value, RowReader):
                    if graph.typed or ("edge" in name) == (group == "edge_features"):
                        self._columns.append((Column(group, name, kind), store, rows))
                elif name not in ADJACENCY and belongs(name):
                    dense = isinstance(value, np.ndarray) or getattr(value, "layout", None) == torch.strided
                    if dense and data.__cat_dim__(name, value, store) % value.ndim == 0 and _is_plain(value):
                        self._columns.append((Column(group, name, kind), store, rows))
                    else:
                        self.others[Column(group, name, kind)] = store

    def _survey_store(self, store: Any, known: list[Source]) -> None:
        graph, readers = self._graph, {source.column: source.value for source in known}
        for attr in store.get_all_tensor_attrs():
            if graph.typed and attr.group_name not in graph.node_types:
                continue
            kind = graph.node_types.index(attr.group_name) if graph.typed else 0
            column, rows = Column("features", attr.attr_name, kind), graph.sizes[kind]
            first = fetch(store, attr, torch.zeros(min(rows, 1), dtype=torch.int64))
            if not isinstance(first, torch.Tensor) or first.requires_grad or first.device.type != "cpu":
                self.others[column] = attr
                continue
            reader = readers.get(column)
            if reader is None or (reader.shape[1:], reader.dtype) != (first.shape[1:], first.dtype):
                reader = StoredRows(store, attr, rows, first)
            self._stored.append(Source(column, reader, repr(attr.attr_name), rows))


def _is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray) or type(value) in (torch.Tensor, torch.nn.Parameter)

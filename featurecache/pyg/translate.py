"""PyG's graphs as ours. A `Data` is a plain graph, and a `HeteroData` a typed one."""

from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData, remote_backend_utils

from ..dropin import shared_graph
from ..samplers import Graph, as_array, checksum


def convert(data: Any) -> Graph:
    """Loaders share the graph as long as the edges are equal, whichever object holds them."""
    sizes: dict[Any, Any]
    if isinstance(data, Data):
        edges, sizes = {None: _edges(data._store)}, {None: data.num_nodes}
    elif isinstance(data, HeteroData):
        edges = {name: _edges(store) for name, store in data.edge_items()}
        sizes = {name: store.num_nodes for name, store in data.node_items()}
    else:
        edges, sizes = _from_stores(*data)
    sizes = {name: int(size) for name, size in sizes.items() if size is not None}
    key = (*sizes.items(), *((name, checksum(u), checksum(v)) for name, (u, v) in edges.items()))
    if None in edges:
        return shared_graph(key, lambda: Graph.from_edges(edges[None], sizes.get(None)))
    return shared_graph(key, lambda: Graph.from_edges(edges, sizes))


def _edges(store: Any) -> tuple[np.ndarray, np.ndarray]:
    """Sources and targets. A sparse matrix's edge ids are the positions of its values."""
    for name, order in (("adj", 1), ("adj_t", -1), ("edge_index", 1)):
        if name in store:
            value = store[name]
            if not isinstance(value, torch.Tensor | np.ndarray):  # a torch_sparse.SparseTensor
                value = value.coo()[:2]
            elif isinstance(value, torch.Tensor) and value.layout != torch.strided:
                value = value.to_sparse_coo().coalesce().indices()
            sources, targets = [as_array(_plain(row)) for row in _plain(value)][::order]
            return sources, targets
    return np.empty(0, np.int64), np.empty(0, np.int64)


def _plain(value: Any) -> Any:
    return value.as_tensor() if hasattr(value, "as_tensor") else value  # PyG's EdgeIndex and Index


def _from_stores(features: Any, graph: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
    attrs = graph.get_all_edge_attrs()
    sources, targets, _ = graph.coo()
    if all(attr.edge_type is None for attr in attrs):
        size = attrs[0].size
        return {None: (as_array(sources), as_array(targets))}, {None: size and max(size)}
    edges = {name: (as_array(sources[name]), as_array(targets[name])) for name in sources}
    groups = [attr.group_name for attr in features.get_all_tensor_attrs() if isinstance(attr.group_name, str)]
    return edges, {name: remote_backend_utils.size(features, graph, name) for name in dict.fromkeys(groups)}

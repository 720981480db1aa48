"""Each loader under test, as a function that builds it and returns one pass over its batches.

A pass yields the number of input rows in each batch, having read the features if there are any.
Every contender imports its own library, because no environment has them all.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from .workloads import BATCH_SIZE, FANOUTS

Pass = Callable[[], Iterator[int]]
Data = dict[str, torch.Tensor]


def ours(data: Data, features: bool, resample: bool = True, **options: Any) -> Pass:
    import featurecache as fc

    loader = fc.DataLoader(
        fc.Graph.from_edges(data["edge_index"], len(data["x"])),
        data["seeds"],
        fc.NeighborSampler(FANOUTS, resample=resample),
        features={"x": data["x"]} if features else {},
        batch_size=BATCH_SIZE,
        shuffle=True,
        **{"device": "cpu", **options},
    )
    return lambda: (len(batch.features["x"] if features else batch.node_ids) for batch in loader)


def _dgl_graph(data: Data) -> Any:
    import dgl

    return dgl.graph(tuple(data["edge_index"].long()), num_nodes=len(data["x"])).formats("csc")


def dgl(data: Data, features: bool, workers: int) -> Pass:
    from dgl.dataloading import DataLoader, NeighborSampler

    graph = _dgl_graph(data)
    if features:
        graph.ndata["x"] = data["x"]
    sampler = NeighborSampler(FANOUTS[::-1])
    loader = DataLoader(
        graph,
        data["seeds"],
        sampler,
        batch_size=BATCH_SIZE,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    return lambda: (len(blocks[0].srcdata["x"] if features else nodes) for nodes, _, blocks in loader)


def graphbolt(data: Data, features: bool, workers: int) -> Pass:
    import dgl.graphbolt as gb

    graph = gb.fused_csc_sampling_graph(*_dgl_graph(data).adj_tensors("csc")[:2])
    pipe = gb.ItemSampler(gb.ItemSet(data["seeds"], names="seeds"), batch_size=BATCH_SIZE, shuffle=True)
    pipe = pipe.sample_neighbor(graph, FANOUTS[::-1])
    if features:
        store = gb.BasicFeatureStore({("node", None, "x"): gb.TorchBasedFeature(data["x"])})
        pipe = pipe.fetch_feature(store, node_feature_keys=["x"])
    loader = gb.DataLoader(pipe, num_workers=workers)
    return lambda: (len(batch.node_features["x"] if features else batch.input_nodes) for batch in loader)


def pyg(data: Data, features: bool, workers: int) -> Pass:
    from torch_geometric.data import Data as PygData
    from torch_geometric.loader import NeighborLoader

    graph = PygData(data["x"] if features else None, data["edge_index"].long(), num_nodes=len(data["x"]))
    loader = NeighborLoader(
        graph,
        FANOUTS,
        data["seeds"],
        batch_size=BATCH_SIZE,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    return lambda: (len(batch.x if features else batch.n_id) for batch in loader)

"""Each loader under test, as a function that builds it and returns one pass over its batches.

A pass yields the number of input rows in each batch, having read the features if there are any.
Every contender imports its own library, because no environment has them all.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from .tasks import Inputs

Pass = Callable[[], Iterator[int]]


def _rows(values: Any) -> int:
    return sum(map(len, values.values())) if isinstance(values, dict) else len(values)


def ours(given: Inputs, features: bool, resample: bool = True, **options: Any) -> Pass:
    import featurecache as fc

    task, edges, x, seeds, sizes = given.task, given.edges, given.x, given.seeds, given.nodes
    if task == "typed":
        edges, x, even = given.typed
        seeds, sizes = {"even": even}, {name: len(rows) for name, rows in x.items()}
    elif task == "links":
        seeds = fc.Links(edges[:, given.link_ids], negatives=fc.Negatives())
    elif given.edge_times is not None:
        seeds = fc.Nodes(seeds, given.seed_times)
    if task in ("labor", "dependent"):
        sampler = fc.LaborSampler(given.fanouts, batch_dependency=64 if task == "dependent" else 1)
    else:
        sampler = fc.NeighborSampler(
            given.fanouts,
            resample=resample,
            replace=task == "replace",
            weights=given.weights,
            edge_times=given.edge_times,
            recent=task == "recent",
            subgraph=task if task in ("induced", "bidirectional") else None,
        )
    if (key := ("ours", task == "typed")) not in given.built:
        given.built[key] = fc.Graph.from_edges(edges, sizes)
    loader = given.built["latest"] = fc.DataLoader(
        given.built[key],
        seeds,
        sampler,
        features={"x": x} if features else {},
        edge_features={} if given.edge_x is None else {"e": given.edge_x},
        batch_size=given.batch_size,
        shuffle=given.shuffle,
        **{"device": "cpu", **options},
    )
    return lambda: (_rows(batch.features["x"] if features else batch.node_ids) for batch in loader)


def _dgl_graph(given: Inputs, only_csc: bool) -> Any:
    import dgl

    if (key := ("dgl", given.task == "typed", only_csc)) not in given.built:
        if given.task == "typed":
            edges, x, _ = given.typed
            sizes = {name: len(rows) for name, rows in x.items()}
            graph = dgl.heterograph({name: tuple(ends) for name, ends in edges.items()}, sizes)
        else:
            graph = dgl.graph(tuple(given.edges), num_nodes=given.nodes)
        given.built[key] = graph.formats("csc") if only_csc else graph
    return given.built[key].local_var()


def dgl(given: Inputs, features: bool, workers: int, library: Any = None, **options: Any) -> Pass:
    import dgl.dataloading

    task, seeds, fanouts = given.task, given.seeds, given.fanouts[::-1]
    graph = _dgl_graph(given, only_csc=task not in ("links", "induced") and not given.as_loaded)
    if features:
        graph.ndata["x"] = given.typed[1] if task == "typed" else given.x
    settings: dict[str, Any] = {"replace": task == "replace"}
    if given.weights is not None:
        graph.edata["w"], settings["prob" if task == "weighted" else "mask"] = given.weights, "w"
    if given.edge_x is not None:
        graph.edata["e"] = given.edge_x
    library = library or dgl.dataloading
    sampler = library.NeighborSampler(fanouts, **settings)
    if task == "typed":
        seeds = {"even": given.typed[2]}
    elif task == "links":
        flips = torch.arange(graph.num_edges()).roll(graph.num_edges() // 2)  # exact on generated graphs
        negatives, seeds = library.negative_sampler.Uniform(1), given.link_ids
        sampler = library.as_edge_prediction_sampler(sampler, "reverse_id", flips, negative_sampler=negatives)
    elif task == "labor":
        sampler = library.LaborSampler(fanouts)
    elif task == "induced":
        sampler = library.ShaDowKHopSampler(fanouts)
    loader = library.DataLoader(
        graph,
        seeds,
        sampler,
        batch_size=given.batch_size,
        shuffle=given.shuffle,
        num_workers=workers,
        persistent_workers=workers > 0,
        **options,
    )

    def read(nodes: Any, blocks: Any) -> int:
        if given.edge_x is not None:
            sum(len(block.edata["e"]) for block in blocks)
        if not features:
            return _rows(nodes)
        return _rows(blocks.ndata["x"] if task == "induced" else blocks[0].srcdata["x"])

    return lambda: (read(batch[0], batch[-1]) for batch in loader)


def _graphbolt_graph(given: Inputs) -> Any:
    import dgl.graphbolt as gb

    if given.built.get("fused for") != given.task:
        graph = _dgl_graph(given, only_csc=False)
        edge_ids = given.task == "edge_features"
        fused = gb.from_dglgraph(graph, given.task != "typed", include_original_edge_id=edge_ids)
        for values in (given.weights, given.edge_times):
            if values is not None:
                fused.edge_attributes = {"w": values[graph.adj_tensors("csc")[2]]}
        given.built.update({"fused": fused, "fused for": given.task})
    return given.built["fused"]


def graphbolt(given: Inputs, features: bool, workers: int) -> Pass:
    import dgl.graphbolt as gb

    task, graph, fanouts = given.task, _graphbolt_graph(given), given.fanouts[::-1]
    items, tables, keys = gb.ItemSet(given.seeds, names="seeds"), {("node", None, "x"): given.x}, ["x"]
    if task == "typed":
        items = gb.ItemSetDict({"even": gb.ItemSet(given.typed[2], names="seeds")})
        tables = {("node", name, "x"): rows for name, rows in given.typed[1].items()}
        keys, fanouts = (
            {name: ["x"] for name in given.typed[1]},
            [torch.tensor([k] * 4 * given.copies) for k in fanouts],
        )
    elif task == "links":
        items = gb.ItemSet(given.edges[:, given.link_ids].T.contiguous(), names="seeds")
    elif task == "temporal":
        items = gb.ItemSet((given.seeds, given.seed_times), names=("seeds", "timestamp"))
    pipe = gb.ItemSampler(items, batch_size=given.batch_size, shuffle=given.shuffle)
    if task == "links":
        pipe = pipe.sample_uniform_negative(graph, 1).sample_neighbor(graph, fanouts)
        pipe = pipe.transform(lambda batch: gb.exclude_seed_edges(batch, include_reverse_edges=True))
    elif task == "temporal":
        pipe = pipe.temporal_sample_neighbor(graph, fanouts, edge_timestamp_attr_name="w")
    elif task in ("labor", "dependent"):
        pipe = pipe.sample_layer_neighbor(graph, fanouts, batch_dependency=64 if task == "dependent" else 1)
    else:
        pipe = pipe.sample_neighbor(graph, fanouts, task == "replace", None if given.weights is None else "w")
    if given.edge_x is not None:
        tables["edge", None, "e"] = given.edge_x
    if features or given.edge_x is not None:
        store = gb.BasicFeatureStore({key: gb.TorchBasedFeature(rows) for key, rows in tables.items()})
        pipe = pipe.fetch_feature(store, keys if features else None, None if given.edge_x is None else ["e"])
    loader = gb.DataLoader(pipe, num_workers=workers)
    return lambda: (_rows(batch.node_features if features else batch.input_nodes) for batch in loader)


def pyg(given: Inputs, features: bool, workers: int, library: Any = None, **options: Any) -> Pass:
    import torch_geometric.loader
    from torch_geometric.data import Data, HeteroData

    task, seeds, library = given.task, given.seeds, library or torch_geometric.loader
    if task == "typed":
        (edges, x, even), graph = given.typed, HeteroData()
        for name, rows in x.items():
            graph[name].update({"x": rows} if features else {"num_nodes": len(rows)})
        for name, ends in edges.items():
            graph[name].edge_index = ends
        seeds = ("even", even)
    else:
        graph = Data(given.x if features else None, given.edges, given.edge_x, num_nodes=given.nodes)
    if given.weights is not None:
        graph.edge_weight, options["weight_attr"] = given.weights, "edge_weight"
    if given.edge_times is not None:
        graph.edge_time, strategy = given.edge_times, "last" if task == "recent" else "uniform"
        options |= {"time_attr": "edge_time", "input_time": given.seed_times, "temporal_strategy": strategy}
    options |= {"batch_size": given.batch_size, "shuffle": given.shuffle, "replace": task == "replace"}
    options |= {"num_workers": workers, "persistent_workers": workers > 0}
    kind, reused = task if task == "bidirectional" else "directional", given.built.get((library, task))
    options |= {"subgraph_type": kind, "neighbor_sampler": reused}
    if task == "links":
        links = given.edges[:, given.link_ids]
        loader = library.LinkNeighborLoader(graph, given.fanouts, links, neg_sampling="binary", **options)
    else:
        loader = library.NeighborLoader(graph, given.fanouts, seeds, **options)
    given.built[library, task] = loader.link_sampler if task == "links" else loader.node_sampler
    name = "x" if features else "n_id"
    return lambda: (sum(len(store[name]) for store in batch.node_stores) for batch in loader)


def dgl_dropin(given: Inputs, features: bool, **options: Any) -> Pass:
    import featurecache.dgl

    return dgl(given, features, 0, featurecache.dgl, **options)


def pyg_dropin(given: Inputs, features: bool, **options: Any) -> Pass:
    import featurecache.pyg

    return pyg(given, features, 0, featurecache.pyg, **options)


def build_graph(contender: str, given: Inputs) -> None:
    """Group an unsorted edge list by destination, as each library does before it can sample."""
    if contender == "ours":
        import featurecache as fc

        fc.Graph.from_edges(given.edges, given.nodes)
    elif contender == "dgl":
        _dgl_graph(given, only_csc=True).create_formats_()
    else:
        from torch_geometric.data import Data
        from torch_geometric.sampler.utils import to_csc

        to_csc(Data(edge_index=given.edges, num_nodes=given.nodes))

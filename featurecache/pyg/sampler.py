"""PyG's `NeighborSampler`, on our kernels."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch_geometric import sampler as theirs
from torch_geometric.sampler.base import DataType, SubgraphType

from .. import samplers as ours
from ..flat import Flat, flatten
from .translate import convert

_pool = ours.BufferPool(spare=8)


class NeighborSampler(theirs.NeighborSampler):
    """Has the settings of PyG's, which may be changed between passes. Edges keep the user's order."""

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        subgraph_type: Any = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
    ) -> None:
        self.graph = graph = convert(data)
        self.data_type, self.sample_direction, self.perm = DataType.from_data(data), "forward", None
        self.node_types = graph.node_types if graph.typed else [None]
        self.edge_types = [relation.name for relation in graph.relations] if graph.typed else [None]
        self.num_nodes = graph.by_type(dict(enumerate(graph.sizes)))
        self.node_time, self.edge_time = self._attribute(data, time_attr, "time_attr")
        self.edge_weight = self._attribute(data, weight_attr, "weight_attr")[1]
        self.num_neighbors, self.replace, self.disjoint = num_neighbors, replace, disjoint
        self.subgraph_type = SubgraphType(subgraph_type if directed else "induced")
        self.temporal_strategy, self.keep_orig_edges = temporal_strategy, False
        self._bound: tuple[str, Any] = ("", None)

    def translate(self, graph: ours.Graph) -> ours.NeighborSampler:
        """Our sampler with the present settings, for `self.graph` with any empty relations added."""
        if self.temporal_strategy not in ("uniform", "last"):
            raise ValueError(f"temporal_strategy is {self.temporal_strategy!r}, not 'uniform' or 'last'")
        fanouts = self.num_neighbors.get_values(self.edge_types if graph.typed else None)
        if graph.typed:
            fanouts = {
                r.name: fanouts.get(r.name, [0] * self.num_neighbors.num_hops) for r in graph.relations
            }
        kind = SubgraphType(self.subgraph_type).value
        return ours.NeighborSampler(
            fanouts,
            resample=False,
            replace=self.replace,
            weights=_by_relation(self.edge_weight),
            node_times=self.node_time,
            edge_times=_by_relation(self.edge_time),
            recent=self.is_temporal and self.temporal_strategy == "last",
            disjoint=self.disjoint,
            subgraph=None if kind == "directional" or self.flipped_by_pyg else kind,
        )

    @property
    def flipped_by_pyg(self) -> bool:
        """Whether edges are to be flipped into relations that do not have them, which only PyG does."""
        relations = range(len(self.graph.relations))
        wanted = SubgraphType(self.subgraph_type) == SubgraphType.bidirectional
        return wanted and not all(ours.home_of_flips(self.graph, number) for number in relations)

    def _sample(self, seed: Any, seed_time: Any = None, **_: Any) -> Any:
        """One batch on the calling thread. PyG's own methods and loaders all come down to this."""
        graph, sampler = self.graph, self.translate(self.graph)
        if SubgraphType(self.subgraph_type) == SubgraphType.bidirectional:
            sampler.subgraph = None  # the caller flips the edges
        settings = repr((sampler, id(self.edge_weight), id(self.edge_time), id(self.node_time)))
        if self._bound[0] != settings:
            self._bound = settings, bind(sampler, graph)
        seeds = ours.NodeSeeds(graph, ours.Nodes(seed, seed_time), sampler)
        key = int(torch.randint(2**62, ()))
        sample = self._bound[1](seeds.request(np.arange(len(seeds)), ours.Clock(key, key, 0)))
        return output(graph, flatten(graph, sample, None, _pool), sampler.subgraph is None)

    def _attribute(self, data: Any, name: str | None, argument: str) -> tuple[Any, Any]:
        """An attribute's values for the nodes and for the edges, of which one is `None`."""
        if name is None:
            return None, None
        if isinstance(data, tuple):
            attrs = [copy(attr) for attr in data[0].get_all_tensor_attrs() if attr.attr_name == name]
            values = {a.group_name: data[0].get_tensor(a.group_name, name, None) for a in attrs}
            of_nodes = {
                k: v for k, v in values.items() if isinstance(k, str) or (k is None and name == "time")
            }
        else:
            values = {store._key: store[name] for store in data.stores if name in store}
            of_nodes = {s._key: s[name] for s in data.node_stores if name in s and s.is_node_attr(name)}
        of_nodes = of_nodes if argument == "time_attr" else {}
        if not values or 0 < len(of_nodes) < len(values):
            raise ValueError(f"{argument} is {name!r}, which must be an attribute of nodes or of edges")
        found = values if self.graph.typed else values[None]
        return (found, None) if of_nodes else (None, found)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bound": ("", None)}


def bind(sampler: ours.NeighborSampler, graph: ours.Graph) -> Callable[[ours.Request], ours.Sample]:
    """Sample as `flatten` needs it."""
    sample = sampler.bind(graph, join=False)

    def whole(request: ours.Request) -> ours.Sample:
        found = sample(request)
        none = [ours.Edges(e.indptr[:1], e.indices[:0], e.edge_ids[:0]) for e in found.hops[0]]
        return replace(found, hops=[none, found.hops[1]])

    return whole if sampler.subgraph else sample


def hop_sizes(flat: Flat, kind: int) -> list[int]:
    counts = [level[kind] for level in flat.counts]
    return [count - before for count, before in zip(counts, [0, *counts], strict=False)]


def output(graph: ours.Graph, flat: Flat, layered: bool) -> Any:
    def tensors(by: Any, arrays: Any) -> Any:
        return by({at: torch.from_numpy(array) for at, array in enumerate(arrays)})

    nodes = graph.by_type({kind: hop_sizes(flat, kind) for kind in range(len(graph.sizes))})
    return (theirs.HeteroSamplerOutput if graph.typed else theirs.SamplerOutput)(
        node=tensors(graph.by_type, flat.nodes),
        row=tensors(graph.by_relation, [pairs[0] for pairs in flat.pairs]),
        col=tensors(graph.by_relation, [pairs[1] for pairs in flat.pairs]),
        edge=tensors(graph.by_relation, [edges.edge_ids for edges in flat.hops[0]]),
        batch=flat.roots and tensors(graph.by_type, flat.roots),
        num_sampled_nodes=nodes if layered else None,
        num_sampled_edges=graph.by_relation(dict(enumerate(flat.sizes))) if layered else None,
    )


def _by_relation(values: Any) -> Any:
    """PyG's sampler keys these by joined names, and scripts index them by its `perm`, here `None`."""
    if not isinstance(values, Mapping):
        return None if values is None else values.reshape(-1)
    return {tuple(k.split("__")) if isinstance(k, str) else k: v.reshape(-1) for k, v in values.items()}

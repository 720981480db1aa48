"""DGL's graphs, samplers and seeds as ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from dgl import dataloading
from dgl.dataloading.base import EdgePredictionSampler, find_exclude_eids
from dgl.dataloading.negative_sampler import GlobalUniform, PerSourceUniform

from ..dropin import shared_graph
from ..samplers import (
    CSC,
    Exclusion,
    Graph,
    LaborSampler,
    Links,
    LinkSeeds,
    Negatives,
    NeighborSampler,
    Nodes,
    NodeSeeds,
    Sampler,
    Seeds,
    as_array,
    as_integers,
)

_NEIGHBOR = (dataloading.NeighborSampler, dataloading.MultiLayerFullNeighborSampler)


def convert(g: Any) -> Graph:
    """A typed graph with DGL's order of types. Changing a DGL graph's structure gives it a new index."""

    def relation(name: tuple[str, str, str]) -> CSC:
        if "coo" in g.formats()["created"] or "csc" not in g.formats()["created"]:
            sources, targets = map(as_array, g.edges(etype=name))
            return CSC.from_edges(sources, targets, g.num_nodes(name[0]), g.num_nodes(name[2]))
        indptr, indices, ids = g.adj_tensors("csc", name)
        sources = g.num_nodes(name[0])
        return CSC.checked(indptr, indices, ids if len(ids) else None, sources).packed(sources)

    def build() -> Graph:
        sizes = {kind: g.num_nodes(kind) for kind in g.ntypes}
        return Graph(sizes, {name: relation(name) for name in g.canonical_etypes}, typed=True)

    # The index cannot be hashed. A method of it keeps it alive and is compared by its identity.
    return shared_graph((g._graph.is_multigraph, *g.ntypes, *g.etypes), build)


def block_sampler(sampler: Any) -> Any:
    return sampler.sampler if isinstance(sampler, EdgePredictionSampler) else sampler


def translatable(sampler: Any) -> bool:
    """Whether we have a sampler that does what this one does. A subclass may do anything."""
    if {"sample", "sample_blocks"} & set(getattr(sampler, "__dict__", ())):
        return False
    if type(sampler) is EdgePredictionSampler:
        known = type(sampler.negative_sampler) in (type(None), PerSourceUniform, GlobalUniform)
        return known and translatable(sampler.sampler) and not _is_shadow(sampler.sampler)
    if _is_shadow(sampler):
        return sampler.prob is None
    if type(sampler) is dataloading.LaborSampler:
        return sampler.edge_dir == "in" and sampler.prob is None and not sampler.importance_sampling
    return type(sampler) in _NEIGHBOR and sampler.edge_dir == "in"


def _is_shadow(sampler: Any) -> bool:
    return type(sampler) is dataloading.ShaDowKHopSampler


def our_sampler(g: Any, sampler: Any) -> Sampler:
    def hop(fanout: Any) -> Any:
        if isinstance(fanout, Mapping):
            return {g.to_canonical_etype(name): k for name, k in fanout.items()}
        return dict(zip(g.canonical_etypes, fanout, strict=True)) if np.ndim(fanout) else fanout

    fanouts = [hop(fanout) for fanout in sampler.fanouts][::-1]
    if isinstance(sampler, dataloading.LaborSampler):
        period = int(sampler.cnt[1]) if hasattr(sampler, "cnt") else 1
        period = period if period > 0 else 2**62  # DGL then never draws new numbers
        return LaborSampler(fanouts, batch_dependency=period, layer_dependency=sampler.layer_dependency)
    weights = None
    if sampler.prob is not None:
        frames = zip(g.canonical_etypes, g._edge_frames, strict=True)
        weights = {name: frame[sampler.prob] for name, frame in frames if sampler.prob in frame}
        if not weights:
            raise ValueError(f"the sampler's prob or mask is {sampler.prob!r}, which no edge type has")
    return NeighborSampler(
        fanouts, replace=sampler.replace, weights=weights, subgraph="induced" if _is_shadow(sampler) else None
    )


def our_seeds(g: Any, graph: Graph, indices: Any, theirs: Any, ours: Sampler) -> Seeds:
    edges = isinstance(theirs, EdgePredictionSampler)
    if not isinstance(indices, Mapping):
        names = g.canonical_etypes if edges else g.ntypes
        if len(names) > 1:
            raise ValueError(f"indices must be a dict, because the graph has the types {names}")
        given = {names[0]: indices}
    else:
        given = {g.to_canonical_etype(name) if edges else name: ids for name, ids in indices.items()}
    if edges:
        return EdgeSeeds(g, graph, given, theirs, ours, isinstance(indices, Mapping))
    ids = {name: as_integers(ids, "indices", g.num_nodes(name)) for name, ids in given.items()}
    return NodeSeeds(graph, Nodes(ids), ours)


class EdgeSeeds(LinkSeeds):
    """Edges of the graph, given by id. What a batch must not see is up to DGL's own rules."""

    def __init__(self, g: Any, graph: Graph, given: Any, theirs: Any, ours: Sampler, as_dict: bool) -> None:
        self._g, self._theirs, self._as_dict = g, theirs, as_dict
        self.edge_ids = {
            g.get_etype_id(name): as_integers(ids, "indices", g.num_edges(name)).astype(np.int64)
            for name, ids in given.items()
        }
        self._edges = [[as_array(row) for row in g.edges(etype=name)] for name in g.canonical_etypes]
        links = {
            g.canonical_etypes[at]: [row[ids] for row in self._edges[at]] for at, ids in self.edge_ids.items()
        }
        negatives, drawn = theirs.negative_sampler, None
        if isinstance(negatives, GlobalUniform):
            drawn = Negatives(negatives.k, both_ends=True, strict=True)
        elif negatives is not None:
            drawn = Negatives(negatives.k, triplet=True)
        super().__init__(graph, Links(links, negatives=drawn, exclude=False), ours)

    def excluded(self, parts: dict[int, np.ndarray]) -> dict[int, Exclusion]:
        g, theirs = self._g, self._theirs
        if theirs.exclude is None:
            return {}
        seeds: Any = {
            g.canonical_etypes[number]: torch.from_numpy(self.edge_ids[number][at]).to(g.idtype)
            for number, at in parts.items()
            if len(at)
        }
        seeds = seeds if self._as_dict else seeds.popitem()[1]
        found = find_exclude_eids(g, seeds, theirs.exclude, theirs.reverse_eids, theirs.reverse_etypes)
        hidden = {}
        for name, value in found.items() if isinstance(found, Mapping) else [(None, found)]:
            if value is not None:
                number, ids = g.get_etype_id(name), as_array(value).astype(np.int64)
                targets = self._edges[number][1]
                ids = ids[(ids >= 0) & (ids < len(targets))]  # DGL lets other ids pass
                hidden[number] = Exclusion(targets[ids].astype(np.int64), ids, by_id=True)
        return hidden

"""Choose between the host-planned route and the resident one."""

import os
from importlib.util import find_spec
from typing import Any

import torch

from .samplers import ALL, Graph, LaborSampler, NeighborSampler, spell_out
from .stores import Tables

ROUTES = ("auto", "host", "resident")
_MOST_PICKS = 256  # Floyd's algorithm keeps a node's picks in registers


def check_route(route: str, device: torch.device, triton: bool = True) -> None:
    if route not in ROUTES:
        raise ValueError(f"route is {route!r}, but must be one of {ROUTES}")
    if route == "resident" and triton:
        interpreted = device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
        if not find_spec("triton") or not (device.type == "cuda" or interpreted):
            raise ValueError("route='resident' needs Triton, and CUDA or else TRITON_INTERPRET=1 on the CPU")


def obstacle(graph: Graph, sampler: Any, tables: Tables, aggregate: bool) -> str | None:
    """What keeps a pass off the resident route, if anything."""
    from .resident.reading import readable

    if type(sampler) not in (NeighborSampler, LaborSampler):
        return f"the sampler {type(sampler).__name__}"
    if isinstance(sampler, NeighborSampler):
        if (
            sampler.weights is not None
            or sampler.timed
            or sampler.replace
            or sampler.disjoint
            or sampler.subgraph
        ):
            return "weights, times, replace, disjoint or subgraph"
        for fanouts in zip(*spell_out(sampler.fanouts, graph), strict=True):
            if any(_MOST_PICKS < k < ALL for k in fanouts):
                return f"a fanout above {_MOST_PICKS}"
            if not sampler.resample and ALL in fanouts and min(fanouts) < ALL:
                return "-1 among other fanouts without resampling"
    if aggregate:
        return "aggregate"
    if any(relation.csc.max_degree >= 2**31 for relation in graph.relations):
        return "a node with 2**31 edges"
    for column, table in tables.items():
        if column.group in ("features", "edge_features") and table.on_host and not readable(table):
            return f"{column.name!r}, whose rows are rounded, scattered or in a file"
    return None

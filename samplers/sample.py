"""What passes between a loader and a sampler. Lists follow `graph.node_types` or `graph.relations`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .graph import Graph
from .kernels.pick import Edges


@dataclass
class Request:
    """The seeds of one batch, and the key from which all of its random numbers derive."""

    seeds: list[np.ndarray]
    key: int


@dataclass
class Sample:
    """A sampled neighbourhood as int64 arrays, listed outward from the seeds.

    `hops[h][relation]` joins the first `counts[h + 1][type]` of `nodes[type]`, as sources, to the first
    `counts[h][type]`, as destinations. So `counts[0]` counts the seeds and `counts[-1]` all nodes.
    The edges' `indices` are positions in `nodes`.
    """

    nodes: list[np.ndarray]
    counts: list[list[int]]
    hops: list[list[Edges]]


class Sampler(Protocol):
    """What a loader needs of a sampler."""

    def bind(self, graph: Graph) -> Callable[[Request], Sample]:
        """Check the settings against the graph and fix them for one pass. The result is thread-safe."""

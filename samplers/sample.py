"""What passes between a loader and a sampler. Lists follow `graph.node_types` or `graph.relations`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .exclusion import Exclusion
from .graph import Graph
from .kernels.pick import Edges


class Pairs(NamedTuple):
    """One relation's links to score, with both ends as positions among the seeds of their types.

    The first `len(ids)` are the user's links with those numbers, and the rest are binary negatives.
    `negatives` has a row of other targets for each link, which is empty without triplet negatives.
    """

    sources: np.ndarray
    targets: np.ndarray
    ids: np.ndarray
    negatives: np.ndarray


class Clock(NamedTuple):
    """Where a batch is in its run. All of its own random numbers derive from `key`."""

    key: int
    run: int  # a key that all batches share
    step: int  # counts batches across epochs


@dataclass
class Request:
    """One batch to sample. `positions` says which of the loader's nodes or links it is made of."""

    seeds: list[np.ndarray]
    positions: np.ndarray
    clock: Clock
    times: np.ndarray | None = None  # of the seeds, one type after another
    strict: bool = False  # whether an edge must be earlier than its seed, not just no later
    links: dict[int, Pairs] = field(default_factory=dict)
    excluded: dict[int, Exclusion] = field(default_factory=dict)


@dataclass
class Sample:
    """A sampled neighbourhood as int64 arrays, listed outward from the seeds.

    `hops[h][relation]` joins the first `counts[h + 1][type]` of `nodes[type]`, as sources, to the first
    `counts[h][type]`, as destinations. So `counts[0]` counts the seeds and `counts[-1]` all nodes.
    The edges' `indices` are positions in `nodes`. See `Frontier` for `roots`.
    """

    request: Request
    nodes: list[np.ndarray]
    counts: list[list[int]]
    hops: list[list[Edges]]
    roots: list[np.ndarray] | None = None
    seconds: float = field(default=0.0, kw_only=True)  # that it took
    sent: list[Any] | None = field(default=None, kw_only=True)  # `nodes`, where a device plans the cache
    traced: np.ndarray | None = field(default=None, kw_only=True)  # what a log keeps of its nodes


class Sampler:
    """What a loader needs of a sampler. A user's own is wrapped in one: see `custom`."""

    node_times: Any = None
    edge_times: Any = None
    disjoint = False

    @property
    def timed(self) -> bool:
        return self.node_times is not None or self.edge_times is not None

    def bind(self, graph: Graph) -> Callable[[Request], Sample]:
        """Check the settings against the graph and fix them for one pass. The result is thread-safe."""
        raise NotImplementedError

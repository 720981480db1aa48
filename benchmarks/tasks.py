"""The sampling tasks on which loaders are compared, and the inputs that each derives from a workload."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from .workloads import BATCH_SIZE, FANOUTS


class Task(NamedTuple):
    peers: tuple[str, ...]  # those that have it
    fanouts: list[int] = FANOUTS
    batch_size: int = BATCH_SIZE


_ALL = ("dgl", "graphbolt", "pyg")
TASKS = {
    "nodes": Task(_ALL),
    "typed": Task(_ALL, [8, 5, 3]),
    "edge_features": Task(_ALL),
    "links": Task(_ALL, [15, 10]),
    "weighted": Task(_ALL),
    "masked": Task(("dgl", "graphbolt")),
    "replace": Task(_ALL),
    "temporal": Task(("graphbolt", "pyg"), [15, 10]),
    "recent": Task(("pyg",), [15, 10]),
    "labor": Task(("dgl", "graphbolt")),
    "dependent": Task(("graphbolt",)),
    "induced": Task(("dgl",), [10, 5]),
    "bidirectional": Task(("pyg",), [15, 10]),
    "inference": Task(_ALL, [-1], 4096),
}


class Inputs:
    """The same tensors for every contender."""

    def __init__(
        self, data: dict[str, torch.Tensor], task: str, built: dict[Any, Any], **changes: Any
    ) -> None:
        self.task, (_, self.fanouts, self.batch_size), self.copies = task, TASKS[task], 1
        self.edges, self.x, self.nodes = data["edge_index"].long(), data["x"], len(data["x"])
        self.shuffle = task != "inference"
        self.seeds = data["seeds"] if self.shuffle else torch.arange(self.nodes)
        self.built = built  # contenders' graphs, for their next loaders
        self.as_loaded = False  # whether loaders get the edge list, and group it themselves
        vars(self).update(changes)
        if "width" in changes:
            self.x = torch.from_numpy(np.ones((self.nodes, changes["width"]), np.float32))

    def random(self, *shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))

    @cached_property
    def weights(self) -> torch.Tensor | None:
        if self.task not in ("weighted", "masked"):
            return None
        weights = self.random(self.edges.shape[1]) + 0.01
        return weights if self.task == "weighted" else weights > 0.3

    @cached_property
    def edge_x(self) -> torch.Tensor | None:
        return self.random(self.edges.shape[1], 8) if self.task == "edge_features" else None

    @cached_property
    def edge_times(self) -> torch.Tensor | None:
        timed = self.task in ("temporal", "recent")
        return (self.random(self.edges.shape[1]) * 1e6).long() if timed else None

    @cached_property
    def seed_times(self) -> torch.Tensor:
        return (5e5 + self.random(len(self.seeds)) * 5e5).long()

    @cached_property
    def link_ids(self) -> torch.Tensor:
        return torch.arange(0, self.edges.shape[1], max(self.edges.shape[1] // 200_000, 1))

    @cached_property
    def typed(self) -> tuple[dict[Any, torch.Tensor], dict[str, torch.Tensor], torch.Tensor]:
        """Even and odd nodes as two types with `4 * copies` relations: edges, features and even seeds."""
        names, odd, copies = ("even", "odd"), self.edges % 2, self.copies
        edges = {
            (names[u], f"r{u}{v}{c}", names[v]): ends[:, c::copies].contiguous()
            for u in (0, 1)
            for v in (0, 1)
            for ends in [self.edges[:, (odd[0] == u) & (odd[1] == v)] // 2]
            for c in range(copies)
        }
        x = {"even": self.x[::2].contiguous(), "odd": self.x[1::2, : self.x.shape[1] // 2].contiguous()}
        return edges, x, self.seeds[self.seeds % 2 == 0] // 2

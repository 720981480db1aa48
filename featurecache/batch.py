"""What a loader yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch


@dataclass(eq=False)
class Block:
    """One layer's edges: destination `v` receives from the sources `indices[indptr[v]:indptr[v + 1]]`.

    Destinations are the first `num_dst` sources of their type. With buckets the sizes include padding, and
    `dst_mask` marks the real destinations. `edge_ids` follow the edge order that the graph was built from.
    """

    indptr: torch.Tensor
    indices: torch.Tensor
    edge_ids: torch.Tensor
    num_src: int
    num_dst: int
    dst_mask: torch.Tensor
    features: dict[str, torch.Tensor] = field(default_factory=dict)  # a row for each edge

    @property
    def edge_index(self) -> torch.Tensor:
        """The edges as a 2 x E tensor of sources and destinations, as PyG's layers take them."""
        targets = torch.arange(self.num_dst, device=self.indices.device)
        return torch.stack([self.indices, self._for_each_edge(targets)])

    @property
    def edge_mask(self) -> torch.Tensor:
        """Which edges are real."""
        return self._for_each_edge(self.dst_mask)

    def _for_each_edge(self, values: torch.Tensor) -> torch.Tensor:
        return values.repeat_interleave(self.indptr.diff(), output_size=self.indices.shape[0])

    def __repr__(self) -> str:
        return f"Block(num_src={self.num_src}, num_dst={self.num_dst}, edges={len(self.indices)})"


@dataclass(eq=False)
class LinkBatch:
    """The pairs to score: the batch's links, then binary negatives, then padding.

    Both ends are positions among the batch's seeds, so they index the model's output.
    """

    pairs: torch.Tensor  # 2 x P: sources and targets
    ids: torch.Tensor  # each link's column in `Links.edges`, and -1 for the other pairs
    mask: torch.Tensor  # which pairs are real
    negatives: torch.Tensor | None  # with triplet negatives, P x count other targets
    labels: torch.Tensor = field(init=False, repr=False)


@dataclass(eq=False)
class Batch:
    """One mini-batch, on the loader's device. It belongs to its holder, who may keep or edit any part.

    For a typed graph, each tensor and count is a dict by node type, and each block a dict by relation.
    `num_nodes` and `num_seeds` change from batch to batch, so compiled code reads the masks instead.
    """

    node_ids: Any  # the input nodes, seeds first
    node_mask: Any
    num_nodes: Any
    seeds: Any
    seed_mask: Any
    num_seeds: Any
    blocks: list[Any]  # input layer first
    features: dict[str, Any] = field(default_factory=dict)  # a row for each of `node_ids`
    labels: dict[str, Any] = field(default_factory=dict)  # a row for each of `seeds`
    aggregates: dict[str, Any] = field(default_factory=dict)  # see the loader's `aggregate`
    links: Any = None  # for link seeds, a `LinkBatch`, or a dict of them by relation
    roots: Any = None  # if each seed has its own neighbourhood, the seed that each of `node_ids` belongs to
    seed_times: torch.Tensor | None = None  # one tensor for all types: `roots` index it

    def __repr__(self) -> str:
        return (
            f"Batch(num_seeds={self.num_seeds}, num_nodes={self.num_nodes}, blocks={self.blocks}, "
            f"features={list(self.features)}, labels={list(self.labels)})"
        )

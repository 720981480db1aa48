"""What a loader yields."""

from __future__ import annotations

from dataclasses import dataclass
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
    features: dict[str, Any]  # a row for each of `node_ids`
    labels: dict[str, Any]  # a row for each of `seeds`

    def __repr__(self) -> str:
        return (
            f"Batch(num_seeds={self.num_seeds}, num_nodes={self.num_nodes}, blocks={self.blocks}, "
            f"features={list(self.features)}, labels={list(self.labels)})"
        )

"""PyG's neighbour loaders, faster, with a cache, and without pyg-lib or torch-sparse."""

from importlib import import_module
from typing import Any

from .loaders import LinkLoader, NodeLoader
from .neighbor import LinkNeighborLoader, NeighborLoader
from .sampler import NeighborSampler

__all__ = ["LinkLoader", "LinkNeighborLoader", "NeighborLoader", "NeighborSampler", "NodeLoader"]


def __getattr__(name: str) -> Any:
    if name in ("LightningNodeData", "LightningLinkData"):  # Lightning is slow to import
        return getattr(import_module(".lightning", __name__), name)
    return getattr(import_module("torch_geometric.loader"), name)

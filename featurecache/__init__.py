"""A fast data loader for training graph neural networks whose features do not fit on the GPU."""

from .batch import Batch, Block
from .cache import GPUFeatureCache
from .loader import DataLoader
from .samplers import Graph, NeighborSampler
from .stats import Stats

__all__ = ["Batch", "Block", "DataLoader", "GPUFeatureCache", "Graph", "NeighborSampler", "Stats"]

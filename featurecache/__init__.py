"""A fast data loader for training graph neural networks whose features do not fit on the GPU."""

from .batch import Batch, Block, LinkBatch
from .cache import GPUFeatureCache
from .inference import infer
from .launch import accelerate
from .loader import DataLoader
from .samplers import CustomSampler, Graph, LaborSampler, Links, Negatives, NeighborSampler, Nodes
from .stats import Stats

__all__ = [
    "Batch",
    "Block",
    "CustomSampler",
    "DataLoader",
    "GPUFeatureCache",
    "Graph",
    "LaborSampler",
    "LinkBatch",
    "Links",
    "Negatives",
    "NeighborSampler",
    "Nodes",
    "Stats",
    "accelerate",
    "infer",
]

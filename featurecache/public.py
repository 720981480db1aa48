"""The package's public names."""

from . import nn
from .batch import Batch, Block, LinkBatch
from .cache import GPUFeatureCache
from .inference import infer
from .launch import accelerate
from .loader import DataLoader
from .samplers import CustomSampler, Graph, LaborSampler, Links, Negatives, NeighborSampler, Nodes
from .stats import Stats
from .steps import break_even, compile, compile_report, release_compiled
from .tiers import DiskFeatures, ShardedFeatures

__all__ = [
    "Batch",
    "Block",
    "CustomSampler",
    "DataLoader",
    "DiskFeatures",
    "GPUFeatureCache",
    "Graph",
    "LaborSampler",
    "LinkBatch",
    "Links",
    "Negatives",
    "NeighborSampler",
    "Nodes",
    "ShardedFeatures",
    "Stats",
    "accelerate",
    "break_even",
    "compile",
    "compile_report",
    "infer",
    "nn",
    "release_compiled",
]

"""Layers that work directly on blocks, padded or not."""

from .aggregation import aggregate
from .layers import GAT, GCN, SAGE, Relational
from .masked import BatchNorm, masked_mean

__all__ = ["GAT", "GCN", "SAGE", "BatchNorm", "Relational", "aggregate", "masked_mean"]

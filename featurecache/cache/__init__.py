"""The rows that stay on the device."""

from .keyed import GPUFeatureCache
from .store import Answer, FeatureCache, Query

__all__ = ["Answer", "FeatureCache", "GPUFeatureCache", "Query"]

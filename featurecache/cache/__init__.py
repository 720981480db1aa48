"""Decide which rows stay on the device."""

from .keyed import GPUFeatureCache
from .policies import POLICIES, Outlook
from .sizing import Budget, Need
from .store import FeatureCache, Query

__all__ = ["POLICIES", "Budget", "FeatureCache", "GPUFeatureCache", "Need", "Outlook", "Query"]

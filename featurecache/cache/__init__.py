"""Decide which rows stay on the device."""

from .keyed import GPUFeatureCache
from .policies import POLICIES, Outlook, check_policy
from .sizing import Budget, Need
from .store import Answer, FeatureCache, Query

__all__ = [
    "POLICIES",
    "Answer",
    "Budget",
    "FeatureCache",
    "GPUFeatureCache",
    "Need",
    "Outlook",
    "Query",
    "check_policy",
]

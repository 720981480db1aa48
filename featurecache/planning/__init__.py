"""Decide which rows a cache keeps. It sees only ids, and does not import torch."""

from .policies import POLICIES, Outlook, check_policy
from .sizing import Budget, Need

__all__ = ["POLICIES", "Budget", "Need", "Outlook", "check_policy"]

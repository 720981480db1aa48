"""Move rows to the device."""

from .devices import lane_for, resolve_device
from .lane import Lane

__all__ = ["Lane", "lane_for", "resolve_device"]

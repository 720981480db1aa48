"""Move rows to the device."""

from .bags import SUMMABLE, Bags, sum_dtype, sum_on_host
from .devices import lane_for, resolve_device, synchronize
from .lane import Lane

__all__ = [
    "SUMMABLE",
    "Bags",
    "Lane",
    "lane_for",
    "resolve_device",
    "sum_dtype",
    "sum_on_host",
    "synchronize",
]

"""Move rows to the device."""

from .bags import SUMMABLE, Bags, sum_dtype, sum_on_host
from .cuda import TritonLane
from .devices import lane_for, resolve_device, synchronize
from .lane import Lane

__all__ = [
    "SUMMABLE",
    "Bags",
    "Lane",
    "TritonLane",
    "lane_for",
    "resolve_device",
    "sum_dtype",
    "sum_on_host",
    "synchronize",
]

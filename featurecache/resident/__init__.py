"""The resident route: Triton kernels sample, plan and fill on the device. Importing it needs Triton."""

from .cache import ResidentCache
from .filler import ResidentFiller
from .sampler import DeviceSampler

__all__ = ["DeviceSampler", "ResidentCache", "ResidentFiller"]

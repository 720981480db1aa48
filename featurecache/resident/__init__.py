"""The resident and mixed routes: Triton kernels work on the device. Importing this needs Triton."""

from .cache import ResidentCache
from .filler import ResidentFiller
from .memory import CannotLock
from .reading import obstacle_to_reading
from .sampler import DeviceSampler

__all__ = ["CannotLock", "DeviceSampler", "ResidentCache", "ResidentFiller", "obstacle_to_reading"]

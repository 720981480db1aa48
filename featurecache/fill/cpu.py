"""The lane for `device="cpu"`."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch

from ..samplers import BufferPool
from ..stores import rows_of
from .bags import Bags, sum_dtype, sum_on_host
from .kernels import admit_kernel, assemble_kernel
from .lane import Lane

T = TypeVar("T")


class CpuLane(Lane):
    """Work is done at once by the thread that brings it, in pooled memory, and uploads copy nothing."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._pool = BufferPool(spare=5)

    def run(self, work: Callable[[], T]) -> Callable[[], T]:
        with torch.inference_mode(False):  # or slots made during evaluation could not be written later
            value = work()
        return lambda: value

    def staging(self, rows: int, width: int) -> torch.Tensor:
        return torch.from_numpy(self._pool.empty(rows * width, np.uint8).reshape(rows, width))

    def upload(self, staging: torch.Tensor) -> torch.Tensor:
        return staging

    def send(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array)

    def empty(self, rows: int, width: int) -> torch.Tensor:
        return torch.from_numpy(np.empty((rows, width), np.uint8))  # NumPy asks for huge pages

    def assemble(self, slots: torch.Tensor, staged: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        out, zeros = self.staging(len(places), slots.shape[1]), np.zeros(slots.shape[1], np.uint8)
        assemble_kernel(rows_of(out), rows_of(slots), rows_of(staged), zeros, places.numpy())
        return out

    def reduce(
        self, slots: torch.Tensor, staged: torch.Tensor, places: torch.Tensor, bags: Bags, dtype: torch.dtype
    ) -> torch.Tensor:
        out = self.staging(len(bags.indptr) - 1, slots.shape[1] // dtype.itemsize * sum_dtype(dtype).itemsize)
        sum_on_host(out, rows_of(slots), rows_of(staged), places.numpy(), bags, dtype)
        return out

    def admit(
        self, slots: torch.Tensor, staged: torch.Tensor, targets: torch.Tensor, origins: torch.Tensor
    ) -> None:
        admit_kernel(rows_of(slots), rows_of(staged), targets.numpy(), origins.numpy())

"""The lane for CUDA: pinned staging, one side stream for each device, and events."""

import os
import sysconfig
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import ClassVar, TypeVar

import numpy as np
import torch

from .bags import Bags
from .lane import Lane

T = TypeVar("T")


class CudaLane(Lane):
    """Work is queued on the side stream by the thread that brings it; the training thread never blocks on it.

    Memory is left to torch's allocators. A pinned block is not reused until the `non_blocking` copy from it
    is done. A device block belongs to the side stream, so its reuse is ordered behind the lane's own work,
    and `lend` orders it behind the training step as well.
    """

    _streams: ClassVar[dict[torch.device, torch.cuda.Stream]] = {}

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        # Torch caches memory for each stream, so a stream for each loader would strand it.
        self._stream = self._streams.setdefault(device, torch.cuda.Stream(device))

    def run(self, work: Callable[[], T]) -> Callable[[], T]:
        value, done = self.queue(lambda: (work(), self._stream.record_event()))

        def result() -> T:
            torch.cuda.current_stream(self.device).wait_event(done)
            return value

        return result

    def queue(self, work: Callable[[], T]) -> T:
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream), torch.inference_mode(False):
            return work()

    def read_back(self, values: torch.Tensor) -> Callable[[], np.ndarray]:
        host = torch.empty(values.shape, dtype=values.dtype, device="cpu", pin_memory=True)
        host.copy_(values, non_blocking=True)
        arrived = self.checkpoint()

        def result() -> np.ndarray:
            arrived()
            return host.numpy()

        return result

    def lend(self, tensors: Iterable[torch.Tensor]) -> None:
        stream = torch.cuda.current_stream(self.device)
        for tensor in tensors:
            tensor.record_stream(stream)

    def follow(self) -> None:
        self._stream.wait_stream(torch.cuda.current_stream(self.device))

    def checkpoint(self) -> Callable[[], None]:
        event = torch.cuda.Event(blocking=True)  # the waiting thread sleeps instead of spinning
        event.record(torch.cuda.current_stream(self.device))
        return event.synchronize

    def drain(self) -> None:
        self._stream.synchronize()

    def staging(self, rows: int, width: int) -> torch.Tensor:
        with torch.cuda.device(self.device):  # or a new thread would open a context on GPU 0
            return torch.empty((rows, width), dtype=torch.uint8, device="cpu", pin_memory=True)

    def upload(self, staging: torch.Tensor) -> torch.Tensor:
        return staging.to(self.device, non_blocking=True)

    def send(self, array: np.ndarray) -> torch.Tensor:
        dtype = torch.from_numpy(array).dtype
        if array.size == 0:
            return torch.empty(0, dtype=dtype, device=self.device)
        pinned = torch.empty(len(array), dtype=dtype, device="cpu", pin_memory=True)
        pinned.numpy()[:] = array
        return self.upload(pinned)


class TritonLane(CudaLane):
    """Assembles in one pass over memory, where torch's own operations take four."""

    def assemble(self, slots: torch.Tensor, staged: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        from .triton_kernels import assemble_kernel, launch

        out = self.empty(len(places), slots.shape[1])
        launch(assemble_kernel, [out, slots, staged], [places])
        return out

    def reduce(
        self, slots: torch.Tensor, staged: torch.Tensor, places: torch.Tensor, bags: Bags, dtype: torch.dtype
    ) -> torch.Tensor:
        from .triton_kernels import launch_sum

        return launch_sum(
            slots, staged, [places, self.send(bags.indptr), self.send(bags.indices)], bags.mean, dtype
        )

    def admit(
        self, slots: torch.Tensor, staged: torch.Tensor, targets: torch.Tensor, origins: torch.Tensor
    ) -> None:
        from .triton_kernels import admit_kernel, launch

        launch(admit_kernel, [slots, staged], [targets, origins])


def cuda_lane(device: torch.device) -> CudaLane:
    return TritonLane(device) if _runs_triton(device) else CudaLane(device)


def _runs_triton(device: torch.device) -> bool:
    """Torch for Windows comes without it. It supports Ampere and later, and builds its launchers in C."""
    compiler = os.environ.get("CC") or which("gcc") or which("clang")
    headers = Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists()
    return bool(
        find_spec("triton") and compiler and headers and torch.cuda.get_device_capability(device)[0] >= 8
    )

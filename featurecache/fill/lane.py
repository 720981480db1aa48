"""A lane is the ordered queue on which batches are put together on a device."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
import torch

from ..samplers import check_fits
from ..stores import as_bytes, from_bytes
from ..workers import settle
from .bags import Bags, sum_dtype

T = TypeVar("T")


class Lane:
    """The lane for any torch device, in plain torch operations. Tables are 2-D tensors of bytes.

    Not every backend may be driven from two threads, so work is only queued here, and is done by the
    training thread when it asks for a result. Host gathers still run in the background.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._draining = threading.Lock()

    def run(self, work: Callable[[], T]) -> Callable[[], T]:
        """Queue work behind all earlier work. Call the result to get a value that is safe to use.

        `upload`, `empty`, `assemble`, `reduce`, `admit` and `drain` may only be called from such work.
        """
        future: Future[T] = Future()
        self._queue.append((future, work))

        def result() -> T:
            with self._draining, torch.inference_mode(False):
                while not future.done():
                    settle(*self._queue.popleft())
            return future.result()

        return result

    def queue(self, work: Callable[[], T]) -> T:
        """Like `run`, for a value that is used only by later work, or after a `read_back` that follows it."""
        return self.run(work)()

    def read_back(self, values: torch.Tensor) -> Callable[[], np.ndarray]:
        """From work: start copying numbers to the host. The result waits for them and all earlier work."""
        return lambda: values.cpu().numpy()

    def to_host(self, values: np.ndarray | torch.Tensor) -> np.ndarray:
        """Numbers that earlier work has made, wherever they are."""
        return values if isinstance(values, np.ndarray) else self.queue(lambda: self.read_back(values))()

    def lend(self, tensors: Iterable[torch.Tensor]) -> None:
        """Note that the calling thread is about to use tensors that the lane made."""

    def follow(self) -> None:
        """Order later work behind what this thread has queued on the device, so that it can read it."""

    def checkpoint(self) -> Callable[[], None]:
        """Returns a function that blocks until the device has done what this thread has queued so far."""
        return lambda: None

    def drain(self) -> None:
        """Block until the device has caught up with the lane."""

    def free_bytes(self) -> int:
        """The device's free memory, or 0 if it has none of its own."""
        measure = getattr(getattr(torch, self.device.type, None), "mem_get_info", None)
        return measure(self.device)[0] if measure else 0

    def slots(self, shapes: Sequence[tuple[int, int]], advice: str) -> list[torch.Tensor]:
        """A cache's tables. The host would lend memory that it has not, and kill the process later."""
        size = sum(rows * width for rows, width in shapes)
        if self.device.type == "cpu":
            check_fits(size, "the cache", advice)
        try:
            return self.run(lambda: [self.empty(*shape) for shape in shapes])()
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(
                f"a cache of {size / 1e9:,.1f} GB does not fit on {self.device}: {advice}"
            ) from error

    def staging(self, rows: int, width: int) -> torch.Tensor:
        """A host table that `upload` is fast from."""
        return torch.empty((rows, width), dtype=torch.uint8, device="cpu")

    def as_staging(self, rows: torch.Tensor) -> torch.Tensor:
        """A host table's rows, where `upload` is fast from."""
        return rows if self.device.type == "cpu" else self.staging(*rows.shape).copy_(rows)

    def upload(self, staging: torch.Tensor) -> torch.Tensor:
        """Move a staging table to the device. The caller must not touch it again."""
        return staging.to(self.device)

    def send(self, array: np.ndarray) -> torch.Tensor:
        """Move a one-dimensional array to the device. The result may share its memory."""
        return torch.from_numpy(array).to(self.device)

    def empty(self, rows: int, width: int) -> torch.Tensor:
        """An uninitialised table on the device."""
        return torch.empty((rows, width), dtype=torch.uint8, device=self.device)

    def assemble(self, slots: torch.Tensor, staged: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        """A row for each place `p`: `slots[p - 1]` if `p > 0`, `staged[~p]` if `p < 0`, and else zeros."""
        places = places.long()
        misses = torch.cat([staged.new_zeros(1, staged.shape[1]), staged])[(-places).clamp(min=0)]
        if len(slots) == 0:
            return misses
        return torch.where((places > 0)[:, None], slots[(places - 1).clamp(min=0)], misses)

    def reduce(
        self, slots: torch.Tensor, staged: torch.Tensor, places: torch.Tensor, bags: Bags, dtype: torch.dtype
    ) -> torch.Tensor:
        """Each bag's sum or mean of rows that hold `dtype`, as rows of `sum_dtype`. No bag has place 0."""
        width, degrees = slots.shape[1] // dtype.itemsize, np.diff(bags.indptr)
        sums = torch.zeros((len(degrees), width), dtype=sum_dtype(dtype), device=self.device)
        for turn in range(degrees.max(initial=0)):  # every bag's first row, then its second, and so on
            at = np.flatnonzero(degrees > turn)
            rows = self.assemble(slots, staged, places[self.send(bags.indices[bags.indptr[at] + turn])])
            sums[self.send(at)] += from_bytes(rows, dtype, (width,))
        if bags.mean:
            sums /= self.send(np.maximum(degrees, 1))[:, None]
        return as_bytes(sums, width * sums.element_size())

    def admit(
        self, slots: torch.Tensor, staged: torch.Tensor, targets: torch.Tensor, origins: torch.Tensor
    ) -> None:
        """`slots[targets] = staged[origins]`, for distinct targets. -1 is skipped, or is the last slot."""
        slots[targets.long()] = staged[origins.long()]

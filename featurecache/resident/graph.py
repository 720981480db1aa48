"""A graph where kernels can read it, and the relabel maps that go with it."""

import threading
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ..fill import Lane
from ..samplers import Graph
from .kernels.relabel import UNKNOWN
from .memory import CannotLock, Pinned, lockable

SHARE_OF_FREE_MEMORY = 0.25  # a larger graph stays on the host

_placed: WeakKeyDictionary[Graph, dict[torch.device, "DeviceGraph"]] = WeakKeyDictionary()


class DeviceGraph:
    """`relations[r]` begins the arguments of a picking kernel. `lock` is held while a batch is queued."""

    def __init__(self, graph: Graph, lane: Lane) -> None:
        self._lane, self._sizes = lane, graph.sizes
        self._pins: list[Pinned] = []
        size = sum(array.nbytes for relation in graph.relations for array in relation.csc.adjacency)
        self.on_device = size <= SHARE_OF_FREE_MEMORY * lane.free_bytes()
        self.relations = []
        for relation in graph.relations:
            indptr, indices, ids = relation.csc.adjacency
            self.relations.append(
                (self._place(np.ascontiguousarray(indptr))[0], *self._place(indices), *self._place(ids))
            )
        self.lock = threading.Lock()
        self._labels: list[torch.Tensor] | None = None

    @classmethod
    def of(cls, graph: Graph, lane: Lane) -> "DeviceGraph":
        known = _placed.setdefault(graph, {})
        return known.get(lane.device) or known.setdefault(lane.device, lane.run(lambda: cls(graph, lane))())

    def take_labels(self) -> list[torch.Tensor]:
        """Maps that know no node. A batch that fails halfway never gives them back."""
        labels, self._labels, device = self._labels, None, self._lane.device
        return labels or [
            torch.full((max(n, 1),), UNKNOWN, dtype=torch.int32, device=device) for n in self._sizes
        ]

    def give_back(self, labels: list[torch.Tensor]) -> None:
        self._labels = labels

    def _place(self, array: np.ndarray) -> tuple[Any, int]:
        """A pointer and a stride in elements, which is 0 for no elements."""
        dtype, device = torch.int32 if array.dtype == np.int32 else torch.int64, self._lane.device
        if len(array) == 0:
            return torch.empty(1, dtype=dtype, device=device), 0
        if self.on_device or array.strides[0] <= 0:
            return torch.from_numpy(array.copy()).to(device, non_blocking=True), 1
        if not lockable(array):
            raise CannotLock("which is a mapped file, and too large to copy to the GPU")
        self._pins.append(Pinned(array, device))
        return self._pins[-1].at(array.ctypes.data, dtype), array.strides[0] // array.itemsize

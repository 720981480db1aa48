"""Where `GPUFeatureCache` keeps its keys: on the host, or on the device. Both are exactly LRU.

`find` gives each key's place, or 0, and touches the hits. `insert` gives lists of moves to make in order.
"""

import numpy as np
import torch

from ..fill import Lane
from ..planning.kernels.directory import Moves
from ..planning.kernels.hashing import find_kernel, insert_kernel, new_index
from ..planning.kernels.recency import new_recency, touch_kernel
from ..samplers import check_fits


class HostIndex:
    def __init__(self, capacity: int, lane: Lane) -> None:
        check_fits(100 * capacity, "the cache's index", "lower cache_shape")
        self._index, self._order = new_index(capacity), new_recency(capacity)

    def find(self, keys: np.ndarray) -> np.ndarray:
        places = np.empty(len(keys), np.int32)
        find_kernel(self._index, keys, places)
        touch_kernel(self._order, places)
        return places

    def insert(self, keys: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        moves = Moves(np.empty(len(keys), np.int32), np.empty(len(keys), np.int32))
        count = insert_kernel(self._index, self._order, keys, moves)
        return [(moves.targets[:count], moves.origins[:count])]


class DeviceIndex:
    """Sorted keys, in torch operations whose shapes do not depend on the data. A target of -1 is no move.

    Lists go by place, so that what belongs nowhere is written to element 0. `insert` sorts all slots.
    """

    def __init__(self, capacity: int, lane: Lane) -> None:
        self._owners, self._stamps = torch.zeros((2, capacity + 1), dtype=torch.int64, device=lane.device)
        self._sorted, self._places = self._owners.new_zeros(2, 1)
        self._clock = 1

    def find(self, keys: torch.Tensor) -> torch.Tensor:
        at = torch.searchsorted(self._sorted, keys).clamp_(max=len(self._sorted) - 1)
        places = torch.where(self._sorted[at] == keys, self._places[at], 0)
        self._stamps.scatter_reduce_(0, places, self._tick(len(keys)), "amax")
        return places.int()

    def insert(self, keys: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
        ordered, positions = keys.sort(stable=True)
        last = torch.ones_like(ordered, dtype=torch.bool)
        last[:-1] = ordered[:-1] != ordered[1:]
        first_stamp, places = self._clock, self.find(keys)[positions]
        pairs = min(len(keys), len(self._owners) - 1)
        newest = torch.where(last & (places == 0), positions, -first_stamp).topk(pairs).values
        oldest, slots = self._stamps[1:].topk(pairs, largest=False)
        taken, origins = torch.where(newest + first_stamp > oldest, slots + 1, 0), newest.clamp(min=0)
        self._owners.scatter_(0, taken, keys[origins])
        self._stamps.scatter_(0, taken, newest + first_stamp)
        used = self._stamps[1:] > 0
        by_use = used.byte().argsort(stable=True, descending=True)  # so that no free slot hides an equal key
        self._sorted, order = self._owners[1:][by_use].sort(stable=True)
        self._places = ((by_use + 1) * used[by_use])[order]
        return [(torch.where(last, places - 1, -1), positions.int()), (taken.int() - 1, origins.int())]

    def _tick(self, count: int) -> torch.Tensor:
        self._clock += count
        return torch.arange(self._clock - count, self._clock, device=self._stamps.device)

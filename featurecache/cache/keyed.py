"""A cache that its user fills: GraphBolt's `GPUFeatureCache`."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, Literal, TypeVar, overload

import numpy as np
import torch

from ..fill import lane_for, resolve_device
from ..planning.sizing import MOST_SLOTS
from ..samplers import as_count
from ..stores import as_bytes, from_bytes
from .indexes import DeviceIndex, HostIndex

T = TypeVar("T")
Found = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class Pending(Generic[T]):
    """The result of a call with `async_op=True`."""

    def __init__(self, future: Future[Callable[[], T]]) -> None:
        self._future = future

    def wait(self) -> T:
        """The call's result, ready for the current stream, or its error."""
        return self._future.result()()


class GPUFeatureCache:
    """Holds `cache_shape[0]` rows under any int64 keys, and evicts the least recently used.

    Calls take effect in the order in which they were made, asynchronous or not. `route` says where the
    index is: on the "host", or "resident" on the device, which is the default on CUDA.

    >>> cache = GPUFeatureCache((2, 4), torch.float32, device="cpu")
    >>> cache.replace(torch.tensor([7]), torch.ones(1, 4))
    >>> values, missing_index, missing_keys = cache.query(torch.tensor([7, 9]))
    >>> missing_index.tolist(), missing_keys.tolist(), cache.miss_rate
    ([1], [9], 0.5)
    """

    def __init__(
        self,
        cache_shape: Sequence[int],
        dtype: torch.dtype,
        device: torch.device | str | None = None,
        route: str = "auto",
    ) -> None:
        shape = [as_count(size, "each size in cache_shape") for size in cache_shape]
        if not shape or shape[0] > MOST_SLOTS:
            raise ValueError(f"cache_shape is {tuple(shape)}, but must begin with at most {MOST_SLOTS} rows")
        self.capacity, self.row_shape = shape[0], tuple(shape[1:])
        self.dtype, self.device = dtype, resolve_device(device)
        if route not in ("auto", "host", "resident"):
            raise ValueError(f"route is {route!r}, but must be 'auto', 'host' or 'resident'")
        self._resident = route == "resident" or (route == "auto" and self.device.type == "cuda")
        self.total_queries = 0
        self._width = math.prod(self.row_shape) * dtype.itemsize
        self._lane = lane = lane_for(self.device)
        rows = self.capacity + self._resident  # plain torch writes what has no slot to a last, spare one
        (self._slots,) = lane.slots([(rows, self._width)], "lower cache_shape")
        self._misses: Any = 0
        self._reset()
        self._lock = threading.Lock()
        self._background = ThreadPoolExecutor(1, "featurecache-query")  # starts with the first async call
        self._latest: Future[Any] | None = None

    @property
    def total_miss(self) -> int:
        return int(self._lane.run(lambda: self._misses)() if self._resident else self._misses)

    @property
    def miss_rate(self) -> float:
        """The share of all queried keys that were missing."""
        return self.total_miss / max(self.total_queries, 1)

    @property
    def max_size_in_bytes(self) -> int:
        """The device memory that the rows take."""
        return self.capacity * self._width

    @overload
    def query(self, keys: torch.Tensor, async_op: Literal[False] = False) -> Found: ...
    @overload
    def query(self, keys: torch.Tensor, async_op: Literal[True]) -> Pending[Found]: ...
    def query(self, keys: torch.Tensor, async_op: bool = False) -> Found | Pending[Found]:
        """Returns `(values, missing_index, missing_keys)`, where `values[missing_index]` is zero."""
        if self._resident:
            queued: Future[Callable[[], Found]] = Future()
            queued.set_result(self._query_on_device(_checked(keys)))
            return Pending(queued) if async_op else queued.result()()
        work = partial(self._query, *_host_keys(keys))
        if async_op:
            self._latest = future = self._background.submit(work)
            return Pending(future)
        self._catch_up()
        return work()()

    def replace(self, keys: torch.Tensor, values: torch.Tensor) -> None:
        """Store `values[i]` under `keys[i]`, as if one after another. The cache keeps a copy."""
        ids = (
            _checked(keys).to(self.device, torch.int64).contiguous()
            if self._resident
            else _host_keys(keys)[0]
        )
        values, wanted = torch.as_tensor(values), (len(ids), *self.row_shape)
        if values.shape != wanted:
            raise ValueError(f"values has shape {tuple(values.shape)}, but these keys need shape {wanted}")
        if values.dtype != self.dtype:
            raise TypeError(f"values has dtype {values.dtype}, but the cache holds {self.dtype}")
        if self.capacity == 0 or len(ids) == 0:
            return
        lane, rows = self._lane, as_bytes(values.to(self.device), self._width)

        def admit(found: Any) -> None:
            for moves in self._index.insert(ids) if self._resident else found:
                lane.admit(self._slots, rows, *(moves if self._resident else map(lane.send, moves)))

        self._catch_up()
        with self._lock:
            try:
                found = None if self._resident else self._index.insert(ids)
                lane.follow()
                lane.run(partial(admit, found))()
            except BaseException:
                self._reset()  # the index lists rows that never arrived
                raise

    def _reset(self) -> None:
        make = partial(DeviceIndex if self._resident else HostIndex, self.capacity, self._lane)
        self._index: Any = self._lane.run(make)() if self._resident else make()

    def _catch_up(self) -> None:
        if self._latest is not None:
            self._latest.exception()
            self._latest = None

    def _query(self, ids: np.ndarray, key_dtype: np.dtype) -> Callable[[], Found]:
        lane = self._lane

        def assemble() -> Found:
            rows = lane.assemble(self._slots, lane.empty(0, self._width), lane.send(places))
            values = from_bytes(rows, self.dtype, self.row_shape)
            return values, lane.send(missing), lane.send(ids[missing].astype(key_dtype))

        with self._lock:
            places = self._index.find(ids)
            missing = np.flatnonzero(places == 0)
            self.total_queries += len(ids)
            self._misses += len(missing)
            assembled = lane.run(assemble)

        def result() -> Found:
            found = assembled()
            lane.lend(found)
            return found

        return result

    def _query_on_device(self, keys: torch.Tensor) -> Callable[[], Found]:
        """Only the number of misses comes to the host, and only when the result is asked for."""
        lane, keys = self._lane, keys.to(self.device, copy=True).contiguous()

        def assemble() -> tuple[torch.Tensor, torch.Tensor, Callable[[], Any]]:
            places = self._index.find(keys.long())
            count = (places == 0).sum()
            self._misses = self._misses + count
            rows = lane.assemble(self._slots, lane.empty(0, self._width), places)
            return rows, (places != 0).byte().argsort(stable=True), lane.read_back(count)

        with self._lock:
            lane.follow()
            self.total_queries += len(keys)
            assembled = lane.run(assemble)
            assembled()  # this stream now waits for the lane, so it cannot reuse the keys' memory too soon

        def result() -> Found:
            rows, misses_first, count = assembled()
            lane.lend([rows, misses_first])
            missing = misses_first[: int(count())]
            return from_bytes(rows, self.dtype, self.row_shape), missing, keys[missing]

        return result

    def __repr__(self) -> str:
        shape = (self.capacity, *self.row_shape)
        return (
            f"GPUFeatureCache({shape}, {self.dtype}, device='{self.device}', miss_rate={self.miss_rate:.3f})"
        )


def _checked(keys: torch.Tensor) -> torch.Tensor:
    keys = torch.as_tensor(keys)
    if keys.ndim != 1:
        raise ValueError(f"keys must be one-dimensional, but has shape {tuple(keys.shape)}")
    if len(keys) and (keys.is_floating_point() or keys.is_complex() or keys.dtype == torch.bool):
        raise TypeError(f"keys must hold integers, but has dtype {keys.dtype}")
    return keys


def _host_keys(keys: torch.Tensor) -> tuple[np.ndarray, np.dtype]:
    """A private int64 copy of the keys, and their own dtype."""
    array = _checked(keys).cpu().numpy()
    return array.astype(np.int64), array.dtype

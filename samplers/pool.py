"""Reused host memory. Faulting in fresh pages costs about as much as filling them."""

import threading
import weakref
from bisect import bisect_left, insort
from collections import deque

import numpy as np
from numpy.typing import DTypeLike

_SMALLEST = 1 << 17  # below this, malloc already reuses memory
_ALIGNMENT = 64


class BufferPool:
    """Lends arrays, and takes each back when its last view or tensor is gone.

    An empty pool allocates and never waits. It keeps at most `spare` times its largest buffer idle.
    """

    def __init__(self, spare: int) -> None:
        self._spare = spare
        self._largest = 0
        self._idle: list[np.ndarray] = []  # by size
        self._returned: deque[np.ndarray] = deque()
        self._lock = threading.Lock()

    def empty(self, count: int, dtype: DTypeLike = np.int64) -> np.ndarray:
        """An uninitialised one-dimensional array."""
        size = count * np.dtype(dtype).itemsize
        if size < _SMALLEST:
            return np.empty(count, dtype)
        buffer = self._take(size)
        # NumPy points a view of a view at the first owner. A memoryview in between makes every later
        # view, and so every tensor, hold the array that is watched.
        array = np.frombuffer(buffer.data, dtype, count)
        weakref.finalize(array, BufferPool._give_back, weakref.ref(self), buffer).atexit = False
        return array

    def _take(self, size: int) -> np.ndarray:
        with self._lock:
            self._tidy()
            at = bisect_left(self._idle, size, key=len)
            if at < len(self._idle) and len(self._idle[at]) <= 2 * size:
                return self._idle.pop(at)
            if at and 2 * len(self._idle[at - 1]) > size:
                del self._idle[at - 1]  # outgrown: the new buffer takes its place
            size += size // 8
            self._largest = max(self._largest, size)
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        return raw[-raw.ctypes.data % _ALIGNMENT :][:size]

    @staticmethod
    def _give_back(owner: "weakref.ref[BufferPool]", buffer: np.ndarray) -> None:
        pool = owner()
        if pool is None:
            return
        pool._returned.append(buffer)
        # The garbage collector can run this on a thread that holds the lock, so it must never wait.
        if pool._lock.acquire(blocking=False):
            try:
                pool._tidy()
            finally:
                pool._lock.release()

    def _tidy(self) -> None:
        while self._returned:
            insort(self._idle, self._returned.pop(), key=len)
        while len(self._idle) > self._spare and sum(map(len, self._idle)) > self._spare * self._largest:
            self._idle.pop()

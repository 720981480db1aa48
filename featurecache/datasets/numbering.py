"""Number an edge list's ids in their sorted order."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import source

_DENSE = 1 << 26  # integers below this index an array, which is ten times as fast as hashing them


class Numbering:
    def __init__(self, kind: Any) -> None:
        self.integers, self.known = pa.types.is_integer(kind), pa.array([], kind)
        self._fresh: list[Any] = []
        self._dense = np.zeros(_DENSE, np.int32)  # whether an id was seen, and later its number

    def add(self, ids: Any) -> None:
        if self._is_dense(ids):
            self._dense[ids.to_numpy()] = 1
        else:
            self._fresh.append(ids)
            if sum(map(len, self._fresh)) > 2 * max(len(self.known), source.PIECE):
                self._merge()

    def finish(self) -> None:
        self._fresh += [pa.array(np.flatnonzero(self._dense))] if self.integers else []
        self._merge()
        self.known = self.known.sort()
        self._all_dense = self._is_dense(self.known)
        if self._all_dense:
            self._dense[self.known.to_numpy()] = np.arange(len(self.known))

    def numbers(self, ids: Any) -> np.ndarray:
        """Other ids hash `known` anew, so ask for at least as many."""
        return self._dense[ids.to_numpy()] if self._all_dense else pc.index_in(ids, self.known).to_numpy()

    def _is_dense(self, ids: Any) -> bool:
        return self.integers and all(0 <= end < _DENSE for end in pc.min_max(ids).as_py().values())

    def _merge(self) -> None:
        self.known, self._fresh = pc.unique(pa.chunked_array([self.known, *self._fresh])), []

"""Write one loader's log."""

import os
import struct
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..ranks import place
from ..samplers import helper
from ..stats import Counts, Feature, Record
from .format import COUNTS, FIELDS, SCRAMBLE, Header, header_line

_FLUSH_SECONDS = 0.5
_TRACED_IDS = 2048  # for each batch
_MOST_BATCHES, _MOST_IDS = 512, 1 << 20  # in a trace
_NONE = Counts()


class Recorder:
    """It holds no file open, so it is safe to fork and to kill."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        if not os.access(self._folder, os.W_OK):
            raise PermissionError(f"log is {str(folder)!r}, which cannot be written to")
        self._name, self._segments, self._flushed, self._failed = "", 0, 0.0, False
        self._features: list[Feature] = []
        self._settings: Any = object()
        self._pending: dict[str, list[bytes]] = {}
        self._traced = self._traced_ids = self._limit = 0

    def add(self, record: Record, number: int, settings: Any, describe: Callable[[], Header]) -> None:
        """A batch of the pass `number`. `describe` is asked again whenever `settings` has changed."""
        now, features = time.time(), record.features
        dynamo = sys.modules.get("torch._dynamo.utils")
        compiles = dynamo.counters["stats"]["unique_graphs"] if hasattr(dynamo, "counters") else 0  # type: ignore[union-attr]
        if settings != self._settings or list(features) != self._features:
            self._extend(record, settings, describe)
            features = {feature: features.get(feature, _NONE) for feature in self._features}
        row = [now, number, compiles, record.rows, record.padded_rows, record.reread_bytes, *record.seconds]
        for counts in features.values():
            row += counts.queries, counts.misses, counts.missed_bytes
        self._rows.append(self._pack(*row))
        if abs(now - self._flushed) > _FLUSH_SECONDS:
            self.flush()

    @property
    def tracing(self) -> bool:
        return self._traced < _MOST_BATCHES and self._traced_ids < _MOST_IDS

    def keep(self, nodes: Sequence[np.ndarray], typical: float) -> np.ndarray:
        """A fixed sample of the nodes, from which other caches' misses can be worked out.

        Called by the thread that has just sampled them, while they are in its CPU's cache.
        """
        self._limit = self._limit or min(int(2**32 * _TRACED_IDS / max(typical, 1)), 2**32)
        out, at = np.empty(2 + len(nodes) + sum(map(len, nodes)), "<u4"), 2 + len(nodes)
        for kind, ids in enumerate(nodes):
            out[2 + kind] = count = _keep(ids, self._limit, out[at:])
            at += count
        return out[:at]

    def trace(self, number: int, length: int, kept: np.ndarray, sizes: Sequence[int]) -> None:
        if self.tracing:
            parts = self._pending.setdefault(f"{self._name}.trace", [])
            if not self._traced:
                parts.append(header_line({"nodes": sizes, "limit": self._limit}))
            kept[0], kept[1] = number, length
            parts.append(kept.tobytes())
            self._traced, self._traced_ids = self._traced + 1, self._traced_ids + len(kept)

    def flush(self) -> None:
        self._flushed = time.time()
        for name, parts in self._pending.items():
            try:
                if parts and not self._failed:
                    with (self._folder / name).open("ab") as file:
                        file.write(b"".join(parts))
            except OSError as error:  # a full disk must not end the training
                self._failed = True
                warnings.warn(f"the log in {self._folder} ends here: {error}", stacklevel=1)
            parts.clear()

    def _extend(self, record: Record, settings: Any, describe: Callable[[], Header]) -> None:
        new = [feature for feature in record.features if feature not in self._features]
        if new or settings != self._settings:
            self._name = self._name or f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
            self._features, self._settings = self._features + new, settings
            header = dict(zip(("rank", "ranks"), place(), strict=True), features=self._features, **describe())
            self._rows = self._pending[f"{self._name}.{self._segments}.batches"] = [header_line(header)]
            self._pack = struct.Struct(f"<{len(FIELDS) + len(COUNTS) * len(self._features)}d").pack
            self._segments += 1


@helper
def _keep(ids: np.ndarray, limit: int, out: np.ndarray) -> int:
    count = 0
    for i in range(len(ids)):
        out[np.uint64(count)] = scrambled = (ids[i] + 1) * SCRAMBLE & 0xFFFFFFFF
        count += scrambled < limit
    return count

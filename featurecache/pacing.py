"""How a pass is spread over threads, from what its batches look like."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .job import Job
from .samplers import SMALLER, Sample, check_fits, fits, setting
from .stores import Tables
from .tiers import HostCaches
from .workers import FILLS_AHEAD, Staging, default_threads


class Pace(NamedTuple):
    threads: int
    staging: Staging


class Typical:
    """The mean batch of some probes: its nodes of each type, and its edges."""

    def __init__(self, probes: Sequence[Sample]) -> None:
        self.nodes = [sum(sizes) / len(probes) for sizes in zip(*(p.counts[-1] for p in probes), strict=True)]
        self.edges = sum(len(e.indices) for p in probes for hop in p.hops for e in hop) / len(probes)
        self._roomy: bool | None = None

    def pace(
        self, job: Job, tables: Tables, threads: int | None, lookahead: int, device: torch.device
    ) -> Pace:
        """Raises if not even one thread's batches fit. `threads` is the user's choice."""
        features, size = self._features(job, tables)
        most = len(job.cores) if job.cores else default_threads()
        most = min(most, job.most_threads or most)
        if self._roomy is None:  # asked once, since later passes would count our own pools as taken
            whole = self._bytes({c: t for c, t in features.items() if c.name not in job.packer.aggregate})
            check_fits(self._held(whole, job.length, 0, lookahead), "a pass", SMALLER)
            self._roomy = fits(self._held(whole, job.length, most, lookahead))
        if threads is None:
            tiny = self.work(job, tables) < setting("loader.serial_below") and not HostCaches.tiered(tables)
            threads = most if self._roomy and job.ahead and not (tiny and device.type == "cpu") else 0
        if not all(table.thread_safe for table in tables.values()):
            return Pace(threads, "inline")
        # Passing a small batch from thread to thread costs as much as filling it.
        small = threads * (size + 32 * self.edges) < setting("loader.together_below")
        return Pace(threads, "together" if small and not lookahead else "apart")

    def work(self, job: Job, tables: Tables) -> float:
        """A batch's edges, with 512 bytes of features counted as one."""
        return self.edges + self._features(job, tables)[1] / 512

    def _features(self, job: Job, tables: Tables) -> tuple[Tables, float]:
        features = {column: table for column, table in tables.items() if job.filler.cacheable(column, table)}
        return features, self._bytes(features) + job.likely_width * sum(self.nodes)

    def _bytes(self, features: Tables) -> float:
        return sum(self.nodes[column.kind] * table.width for column, table in features.items())

    def _held(self, size: float, batches: int, threads: int, lookahead: int) -> float:
        """About what the batches in flight take on the host, with `size` bytes of features in each."""
        filled = 2 + FILLS_AHEAD * bool(threads)
        structure = 16 * self.edges + 8 * sum(self.nodes)
        return min(batches, filled) * size + min(batches, filled + threads + lookahead) * structure

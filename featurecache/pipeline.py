"""The loop behind every loader: sample, plan, fill, pad, hand over."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Any

import torch

from .buckets import Buckets
from .cache import FeatureCache
from .fill import lane_for
from .filler import Filler
from .job import Job
from .logs.recorder import Recorder
from .pacing import Typical
from .planning import POLICIES, Budget, Need, check_policy
from .routes import Router
from .samplers import Sample, as_count
from .stats import EpochStats, Record, Stats
from .stores import Column, Source, Tables, current_tables
from .tiers import HostCaches
from .workers import Workers, windows

_PROBES = 16  # batches from which buckets are learned


class Pipeline:
    """What a loader keeps from pass to pass: its cache, buckets and stats."""

    def __init__(
        self,
        device: torch.device,
        cache: int | str | None,
        policy: str,
        buckets: bool,
        threads: int | None,
        cache_dtype: torch.dtype | None = None,
        log: str | os.PathLike[str] | None = None,
        route: str = "auto",
    ) -> None:
        if cache_dtype not in (None, torch.float16, torch.bfloat16):
            raise ValueError(
                f"cache_dtype is {cache_dtype!r}, but must be torch.float16, torch.bfloat16 or None"
            )
        self._cache_dtype, self._settings = cache_dtype, (cache, policy, threads, cache_dtype)
        self.device, self.padded, self.stats = device, buckets, Stats()
        self.cache: FeatureCache | None = None
        self.buckets: Buckets | None = None
        self._threads = None if threads is None else as_count(threads, "threads")
        self._budget = None if cache == "auto" and device.type == "cpu" else Budget.parse(cache)
        self._policy, self.lane = check_policy(policy), lane_for(device)
        self.router = Router(route, self.lane)
        self._recorder = None if log is None else Recorder(log)
        self._tables: Tables = {}
        self._cached: Hashable = ()
        self._host_caches: dict[Column, FeatureCache | None] = {}
        self._surveyed: Hashable = object()
        self._typical: Typical

    def run(self, job: Job) -> Iterator[Any]:
        """Begin a pass. Bad sources and settings fail here, and the rest of the work waits for `next`."""
        self.tables(job.sources())
        if job.repeats and self._budget is None and self.device.type != "cpu":
            self._budget, self._policy = Budget.parse(0), "lru"  # it keeps nothing, but sends each row once
        if job.length and self._surveyed != job.settings:
            self._survey(job)
        if job.length:
            job = self.router.direct(job, self._tables, self._typical, self._budget is not None)
        self.stats.epochs.append(EpochStats())
        return self._batches(job, self.buckets, self.stats.epochs[-1]) if job.length else iter(())

    def tables(self, sources: Iterable[Source]) -> Tables:
        """Check the sources, and return them as they are now."""
        self._tables = current_tables(sources, self._tables, self._cache_dtype)
        return self._tables

    def twin(self, buckets: bool) -> Pipeline:
        """A new one with the same settings, which therefore shares the cache."""
        cache, policy, threads, cache_dtype = self._settings
        return Pipeline(self.device, cache, policy, buckets, threads, cache_dtype, route=self.router.wanted)

    def invalidate(self) -> None:
        self._tables = {}
        for cache in filter(None, (self.cache, *self._host_caches.values())):
            cache.clear()

    def _batches(self, job: Job, buckets: Buckets | None, stats: EpochStats) -> Iterator[Any]:
        asked, step, recorder, number = perf_counter(), 0.0, self._recorder, len(self.stats.epochs) - 1
        lookahead = max(POLICIES[self._policy] if self._budget else 0, HostCaches.lookahead(self._tables))
        lookahead *= job.ahead
        threads, staging = self._typical.pace(job, self._tables, self._threads, lookahead, self.device)
        describe = partial(self._about, job, threads)
        with Workers(threads, staging, job.cores) as workers, ExitStack() as ending:
            workers.borrowing = not threads and self._threads is None
            if recorder:
                ending.callback(recorder.flush)
            hosts = HostCaches(self._host_caches, job.packer.graph.sizes)
            filler = job.filler(job.packer, self.lane, workers, buckets, hosts, job.length)
            samples = (workers.sampling.submit(self._sample, filler, task) for task in job.tasks)
            fills = (
                filler.submit(window, filler.prepared(self.tables(job.sources())), self._current_cache(job))
                for window in windows(samples, lookahead + workers.samples_ahead)
            )
            for ahead in windows(fills, workers.fills_ahead):
                filled = ahead[0].result()
                start = perf_counter()
                batch, counts = filler.hand_over(filled, self.tables(job.sources()))
                given, (plan, read, rest) = perf_counter(), filled.seconds
                seconds = filled.real.seconds, plan, read, rest + given - start, given - asked, step
                rows = sum(filled.padded.counts[-1])
                record = Record(
                    counts, seconds, rows, rows - sum(filled.real.counts[-1]), filled.reread_bytes
                )
                stats.record(record)
                self.stats.record(record)
                if recorder:
                    recorder.add(record, number, (self._cached, threads), describe)
                    if filled.real.traced is not None:
                        recorder.trace(number, job.length, filled.real.traced, job.packer.graph.sizes)
                yield batch
                asked = perf_counter()
                step = asked - given

    def _sample(self, filler: Filler, task: Callable[[], Sample]) -> Sample:
        start, sample = perf_counter(), task()
        if self._budget:
            filler.announce(sample)
        sample.seconds += perf_counter() - start
        if self._recorder and self._recorder.tracing:
            nodes = [self.lane.to_host(ids) for ids in sample.nodes]
            sample.traced = self._recorder.keep(nodes, sum(self._typical.nodes))
        return sample

    def _cacheable(self, filler: type[Filler] = Filler) -> Tables:
        return {column: table for column, table in self._tables.items() if filler.cacheable(column, table)}

    def _current_cache(self, job: Job) -> FeatureCache | None:
        """The cache for the latest tables. It is allocated on first use, when the model exists."""
        tables = self._cacheable(job.filler) if self._budget else {}
        identity: Any = job.cache, FeatureCache.identify(tables)
        if identity != self._cached:
            self.cache, self._cached = None, ()
            if self._budget and tables:
                needs = self._needs(job, tables)
                self.cache = job.cache.shared(self.lane, tables, needs, self._budget, self._policy)
                self._cached = identity
        return self.cache

    def _needs(self, job: Job, tables: Tables) -> dict[int, Need]:
        widths: dict[int, int] = {}
        for column, table in tables.items():
            widths[column.kind] = widths.get(column.kind, 0) + table.width
        return {
            k: Need(job.packer.graph.sizes[k], width, self._typical.nodes[k]) for k, width in widths.items()
        }

    def _about(self, job: Job, threads: int) -> dict[str, Any]:
        """The settings that a log keeps."""
        tables = self._cacheable(job.filler)
        return {
            "device": str(self.device),
            "threads": threads,
            "buckets": bool(self.padded),
            "policy": self._policy,
            "cache_bytes": self.cache.nbytes if self.cache else 0,
            "needs": self._needs(job, tables),
            "rereads": any(table.writable for table in tables.values()),
        }

    def _survey(self, job: Job) -> None:
        """Learn what batches look like."""
        graph = job.packer.graph
        probes = list(job.probes(_PROBES if self.padded else min(job.length, 4 if graph.typed else 1)))
        self._typical = Typical(probes)
        if self.padded:
            self.buckets = Buckets(graph, probes, job.most_seeds)
        self._surveyed = job.settings

    def __repr__(self) -> str:
        cache = f"{self._policy}, not yet allocated" if self._budget and self._cacheable() else "none"
        if self.cache:
            rows = sum(self.cache.capacities.values())
            cache = f"{rows:,} rows in {self.cache.nbytes / 2**20:,.1f} MiB by {self._policy}"
        buckets = len(self.buckets.shapes) if self.buckets else self.padded
        return (
            f"{self.router}, device='{self.device}', cache: {cache}, buckets={buckets}, "
            f"miss_rate={self.stats.miss_rate:.3f}"
        )

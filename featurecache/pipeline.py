"""The loop behind every loader: sample, plan, fill, pad, hand over."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import torch

from .buckets import Buckets
from .cache import FeatureCache
from .fill import lane_for
from .filler import Filler
from .logs.recorder import Recorder
from .packing import Packer
from .planning import POLICIES, Budget, Need, check_policy
from .samplers import SMALLER, Epoch, Request, Sample, Schedule, as_count, check_fits, fits, setting
from .stats import EpochStats, Record, Stats
from .stores import Column, Source, Tables, current_tables
from .tiers import HostCaches
from .workers import FILLS_AHEAD, Staging, Workers, default_threads, windows

_PROBES = 16  # batches from which buckets are learned


@dataclass
class Job:
    """One pass over a loader."""

    packer: Packer
    sources: Callable[[], Iterable[Source]]  # asked again for every batch
    length: int
    tasks: Iterable[Callable[[], Sample]]  # listed on the training thread, and run on others
    probes: Callable[[int], Iterable[Sample]]  # about so many samples like the pass's own
    settings: Hashable  # probes are taken again when these change
    most_seeds: Mapping[int, int]
    repeats: bool = False  # whether a batch may list a node many times
    ahead: bool = True  # whether tasks may be listed before their batch is asked for
    most_threads: int | None = None
    likely_width: int = 0  # bytes a node, of sources that may join during the pass
    cores: Collection[int] | None = None
    filler: type[Filler] = Filler  # the resident route has its own of both
    cache: type[FeatureCache] = FeatureCache

    @classmethod
    def scheduled(
        cls,
        packer: Packer,
        sources: Callable[[], Iterable[Source]],
        schedule: Schedule,
        epoch: Epoch,
        sample: Callable[[Request], Sample],
        settings: Hashable,
        on_device: Callable[[Request], Sample] | None = None,
        first: int = 0,
    ) -> Job:
        def task(number: int) -> Sample:
            return (on_device or sample)(epoch.request(number))

        def probes(count: int) -> Iterable[Sample]:
            return map(sample, schedule.probes(epoch, count))

        tasks, seeds = (partial(task, number) for number in range(first, len(epoch))), schedule.seeds
        return cls(
            packer,
            sources,
            len(epoch) - first,
            tasks,
            probes,
            settings,
            seeds.most(epoch.batch_size),
            seeds.disjoint,
        )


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
        self._recorder = None if log is None else Recorder(log)
        self._tables: Tables = {}
        self._cached: Hashable = ()
        self._host_caches: dict[Column, FeatureCache | None] = {}
        self._surveyed: Hashable = object()
        self._typical_nodes: list[float] = []
        self._typical_edges = 0.0

    def run(self, job: Job) -> Iterator[Any]:
        """Begin a pass. Bad sources and settings fail here, and the rest of the work waits for `next`."""
        self.tables(job.sources())
        if job.repeats and self._budget is None and self.device.type != "cpu":
            self._budget, self._policy = Budget.parse(0), "lru"  # it keeps nothing, but sends each row once
        if job.length and self._surveyed != job.settings:
            self._survey(job)
        if job.length:
            check_fits(self._held_bytes(job, 0), "a pass", SMALLER)
        self.stats.epochs.append(EpochStats())
        return self._batches(job, self.buckets, self.stats.epochs[-1]) if job.length else iter(())

    def tables(self, sources: Iterable[Source]) -> Tables:
        """Check the sources, and return them as they are now."""
        self._tables = current_tables(sources, self._tables, self._cache_dtype)
        return self._tables

    def twin(self, buckets: bool) -> Pipeline:
        """A new one with the same settings, which therefore shares the cache."""
        cache, policy, threads, cache_dtype = self._settings
        return Pipeline(self.device, cache, policy, buckets, threads, cache_dtype)

    def invalidate(self) -> None:
        self._tables = {}
        for cache in filter(None, (self.cache, *self._host_caches.values())):
            cache.clear()

    def _batches(self, job: Job, buckets: Buckets | None, stats: EpochStats) -> Iterator[Any]:
        asked, step, threads = perf_counter(), 0.0, self._thread_count(job)
        lookahead = self._lookahead(job)
        recorder, number, describe = (
            self._recorder,
            len(self.stats.epochs) - 1,
            partial(self._about, job, threads),
        )
        with (
            Workers(threads, self._staging(job, threads, lookahead), job.cores) as workers,
            ExitStack() as ending,
        ):
            workers.borrowing = not threads and self._threads is None
            if recorder:
                ending.callback(recorder.flush)
            hosts = HostCaches(self._host_caches, job.packer.graph.sizes)
            filler = job.filler(job.packer, self.lane, workers, buckets, hosts, job.length)
            samples = (workers.sampling.submit(self._sample, job, task) for task in job.tasks)
            fills = (
                filler.submit(window, self.tables(job.sources()), self._current_cache(job))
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

    def _sample(self, job: Job, task: Callable[[], Sample]) -> Sample:
        start, sample = perf_counter(), task()
        sample.seconds += perf_counter() - start
        if self._recorder and job.filler is Filler:  # other fillers' ids are not on the host
            sample.traced = self._recorder.keep(sample.nodes, sum(self._typical_nodes))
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
            k: Need(job.packer.graph.sizes[k], width, self._typical_nodes[k]) for k, width in widths.items()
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
        totals = zip(*(probe.counts[-1] for probe in probes), strict=True)
        self._typical_nodes = [sum(sizes) / len(probes) for sizes in totals]
        self._typical_edges = sum(len(e.indices) for p in probes for hop in p.hops for e in hop) / len(probes)
        if self.padded:
            self.buckets = Buckets(graph, probes, job.most_seeds)
        self._surveyed = job.settings

    def _typical_bytes(self, job: Job) -> float:
        likely = job.likely_width * sum(self._typical_nodes)
        return likely + sum(
            self._typical_nodes[c.kind] * table.width for c, table in self._cacheable().items()
        )

    def _lookahead(self, job: Job) -> int:
        return job.ahead * max(
            POLICIES[self._policy] if self._budget else 0, HostCaches.lookahead(self._tables)
        )

    def _held_bytes(self, job: Job, threads: int) -> float:
        """About what the batches in flight take on the host."""
        whole = {c: t for c, t in self._cacheable(job.filler).items() if c.name not in job.packer.aggregate}
        rows, filled = (
            sum(self._typical_nodes[c.kind] * t.width for c, t in whole.items()),
            2 + FILLS_AHEAD * bool(threads),
        )
        structure = 16 * self._typical_edges + 8 * sum(self._typical_nodes)
        return (
            min(job.length, filled) * rows
            + min(job.length, filled + threads + self._lookahead(job)) * structure
        )

    def _staging(self, job: Job, threads: int, lookahead: int) -> Staging:
        if not all(table.thread_safe for table in self._tables.values()):
            return "inline"
        # Passing a small batch from thread to thread costs as much as filling it.
        small = threads * (self._typical_bytes(job) + 32 * self._typical_edges) < setting(
            "loader.together_below"
        )
        return "together" if small and not lookahead else "apart"

    def _thread_count(self, job: Job) -> int:
        if self._threads is not None:
            return self._threads
        size = self._typical_edges + self._typical_bytes(job) / 512
        tiny = size < setting("loader.serial_below") and not HostCaches.tiered(self._tables)
        if not job.ahead or (tiny and self.device.type == "cpu"):
            return 0
        threads = len(job.cores) if job.cores else default_threads()
        threads = min(threads, job.most_threads or threads)
        return threads if fits(self._held_bytes(job, threads)) else 0

    def __repr__(self) -> str:
        cache = f"{self._policy}, not yet allocated" if self._budget and self._cacheable() else "none"
        if self.cache:
            rows = sum(self.cache.capacities.values())
            cache = f"{rows:,} rows in {self.cache.nbytes / 2**20:,.1f} MiB by {self._policy}"
        buckets = len(self.buckets.shapes) if self.buckets else self.padded
        return (
            f"device='{self.device}', cache: {cache}, buckets={buckets}, miss_rate={self.stats.miss_rate:.3f}"
        )

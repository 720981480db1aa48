"""The loader: sample, plan, fill, pad."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import torch

from .batch import Batch
from .buckets import Buckets
from .cache import POLICIES, Budget, FeatureCache, Need
from .fill import lane_for, resolve_device
from .filler import Filler, cacheable
from .samplers import Graph, NodeSeeds, Sample, Sampler, Schedule, as_count
from .stats import EpochStats, Stats
from .stores import Tables, current_tables
from .workers import Workers, default_threads, windows

_PROBES = 16  # batches from which buckets are learned
_TINY_BATCH = (
    20_000  # edges, counting 256 bytes of rows as one; threads cost such batches more than they save
)


class DataLoader:
    """Yields sampled `Batch`es with their features on the device.

    Cache size, policy, buckets, threads and device change only the speed, never a real node, edge or bit.

    Args:
        graph: The graph to sample from.
        seeds: Node ids or a boolean mask. For a typed graph, a dict of them by node type.
        sampler: For example `NeighborSampler([15, 10, 5])`.
        features: Named tensors or arrays with a row for each node, read for every input node.
        labels: The same, read for the seeds.
        seed: Fixes the shuffling and the samples. `None` draws one from torch's generator.
        device: `None` is CUDA if there is one, and else the CPU.
        cache: A row count, a share such as "20%", a size such as "4GiB", or `None`. "auto" takes up to half
            of the device's free memory at the first batch, and is no cache on the CPU.
        policy: "lookahead", "lru" or "frequency".
        buckets: Pad every tensor to a few learned shapes.
        threads: `None` is this process's share of the cores. 0 does all work on the calling thread.

    >>> import featurecache as fc
    >>> graph = fc.Graph.from_edges([[1, 2], [0, 0]])
    >>> loader = fc.DataLoader(graph, [0], fc.NeighborSampler([-1]), features={"x": torch.arange(3) * 10})
    >>> [batch.features["x"].tolist() for batch in loader]
    [[0, 10, 20]]
    """

    def __init__(
        self,
        graph: Graph,
        seeds: Any,
        sampler: Sampler,
        *,
        features: Mapping[str, Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        batch_size: int = 1024,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int | None = None,
        device: torch.device | str | int | None = None,
        cache: int | str | None = "auto",
        policy: str = "lookahead",
        buckets: bool = False,
        threads: int | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(f"graph is a {type(graph).__name__}: build one with Graph.from_edges or from_csc")
        if policy not in POLICIES:
            raise ValueError(f"policy is {policy!r}, but must be one of {list(POLICIES)}")
        self.graph, self.sampler = graph, sampler
        self.features = {} if features is None else features
        self.labels = {} if labels is None else labels
        self.seed = (
            int(torch.randint(2**62, (), device="cpu")) if seed is None else as_count(seed, "seed", -(2**63))
        )
        self.device = resolve_device(device)
        self.stats = Stats()
        self._schedule = Schedule(
            NodeSeeds(graph, seeds), as_count(batch_size, "batch_size", 1), shuffle, drop_last
        )
        self._threads = None if threads is None else as_count(threads, "threads")
        self._budget = None if cache == "auto" and self.device.type == "cpu" else Budget.parse(cache)
        self._policy, self._padded = policy, buckets
        self._lane = lane_for(self.device)
        self._epoch = 0
        self._tables: Tables = {}
        self._cache: FeatureCache | None = None
        self._cached: Hashable = ()
        self._buckets: Buckets | None = None
        self._surveyed: str | None = None
        self._typical_nodes: list[float] = []
        self._typical_edges = 0.0
        self._current_tables()  # bad input fails here, before any batch
        sampler.bind(graph)

    @property
    def batch_size(self) -> int:
        return self._schedule.batch_size

    def __len__(self) -> int:
        return len(self._schedule)

    def __iter__(self) -> Iterator[Batch]:
        sample = self.sampler.bind(self.graph)
        if len(self) and self._surveyed != repr(self.sampler):
            self._survey(sample)
        self.stats.epochs.append(EpochStats())
        self._epoch += 1
        return self._batches(sample, self._buckets, self._epoch - 1, self.stats.epochs[-1])

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass the one with this number. Passes otherwise count up from 0."""
        self._epoch = as_count(epoch, "epoch")

    def invalidate(self) -> None:
        """Read every row again. Needed only after a write, during a pass, that torch does not count."""
        self._tables = {}
        if self._cache:
            self._cache.clear()

    def _batches(
        self, sample: Callable[..., Sample], buckets: Buckets | None, epoch: int, stats: EpochStats
    ) -> Iterator[Batch]:
        if len(self) == 0:
            return
        request = self._schedule.epoch(self.seed, epoch)
        with Workers(self._thread_count()) as workers:
            filler = Filler(self.graph, self._schedule.seeds.types, self._lane, workers, buckets, len(self))
            samples = (workers.sampling.submit(lambda i: sample(request(i)), i) for i in range(len(self)))
            lookahead = POLICIES[self._policy] if self._budget else 0
            fills = (
                filler.submit(window, self._current_tables(), self._current_cache())
                for window in windows(samples, lookahead + workers.samples_ahead)
            )
            for ahead in windows(fills, workers.fills_ahead):
                filled = ahead[0].result()
                batch, counts = filler.hand_over(filled, self._current_tables())
                for total in (stats, self.stats):
                    total.record(counts, filled.reread_bytes)
                yield batch

    def _current_tables(self) -> Tables:
        groups = {"features": self.features, "labels": self.labels}
        self._tables = current_tables(self.graph, groups, self._tables)
        return self._tables

    def _current_cache(self) -> FeatureCache | None:
        """The cache for the latest tables. It is allocated on first use, when the model exists."""
        tables = cacheable(self._tables) if self._budget else {}
        if FeatureCache.identify(tables) != self._cached:
            self._cache, self._cached = None, ()
            if self._budget and tables:
                widths: dict[int, int] = {}
                for column, table in tables.items():
                    widths[column.kind] = widths.get(column.kind, 0) + table.width
                needs = {
                    k: Need(self.graph.sizes[k], width, self._typical_nodes[k]) for k, width in widths.items()
                }
                self._cache = FeatureCache.shared(self._lane, tables, needs, self._budget, self._policy)
                self._cached = FeatureCache.identify(tables)
        return self._cache

    def _survey(self, sample: Callable[..., Sample]) -> None:
        """Learn what batches look like with the sampler's present settings, which its `repr` shows."""
        count = _PROBES if self._padded else min(len(self), 4 if self.graph.typed else 1)
        probes = [sample(request) for request in self._schedule.probes(self.seed, count)]
        self._typical_nodes = [
            sum(sizes) / count for sizes in zip(*(p.counts[-1] for p in probes), strict=True)
        ]
        self._typical_edges = (
            sum(len(edges.indices) for p in probes for hop in p.hops for edges in hop) / count
        )
        if self._padded:
            self._buckets = Buckets(self.graph, probes, self._schedule.seeds.most(self.batch_size))
        self._surveyed = repr(self.sampler)

    def _thread_count(self) -> int:
        if self._threads is not None:
            return self._threads
        size = sum(self._typical_nodes[c.kind] * table.width for c, table in cacheable(self._tables).items())
        tiny = self.device.type == "cpu" and self._typical_edges + size / 256 < _TINY_BATCH
        return 0 if tiny else default_threads()

    def __repr__(self) -> str:
        if self._cache:
            rows = sum(self._cache.capacities.values())
            cache = f"{rows:,} rows in {self._cache.nbytes / 2**20:,.1f} MiB by {self._policy}"
        else:
            cache = (
                f"{self._policy}, not yet allocated" if self._budget and cacheable(self._tables) else "none"
            )
        buckets = len(self._buckets.shapes) if self._buckets else self._padded
        return (
            f"DataLoader({self.graph}, {self.sampler}, {len(self._schedule.seeds):,} seeds in {len(self):,} "
            f"batches of {self.batch_size}, features={list(self.features)}, device='{self.device}', "
            f"cache: {cache}, buckets={buckets}, miss_rate={self.stats.miss_rate:.3f})"
        )

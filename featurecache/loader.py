"""The loader: sample, plan, fill, pad."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any

import torch

from .batch import Batch
from .buckets import Buckets
from .cache import POLICIES, Budget, FeatureCache, Need
from .fill import lane_for, resolve_device
from .filler import Filler, cacheable
from .packing import Packer
from .samplers import (
    CustomSampler,
    Epoch,
    Graph,
    Links,
    LinkSeeds,
    Nodes,
    NodeSeeds,
    Request,
    Sample,
    Sampler,
    Schedule,
    Seeds,
    as_count,
    as_sampler,
)
from .stats import EpochStats, Stats
from .stores import Column, Source, Tables, current_tables, sources
from .workers import Workers, default_threads, windows

_PROBES = 16  # batches from which buckets are learned
_TINY_BATCH = 20_000  # edges, with 256 bytes of rows as one. Threads cost such batches more than they save


class DataLoader:
    """Yields sampled `Batch`es with their features on the device.

    Cache size, policy, buckets, threads and device change only the speed, never a real node, edge or bit.

    Args:
        graph: The graph to sample from.
        seeds: Node ids or a boolean mask. For a typed graph, a dict of them by node type. Or `Links`, or
            `Nodes` with times.
        sampler: For example `NeighborSampler([15, 10, 5])`, or your own `CustomSampler`.
        features: Named tensors or arrays with a row for each node, read for every input node.
        labels: The same, read for the seeds.
        edge_features: The same with a row for each edge, read into each block's `features`.
        batch_sampler: Lists of positions in `seeds`, in place of `batch_size`, `shuffle` and `drop_last`.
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
        sampler: Sampler | CustomSampler,
        *,
        features: Mapping[str, Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        edge_features: Mapping[str, Any] | None = None,
        batch_size: int = 1024,
        shuffle: bool = False,
        drop_last: bool = False,
        batch_sampler: Collection[Any] | None = None,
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
        if batch_sampler is not None and (shuffle or drop_last):
            raise ValueError("batch_sampler decides the batches, so it does not go with shuffle or drop_last")
        self.graph, self.sampler = graph, sampler
        self.features = {} if features is None else features
        self.labels = {} if labels is None else labels
        self.edge_features = {} if edge_features is None else edge_features
        seed = int(torch.randint(2**62, (), device="cpu")) if seed is None else seed
        self.seed = as_count(seed, "seed", -(2**63))
        self.device = resolve_device(device)
        self.stats = Stats()
        self._bound = as_sampler(sampler).bind(graph)  # kept, so that the next pass reuses what it has built
        checked = self._check_seeds(seeds)
        self._link_labels = _link_labels(graph, seeds.labels, checked) if isinstance(seeds, Links) else []
        self._packer = Packer(graph, checked.types)
        batch_size = as_count(batch_size, "batch_size", 1)
        self._schedule = Schedule(checked, batch_size, shuffle, drop_last, batch_sampler)
        self._threads = None if threads is None else as_count(threads, "threads")
        self._budget = None if cache == "auto" and self.device.type == "cpu" else Budget.parse(cache)
        self._policy, self._padded = policy, buckets
        own = as_sampler(sampler)
        if self._budget is None and self.device.type != "cpu" and (own.timed or own.disjoint):
            # Nodes repeat within a batch. A cache sends each once, even if it can keep none.
            self._budget, self._policy = Budget.parse(0), "lru"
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

    @property
    def batch_size(self) -> int:
        return self._schedule.batch_size

    def __len__(self) -> int:
        return len(self._schedule)

    def __iter__(self) -> Iterator[Batch]:
        self._bound = as_sampler(self.sampler).bind(self.graph)
        epoch = self._schedule.epoch(self.seed, self._epoch)
        if len(epoch) and self._surveyed != repr(self.sampler):
            self._survey(epoch)
        self.stats.epochs.append(EpochStats())
        self._epoch += 1
        return self._batches(self._bound, self._buckets, epoch, self.stats.epochs[-1])

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass the one with this number. Passes otherwise count up from 0."""
        self._epoch = as_count(epoch, "epoch")

    def invalidate(self) -> None:
        """Read every row again. Needed only after a write, during a pass, that torch does not count."""
        self._tables = {}
        if self._cache:
            self._cache.clear()

    def _check_seeds(self, seeds: Any) -> Seeds:
        if isinstance(seeds, Links):
            return LinkSeeds(self.graph, seeds, as_sampler(self.sampler))
        return NodeSeeds(
            self.graph, seeds if isinstance(seeds, Nodes) else Nodes(seeds), as_sampler(self.sampler)
        )

    def _batches(
        self, sample: Callable[[Request], Sample], buckets: Buckets | None, epoch: Epoch, stats: EpochStats
    ) -> Iterator[Batch]:
        with Workers(self._thread_count() if len(epoch) else 0) as workers:
            filler = Filler(self._packer, self._lane, workers, buckets, len(epoch))
            samples = (
                workers.sampling.submit(lambda i: sample(epoch.request(i)), i) for i in range(len(epoch))
            )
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

    def _sources(self) -> Iterator[Source]:
        for group in ("features", "labels", "edge_features"):
            yield from sources(self.graph, group, getattr(self, group))
        yield from self._link_labels

    def _current_tables(self) -> Tables:
        self._tables = current_tables(self._sources(), self._tables)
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

    def _survey(self, epoch: Epoch) -> None:
        """Learn what batches look like with the sampler's present settings, which its `repr` shows."""
        count = _PROBES if self._padded else min(len(epoch), 4 if self.graph.typed else 1)
        probes = [self._bound(request) for request in self._schedule.probes(epoch, count)]
        self._typical_nodes = [
            sum(sizes) / count for sizes in zip(*(p.counts[-1] for p in probes), strict=True)
        ]
        self._typical_edges = (
            sum(len(edges.indices) for p in probes for hop in p.hops for edges in hop) / count
        )
        if self._padded:
            self._buckets = Buckets(self.graph, probes, self._schedule.seeds.most(epoch.batch_size))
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


def _link_labels(graph: Graph, labels: Any, seeds: Seeds) -> list[Source]:
    given, found = {} if labels is None else graph.per_relation(labels, "the links' labels"), []
    for number in sorted({*seeds.sizes, *given}):
        label, size = graph.label("the links' labels", graph.relations[number].name), seeds.sizes.get(number)
        if size is None:
            raise ValueError(f"{label} has no links to go with")
        values = given.get(number, torch.ones(1, device="cpu").expand(size))
        values = torch.tensor(values, device="cpu") if isinstance(values, list | tuple) else values
        found.append(Source(Column("links", "labels", number), values, label, size))
    return found

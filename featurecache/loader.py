"""The native loader."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from copy import copy
from typing import Any

import torch

from .batch import Batch
from .fill import resolve_device
from .job import Job
from .packing import Packer
from .pipeline import Pipeline
from .progress import Progress
from .reduction import check_aggregate
from .samplers import (
    CustomSampler,
    Graph,
    Links,
    LinkSeeds,
    Nodes,
    NodeSeeds,
    Sampler,
    Schedule,
    Seeds,
    as_count,
    as_sampler,
)
from .stores import Column, Source, sources


class DataLoader:
    """Yields sampled `Batch`es with their features on the device.

    Cache size, policy, buckets, threads and device change only the speed, never a real node, edge or bit.

    Args:
        graph: The graph to sample from.
        seeds: Node ids or a boolean mask. For a typed graph, a dict of them by node type. Or `Links`, or
            `Nodes` with times.
        sampler: For example `NeighborSampler([15, 10, 5])`, or your own `CustomSampler`.
        features: Named tensors, arrays, `DiskFeatures` or `ShardedFeatures`, with a row for each node.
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
        route: "host" samples and plans on the host, "resident" does both on the GPU, and "mixed" only plans
            there. "auto" is "resident" where that can run and pays. The loader's `repr` says which runs.
        distributed: `True` splits the seeds among torch.distributed's ranks, which all take as many steps.
            "eval" never leaves a seed out for that, so a batch may be empty.
        cache_dtype: `torch.float16` or `torch.bfloat16`, to which float features from the host are rounded
            on their way, cached or not. Twice the rows then fit. Batches keep the source's dtype.
        aggregate: Such as `{"x": "mean"}`, or "sum". `batch.aggregates["x"]` is then the first layer's
            aggregate, and `batch.features["x"]` has rows only for that layer's destinations.
        log: A folder for the records that `featurecache dashboard` shows.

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
        route: str = "auto",
        distributed: bool | str = False,
        cache_dtype: torch.dtype | None = None,
        aggregate: Mapping[str, str] | None = None,
        log: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(f"graph is a {type(graph).__name__}: build one with Graph.from_edges or from_csc")
        if batch_sampler is not None and (shuffle or drop_last):
            raise ValueError("batch_sampler decides the batches, so it does not go with shuffle or drop_last")
        self.graph, self.sampler = graph, sampler
        self.features = {} if features is None else features
        self.labels = {} if labels is None else labels
        self.edge_features = {} if edge_features is None else edge_features
        seed = int(torch.randint(2**62, (), device="cpu")) if seed is None else seed
        self.device = resolve_device(device)
        self._pipeline = Pipeline(self.device, cache, policy, buckets, threads, cache_dtype, log, route)
        self.stats = self._pipeline.stats
        self._bound = as_sampler(sampler).bind(graph)  # kept, so that the next pass reuses what it has built
        checked = self._check_seeds(seeds)
        self._link_labels = _link_labels(graph, seeds.labels, checked) if isinstance(seeds, Links) else []
        self._packer = Packer(graph, checked.types, dict(aggregate or {}))
        batch_size = as_count(batch_size, "batch_size", 1)
        self._schedule = Schedule(checked, batch_size, bool(shuffle), bool(drop_last), batch_sampler)
        self._progress = Progress(self._schedule, as_count(seed, "seed", -(2**63)), distributed)
        self.batch_sampler = self._progress.trainer if batch_sampler is None else batch_sampler
        check_aggregate(self._packer.aggregate, self._pipeline.tables(self._sources()))  # before any batch

    @property
    def route(self) -> str:
        """That of the latest pass: "host", "mixed" or "resident". Before the first, it may be "auto"."""
        return self._pipeline.router.route

    @property
    def batch_size(self) -> int:
        return self._schedule.batch_size

    @property
    def seed(self) -> int:
        return self._progress.seed

    def __len__(self) -> int:
        return len(self._progress.schedule)

    def __iter__(self) -> Iterator[Batch]:
        self._bound = as_sampler(self.sampler).bind(self.graph)
        epoch, first = self._progress.begin()
        schedule, settings = self._progress.schedule, repr(self.sampler)
        job = Job.scheduled(self._packer, self._sources, schedule, epoch, self._bound, settings, first)
        job.sampler = self.sampler
        return self._progress.follow(self._pipeline.run(job), self.__iter__)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass the one with this number. Passes otherwise count up from 0."""
        self._progress.set_epoch(as_count(epoch, "epoch"))

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass is, or the start of the next if it has ended. It is the same on all ranks."""
        return self._progress.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass yield the batches that were still to come."""
        self._progress.restore(state)

    def invalidate(self) -> None:
        """Read every row again. Needed only after a write, during a pass, that torch does not count."""
        self._pipeline.invalidate()

    def _twin(self, buckets: bool) -> DataLoader:
        """A loader like this one, for trial runs."""
        twin = copy(self)
        twin._pipeline = self._pipeline.twin(buckets)
        twin._progress = Progress(self._schedule, self.seed, False)
        twin.stats = twin._pipeline.stats
        return twin

    def _check_seeds(self, seeds: Any) -> Seeds:
        if isinstance(seeds, Links):
            return LinkSeeds(self.graph, seeds, as_sampler(self.sampler))
        return NodeSeeds(
            self.graph, seeds if isinstance(seeds, Nodes) else Nodes(seeds), as_sampler(self.sampler)
        )

    def _sources(self) -> Iterator[Source]:
        for group in ("features", "labels", "edge_features"):
            yield from sources(self.graph, group, getattr(self, group))
        yield from self._link_labels

    def __repr__(self) -> str:
        return (
            f"DataLoader({self.graph}, {self.sampler}, {len(self._schedule.seeds):,} seeds in {len(self):,} "
            f"batches of {self.batch_size}, features={list(self.features)}, {self._pipeline})"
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

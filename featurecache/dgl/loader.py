"""DGL's `DataLoader`, on our pipeline."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import dgl
import numpy as np
import torch
from dgl.dataloading import ShaDowKHopSampler
from dgl.dataloading import dataloader as theirs

from ..dropin import DEFAULTS, DropIn
from ..fill import resolve_device
from ..job import Job
from ..samplers import Schedule, as_count
from .blocks import BlockPacker
from .columns import Demand
from .foreign import ForeignPacker
from .subgraphs import SubgraphPacker
from .translate import block_sampler, convert, our_sampler, our_seeds, translatable

_DATASETS = (theirs.TensorizedDataset, theirs.DDPTensorizedDataset)


class DataLoader(DropIn, theirs.DataLoader):
    """Takes DGL's arguments, and `cache`, `policy`, `buckets`, `log` and `route` as ours does."""

    def __init__(
        self,
        graph: Any,
        indices: Any,
        graph_sampler: Any,
        device: Any = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        batch_size: int | None = 1,
        drop_last: bool = False,
        shuffle: bool = False,
        use_prefetch_thread: bool | None = None,
        use_alternate_streams: bool | None = None,
        pin_prefetcher: bool | None = None,
        use_uva: bool = False,
        gpu_cache: Any = None,
        *,
        cache: int | str | None = "auto",
        policy: str = "lookahead",
        buckets: bool = False,
        log: Any = None,
        route: str = "auto",
        **kwargs: Any,
    ) -> None:
        self._on_host = isinstance(graph, dgl.DGLGraph) and graph.device.type == "cpu"
        if device is None:
            device = "cuda" if use_uva else DEFAULTS.get("device")
        device = resolve_device(graph.device if device is None else device)
        if gpu_cache and self._on_host:
            if cache != "auto":
                raise ValueError("give gpu_cache or cache, not both")
            cache = _rows(graph, gpu_cache.get("node", {}))
        elif gpu_cache:
            kwargs["gpu_cache"] = gpu_cache
        if use_uva and self._on_host and translatable(graph_sampler):  # we sample on the host
            use_uva, indices = False, dgl.utils.recursive_apply(indices, _to_host)
        hints = (use_prefetch_thread, use_alternate_streams, pin_prefetcher)
        super().__init__(
            graph,
            indices,
            graph_sampler,
            device,
            use_ddp,
            ddp_seed,
            batch_size,
            drop_last,
            shuffle,
            *hints,
            use_uva,
            **kwargs,
        )
        self._equip(device, cache, policy, buckets, log, route)
        self._demand, self._epoch, self._cores = Demand(), 0, list[int]()
        self.__dict__.setdefault("other_storages", {})  # DGL leaves these out when Lightning copies a loader
        self.__dict__.setdefault("cpu_affinity_enabled", False)
        if not self._on_host:
            self._refuse("only a DGLGraph in host memory goes through featurecache")
        elif self._translated():
            self._translate()  # bad input fails here, before any batch

    def set_epoch(self, epoch: int) -> None:
        """With `use_ddp`, shuffle the next pass as the one with this number. Passes otherwise count up."""
        self._epoch = self.dataset.epoch = as_count(epoch, "epoch")

    def __iter__(self) -> Iterator[Any]:
        if not self._on_host:
            return super().__iter__()
        self._demand.begin(self.graph, self.graph_sampler)
        job = self._our_job() if self._translated() else self._foreign_job()
        job.cores, job.likely_width = self._cores, self._demand.likely_width(self.graph)
        return self._run(job)

    @contextmanager
    def enable_cpu_affinity(
        self,
        loader_cores: list[int] | None = None,
        compute_cores: list[int] | None = None,
        verbose: bool = True,
    ) -> Iterator[None]:
        """As in DGL. Our threads run on the loader's cores."""
        before = os.sched_getaffinity(0)
        with super().enable_cpu_affinity(loader_cores, compute_cores, verbose):
            if self.cpu_affinity_enabled:
                self._cores = loader_cores or sorted(before - os.sched_getaffinity(0))[: self.num_workers]
            try:
                yield
            finally:
                self._cores = []

    def _translated(self) -> bool:
        shadow = type(self.graph_sampler) is ShaDowKHopSampler  # its subgraph has no place for padding
        if (
            isinstance(self.dataset, _DATASETS)
            and translatable(self.graph_sampler)
            and not (shadow and self.buckets)
        ):
            return True
        self._refuse(f"{type(self.graph_sampler).__name__} runs as written with these settings", cache=False)
        return False

    def _translate(self) -> Any:
        g, sampler = self.graph, self.graph_sampler
        graph, ours = convert(g), our_sampler(g, block_sampler(sampler))
        negatives = getattr(sampler, "negative_sampler", None)
        settings = (graph, sampler, repr(ours), type(negatives), getattr(negatives, "k", None))
        known, seeds, _ = getattr(self, "_kept", (None, None, None))
        if known != settings:
            seeds = our_seeds(g, graph, self.indices, sampler, ours)
        self._kept = settings, seeds, ours.bind(graph)
        return self._kept

    def _our_job(self) -> Job:
        settings, seeds, sample = self._translate()
        rank = (self.dataset.rank, self.dataset.num_replicas) if self.use_ddp else (0, 1)
        schedule = Schedule(seeds, self.dataset.batch_size, self.shuffle, self.dataset.drop_last, None, *rank)
        # As in DGL, NumPy's seed fixes the order and DGL's the samples. Ranks must agree on the order.
        order = self.ddp_seed if self.use_ddp else int(np.random.randint(2**31)) if self.shuffle else 0
        epoch = schedule.epoch(order, self._epoch if self.use_ddp else 0)
        epoch = replace(epoch, run=dgl.random.choice(2**62, 1).item())
        self._epoch += 1
        negatives = getattr(self.graph_sampler, "negative_sampler", None)
        as_dict = isinstance(self.indices, Mapping)
        packer = (SubgraphPacker if type(self.graph_sampler) is ShaDowKHopSampler else BlockPacker)(
            self.graph, settings[0], seeds, as_dict, negatives, self._demand, self.stats, self.device
        )
        sources = partial(self._demand.sources, self.graph, ("features", "labels", "edge_features", "links"))
        return Job.scheduled(packer, sources, schedule, epoch, sample, settings)

    def _foreign_job(self) -> Job:
        if self.shuffle:
            self.dataset.shuffle()
        packer = ForeignPacker(self, self._demand, self.stats)
        samples = map(packer.wrap, torch.utils.data.DataLoader.__iter__(self))
        first = list(islice(samples, 1))
        length = len(first) and (len(self.dataset) if isinstance(self.dataset, Sized) else 2**20)
        tasks = (partial(_same, sample) for sample in chain(first, samples))
        sources = partial(self._demand.sources, self.graph, ("features",))
        job = Job(packer, sources, length, tasks, lambda _: first, None, {})
        job.ahead = bool(self.num_workers or self.use_prefetch_thread)  # the sampler may follow the training
        return job


def _rows(g: Any, sizes: Mapping[str, int]) -> int | None:
    """The rows that `gpu_cache` asks for. We hold all features of a node, so each type's largest counts."""
    return (
        sum(max((n for key, n in sizes.items() if key in found), default=0) for found in g._node_frames)
        or None
    )


def _to_host(value: Any) -> Any:
    return value.cpu() if isinstance(value, torch.Tensor) else value


def _same(value: Any) -> Any:
    return value

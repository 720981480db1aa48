"""PyG's node and link loaders, on our pipeline."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch_geometric import loader as theirs

from .. import samplers as ours
from ..dropin import DEFAULTS, DropIn
from ..fill import resolve_device
from ..flat import with_spares
from ..job import Job
from .batches import DataPacker
from .sampler import NeighborSampler, bind


class _Loader(DropIn):
    """Torch's samplers choose each batch's seeds, as in PyG. The rest is ours."""

    _base: Any
    input_data: Any
    batch_size: int | None
    _index_sampler: Any

    def _sampler(self) -> Any:
        raise NotImplementedError

    def _seeds(self, sampler: NeighborSampler) -> tuple[ours.Graph, ours.Seeds]:
        raise NotImplementedError

    def _begin(
        self, device: Any, cache: int | str | None, policy: str, buckets: bool, log: Any, route: str
    ) -> None:
        device = DEFAULTS.get("device") if device is None else device
        self.device = None if device is None else resolve_device(device)
        self._equip(self.device or torch.device("cpu"), cache, policy, buckets, log, route)
        if self._translated():
            self._translate()  # bad input fails here, before any batch

    def _translated(self) -> bool:
        """Whether we know all that happens to a batch. If not, PyG's own loop runs."""
        loader: Any = self
        methods = {"collate_fn": loader.collate_fn, "filter_fn": loader.filter_fn}
        changed = [
            n for n, m in methods.items() if getattr(m, "__func__", None) is not getattr(self._base, n)
        ]
        if type(self._sampler()) is not NeighborSampler:
            changed.append(f"the sampler {type(self._sampler()).__name__}")
        elif self._sampler().flipped_by_pyg:
            changed.append("a bidirectional subgraph of relations that have no exact reverse")
        if loader.transform_sampler_output is not None:
            changed.append("transform_sampler_output")
        if changed:
            self._refuse(f"{changed[0]} needs PyG's own loop")
        return not changed

    def _translate(self) -> Any:
        theirs = self._sampler()
        settings = (theirs, self.input_data, theirs.disjoint, repr(getattr(self, "neg_sampling", None)))
        kept: Any = getattr(self, "_kept", (None,) * 3)
        known, graph, seeds = kept[:3]
        if (
            known is None
            or any(a is not b for a, b in zip(known[:2], settings, strict=False))
            or known[2:] != settings[2:]
        ):
            graph, seeds = self._seeds(theirs)
        sampler = theirs.translate(graph)
        self._kept = settings, graph, seeds, sampler, bind(sampler, graph)
        return self._kept[1:]

    def __iter__(self) -> Iterator[Any]:
        if not self._translated():
            batches = self._base.__iter__(self)
            return batches if self.device is None else (batch.to(self.device) for batch in batches)
        graph, seeds, sampler, bound = self._translate()
        run = int(torch.randint(2**62, (), generator=getattr(self, "generator", None)))

        def sample(request: ours.Request) -> ours.Sample:
            return with_spares(bound(request)) if self.buckets else bound(request)

        def task(number: int, index: Any) -> ours.Sample:
            positions = ours.as_integers(np.ravel(ours.as_array(index)), "a batch's index", len(seeds))
            return sample(seeds.request(positions, ours.Clock(ours.draw(run, number), run, number)))

        length = len(self._index_sampler) if hasattr(self._index_sampler, "__len__") else len(seeds)
        size = self.batch_size or getattr(self._index_sampler, "batch_size", -(-len(seeds) // max(length, 1)))
        shuffled = not isinstance(getattr(self, "sampler", None), torch.utils.data.SequentialSampler)
        schedule = ours.Schedule(seeds, max(size, 1), shuffled, False)
        packer = DataPacker(self, graph, sampler.subgraph is None)
        job = Job(
            packer,
            packer.attributes.sources,
            length,
            (partial(task, number, index) for number, index in enumerate(self._index_sampler)),
            lambda count: map(sample, schedule.probes(schedule.epoch(run, 0), count)),
            repr(sampler),
            {kind: seeds.most(size).get(kind, 0) + 1 for kind in range(len(graph.sizes))},
            seeds.disjoint,
        )
        if getattr(getattr(self, "worker_init_fn", None), "__name__", "") == "_aff_init_fn":
            job.cores = np.ravel(vars(self)["loader_cores"]).tolist()  # inside `enable_cpu_affinity`
        return self._run(job)


class NodeLoader(_Loader, theirs.NodeLoader):
    """Takes PyG's arguments, and `cache`, `policy`, `buckets`, `log`, `route` and `device`."""

    _base = theirs.NodeLoader

    def __init__(
        self,
        data: Any,
        node_sampler: Any,
        input_nodes: Any = None,
        input_time: Any = None,
        transform: Any = None,
        transform_sampler_output: Any = None,
        filter_per_worker: bool | None = None,
        custom_cls: Any = None,
        input_id: Any = None,
        *,
        device: Any = None,
        cache: int | str | None = "auto",
        policy: str = "lookahead",
        buckets: bool = False,
        log: Any = None,
        route: str = "auto",
        **kwargs: Any,
    ) -> None:
        rest = (transform, transform_sampler_output, filter_per_worker, custom_cls, input_id)
        super().__init__(data, node_sampler, input_nodes, input_time, *rest, **kwargs)
        self._begin(device, cache, policy, buckets, log, route)

    def _sampler(self) -> Any:
        return self.node_sampler

    def _seeds(self, sampler: NeighborSampler) -> tuple[ours.Graph, ours.Seeds]:
        given, graph = self.input_data, sampler.graph
        nodes = ours.Nodes(*(_keyed(given.input_type, value) for value in (given.node, given.time)))
        return graph, ours.NodeSeeds(graph, nodes, sampler.translate(graph))


class LinkLoader(_Loader, theirs.LinkLoader):
    """Takes PyG's arguments, and `cache`, `policy`, `buckets`, `log`, `route` and `device`."""

    _base = theirs.LinkLoader

    def __init__(
        self,
        data: Any,
        link_sampler: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        transform: Any = None,
        transform_sampler_output: Any = None,
        filter_per_worker: bool | None = None,
        custom_cls: Any = None,
        input_id: Any = None,
        *,
        device: Any = None,
        cache: int | str | None = "auto",
        policy: str = "lookahead",
        buckets: bool = False,
        log: Any = None,
        route: str = "auto",
        **kwargs: Any,
    ) -> None:
        links = (edge_label_index, edge_label, edge_label_time, neg_sampling, neg_sampling_ratio)
        rest = (transform, transform_sampler_output, filter_per_worker, custom_cls, input_id)
        super().__init__(data, link_sampler, *links, *rest, **kwargs)
        self.edge_label, self.edge_label_time, self.input_id = edge_label, edge_label_time, input_id
        self._begin(device, cache, policy, buckets, log, route)

    def _sampler(self) -> Any:
        return self.link_sampler

    def _seeds(self, sampler: NeighborSampler) -> tuple[ours.Graph, ours.Seeds]:
        given, graph, wanted, negatives = self.input_data, sampler.graph, self.neg_sampling, None
        name = None if given.input_type is None else tuple(given.input_type)
        if name is not None and name not in sampler.edge_types:
            graph = graph.with_relation(name)
        if wanted is not None:
            src, dst = (None, None) if name is None else name[::2]
            sources = wanted.src_weight
            if sources is None and wanted.dst_weight is not None:
                sources = torch.ones(sampler.num_nodes if src is None else sampler.num_nodes[src])
            negatives = ours.Negatives(
                wanted.amount,
                triplet=wanted.is_triplet(),
                weights=_keyed(dst, wanted.dst_weight),
                both_ends=wanted.is_binary(),
                source_weights=_keyed(src, sources) if wanted.is_binary() else None,
            )
        edges, times = _keyed(name, (given.row, given.col)), _keyed(name, given.time)
        links = ours.Links(edges, times=times, negatives=negatives, exclude=False)
        return graph, ours.LinkSeeds(graph, links, sampler.translate(graph))


def _keyed(key: Any, value: Any) -> Any:
    return value if key is None or value is None else {key: value}

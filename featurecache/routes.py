"""Choose where a pass is sampled, and where it is planned and filled."""

import os
from dataclasses import replace
from typing import Any

from .fill import Lane, TritonLane
from .job import Job
from .pacing import Typical
from .samplers import ALL, Graph, LaborSampler, NeighborSampler, spell_out
from .stores import Tables

ROUTES = ("auto", "host", "mixed", "resident")
_MOST_PICKS = 256  # Floyd's algorithm keeps a node's picks in registers
_PAYS_FROM = 400_000  # `Typical.work`. The host does less than that sooner than it launches the kernels
_LARGE = 256 << 20  # bytes


class Router:
    """Puts a loader's passes on routes. `route` is the latest, and `reason` what kept it on the host."""

    def __init__(self, wanted: str, lane: Lane) -> None:
        if wanted not in ROUTES:
            raise ValueError(f"route is {wanted!r}, but must be one of {ROUTES}")
        self.wanted, self._lane, triton = wanted, lane, isinstance(lane, TritonLane)
        interpreted = lane.device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
        if wanted in ("mixed", "resident") and not (triton or interpreted):
            raise ValueError(f"route={wanted!r} needs Triton, and CUDA or else TRITON_INTERPRET=1 on the CPU")
        self._possible = wanted != "host" and (triton or wanted != "auto")
        self.route = wanted if self._possible else "host"
        self.reason: str | None = None
        self._sampler: tuple[str, Any] = ("", None)

    def direct(self, job: Job, tables: Tables, typical: Typical, cached: bool) -> Job:
        """The job as it is to run."""
        if not self._possible:
            return job
        small = self.wanted == "auto" and typical.work(job, tables) < _PAYS_FROM
        if small and cached:  # loaders share a cache only on one route, and two of a large table may not fit
            sizes = job.packer.graph.sizes
            small = (
                sum(sizes[c.kind] * t.width for c, t in tables.items() if job.filler.cacheable(c, t)) < _LARGE
            )
        self.reason = "small batches" if small else self._obstacle(job, tables)
        self.route = "host" if self.reason else "mixed" if self.wanted == "mixed" else "resident"
        return job if self.reason else self._on_device(job)

    def _obstacle(self, job: Job, tables: Tables) -> str | None:
        from .resident import obstacle_to_reading

        if job.packer.aggregate:
            return "aggregate"
        if self.wanted == "mixed":
            return (
                "batches that repeat nodes" if job.repeats else obstacle_to_reading(tables, self._lane.device)
            )
        return (
            _obstacle_to_sampling(job.packer.graph, job.sampler)
            or obstacle_to_reading(tables, self._lane.device)
            or self._place_sampler(job)
        )

    def _place_sampler(self, job: Job) -> str | None:
        from .resident import CannotLock, DeviceSampler

        try:
            if self._sampler[0] != repr(job.sampler):
                self._sampler = repr(job.sampler), DeviceSampler(job.packer.graph, job.sampler, self._lane)
        except CannotLock as error:
            return f"the graph, {error}"
        return None

    def _on_device(self, job: Job) -> Job:
        from .resident import ResidentCache, ResidentFiller

        job = replace(job, filler=ResidentFiller, cache=ResidentCache)
        if self.route == "resident" and job.tasks_for:
            job.tasks, job.most_threads = job.tasks_for(self._sampler[1]), 2
        return job

    def __str__(self) -> str:
        return f"route={self.route!r}" + (f" (because of {self.reason})" if self.reason else "")


def _obstacle_to_sampling(graph: Graph, sampler: Any) -> str | None:
    if sampler is None:
        return "another library's batches"
    if type(sampler) not in (NeighborSampler, LaborSampler):
        return f"the sampler {type(sampler).__name__}"
    if isinstance(sampler, NeighborSampler):
        if (
            sampler.weights is not None
            or sampler.timed
            or sampler.replace
            or sampler.disjoint
            or sampler.subgraph
        ):
            return "weights, times, replace, disjoint or subgraph"
        for fanouts in zip(*spell_out(sampler.fanouts, graph), strict=True):
            if any(_MOST_PICKS < k < ALL for k in fanouts):
                return f"a fanout above {_MOST_PICKS}"
            if not sampler.resample and ALL in fanouts and min(fanouts) < ALL:
                return "-1 among other fanouts without resampling"
    if any(relation.csc.max_degree >= 2**31 for relation in graph.relations):
        return "a node with 2**31 edges"
    return None

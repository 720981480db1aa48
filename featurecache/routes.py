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
_PAYS_FROM = {"resident": 200_000, "mixed": 60_000}  # `Typical.work`. Less is done sooner than launched
_LARGE = 256 << 20  # bytes


class Router:
    """Puts a loader's passes on routes. `route` is the latest, and `reason` what kept it off another."""

    def __init__(self, wanted: str, lane: Lane) -> None:
        if wanted not in ROUTES:
            raise ValueError(f"route is {wanted!r}, but must be one of {ROUTES}")
        self.wanted, self._lane = wanted, lane
        interpreted = lane.device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
        if wanted in _PAYS_FROM and not (isinstance(lane, TritonLane) or interpreted):
            raise ValueError(f"route={wanted!r} needs Triton, and CUDA or else TRITON_INTERPRET=1 on the CPU")
        self._routes = [route for route in _PAYS_FROM if wanted in (route, "auto")]
        if wanted == "auto" and not isinstance(lane, TritonLane):
            self._routes = []
        self.route, self.reason = wanted if self._routes else "host", ""
        self._sampler: tuple[str, Any] = ("", None)

    def direct(self, job: Job, tables: Tables, typical: Typical, cached: bool) -> Job:
        """The job on the fastest route that can run it."""
        self.reason = ""
        # Loaders over a large table share its cache only if all plan on the device, whatever their batches.
        sizes = job.packer.graph.sizes
        large = sum(sizes[c.kind] * t.width for c, t in tables.items() if job.filler.cacheable(c, t)) > _LARGE
        for route in self._routes:
            self.route = route
            small = self.wanted == "auto" and typical.work(job, tables) < _PAYS_FROM[route]
            small = small and not (route == "mixed" and cached and large)
            obstacle = "small batches" if small else self._obstacle(job, tables)
            if not obstacle:
                return self._on_device(job)
            self.reason = obstacle
        self.route = "host"
        return job

    def _obstacle(self, job: Job, tables: Tables) -> str | None:
        from .resident import obstacle_to_reading

        if job.packer.aggregate:
            return "aggregate"
        if self.route == "resident" and (found := _obstacle_to_sampling(job.packer.graph, job.sampler)):
            return found
        if job.repeats:
            return "batches that repeat nodes"
        found = obstacle_to_reading(tables, self._lane.device)
        return found or (self._place_sampler(job) if self.route == "resident" else None)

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

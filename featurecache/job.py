"""How a loader describes one pass to its pipeline."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from .cache import FeatureCache
from .filler import Filler
from .packing import Packer
from .samplers import Epoch, Request, Sample, Schedule
from .stores import Source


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
    filler: type[Filler] = Filler  # routes that fill on the device have their own of both
    cache: type[FeatureCache] = FeatureCache
    sampler: Any = None  # if the packer can take samples that are on the device
    tasks_for: Callable[[Callable[[Request], Sample]], Iterable[Callable[[], Sample]]] | None = None

    @classmethod
    def scheduled(
        cls,
        packer: Packer,
        sources: Callable[[], Iterable[Source]],
        schedule: Schedule,
        epoch: Epoch,
        sample: Callable[[Request], Sample],
        settings: Hashable,
        first: int = 0,
    ) -> Job:
        def tasks_for(sample: Callable[[Request], Sample]) -> Iterable[Callable[[], Sample]]:
            def task(number: int) -> Sample:
                return sample(epoch.request(number))

            return (partial(task, number) for number in range(first, len(epoch)))

        def probes(count: int) -> Iterable[Sample]:
            return map(sample, schedule.probes(epoch, count))

        seeds = schedule.seeds
        return cls(
            packer,
            sources,
            len(epoch) - first,
            tasks_for(sample),
            probes,
            settings,
            seeds.most(epoch.batch_size),
            seeds.disjoint,
            tasks_for=tasks_for,
        )

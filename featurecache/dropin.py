"""What the drop-in loaders have in common."""

from collections.abc import Callable, Hashable, Iterator
from copy import copy
from typing import Any
from weakref import WeakValueDictionary

import torch

from .job import Job
from .launch import tally
from .pipeline import Pipeline
from .samplers import Graph
from .stats import Stats

DEFAULTS: dict[str, Any] = {}  # for arguments that a script leaves out: see `accelerate`

_graphs: WeakValueDictionary[Hashable, Graph] = WeakValueDictionary()


def shared_graph(key: Hashable, build: Callable[[], Graph]) -> Graph:
    """The graph that a living loader has converted under this key, or else a new one."""
    return _graphs.get(key) or _graphs.setdefault(key, build())


class DropIn:
    """Gives another library's loader a pipeline. The settings are attributes, as Lightning requires."""

    num_workers: int

    def _equip(
        self, device: torch.device, cache: int | str | None, policy: str, buckets: bool, log: Any, route: str
    ) -> None:
        self.cache = DEFAULTS.get("cache", cache) if cache == "auto" else cache
        self.policy, self.buckets, self.route, self._target = policy, buckets, route, device
        self.log = DEFAULTS.get("log") if log is None else log
        self._pipeline = Pipeline(device, self.cache, policy, buckets, None, log=self.log, route=route)

    @property
    def stats(self) -> Stats:
        """As in `featurecache.DataLoader`."""
        return self._pipeline.stats

    def invalidate(self) -> None:
        """As in `featurecache.DataLoader`."""
        self._pipeline.invalidate()

    def _run(self, job: Job) -> Iterator[Any]:
        job.most_threads = self.num_workers or None
        return tally(self._pipeline.run(job), self.stats.epochs[-1])

    def _twin(self, buckets: bool) -> Any:
        """A loader like this one, for trial runs."""
        twin = copy(self)
        twin.buckets, twin._pipeline = buckets, self._pipeline.twin(buckets)
        return twin

    def _refuse(self, reason: str, cache: bool = True) -> None:
        """Raise if buckets, or a cache or log, were asked for where they cannot be had."""
        asked = {
            "buckets": self.buckets,
            "cache": cache and self.cache not in ("auto", None, DEFAULTS.get("cache")),
            "log": cache and self.log != DEFAULTS.get("log"),
        }
        for name in filter(asked.get, asked):
            raise ValueError(f"{name}= cannot be used, because {reason}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_pipeline", "_kept")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._equip(self._target, self.cache, self.policy, self.buckets, self.log, self.route)

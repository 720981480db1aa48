"""Find the settings that beat their defaults on this machine by more than the noise."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import cycle
from time import perf_counter
from typing import Any

import numpy as np
import torch

from .cache import GPUFeatureCache
from .datasets.generated import RECIPES, generate
from .fill import resolve_device, synchronize
from .loader import DataLoader
from .samplers import Graph, LaborSampler, NeighborSampler, tuning

Work = Callable[[], object]

_SCREENING, _CONFIRMING = 5, 15  # rounds
_LEAST_GAIN = 0.02
_ERRORS = 3  # standard errors by which a gain must exceed that
_FANOUTS = [15, 10, 5]


def best_value(name: str, work: Work) -> tuple[int | None, float]:
    """A value that wins and the share of time that it saves, or `None`.

    The most promising one is timed afresh, since the best of several noisy results looks better than it is.
    """
    default, choices = tuning.SETTINGS[name]
    others = [value for value in choices if value != default]
    _log_ratios(name, others, work, 1)  # compiles, and faults memory in
    value = others[np.median(_log_ratios(name, others, work, _SCREENING), 0).argmin()]
    ratios = _log_ratios(name, [value], work, _CONFIRMING)[:, 0]
    worst = ratios.mean() + _ERRORS * ratios.std(ddof=1) / len(ratios) ** 0.5
    return (value, 1 - np.exp(ratios.mean())) if worst < np.log(1 - _LEAST_GAIN) else (None, 0.0)


def _log_ratios(name: str, values: Sequence[int], work: Work, rounds: int) -> np.ndarray:
    """Each value's time against the default's, in rounds of shuffled order."""
    values, rng = [tuning.SETTINGS[name].default, *values], np.random.default_rng(0)
    seconds = np.empty((rounds, len(values)))
    for times in seconds:
        for at in rng.permutation(len(values)):
            with tuning.trying({name: values[at]}):
                start = perf_counter()
                work()
                times[at] = perf_counter() - start
    return np.log(seconds[:, 1:] / seconds[:, :1])


class Trials:
    """For each setting, work that it matters to, on a generated graph that outgrows the CPU's caches."""

    def __init__(self, recipe: str = "social-like") -> None:
        self._data = generate(RECIPES[recipe])

    @cached_property
    def _graph(self) -> Graph:
        return Graph.from_edges(self._data["edge_index"], len(self._data["x"]))

    def work_for(self, name: str) -> Work:
        operation = name.partition(".")[0]
        x: dict[str, Any] = {"features": {"x": self._data["x"]}}
        if operation == "build":
            return partial(Graph.from_edges, self._data["edge_index"][:, : 1 << 22], len(self._data["x"]))
        if operation == "keyed":
            return self._keyed()
        if name in tuning.DEFAULTS["gpu"]:
            return self._passes(
                [1024], 16, "cuda", cache="20%", route="host" if operation == "assemble" else "resident", **x
            )
        if operation == "loader":
            return self._passes([4, 16, 64] if name == "loader.serial_below" else [128, 512], 24, **x)
        if operation == "gather":
            return self._passes([1024], 8, threads=None if name == "gather.grain" else 0, **x)
        if operation == "plan":
            return self._passes([1024], 8, threads=0, cache="20%", features={"y": self._data["y"]})
        return self._passes(
            [1024], 6, threads=0, sampler=LaborSampler(_FANOUTS) if operation == "scan" else None
        )

    def _passes(
        self, sizes: list[int], batches: int, device: str = "cpu", sampler: Any = None, **options: Any
    ) -> Work:
        sampler, seeds = sampler or NeighborSampler(_FANOUTS), self._data["seeds"]
        loaders = [
            DataLoader(
                self._graph,
                seeds[: size * batches],
                sampler,
                batch_size=size,
                seed=0,
                device=device,
                **options,
            )
            for size in sizes
        ]

        def work() -> None:
            for loader in loaders:
                for _ in loader:
                    pass
            synchronize(resolve_device(device))

        return work

    def _keyed(self) -> Work:
        cache, rows = GPUFeatureCache((1 << 20, 1), torch.float32, device="cpu"), torch.zeros(1 << 19, 1)
        keys = cycle(torch.from_numpy(np.random.default_rng(0).integers(1 << 21, size=(8, len(rows)))))

        def work() -> None:
            missing = cache.query(next(keys))[2]
            cache.replace(missing, rows[: len(missing)])

        return work

"""Whether compiling a step pays."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, count, islice
from statistics import median
from typing import Any

import torch

from ..samplers import as_count
from .preserve import preserved
from .variants import CompiledStep, with_own_code

_ADVICE = {
    "eager": "Do not compile: leave buckets off and call the step as it is.",
    "dynamic": "Use torch.compile(step, dynamic=True), with buckets off.",
    "bucketed": "Use fc.compile(step), with buckets=True.",
}


def break_even(compile_ms: float, eager_ms: float, compiled_ms: float) -> int | None:
    """The first number of calls at which compiling is strictly cheaper, or `None` if there is none.

    >>> break_even(200, 1, 0.6), break_even(200, 1, 1)
    (501, None)
    """
    given = {"compile_ms": compile_ms, "eager_ms": eager_ms, "compiled_ms": compiled_ms}
    for name, value in given.items():
        if not 0 <= value < math.inf:
            raise ValueError(f"{name} must be finite and not negative, but is {value}")
    once, eager, compiled = (
        Fraction(str(float(value))) for value in given.values()
    )  # as written, in decimal
    return once // (eager - compiled) + 1 if compiled < eager else None


@dataclass
class Trial:
    """One way of running the step. If it failed, `error` says why."""

    compile_ms: float = 0.0
    step_ms: float = math.inf
    variants: int = 0
    padding: float = 0.0
    break_even: int | None = None
    error: str | None = None


@dataclass
class Report:
    trials: dict[str, Trial]  # "eager", "dynamic" and "bucketed"

    @property
    def best(self) -> str:
        return min(self.trials, key=lambda name: self.trials[name].step_ms)

    def __str__(self) -> str:
        lines = [f"{'':10}{'compile':>10}{'step':>13}{'variants':>10}{'padding':>9}{'break-even':>14}"]
        for name, t in self.trials.items():
            pays = "" if name == "eager" else "never" if t.break_even is None else f"{t.break_even:,} steps"
            row = f"{t.compile_ms / 1000:8.1f} s{t.step_ms:10.2f} ms{t.variants:10}{t.padding:9.1%}{pays:>14}"
            lines.append(f"{name:10}{f'failed: {t.error}' if t.error else row}".rstrip())
        steps = self.trials[self.best].break_even
        return "\n".join(
            [*lines, _ADVICE[self.best] + (f" It pays from step {steps:,} on." if steps else "")]
        )


def compile_report(step: Callable[[Any], Any], loader: Any, batches: int = 6, rounds: int = 3) -> Report:
    """Time `step(batch)` eagerly, compiled with dynamic shapes, and compiled on buckets.

    If the step returns a loss that requires grad, its backward pass is timed too. Models, optimizers, random
    state and the loader are left as they were. `batches` padded and unpadded batches are held on the device.
    """
    batches, rounds = as_count(batches, "batches", 1), as_count(rounds, "rounds", 1)
    if len(loader) == 0:
        raise ValueError("the loader has no batches")
    with preserved():
        exact, padded = (loader._twin(buckets) for buckets in (False, True))
        inputs = [
            list(islice(chain.from_iterable(twin for _ in count()), batches)) for twin in (exact, padded)
        ]
        bucketed, dynamic = CompiledStep(step, True, {}), torch.compile(with_own_code(step), dynamic=True)
        backward = _leaves_backward(step, inputs[0][0])
        ways: dict[str, Any] = {
            "eager": (step, inputs[0]),
            "dynamic": (dynamic, inputs[0]),
            "bucketed": (bucketed, inputs[1]),
        }
        trials, first = {name: Trial() for name in ways}, {}
        for name, way in ways.items():
            try:
                first[name] = _time(backward, *way)
            except torch._dynamo.exc.TorchDynamoException as error:
                trials[name].error = f"{type(error).__name__}: {str(error).strip().splitlines()[0]}"
        later = [
            {name: _time(backward, *ways[name]) for name in first} for _ in range(rounds)
        ]  # in turn, against drift
        for name, (spent, compiles) in first.items():
            trial, steady = trials[name], median(times[name][0] for times in later)
            trial.step_ms, trial.variants = steady / batches, compiles
            if name != "eager":
                trial.compile_ms = max(spent - steady, 0)
                trial.break_even = break_even(trial.compile_ms, trials["eager"].step_ms, trial.step_ms)
        trials["bucketed"].padding = padded.stats.padding
        bucketed.release()
    return Report(trials)


def _time(backward: bool, step: Callable[[Any], Any], batches: list[Any]) -> tuple[float, int]:
    """Milliseconds for all batches, and how many of them caused a compile."""
    counters, compiles, start = torch._dynamo.utils.counters["stats"], 0, _now()
    for batch in batches:
        before, result = counters["unique_graphs"], step(batch)
        if backward:
            result.backward()
        compiles += counters["unique_graphs"] > before
    return _now() - start, compiles


def _leaves_backward(step: Callable[[Any], Any], batch: Any) -> bool:
    """Whether the step returns a loss whose backward pass it has not run."""
    unpacked: list[bool] = []

    def unpack(saved: torch.Tensor) -> torch.Tensor:
        unpacked.append(True)
        return saved

    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
        result = step(batch)
    return isinstance(result, torch.Tensor) and result.requires_grad and result.numel() == 1 and not unpacked


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return 1000 * time.perf_counter()

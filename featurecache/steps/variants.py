"""A cache of a step's compiled variants. Torch compiles; this only keeps the books."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import update_wrapper
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakValueDictionary

import torch

from ..fill import resolve_device
from .replays import copied_out
from .signature import Signature, differences, layouts

_steps: WeakValueDictionary[Hashable, CompiledStep] = WeakValueDictionary()
_steps_lock = threading.Lock()


@dataclass(eq=False)
class Variant:
    """The step as compiled for one signature. `recompiles` counts later calls that compiled after all."""

    device: torch.device
    reason: str
    uses: int = 0
    first_call_ms: float = 0.0
    recompiles: int = 0
    _signature: Signature = field(default_factory=dict, repr=False)
    _compiled: Any = field(default=None, repr=False)
    _code: Any = field(default=None, repr=False)
    _holders: int = field(default=0, repr=False)
    _building: threading.Lock = field(default_factory=threading.Lock, repr=False)


class CompiledStep:
    """Call it as you would the step, from any thread. See `compile`."""

    def __init__(self, step: Callable[..., Any], cuda_graphs: bool, options: dict[str, Any]) -> None:
        update_wrapper(self, step, updated=())
        self._step, self._cuda_graphs, self._options = step, cuda_graphs, options
        code = getattr(step, "__code__", None)
        self._names = code.co_varnames[isinstance(step, MethodType) : code.co_argcount] if code else ()
        self._variants: dict[Hashable, Variant] = {}
        self._lock = threading.Lock()

    @property
    def variants(self) -> list[Variant]:
        """Those that are compiled and not released, oldest first."""
        with self._lock:
            return [variant for variant in self._variants.values() if variant._compiled]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        named = {self._names[at] if at < len(self._names) else f"args[{at}]": a for at, a in enumerate(args)}
        signature = dict(entry for name, value in (named | kwargs).items() for entry in layouts(value, name))
        devices = (layout.device for layout in signature.values() if layout.device.type != "cpu")
        device = next(devices, torch.device("cpu"))
        # Torch keeps its CUDA graphs in the main thread's local storage.
        graphed = (
            self._cuda_graphs
            and device.type == "cuda"
            and threading.current_thread() is threading.main_thread()
        )
        key = (*signature.items(), graphed)
        while True:
            with self._lock:
                variant = self._variants.get(key) or Variant(
                    device, self._reason(signature), _signature=signature
                )
                self._variants[key] = variant
                variant._holders += 1
            try:
                with variant._building:
                    if variant._compiled is None:
                        if self._variants.get(key) is not variant:
                            continue  # another thread's attempt failed
                        result = self._build(key, variant, graphed, args, kwargs)
                        break
                before = _graph_count()
                result = variant._compiled(*args, **kwargs)
                with self._lock:
                    variant.uses += 1
                    variant.recompiles += _graph_count() > before
                break
            finally:
                self._let_go(key, variant)
        return copied_out(result) if graphed else result

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def release(self, device: Any = None) -> int:
        """Forget the variants on a device, or all, and return their number. One in use is freed after it."""
        device = None if device is None else resolve_device(device)
        with self._lock:
            dropped = {key: v for key, v in self._variants.items() if device in (None, v.device)}
            for key, variant in dropped.items():
                del self._variants[key]
                variant._holders += 1
        for key, variant in dropped.items():
            self._let_go(key, variant)
        return len(dropped)

    def _build(self, key: Hashable, variant: Variant, graphed: bool, args: Any, kwargs: Any) -> Any:
        start, own = time.perf_counter(), with_own_code(self._step)
        variant._code = own.__code__
        try:
            defaults: dict[str, Any] = {"dynamic": False}
            if graphed and not {"mode", "options", "backend"} & set(self._options):
                defaults["mode"] = "reduce-overhead"
            compiled = torch.compile(own, **defaults | self._options)
            result = compiled(*args, **kwargs)
        except BaseException:
            with self._lock:
                if self._variants.get(key) is variant:
                    del self._variants[key]
            raise
        variant.uses, variant.first_call_ms = 1, 1000 * (time.perf_counter() - start)
        variant._compiled = compiled
        return result

    def _let_go(self, key: Hashable, variant: Variant) -> None:
        with self._lock:
            variant._holders -= 1
            unused = variant._holders == 0 and self._variants.get(key) is not variant
        if unused and variant._code is not None:
            torch._C._dynamo.eval_frame.reset_code(variant._code)
            variant._compiled = variant._code = None

    def _reason(self, signature: Signature) -> str:
        changes = [
            differences(variant._signature, signature) for variant in reversed(self._variants.values())
        ]
        return (
            "; ".join(min(changes or [["the first call"]], key=lambda found: len(found))) or "another thread"
        )

    def __repr__(self) -> str:
        lines = [
            f"  {variant.uses:,} uses on {variant.device}, for {variant.reason}" for variant in self.variants
        ]
        return "\n".join([f"CompiledStep({getattr(self, '__name__', type(self._step).__name__)})", *lines])


def _graph_count() -> int:
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def with_own_code(step: Callable[..., Any]) -> Any:
    """A copy. Torch keeps compiled code, and counts recompiles, on a function's code object."""
    if isinstance(step, MethodType):
        return MethodType(with_own_code(step.__func__), step.__self__)
    if not isinstance(step, FunctionType):
        return with_own_code(lambda *args, **kwargs: step(*args, **kwargs))
    twin = FunctionType(step.__code__.replace(), step.__globals__, None, step.__defaults__, step.__closure__)
    twin.__kwdefaults__ = step.__kwdefaults__
    return twin


def compile(step: Callable[..., Any], *, cuda_graphs: bool = True, **options: Any) -> CompiledStep:
    """Compile a function once for each set of shapes, dtypes, strides and devices of its arguments.

    While a result is alive, compiling the same function with the same options returns it again.

    Args:
        cuda_graphs: On CUDA, replay each variant as a CUDA graph. Results and gradients are copied out.
        options: For `torch.compile`, such as `fullgraph=True`.
    """
    if not callable(step):
        raise TypeError(f"step must be callable, but is a {type(step).__name__}")
    identity = (id(step.__self__), id(step.__func__)) if isinstance(step, MethodType) else id(step)
    key = (identity, cuda_graphs, repr(sorted(options.items())))
    with _steps_lock:
        return _steps.get(key) or _steps.setdefault(key, CompiledStep(step, cuda_graphs, options))


def release_compiled(device: Any = None) -> int:
    """`CompiledStep.release`, for every step."""
    with _steps_lock:
        steps = list(_steps.values())
    return sum(step.release(device) for step in steps)

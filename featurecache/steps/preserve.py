"""Undo what trial runs of a training step do."""

import gc
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

import numpy as np
import torch

_KINDS = (torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler)


@contextmanager
def preserved() -> Iterator[None]:
    """Restore random state, and every module, optimizer, scheduler and gradient scaler in the process.

    A step may reach them in any way, so they are not looked for from the step. Copies are kept on the host.
    """
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.enter_context(
            torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized()))
        )
        seen: set[int] = set()
        for thing in gc.get_objects():
            if issubclass(type(thing), _KINDS) and not issubclass(type(thing), torch.fx.GraphModule):
                _remember(vars(thing), undo, seen)
        yield


def _remember(value: Any, undo: ExitStack, seen: set[int]) -> None:
    if id(value) in seen:
        return
    seen.add(id(value))
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        if not (value.is_meta or value.is_inference()):
            undo.callback(_restore_tensor, value, value.detach().to("cpu", copy=True))
        if value.is_leaf and value.requires_grad:
            undo.callback(setattr, value, "grad", value.grad)
            _remember(value.grad, undo, seen)
    elif isinstance(value, dict | list | tuple):
        if not isinstance(value, tuple):
            undo.callback(_restore_container, value, copy(value))
        for part in value.values() if isinstance(value, dict) else value:
            _remember(part, undo, seen)


def _restore_tensor(tensor: torch.Tensor, saved: torch.Tensor) -> None:
    if tensor.layout != torch.strided or not torch.equal(tensor.cpu(), saved):  # a write would clear caches
        tensor.data.copy_(saved)


def _restore_container(container: Any, saved: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(saved)

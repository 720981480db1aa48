"""This process's place among torch.distributed's ranks."""

import os
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist

T = TypeVar("T")

_host_groups: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # for each default group


def place() -> tuple[int, int]:
    """This process's rank and the number of ranks. Outside torch.distributed it is the only one."""
    return (
        (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)
    )


def launched_place() -> tuple[int, int]:
    """Like `place`, but a launcher's ranks that have not joined would each take all of the work."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        raise RuntimeError("distributed= needs torch.distributed: call init_process_group first")
    return place()


def local_ranks() -> int:
    """The ranks on this machine. Only torchrun says; otherwise there is taken to be at most one for a GPU."""
    if "LOCAL_WORLD_SIZE" in os.environ:
        return int(os.environ["LOCAL_WORLD_SIZE"])
    ranks = place()[1]
    return ranks if ranks == 1 else min(ranks, torch.cuda.device_count() or ranks)


def gather(value: T) -> list[T]:
    """Every rank's value. It travels by gloo, so it needs no GPU and keeps out of NCCL's order."""
    values = [value] * place()[1]
    if len(values) > 1:
        if dist.group.WORLD not in _host_groups:
            _host_groups[dist.group.WORLD] = dist.new_group(backend="gloo")
        dist.all_gather_object(values, value, _host_groups[dist.group.WORLD])
    return values

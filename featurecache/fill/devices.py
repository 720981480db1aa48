"""Choose the lane for a device."""

from weakref import WeakValueDictionary

import torch

from .cpu import CpuLane
from .cuda import cuda_lane
from .lane import Lane

_lanes: WeakValueDictionary[torch.device, Lane] = WeakValueDictionary()


def resolve_device(device: torch.device | str | int | None) -> torch.device:
    """A device with its index spelled out. `None` is CUDA if there is one, and else the CPU."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"device is {device!r}: {error}") from None
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise ValueError(f"device is '{device}', but torch finds no CUDA device: pass device='cpu'")
        return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
    return torch.device("cpu") if device.type == "cpu" else device


def lane_for(device: torch.device) -> Lane:
    """The device's one lane. Loaders that share a cache rely on sharing its order."""
    make = {"cpu": CpuLane, "cuda": cuda_lane}.get(device.type, Lane)
    return _lanes.get(device) or _lanes.setdefault(device, make(device))


def synchronize(device: torch.device) -> None:
    """Wait for what this thread has queued on a device. Every backend can do that for a copy to the host."""
    torch.zeros(1, device=device).cpu()

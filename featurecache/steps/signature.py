"""The tensors in a step's arguments, wherever they are nested."""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any, NamedTuple

import torch


class Layout(NamedTuple):
    """What compiled code assumes of a tensor."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    strides: tuple[int, ...]
    device: torch.device
    requires_grad: bool


Signature = dict[str, Layout]


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        yield from ((f"[{key!r}]", part) for key, part in value.items())
    elif isinstance(value, list | tuple):
        yield from ((f"[{at}]", part) for at, part in enumerate(value))
    elif is_dataclass(value):
        yield from ((f".{name}", part) for name, part in vars(value).items())
    elif hasattr(type(value), "stores"):  # PyG's data
        yield from (("" if store._key is None else f"[{store._key!r}]", store) for store in value.stores)
    elif hasattr(type(value), "canonical_etypes"):  # DGL's graphs, whose columns must stay unread
        sizes = [frame.num_rows for frame in value._node_frames + value._edge_frames]
        yield "'s nodes and edges", Layout(tuple(sizes), value.idtype, (), value.device, False)


def layouts(value: Any, path: str) -> Iterator[tuple[str, Layout]]:
    """Each tensor's layout, under the expression that reaches it."""
    if isinstance(value, torch.Tensor):
        strides = value.stride() if value.layout == torch.strided else ()
        yield path, Layout(tuple(value.shape), value.dtype, strides, value.device, value.requires_grad)
    elif isinstance(value, Layout):
        yield path, value
    else:
        for step, part in _parts(value):
            yield from layouts(part, path + step)


def differences(old: Signature, new: Signature) -> list[str]:
    """In words."""
    found = [
        f"{path} is {'new' if path in new else 'gone'}"
        for path in old | new
        if (path in old) != (path in new)
    ]
    for path in filter(old.__contains__, new):
        before, now = old[path], new[path]
        if before.shape != now.shape and len(before.shape) == len(now.shape):
            sizes = enumerate(zip(before.shape, now.shape, strict=True))
            found += [f"{path} dimension {at}: {a} -> {b}" for at, (a, b) in sizes if a != b]
        else:
            fields = zip(Layout._fields, before, now, strict=True)
            found += [f"{path} {name}: {a} -> {b}" for name, a, b in fields if a != b][:1]
    return found

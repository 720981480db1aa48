"""Read a table's rows from the device, straight out of host memory."""

import math
from functools import lru_cache

import torch
import triton

from ..samplers import setting
from ..stores import Table, Tables
from .kernels import fill, launch
from .memory import CannotLock, Pinned, lockable

_LINE = 128  # bytes
_PIECES = {
    16: (torch.int32, 4),
    8: (torch.int64, 1),
    4: (torch.int32, 1),
    2: (torch.int16, 1),
    1: (torch.uint8, 1),
}


def readable(table: Table) -> bool:
    if table.readable is None:
        rows = table.in_place()
        table.readable = rows is not None and rows.stride >= 0 and lockable(table.memory)
    return table.readable


def obstacle_to_reading(tables: Tables, device: torch.device) -> str | None:
    """`lock` all features, unless there is one that the device cannot read: then say which."""
    for column, table in _features(tables).items():
        if not readable(table):
            return f"{column.name!r}, whose rows are rounded, scattered, in a file or not lockable"
    return None if lock(tables, device) else obstacle_to_reading(tables, device)


def lock(tables: Tables, device: torch.device) -> bool:
    """Page-lock the readable features for as long as their tables live. One that fails is then unreadable."""
    features = list(filter(readable, _features(tables).values()))
    for table in features:
        try:
            if table.pinned is None or not table.pinned.holds(table.pieces().address):
                table.pinned = Pinned(table.memory, device)
        except CannotLock:
            table.readable = False
    return all(map(readable, features))


def _features(tables: Tables) -> Tables:
    return {
        c: table for c, table in tables.items() if c.group in ("features", "edge_features") and table.on_host
    }


def read(
    table: Table,
    ids: torch.Tensor,
    out: torch.Tensor,
    listed: tuple[torch.Tensor, torch.Tensor] | None = None,
) -> torch.Tensor:
    """Fill `out` with these rows and then zeros, or only at `listed`: positions, and their count."""
    if len(ids) == 0 or table.width == 0:
        return out.zero_()
    address, stride, width = table.pieces()
    dtype, phase, sizes = _layout(address % _LINE, stride, width)
    block = setting("fill.block")
    launch(
        fill.fill_kernel,
        len(out) * sizes["SPAN"],
        block,
        *(out.view(dtype), table.pinned.at(address, dtype), phase, ids, len(ids), len(out)),
        *(listed or (ids, ids)),
        LISTED=listed is not None,
        BLOCK=block,
        most=setting("fill.programs"),
        num_warps=setting("fill.warps"),
        **sizes,
    )
    return out


@lru_cache
def _layout(offset: int, stride: int, width: int) -> tuple[torch.dtype, int, dict[str, int]]:
    """The words, phase and sizes of `fill_kernel`, for a table that begins at this offset in its line."""
    piece = math.gcd(16, offset, stride, width)
    line = _LINE if 2 * width > _LINE else piece  # narrow rows would leave most of their places unused
    step = math.gcd(line, stride)
    latest = line - step + offset % step  # the furthest into a line that any row begins
    sizes = {"LINE": line, "WIDTH": width, "STRIDE": stride, "SPAN": line * triton.cdiv(latest + width, line)}
    dtype, words = _PIECES[piece]
    return dtype, offset // piece, {name: size // piece for name, size in sizes.items()} | {"PIECE": words}

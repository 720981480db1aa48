"""Read a table's rows from the device, straight out of host memory."""

import torch
import triton

from ..samplers import setting
from ..stores import Table
from .kernels import fill, launch
from .memory import Pinned, allocation


def readable(table: Table) -> bool:
    rows = table.in_place()
    return rows is not None and rows.stride >= 0 and allocation(table.memory) is not None


def read(
    table: Table,
    ids: torch.Tensor,
    out: torch.Tensor,
    cached: tuple[torch.Tensor, torch.Tensor] | None = None,
) -> torch.Tensor:
    """Fill `out` with these rows and then zeros. `cached` is slots, and each id's place in them or 0."""
    rows = table.in_place()
    assert rows is not None
    if len(ids) == 0 or table.width == 0:
        return out.zero_()
    if table.pinned is None or not table.pinned.holds(rows.address):
        table.pinned = Pinned(table.memory, out.device)
    dtype = next(
        d
        for d in (torch.int32, torch.int16, torch.uint8)
        if (rows.address | rows.stride | rows.width) % d.itemsize == 0
    )
    width, stride = rows.width // dtype.itemsize, rows.stride // dtype.itemsize
    block = setting("fill.block")
    words, usable = min(triton.next_power_of_2(width), block), cached is not None and len(cached[0]) > 0
    slots, places = cached if cached and usable else (out, ids)
    arguments = out.view(dtype), slots.view(dtype), table.pinned.at(rows.address, dtype), stride, ids, places
    constants = {"CACHED": usable, "ROWS": block // words, "WORDS": words, "num_warps": setting("fill.warps")}
    launch(
        fill.fill_kernel,
        len(out),
        block // words,
        *arguments,
        len(ids),
        len(out),
        width,
        most=setting("fill.programs"),
        **constants,
    )
    return out

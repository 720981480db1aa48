"""Assemble a batch and admit its misses on a GPU. Rows move as the widest integers that divide them."""

from typing import Any

import torch
import triton
import triton.language as tl

from ..samplers import setting
from .bags import sum_dtype


@triton.jit(do_not_specialize=["count"])
def assemble_kernel(  # type: ignore[no-untyped-def]
    out_ptr, slots_ptr, staged_ptr, places_ptr, count,
    width: tl.constexpr, ROWS: tl.constexpr, WORDS: tl.constexpr,
):  # fmt: skip
    # Programs cannot conflict: each writes its own tile of `out`, which no program reads.
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    word = (tl.program_id(1) * WORDS + tl.arange(0, WORDS))[None, :]
    place = tl.load(places_ptr + row, mask=row < count, other=0).to(tl.int64)[:, None]
    hit = tl.load(slots_ptr + (place - 1) * width + word, mask=(place > 0) & (word < width), other=0)
    miss = tl.load(staged_ptr + (-1 - place) * width + word, mask=(place < 0) & (word < width), other=0)
    tl.store(out_ptr + row[:, None] * width + word, hit | miss, mask=(row[:, None] < count) & (word < width))


@triton.jit(do_not_specialize=["count"])
def admit_kernel(  # type: ignore[no-untyped-def]
    slots_ptr, staged_ptr, targets_ptr, origins_ptr, count,
    width: tl.constexpr, ROWS: tl.constexpr, WORDS: tl.constexpr,
):  # fmt: skip
    # Programs cannot conflict: the targets are distinct, and no program reads the slots.
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    word = (tl.program_id(1) * WORDS + tl.arange(0, WORDS))[None, :]
    target = tl.load(targets_ptr + row, mask=row < count, other=0).to(tl.int64)[:, None]
    origin = tl.load(origins_ptr + row, mask=row < count, other=0).to(tl.int64)[:, None]
    inside = (row[:, None] < count) & (target >= 0) & (word < width)
    values = tl.load(staged_ptr + origin * width + word, mask=inside)
    tl.store(slots_ptr + target * width + word, values, mask=inside)


@triton.jit(do_not_specialize=["count"])
def sum_kernel(  # type: ignore[no-untyped-def]
    out_ptr, slots_ptr, staged_ptr, places_ptr, indptr_ptr, indices_ptr, count,
    width: tl.constexpr, MEAN: tl.constexpr, ROWS: tl.constexpr, WORDS: tl.constexpr,
):  # fmt: skip
    # Programs cannot conflict: each writes its own tile of `out`, which no program reads.
    bag = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    word = (tl.program_id(1) * WORDS + tl.arange(0, WORDS))[None, :]
    start = tl.load(indptr_ptr + bag, mask=bag < count, other=0)
    degree = tl.load(indptr_ptr + bag + 1, mask=bag < count, other=0) - start
    total = tl.zeros((ROWS, WORDS), out_ptr.dtype.element_ty)
    turn, turns = tl.zeros((), tl.int64), tl.max(degree)
    while turn < turns:
        source = tl.load(indices_ptr + start + turn, mask=turn < degree, other=0)
        place = tl.load(places_ptr + source, mask=turn < degree, other=0).to(tl.int64)[:, None]
        hit = tl.load(slots_ptr + (place - 1) * width + word, mask=(place > 0) & (word < width), other=0)
        miss = tl.load(staged_ptr + (-1 - place) * width + word, mask=(place < 0) & (word < width), other=0)
        total += tl.where(place > 0, hit.to(total.dtype), miss.to(total.dtype))
        turn += 1
    if MEAN:  # in float64, since Triton's float32 division is approximate. Rounding twice changes nothing
        total = (total.to(tl.float64) / tl.maximum(degree, 1).to(tl.float64)[:, None]).to(total.dtype)
    tl.store(out_ptr + bag[:, None] * width + word, total, mask=(bag[:, None] < count) & (word < width))


def launch_sum(
    slots: torch.Tensor, staged: torch.Tensor, indices: list[torch.Tensor], mean: bool, dtype: torch.dtype
) -> torch.Tensor:
    """`Lane.reduce`, given the places, `indptr` and the bags' indices."""
    count, width = len(indices[1]) - 1, slots.shape[1] // dtype.itemsize
    out = slots.new_empty((count, width * sum_dtype(dtype).itemsize))
    if len(indices[2]) == 0 or out.numel() == 0:
        return out.zero_()
    tables = [out.view(sum_dtype(dtype)), _view(slots, dtype), _view(staged, dtype)]
    _tiled(sum_kernel, count, width, *tables, *indices, MEAN=mean)
    return out


def launch(kernel: Any, tables: list[torch.Tensor], indices: list[torch.Tensor]) -> None:
    """Run a kernel over tables of bytes, one row for each index."""
    count, size = len(indices[0]), tables[0].shape[1]
    if count == 0 or size == 0:
        return
    dtype = next(d for d in (torch.int32, torch.int16, torch.uint8) if size % d.itemsize == 0)
    _tiled(kernel, count, size // dtype.itemsize, *(_view(table, dtype) for table in tables), *indices)


def _view(table: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return table.view(dtype) if len(table) else table.new_empty(1, dtype=dtype)


def _tiled(kernel: Any, count: int, width: int, *tensors: torch.Tensor, **constants: Any) -> None:
    words = min(triton.next_power_of_2(width), setting("assemble.block"))
    rows = setting("assemble.block") // words
    grid = (triton.cdiv(count, rows), triton.cdiv(width, words))
    kernel[grid](
        *tensors, count, width, ROWS=rows, WORDS=words, num_warps=setting("assemble.warps"), **constants
    )

"""Assemble a batch and admit its misses on a GPU. Rows move as the widest integers that divide them."""

from typing import Any

import torch
import triton
import triton.language as tl

TILE = 2048  # words for each program


@triton.jit(do_not_specialize=["count"])
def assemble_kernel(  # type: ignore[no-untyped-def]
    out_ptr, slots_ptr, staged_ptr, places_ptr, count, width, ROWS: tl.constexpr, WORDS: tl.constexpr
):
    # Programs cannot conflict: each writes its own tile of `out`, which no program reads.
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    word = (tl.program_id(1) * WORDS + tl.arange(0, WORDS))[None, :]
    place = tl.load(places_ptr + row, mask=row < count, other=0).to(tl.int64)[:, None]
    hit = tl.load(slots_ptr + (place - 1) * width + word, mask=(place > 0) & (word < width), other=0)
    miss = tl.load(staged_ptr + (-1 - place) * width + word, mask=(place < 0) & (word < width), other=0)
    tl.store(out_ptr + row[:, None] * width + word, hit | miss, mask=(row[:, None] < count) & (word < width))


@triton.jit(do_not_specialize=["count"])
def admit_kernel(  # type: ignore[no-untyped-def]
    slots_ptr, staged_ptr, targets_ptr, origins_ptr, count, width, ROWS: tl.constexpr, WORDS: tl.constexpr
):
    # Programs cannot conflict: the targets are distinct, and no program reads the slots.
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    word = (tl.program_id(1) * WORDS + tl.arange(0, WORDS))[None, :]
    target = tl.load(targets_ptr + row, mask=row < count, other=0).to(tl.int64)[:, None]
    origin = tl.load(origins_ptr + row, mask=row < count, other=0).to(tl.int64)[:, None]
    inside = (row[:, None] < count) & (word < width)
    values = tl.load(staged_ptr + origin * width + word, mask=inside)
    tl.store(slots_ptr + target * width + word, values, mask=inside)


def launch(kernel: Any, tables: list[torch.Tensor], indices: list[torch.Tensor]) -> None:
    """Run a kernel over tables of bytes, one row for each index."""
    count, size = len(indices[0]), tables[0].shape[1]
    if count == 0 or size == 0:
        return
    dtype = next(d for d in (torch.int32, torch.int16, torch.uint8) if size % d.itemsize == 0)
    width = size // dtype.itemsize
    words = min(triton.next_power_of_2(width), TILE)
    rows = TILE // words
    views = [table.view(dtype) if len(table) else table.new_empty(1, dtype=dtype) for table in tables]
    grid = (triton.cdiv(count, rows), triton.cdiv(width, words))
    kernel[grid](*views, *indices, count, width, ROWS=rows, WORDS=words)

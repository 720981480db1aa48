"""Copy rows in host memory. Rows are bytes at addresses, so one compiled loop serves every dtype."""

from typing import NamedTuple

import numpy as np

from ..samplers import copy_bytes, fence, helper, kernel, prefetch_address, stream_16_bytes, tuned

LINE = 64
LINES_PER_ROW = 16  # the hardware's own prefetcher follows longer rows

_lines_ahead = tuned("gather.prefetch")
_stream_from = tuned("gather.stream_from")  # a smaller output is better left in the CPU's cache


class Rows(NamedTuple):
    """Row `i` is the `width` bytes at `address + i * stride`."""

    address: int
    stride: int
    width: int


@helper
def rows_ahead(width: int) -> int:
    return _lines_ahead() // min(width // LINE + 1, LINES_PER_ROW)


@helper
def prefetch_row(address: int, width: int) -> None:
    for offset in range(0, min(width, LINES_PER_ROW * LINE), LINE):
        prefetch_address(address + offset)
    prefetch_address(address + width - 1)


@helper
def streams(out: Rows, count: int) -> bool:
    """Whether to write past the CPU's cache, which saves reading the lines that are overwritten."""
    return count * out.width >= _stream_from() and (out.address | out.width) % 16 == 0


@helper
def copy_row(target: int, source: int, width: int, stream: bool) -> None:
    if stream:
        for offset in range(0, width, 16):
            stream_16_bytes(target + offset, source + offset)
    elif width == 8:
        copy_bytes(target, source, 8)  # a constant size is one move instead of a call
    elif width == 4:
        copy_bytes(target, source, 4)
    else:
        copy_bytes(target, source, width)


@kernel
def gather_kernel(out: Rows, table: Rows, ids: np.ndarray, runs: np.ndarray) -> None:
    """`out[i] = table[ids[i]]`. A row of the table is in pieces of `table.width` at the offsets `runs`."""
    last, ahead = len(ids) - 1, rows_ahead(out.width)
    stream = streams(out, len(ids)) and table.width % 16 == 0
    for i in range(len(ids)):
        prefetch_row(table.address + ids[min(i + ahead, last)] * table.stride, table.width)
        target, source = out.address + i * out.stride, table.address + ids[i] * table.stride
        for run in range(len(runs)):
            copy_row(target + run * table.width, source + runs[run], table.width, stream)
    fence()

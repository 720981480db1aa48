"""Read rows from a file. The system is told of reads long before they are made, so they run together."""

import mmap
from typing import NamedTuple

import numpy as np
from numba import types

from ..samplers import copy_bytes, helper, kernel
from ..stores import Rows

LONGEST_READ = 128 << 10  # Linux starts no more than this for one piece of advice
_PAGE, _WILL_NEED = mmap.PAGESIZE, 3

_pread = types.ExternalFunction("pread", types.int64(types.int32, types.int64, types.int64, types.int64))
_advise = types.ExternalFunction("posix_madvise", types.int32(types.int64, types.int64, types.int32))


class File(NamedTuple):
    """`mapping` is the address of the file's first byte. It is only advised on: a read there could crash."""

    descriptor: int
    mapping: int
    depth: int  # reads in flight


@helper
def _span(table: Rows, ids: np.ndarray, first: int) -> tuple[int, int, int]:
    """One read from `ids[first]` on, which skips no whole page: its end in `ids`, and its bytes."""
    start = table.address + ids[first] * table.stride
    end, stop = first + 1, start + table.width
    while end < len(ids):
        at = table.address + ids[end] * table.stride
        if at // _PAGE > (stop - 1) // _PAGE + 1 or at + table.width - start > LONGEST_READ - _PAGE:
            break
        end, stop = end + 1, at + table.width
    return end, start, stop


@kernel
def read_kernel(
    file: File, table: Rows, ids: np.ndarray, out: Rows, places: np.ndarray, scratch: np.ndarray
) -> int:
    """`out[places[i]] = table[ids[i]]`, for sorted ids and offsets in the file. Returns the rows read."""
    done = advised = flying = 0
    while done < len(ids):
        while advised < len(ids) and flying < file.depth:
            advised, start, stop = _span(table, ids, advised)
            _advise(file.mapping + start - start % _PAGE, stop - start + start % _PAGE, _WILL_NEED)
            flying += 1
        end, start, stop = _span(table, ids, done)
        alone, buffer = end == done + 1, np.int64(scratch.ctypes.data)
        target = out.address + places[done] * out.stride if alone else buffer
        if _pread(file.descriptor, target, stop - start, start) != stop - start:
            break
        for i in range(done + alone, end):
            row = buffer + (ids[i] - ids[done]) * table.stride
            copy_bytes(out.address + places[i] * out.stride, row, table.width)
        done, flying = end, flying - 1
    return done

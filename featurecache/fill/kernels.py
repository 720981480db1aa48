"""Assemble a batch and admit its misses, where the device is the CPU."""

import numpy as np

from ..samplers import fence, helper, kernel, select
from ..stores.kernels import Rows, copy_row, prefetch_row, rows_ahead, streams


@helper
def locate(slots: Rows, staged: Rows, zeros: int, place: int) -> int:
    slot, stage = slots.address + (place - 1) * slots.stride, staged.address + ~place * staged.stride
    return select(place > 0, slot, select(place < 0, stage, zeros))


@kernel
def assemble_kernel(out: Rows, slots: Rows, staged: Rows, zeros: np.ndarray, places: np.ndarray) -> None:
    """See `Lane.assemble`. `zeros` is one row of them."""
    last, ahead, stream = len(places) - 1, rows_ahead(out.width), streams(out, len(places))
    blank = zeros.ctypes.data
    for i in range(len(places)):
        prefetch_row(locate(slots, staged, blank, places[min(i + ahead, last)]), out.width)
        copy_row(out.address + i * out.stride, locate(slots, staged, blank, places[i]), out.width, stream)
    fence()


@kernel
def admit_kernel(slots: Rows, staged: Rows, targets: np.ndarray, origins: np.ndarray) -> None:
    """See `Lane.admit`."""
    last, ahead = len(targets) - 1, rows_ahead(slots.width)
    for i in range(len(targets)):
        prefetch_row(slots.address + targets[min(i + ahead, last)] * slots.stride, slots.width)
        prefetch_row(staged.address + origins[min(i + ahead, last)] * staged.stride, slots.width)
        target = slots.address + targets[i] * slots.stride
        if targets[i] >= 0:
            copy_row(target, staged.address + origins[i] * staged.stride, slots.width, False)

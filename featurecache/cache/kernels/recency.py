"""Exact least-recently-used order, at an amortised constant cost for each use.

Every use appends its slot to a log. Only a slot's latest entry counts, so the oldest slot is the first
entry that is still its slot's latest. Unlike a linked list, the log can be prefetched.
"""

from typing import NamedTuple

import numpy as np

from ...samplers import helper, kernel, prefetch
from .directory import AHEAD, Moves

HEAD, TAIL, USED = range(3)


class Recency(NamedTuple):
    """`log[ends[HEAD]:ends[TAIL]]` holds slots, and `latest[slot]` is a position in it."""

    log: np.ndarray
    latest: np.ndarray
    ends: np.ndarray


def new_recency(capacity: int) -> Recency:
    return Recency(np.zeros(4 * capacity + 1, np.int32), np.zeros(capacity, np.int64), np.zeros(3, np.int64))


@kernel
def _compact(order: Recency) -> None:
    log, latest, ends = order
    kept = 0
    for at in range(ends[HEAD], ends[TAIL]):
        prefetch(latest, log[min(at + AHEAD, len(log) - 1)])
        slot = log[at]
        if latest[slot] == at:
            log[kept], latest[slot] = slot, kept
            kept += 1
    ends[HEAD], ends[TAIL] = 0, kept


@helper
def touch(order: Recency, slot: int) -> None:
    """Make a slot the most recently used."""
    if order.ends[TAIL] == len(order.log):
        _compact(order)
    at = order.ends[TAIL]
    order.log[at], order.latest[slot] = slot, at
    order.ends[TAIL] = at + 1


@helper
def claim(order: Recency) -> int:
    """Touch and return a slot that was never used, or else the least recently used one."""
    log, latest, ends = order
    slot = ends[USED]
    if slot < len(latest):
        ends[USED] += 1
    else:
        at = ends[HEAD] - 1
        while True:
            at += 1
            prefetch(latest, log[min(at + AHEAD, len(log) - 1)])
            if latest[log[at]] == at:
                break
        slot, ends[HEAD] = log[at], at + 1
    touch(order, slot)
    return slot


@kernel
def touch_kernel(order: Recency, places: np.ndarray) -> None:
    """Touch every hit, in order."""
    last = len(places) - 1
    for i in range(len(places)):
        prefetch(order.latest, max(places[min(i + AHEAD, last)] - 1, 0))
        if places[i] > 0:
            touch(order, places[i] - 1)


@kernel
def oldest_kernel(order: Recency, misses: int, moves: Moves) -> int:
    """Admit the last misses that fit, in place of the oldest rows. Returns their number."""
    count = min(misses, len(order.latest))
    for i in range(count):
        moves.targets[i] = claim(order)
        moves.origins[i] = misses - count + i
    return count

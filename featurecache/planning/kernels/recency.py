"""Exact least-recently-used order, at an amortised constant cost for each use.

Every use appends its slot to a log. Only a slot's latest entry counts, so the oldest slot is the first
entry that is still its slot's latest. Unlike a linked list, the log can be prefetched.
"""

from typing import NamedTuple

import numpy as np

from ...samplers import helper, kernel, prefetch
from .directory import Moves, distance

HEAD, TAIL, USED = range(3)


class Recency(NamedTuple):
    """`log[ends[HEAD]:ends[TAIL]]` holds places, and `latest[place]` is a position in it.

    `latest[0]` takes the writes of misses, so that no loop has to branch on a hit.
    """

    log: np.ndarray
    latest: np.ndarray
    ends: np.ndarray


def new_recency(capacity: int) -> Recency:
    log = np.zeros(min(4 * capacity + 1024, 2**32 - 1), np.int32)
    return Recency(log, np.zeros(capacity + 1, np.uint32), np.zeros(3, np.int64))


@helper
def _pop(order: Recency, count: int, out: np.ndarray) -> None:
    """Take the `count` oldest places off the log."""
    log, latest, ends = order
    at, found = ends[HEAD], 0
    while found < count:
        prefetch(latest, log[np.uint64(min(at + distance(), len(log) - 1))])
        place = out[np.uint64(found)] = log[np.uint64(at)]
        found += latest[np.uint64(place)] == at
        at += 1
    ends[HEAD] = at


@helper
def _push(order: Recency, places: np.ndarray) -> None:
    log, latest, ends = order
    at, last = ends[TAIL], len(places) - 1
    for i in range(len(places)):
        prefetch(latest, max(places[np.uint64(min(i + distance(), last))], 0))
        place = log[np.uint64(at)] = max(places[i], 0)
        latest[np.uint64(place)] = at
        at += place > 0
    ends[TAIL] = at


@kernel
def _compact(order: Recency, live: int) -> None:
    _pop(order, live, order.log)
    order.ends[HEAD] = order.ends[TAIL] = 0
    _push(order, order.log[:live])


@helper
def touch(order: Recency, places: np.ndarray) -> None:
    """Make each slot among these places the most recently used, in order."""
    room = len(order.log) - len(order.latest)
    for first in range(0, len(places), room):
        part = places[first : first + room]
        if order.ends[TAIL] + len(part) > len(order.log):
            _compact(order, order.ends[USED])
        _push(order, part)


@helper
def claim(order: Recency, out: np.ndarray) -> None:
    """Fill `out` with the places of unused slots and then of the oldest ones, and touch them."""
    used = order.ends[USED]
    if order.ends[TAIL] + len(out) > len(order.log):
        _compact(order, used)
    unused = min(len(order.latest) - 1 - used, len(out))
    for i in range(unused):
        out[i] = used + i + 1
    order.ends[USED] += unused
    _pop(order, len(out) - unused, out[unused:])
    _push(order, out)


@kernel
def touch_kernel(order: Recency, places: np.ndarray) -> None:
    touch(order, places)


@kernel
def oldest_kernel(order: Recency, misses: int, moves: Moves) -> int:
    """Admit the last misses that fit, in place of the oldest rows. Returns their number."""
    count = min(misses, len(order.latest) - 1)
    claim(order, moves.targets[:count])
    for i in range(count):
        moves.targets[i] -= 1
        moves.origins[i] = misses - count + i
    return count

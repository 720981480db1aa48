"""An index from any int64 key to its slot: open addressing, Fibonacci hashing, at most half full."""

from typing import NamedTuple

import numpy as np

from ...samplers import helper, kernel, prefetch, tuned
from .directory import Moves
from .recency import HEAD, USED, Recency, claim, touch

distance = tuned("keyed.prefetch")
_FIBONACCI = np.uint64(0x9E3779B97F4A7C15)


class Index(NamedTuple):
    """Cell `c` holds the key `cells[2 * c]` and its place `cells[2 * c + 1]`; place 0 is an empty cell."""

    cells: np.ndarray
    owners: np.ndarray
    writers: np.ndarray  # scratch: the last position in a `replace` that wrote each slot
    shift: int


def new_index(capacity: int) -> Index:
    bits = max(2 * capacity - 1, 1).bit_length()
    owners, writers = np.zeros((2, capacity), np.int64)
    return Index(np.zeros(2 << bits, np.int64), owners, writers, 64 - bits)


@helper
def _home(index: Index, key: int) -> int:
    return 2 * np.int64((np.uint64(key) * _FIBONACCI) >> np.uint64(index.shift))  # type: ignore[return-value]


@helper
def _find(index: Index, key: int) -> int:
    """The offset of the key's cell, or of the empty cell where it would go."""
    at = _home(index, key)
    while index.cells[at + 1] != 0 and index.cells[at] != key:
        at = (at + 2) & (len(index.cells) - 1)
    return at


@helper
def _remove(index: Index, key: int) -> None:
    """Close the gap by moving later keys back, so that no tombstones build up."""
    cells, mask = index.cells, len(index.cells) - 1
    gap = _find(index, key)
    at = (gap + 2) & mask
    while cells[at + 1] != 0:
        if (at - _home(index, cells[at])) & mask >= (at - gap) & mask:
            cells[gap], cells[gap + 1] = cells[at], cells[at + 1]
            gap = at
        at = (at + 2) & mask
    cells[gap + 1] = 0


@helper
def _prefetch_victims(index: Index, order: Recency, warmed: int) -> int:
    """For the log's oldest entries from `warmed` on. A victim's key must arrive before its cell is known."""
    log, head = order.log, order.ends[HEAD]
    end = min(head + distance(), len(log) - distance())
    for at in range(max(warmed, head), end):
        prefetch(index.owners, log[at + distance()] - 1)
        prefetch(index.writers, log[at] - 1)
        prefetch(index.cells, _home(index, index.owners[max(log[at] - 1, 0)]))
    return end


@kernel
def find_kernel(index: Index, keys: np.ndarray, places: np.ndarray) -> None:
    last = len(keys) - 1
    for i in range(len(keys)):
        prefetch(index.cells, _home(index, keys[min(i + distance(), last)]))
        places[i] = index.cells[_find(index, keys[i]) + 1]


@kernel
def insert_kernel(index: Index, order: Recency, keys: np.ndarray, moves: Moves) -> int:
    """Insert the keys one after another, and list the writes that last. Returns their number."""
    last, warmed = len(keys) - 1, 0
    for i in range(len(keys)):
        prefetch(index.cells, _home(index, keys[min(i + distance(), last)]))
        warmed = _prefetch_victims(index, order, warmed)
        place = moves.targets[i : i + 1]
        place[0] = index.cells[_find(index, keys[i]) + 1]
        if place[0] > 0:
            touch(order, place)
        else:
            full = order.ends[USED] == len(index.owners)
            claim(order, place)
            if full:
                _remove(index, index.owners[place[0] - 1])
            at = _find(index, keys[i])
            index.cells[at], index.cells[at + 1], index.owners[place[0] - 1] = keys[i], place[0], keys[i]
        index.writers[place[0] - 1] = i
    count = 0
    for i in range(len(keys)):
        slot = moves.targets[i] - 1
        moves.targets[count], moves.origins[count] = slot, i
        count += index.writers[slot] == i
    return count

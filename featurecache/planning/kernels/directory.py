"""Which node is in which slot.

A *place* says where a row is: `p > 0` is slot `p - 1`, `p < 0` is row `~p` of this batch's staged misses,
and 0 is nowhere.
"""

from typing import NamedTuple

import numpy as np

from ...samplers import kernel, prefetch, select, tuned

distance = tuned("plan.prefetch")


class Directory(NamedTuple):
    """`places[node]` is a node's place, and `owners[slot]` the node in a slot, or -1."""

    places: np.ndarray
    owners: np.ndarray


class Moves(NamedTuple):
    """Admissions: slot `targets[i]` takes staged row `origins[i]`. The targets are distinct."""

    targets: np.ndarray
    origins: np.ndarray


@kernel
def look_up_kernel(directory: Directory, ids: np.ndarray, places: np.ndarray, missed: np.ndarray) -> int:
    """Find each id's place and list the distinct misses, which stay staged until `commit_kernel`."""
    last, count = len(ids) - 1, 0
    for i in range(len(ids)):
        prefetch(directory.places, ids[np.uint64(min(i + distance(), last))])
        node = ids[i]
        place = directory.places[np.uint64(node)]
        new = place == 0
        places[i] = directory.places[np.uint64(node)] = select(new, ~count, place)
        missed[np.uint64(count)] = node
        count += new
    return count


@kernel
def commit_kernel(directory: Directory, missed: np.ndarray, moves: Moves) -> None:
    """Evict the targets' owners, admit the chosen misses, and forget the others."""
    places, owners = directory
    last = len(missed) - 1
    for i in range(len(missed)):
        prefetch(places, missed[np.uint64(min(i + distance(), last))])
        places[np.uint64(missed[i])] = 0
    last = len(moves.targets) - 1
    for i in range(len(moves.targets)):
        soon = min(i + distance(), last)
        prefetch(owners, moves.targets[min(i + 2 * distance(), last)])
        prefetch(places, owners[moves.targets[soon]])
        prefetch(places, missed[moves.origins[soon]])
        slot, node = moves.targets[i], missed[moves.origins[i]]
        if owners[slot] >= 0:
            places[owners[slot]] = 0
        owners[slot] = node
        places[node] = slot + 1

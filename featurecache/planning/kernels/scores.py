"""Keep the rows with the highest one-byte scores, using histograms instead of a sort or a heap."""

from typing import NamedTuple

import numpy as np

from ...samplers import helper, kernel, prefetch
from .directory import Moves, distance

WINDOW = 8  # batches of lookahead: one bit each
MOST_USES = 254 - WINDOW  # 0 is a free slot, and the top scores are for rows that the window needs


class Demand(NamedTuple):
    """A node's score is the larger of `1 + uses[node]` and `urgency[needs[node]]`."""

    uses: np.ndarray
    needs: np.ndarray
    urgency: np.ndarray


class Contest(NamedTuple):
    """Scratch for one choice: scores for the slots under the hand and for the misses, and 4 x 256 zeros."""

    slots: np.ndarray
    misses: np.ndarray
    counts: np.ndarray


@kernel
def count_kernel(uses: np.ndarray, ids: np.ndarray) -> None:
    last = len(ids) - 1
    for i in range(len(ids)):
        prefetch(uses, ids[np.uint64(min(i + distance(), last))])
        uses[np.uint64(ids[i])] = min(uses[np.uint64(ids[i])] + 1, MOST_USES)


@kernel
def mark_kernel(needs: np.ndarray, ids: np.ndarray, keep: int, add: int) -> None:
    last = len(ids) - 1
    for i in range(len(ids)):
        prefetch(needs, ids[np.uint64(min(i + distance(), last))])
        needs[np.uint64(ids[i])] = needs[np.uint64(ids[i])] & keep | add


@helper
def _score(demand: Demand, nodes: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> None:
    last = len(nodes) - 1
    for i in range(len(nodes)):
        soon = nodes[np.uint64(min(i + distance(), last))]
        prefetch(demand.uses, soon)
        prefetch(demand.needs, soon)
        node, score = np.uint64(nodes[i]), 0
        if nodes[i] >= 0:
            score = max(demand.uses[node] + 1, demand.urgency[demand.needs[node]])
        scores[i] = score
        counts[np.uint64(score)] += 1


@helper
def _list(scores: np.ndarray, quota: np.ndarray, count: int, out: np.ndarray) -> None:
    """The positions of the first `quota[s]` items of each score `s`; there are `count` in all."""
    found = at = 0
    while found < count:
        out[np.uint64(found)] = at
        score = scores[np.uint64(at)]
        found += quota[score] > 0
        quota[score] -= 1
        at += 1


@kernel
def lowest_kernel(
    demand: Demand, owners: np.ndarray, missed: np.ndarray, contest: Contest, moves: Moves
) -> int:
    """Swap the lowest of these owners for the highest misses while that gains. Returns the swaps' number."""
    held, offered = contest.counts[0], contest.counts[1]
    _score(demand, owners, contest.slots, held)
    _score(demand, missed, contest.misses, offered)
    evict, admit = contest.counts[2], contest.counts[3]
    low, high, count = 0, 255, 0
    while low < high:
        swaps = min(held[low] - evict[low], offered[high] - admit[high])
        evict[low] += swaps
        admit[high] += swaps
        count += swaps
        if evict[low] == held[low]:
            low += 1
        else:
            high -= 1
    _list(contest.slots, evict, count, moves.targets)
    _list(contest.misses, admit, count, moves.origins)
    return count

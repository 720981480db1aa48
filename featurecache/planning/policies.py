"""Which rows to keep. A planner turns each batch's ids into hits, misses and admissions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..samplers import BufferPool
from .kernels.directory import Directory, Moves, commit_kernel, look_up_kernel
from .kernels.recency import new_recency, oldest_kernel, touch_kernel
from .kernels.scores import WINDOW, Contest, Demand, count_kernel, lowest_kernel, mark_kernel

POLICIES = {"lru": 0, "frequency": 0, "lookahead": WINDOW}  # with the batches that each looks ahead

_SCAN = 3  # slots that the hand passes for each miss
_LEAST_SCAN = 256
_AGE_AFTER = 192  # batches

# `_URGENCY[phase][needs]` scores the soonest batch in `needs`, when the next batch has bit `phase`.
_URGENCY = np.array(
    [
        [
            next((255 - d for d in range(WINDOW) if needs >> (phase + d) % WINDOW & 1), 0)
            for needs in range(256)
        ]
        for phase in range(WINDOW)
    ],
    np.uint8,
)


def check_policy(policy: str) -> str:
    if policy not in POLICIES:
        raise ValueError(f"policy is {policy!r}, but must be one of {list(POLICIES)}")
    return policy


class Plan(NamedTuple):
    """Assemble the batch from `places` with the `missed` rows staged, and only then make the `moves`."""

    places: np.ndarray
    missed: np.ndarray
    moves: Moves


class Outlook:
    """What one pass will ask for next: for each node, a bit for each batch in the window.

    It belongs to the pass, because passes that share a cache have different futures.
    """

    def __init__(self, needs: Any, mark: Callable[..., None] = mark_kernel) -> None:
        self.needs, self._mark = needs, mark  # a zero byte for each node, and the kernel that can write it
        self._planned = 0
        self._seen = 0

    def advance(self, batches: Sequence[np.ndarray]) -> tuple[Sequence[np.ndarray], np.ndarray]:
        """Slide the window past `batches[0]`. Returns the batches not seen before, and the urgencies."""
        now, known = self._planned, self._seen - self._planned
        if known:
            self._mark(self.needs, batches[0], ~(1 << now % WINDOW), 0)
        for ahead in range(max(known, 1), len(batches)):
            self._mark(self.needs, batches[ahead], -1, 1 << (now + ahead) % WINDOW)
        self._planned, self._seen = now + 1, now + len(batches)
        return batches[known:], _URGENCY[(now + 1) % WINDOW]


class Uses:
    """How often each node was asked for, in a byte. Halving lets the counts follow a change of seeds."""

    def __init__(self, counts: Any, count: Callable[..., None]) -> None:
        self.counts, self._count = counts, count
        self._batches = self._queries = 0

    def add(self, ids: Any) -> None:
        self._count(self.counts, ids)
        self._batches += 1
        self._queries += len(ids)
        if self._batches >= _AGE_AFTER and self._queries >= 4 * len(self.counts):  # halving visits every node
            self.counts >>= 1
            self._batches, self._queries = _AGE_AFTER // 2, 2 * len(self.counts)


def worth_rereading(held: int, expected: int) -> bool:
    """Whether a pass of about `expected` queries reads the cached rows again, rather than starting empty."""
    return held <= 4 * expected


def under_hand(hand: int, scan: int, capacity: int) -> tuple[slice, int]:
    """The slots that a clock hand passes next, and where it then rests."""
    start = max(min(hand, capacity - scan), 0)
    return slice(start, start + scan), min(start + scan, capacity) % max(capacity, 1)


class Planner:
    """The directory of one node type's slots. Subclasses choose the admissions."""

    def __init__(self, num_nodes: int, capacity: int) -> None:
        self.directory = Directory(np.zeros(num_nodes, np.int32), np.full(capacity, -1, np.int64))
        self._pool = BufferPool(spare=12)

    def plan(
        self,
        batches: Sequence[np.ndarray],
        outlook: Outlook,
        size: int,
        part: np.ndarray | None = None,
        near: range = range(0),
    ) -> Plan:
        """Plan `batches[0]`, or a part of it, padded to `size` rows, given the batches that follow it.

        The `near` nodes are as cheap to read as a slot, and never get one.
        """
        ids, empty = batches[0] if part is None else part, self._pool.empty
        places, missed = empty(size, np.int32), empty(len(ids))
        places[len(ids) :] = 0
        missed = missed[: look_up_kernel(self.directory, ids, places, missed)]
        moves = Moves(empty(len(ids), np.int32), empty(len(ids), np.int32))
        far: Any = np.flatnonzero((missed < near.start) | (missed >= near.stop)) if near else slice(None)
        count = self._choose(Plan(places, missed[far], moves), batches, outlook)
        moves = Moves(moves.targets[:count], moves.origins[:count])
        if near:
            moves.origins[:] = far[moves.origins]
        commit_kernel(self.directory, missed, moves)
        return Plan(places, missed, moves)

    def held(self) -> np.ndarray:
        """The node in each slot that is in use. Slots are first used in order."""
        owners = self.directory.owners
        return owners[: np.count_nonzero(owners >= 0)].copy()

    def _choose(self, plan: Plan, batches: Sequence[np.ndarray], outlook: Outlook) -> int:
        """Write admissions to `plan.moves`, and return their number."""
        raise NotImplementedError


class RecencyPlanner(Planner):
    """`lru`: admit every miss, and evict the least recently used."""

    def __init__(self, num_nodes: int, capacity: int) -> None:
        super().__init__(num_nodes, capacity)
        self._order = new_recency(capacity)

    def _choose(self, plan: Plan, batches: Sequence[np.ndarray], outlook: Outlook) -> int:
        touch_kernel(self._order, plan.places)
        return oldest_kernel(self._order, len(plan.missed), plan.moves)


class ScorePlanner(Planner):
    """`lookahead` keeps the rows needed soonest, and then the most used. `frequency` sees no future.

    Misses compete with the slots under a clock hand, so a batch's cost does not follow the capacity.
    """

    def __init__(self, num_nodes: int, capacity: int) -> None:
        super().__init__(num_nodes, capacity)
        self._uses, self._hand = Uses(np.zeros(num_nodes, np.uint8), count_kernel), 0

    def _choose(self, plan: Plan, batches: Sequence[np.ndarray], outlook: Outlook) -> int:
        fresh, urgency = outlook.advance(batches)
        for ids in fresh:
            self._uses.add(ids)
        owners, misses = self.directory.owners, len(plan.missed)
        if misses == 0 or len(owners) == 0:
            return 0
        scan = max(_SCAN * misses, _LEAST_SCAN)
        filling = owners[self._hand] < 0  # the hand then rests on the first free slot
        if filling and misses <= len(owners) - self._hand:
            scan = misses
        passed, self._hand = under_hand(self._hand, scan, len(owners))
        under = owners[passed]
        scores = (self._pool.empty(count, np.uint8) for count in (len(under), misses))
        contest = Contest(*scores, np.zeros((4, 256), np.int64))  # type: ignore[call-arg]
        count = lowest_kernel(
            Demand(self._uses.counts, outlook.needs, urgency), under, plan.missed, contest, plan.moves
        )
        plan.moves.targets[:count] += passed.start
        return count


def new_planner(policy: str, num_nodes: int, capacity: int) -> Planner:
    return (RecencyPlanner if policy == "lru" else ScorePlanner)(num_nodes, capacity)

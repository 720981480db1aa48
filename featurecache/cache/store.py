"""The rows that loaders keep on the device."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch

from ..fill import Lane
from ..planning.policies import Outlook, Plan, Planner, new_planner, worth_rereading
from ..planning.sizing import Budget, Need, automatic, divide
from ..reduction import Reduction
from ..stores import Column, Table, Tables
from ..workers import Turn, Turns

Stage = Callable[[Table, np.ndarray], torch.Tensor]

_REREAD_BYTES = 64 << 20


class Query(NamedTuple):
    """One batch's question. Lists and dicts go by node type."""

    tables: Tables
    batches: Sequence[list[np.ndarray]]  # this batch's ids, and those of the batches that follow
    sizes: Sequence[int]  # rows to return, with padding
    outlooks: dict[int, Outlook]
    expected: int  # for the first batch of a pass, about how many rows the pass will ask for; else 0
    reductions: dict[Column, Reduction]
    part: np.ndarray | None = None  # in a lower tier, the ids that the one above has missed
    near: range = range(0)


class Answer(NamedTuple):
    """`rows()` gives bytes for each column, or `None` if an earlier failure left the slots unknown."""

    rows: Callable[[], dict[Column, torch.Tensor] | None]
    misses: dict[int, int]
    reread_bytes: int
    planning: float = 0.0  # seconds


@dataclass
class _Contents:
    """What the slots hold, and the stamps of the tables that it came from."""

    planners: dict[int, Planner]
    stamps: list[Hashable]
    broken: bool = False


class FeatureCache:
    """Slots for several tables. The tables of one node type hold the same nodes and share one directory.

    Plans are made one at a time and reach the lane in the same order, whichever pass they come from.
    Misses never land directly in slots, because most admissions take a slot that their own batch has hit.
    """

    _shared: ClassVar[WeakValueDictionary[Hashable, FeatureCache]] = WeakValueDictionary()

    def __init__(
        self, lane: Lane, tables: Tables, needs: dict[int, Need], budget: Budget, policy: str
    ) -> None:
        if budget.unit == "auto":
            budget = automatic(lane.free_bytes(), list(needs.values()))
        self.capacities = dict(zip(needs, divide(budget, list(needs.values())), strict=True))
        self.nbytes = sum(self.capacities[kind] * need.width for kind, need in needs.items())
        self.policy = policy
        self._lane, self._needs = lane, needs
        self._sources = [table.source for table in tables.values()]  # so that their ids stay theirs
        shapes = [(self.capacities[column.kind], table.width) for column, table in tables.items()]
        self._slots = lane.slots(shapes, "lower cache=")
        self._contents: _Contents | None = None
        self._lock = threading.Lock()
        self._turns = Turns()

    @staticmethod
    def identify(tables: Tables) -> Hashable:
        """Equal for tables that can use the same slots."""
        return tuple(
            (column.kind, id(table.source), table.width, table.dtype) for column, table in tables.items()
        )

    @classmethod
    def shared(
        cls, lane: Lane, tables: Tables, needs: dict[int, Need], budget: Budget, policy: str
    ) -> FeatureCache:
        """The cache that a living loader has with these tables and settings, or else a new one."""
        rows = tuple(need.rows for need in needs.values())
        key: Any = (cls, lane, cls.identify(tables), rows, budget, policy)
        return cls._shared.get(key) or cls._shared.setdefault(key, cls(lane, tables, needs, budget, policy))

    def clear(self) -> None:
        """Make the next plan start from an empty cache."""
        with self._lock:
            self._contents = None

    def fetch(self, query: Query, stage: Stage, planned: Callable[[], None]) -> Answer:
        """Plan a batch, call `planned`, gather its misses with `stage`, and queue its assembly."""
        contents: _Contents | None = None
        turn: Turn | None = None
        try:
            with self._lock:
                turn = self._turns.take()
                start = perf_counter()
                contents, reread = self._begin(query)
                plans = self._plan(contents, query)
                planning = perf_counter() - start
            planned()
            staged = [stage(table, plans[column.kind].missed) for column, table in query.tables.items()]
            turn.wait()
            rows = self._lane.run(lambda: self._apply(contents, query, reread, plans, staged, stage))
        except BaseException:
            if contents is not None:
                contents.broken = True  # its directory lists rows that never arrived
            raise
        finally:
            if turn is not None:
                turn.end()
        misses = {kind: len(plan.missed) for kind, plan in plans.items()}
        again = sum(len(reread.get(c.kind, ())) * t.width for c, t in query.tables.items() if t.writable)
        return Answer(rows, misses, again, planning)

    def _new_planner(self, num_nodes: int, capacity: int) -> Planner:
        return new_planner(self.policy, num_nodes, capacity)

    def _begin(self, query: Query) -> tuple[_Contents, dict[int, np.ndarray]]:
        """The contents to plan on, and the nodes whose slots must be read again first."""
        contents, stamps = self._contents, [table.stamp for table in query.tables.values()]
        if contents is not None and not contents.broken and contents.stamps == stamps:
            if not query.expected or not any(table.writable for table in query.tables.values()):
                return contents, {}
            # Torch does not count every write, so each pass reads the cached rows again, unless it is so
            # short that starting empty moves far fewer.
            held = {kind: planner.held() for kind, planner in contents.planners.items()}
            if worth_rereading(sum(map(len, held.values())), query.expected):
                return contents, held
        planners = {k: self._new_planner(self._needs[k].rows, n) for k, n in self.capacities.items()}
        self._contents = _Contents(planners, stamps)
        return self._contents, {}

    def _plan(self, contents: _Contents, query: Query) -> dict[int, Plan]:
        plans = {}
        try:
            for kind, planner in contents.planners.items():
                if kind not in query.outlooks:
                    query.outlooks[kind] = Outlook(np.zeros(self._needs[kind].rows, np.uint8))
                batches = [nodes[kind] for nodes in query.batches]
                plans[kind] = planner.plan(
                    batches, query.outlooks[kind], query.sizes[kind], query.part, query.near
                )
        except BaseException:
            contents.broken = True  # before the lock is released: kernels trust the directory
            raise
        return plans

    def _apply(
        self,
        contents: _Contents,
        query: Query,
        reread: dict[int, np.ndarray],
        plans: dict[int, Plan],
        staged: list[torch.Tensor],
        stage: Stage,
    ) -> dict[Column, torch.Tensor] | None:
        if contents.broken:
            return None
        lane, tables, rows = self._lane, query.tables, {}
        try:
            sent = {kind: [lane.send(a) for a in (plan.places, *plan.moves)] for kind, plan in plans.items()}
            for (column, table), slots, host in zip(tables.items(), self._slots, staged, strict=True):
                if column.kind in reread and table.writable:
                    self._reread(table, reread[column.kind], slots, stage)
                places, targets, origins = sent[column.kind]
                misses = lane.upload(host)
                if reduction := query.reductions.get(column):
                    own = np.zeros(reduction.size, np.int32)
                    own[: reduction.real] = plans[column.kind].places[: reduction.real]
                    rows[column] = lane.assemble(slots, misses, lane.send(own))
                    rows |= {
                        k: lane.reduce(slots, misses, places, b, table.dtype)
                        for k, b in reduction.bags.items()
                    }
                else:
                    rows[column] = lane.assemble(slots, misses, places)
                lane.admit(slots, misses, targets, origins)
        except BaseException:
            contents.broken = True
            raise
        return rows

    def _reread(self, table: Table, ids: np.ndarray, slots: torch.Tensor, stage: Stage) -> None:
        step = max(1, _REREAD_BYTES // max(table.width, 1))
        for first in range(0, len(ids), step):
            host = stage(table, ids[first : first + step])
            self._lane.drain()  # so that at most two pieces are staged at once
            slots[first : first + len(host)].copy_(self._lane.upload(host))

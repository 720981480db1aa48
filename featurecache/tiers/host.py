"""Gather a batch's rows on the host, through a host cache where a table is slow to read."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch

from ..cache import FeatureCache, Query
from ..fill import Lane, lane_for
from ..planning import POLICIES, Budget, Need, Outlook, check_policy
from ..samplers import Sample
from ..stats import Counts
from ..stores import Column, RowReader, Table, Tables
from ..workers import Turn, Turns, Workers


class CachedReader(RowReader):
    """A source whose node features go through a host cache."""

    near = range(0)  # rows that are in this process's memory anyway

    def __init__(self, cache: int | str | None, policy: str) -> None:
        if cache == "auto":
            raise ValueError("a host cache needs a stated size, such as cache='4GiB', or None")
        self.cache, self.policy, self.budget = cache, check_policy(policy), Budget.parse(cache)


class Visit(NamedTuple):
    """One batch's use of one host cache."""

    column: Column
    cache: FeatureCache | None
    outlooks: dict[int, Outlook]
    turn: Turn
    left: int  # the batches left in the pass, if it has not used this cache yet; else 0


class HostCaches:
    """One pass's place in the host caches. `kept` is the loader's, and keeps them from pass to pass."""

    def __init__(self, kept: dict[Column, FeatureCache | None], sizes: Sequence[int]) -> None:
        self._kept, self._sizes = kept, sizes
        self._used: dict[Column, tuple[Table, FeatureCache | None, dict[int, Outlook], Turns]] = {}

    @staticmethod
    def tiered(tables: Tables) -> Tables:
        return {
            c: t for c, t in tables.items() if isinstance(t.source, CachedReader) and c.group == "features"
        }

    @classmethod
    def lookahead(cls, tables: Tables) -> int:
        sources = (table.source for table in cls.tiered(tables).values())
        return max((POLICIES[source.policy] for source in sources if source.budget), default=0)

    def visits(self, tables: Tables, left: int) -> dict[Table, Visit]:
        """Called on the training thread, in batch order."""
        tables, visits = self.tiered(tables), {}
        for column in self._kept.keys() - tables.keys():
            del self._kept[column]
        for column, table in tables.items():
            if new := column not in self._used or self._used[column][0] is not table:
                self._kept[column] = cache = self._cache(column, table)
                self._used[column] = table, cache, {}, Turns()
            _, cache, outlooks, turns = self._used[column]
            visits[table] = Visit(column, cache, outlooks, turns.take(), left * new)
        return visits

    def _cache(self, column: Column, table: Table) -> FeatureCache | None:
        source, needs = table.source, {column.kind: Need(self._sizes[column.kind], table.width, 1)}
        lane = lane_for(torch.device("cpu"))
        return source.budget and FeatureCache.shared(
            lane, {column: table}, needs, source.budget, source.policy
        )


class Stager:
    """Gathers one batch's rows into staging tables. A table's first gather is the one that is cached."""

    def __init__(self, lane: Lane, workers: Workers, visits: dict[Table, Visit]) -> None:
        self._lane, self._workers, self._visits = lane, workers, visits
        self.samples: Sequence[Sample] = ()  # this batch's, and those that follow
        self.counts: dict[Column, Counts] = {}  # of the host tier
        self.reread_bytes = 0
        self.seconds = 0.0

    def __call__(self, table: Table, ids: np.ndarray, size: int = 0) -> torch.Tensor:
        """The rows, followed by zeros up to `size`."""
        start, rows, misses = perf_counter(), None, len(ids)
        visit = self._visits.get(table)
        if visit and visit.column not in self.counts:
            if visit.cache:
                rows, misses = self._fetch(visit, visit.cache, table, ids, max(size, len(ids)))
            self.counts[visit.column] = Counts(len(ids), misses, misses * table.width)
        rows = self._gather(table, ids, size) if rows is None else self._lane.as_staging(rows)
        self.seconds += perf_counter() - start
        return rows

    def close(self) -> None:
        """Let later batches go ahead, whatever happened to this one."""
        for visit in self._visits.values():
            visit.turn.end()
        self.samples = ()

    def _fetch(
        self, visit: Visit, cache: FeatureCache, table: Table, ids: np.ndarray, size: int
    ) -> tuple[torch.Tensor | None, int]:
        # The device's future misses are not known yet, so all that later batches need stands in for them.
        column = visit.column
        batches = [sample.nodes for sample in self.samples[: 1 + POLICIES[cache.policy]]]
        sizes, expected = [size] * len(batches[0]), visit.left * len(batches[0][column.kind])
        query = Query({column: table}, batches, sizes, visit.outlooks, expected, {}, ids, table.source.near)
        visit.turn.wait()
        answer = cache.fetch(query, self._gather, visit.turn.end)
        self.reread_bytes += answer.reread_bytes
        rows = answer.rows()
        return (rows[column], answer.misses[column.kind]) if rows else (None, len(ids))

    def _gather(self, table: Table, ids: np.ndarray, size: int = 0) -> torch.Tensor:
        host = self._lane.staging(max(size, len(ids)), table.width)
        rows = host.numpy()
        if not (self._workers.borrowing and table.read_on_all_cores(ids, host[: len(ids)])):
            self._workers.split(lambda part: table.read(ids[part], rows[part]), len(ids), table.width)
        rows[len(ids) :] = 0
        return host

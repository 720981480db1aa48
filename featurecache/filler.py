"""Fill the batches of one pass in the background, and hand them over fresh."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch

from .buckets import Buckets, Shape
from .cache import Answer, FeatureCache, Query
from .fill import Lane, sum_dtype
from .packing import Packer, Sender
from .planning import POLICIES, Outlook
from .reduction import Reduction, reduce_in_torch, reduce_on_host, reductions
from .samplers import Sample
from .stats import Counts, Feature
from .stores import Column, Table, Tables
from .tiers import HostCaches, Stager, Visit
from .workers import Turn, Turns, Workers

_UNCACHED = Answer(dict, {}, 0)


class Filled(NamedTuple):
    """A batch on its way, with rows from `tables`. `collect` ends the work that the lane was given."""

    real: Sample
    padded: Sample
    tables: Tables
    collect: Callable[[], tuple[Any, list[torch.Tensor], dict[Column, torch.Tensor]]]
    misses: dict[int, int]
    reread_bytes: int
    below: dict[Column, Counts]  # in the host's tier
    seconds: tuple[float, float, float]  # planning, reading, and the rest


class Filler:
    """Pads each sample, fetches its rows, and queues the result on the lane."""

    _sender = Sender

    def __init__(
        self,
        packer: Packer,
        lane: Lane,
        workers: Workers,
        buckets: Buckets | None,
        hosts: HostCaches,
        batches: int,
    ) -> None:
        self._packer, self._graph, self._lane = packer, packer.graph, lane
        self._workers, self._buckets, self._hosts = workers, buckets, hosts
        self._left = batches
        self._order = Turns()
        self._outlooks: dict[int, Outlook] = {}
        self._cache: FeatureCache | None = None

    @staticmethod
    def cacheable(column: Column, table: Table) -> bool:
        """Whether a table goes through the cache."""
        return column.group == "features" and table.on_host

    def prepared(self, tables: Tables) -> Tables:
        """Called before `cacheable` is asked about these tables, which may be new."""
        return tables

    def announce(self, sample: Sample) -> None:
        """Called by the thread that made a sample, if there is a cache."""

    def submit(
        self, window: Sequence[Future[Sample]], tables: Tables, cache: FeatureCache | None
    ) -> Future[Filled]:
        """Start filling the first sample of a window. Called on the training thread, in batch order."""
        left = self._left if cache is not self._cache else 0  # a cache is told when a pass begins to use it
        visits = self._hosts.visits(tables, self._left)
        self._cache, self._left = cache, self._left - 1
        ahead = max(POLICIES[cache.policy] if cache else 0, HostCaches.lookahead(tables) if visits else 0)
        work = partial(
            self._fill,
            window[: 1 + ahead],
            tables,
            cache,
            self._stager(visits),
            left,
            self._lane.checkpoint(),
        )
        return self._workers.filling.submit(work, self._order.take())

    def hand_over(self, filled: Filled, tables: Tables) -> tuple[Any, dict[Feature, Counts]]:
        """Finish a batch from the tables as they are now, and count each feature's rows."""
        batch, tensors, fetched = filled.collect()
        names = self._graph.node_types
        counts = {Feature("host", names[c.kind], c.name): count for c, count in filled.below.items()}
        values, reduced = {}, self._reductions(tables, filled.real, filled.padded.counts)
        for column, table in self._packer.columns(tables, filled.real).items():
            ids, size = self._packer.rows(column, filled.real, filled.padded)
            fresh, reduction = filled.tables.get(column) is table and column in fetched, reduced.get(column)
            if table.on_host:
                if not fresh:
                    fetched |= self._read(self._stager({}), column, table, ids, size, reduction)()
                for key in (column, *(reduction.bags if reduction else ())):
                    tensors.append(fetched[key])
                    values[key] = table.values(
                        fetched[key], table.dtype if key == column else sum_dtype(table.dtype)
                    )
            else:
                tensors += [ids] if isinstance(ids, torch.Tensor) else []
                rows = table.select(ids, size, self._lane.device if self._packer.moves else None)
                values |= reduce_in_torch(column, rows, reduction) if reduction else {column: rows}
            if column.group == "features":
                crossed = len(ids) if table.on_host or table.source.device != values[column].device else 0
                misses = filled.misses.get(column.kind, crossed) if fresh else crossed
                counts[Feature("device", names[column.kind], column.name)] = Counts(
                    len(ids), misses, misses * table.width
                )
        self._lane.lend(tensors)
        return self._packer.finish(batch, values), counts

    def _fill(
        self,
        window: Sequence[Future[Sample]],
        tables: Tables,
        cache: FeatureCache | None,
        stage: Stager,
        left: int,
        step_done: Callable[[], None],
        turn: Turn,
    ) -> Filled:
        cached, answer = {c: t for c, t in tables.items() if cache and self.cacheable(c, t)}, _UNCACHED
        try:
            step_done()  # or a training loop that never synchronises would let batches pile up on the device
            stage.samples = [future.result() for future in window]
            real = stage.samples[0]
            turn.wait()  # buckets and plans go in batch order
            start, shape = perf_counter(), self._buckets.choose(real) if self._buckets else None
            reduced = self._reductions(tables, real, (shape or real).counts)
            if cache:
                batches = [
                    sample.sent or sample.nodes for sample in stage.samples[: 1 + POLICIES[cache.policy]]
                ]
                sizes, expected = (shape or real).counts[-1], left * sum(real.counts[-1])
                answer = cache.fetch(
                    Query(cached, batches, sizes, self._outlooks, expected, reduced), stage, turn.end
                )
            turn.end()
            padded = self._pad(real, shape)
            tables, send = self._packer.columns(tables, real), self._sender(self._lane)
            plain = [
                self._read(
                    stage, column, table, *self._packer.rows(column, real, padded), reduced.get(column)
                )
                for column, table in tables.items()
                if table.on_host and column not in cached
            ]
        finally:
            turn.end()
            stage.close()
        structure = self._lane.run(partial(self._packer.structure, send, real, padded))

        def collect() -> tuple[Any, list[torch.Tensor], dict[Column, torch.Tensor]]:
            rows = answer.rows() or {}
            for result in plain:
                rows |= result()
            return structure(), send.tensors, rows

        seconds = answer.planning, stage.seconds, perf_counter() - start - answer.planning - stage.seconds
        reread = answer.reread_bytes + stage.reread_bytes
        return Filled(real, padded, tables, collect, answer.misses, reread, stage.counts, seconds)

    def _stager(self, visits: dict[Table, Visit]) -> Stager:
        return Stager(self._lane, self._workers, visits)

    def _pad(self, real: Sample, shape: Shape | None) -> Sample:
        return self._packer.pad(real, shape, self._workers.pool)

    def _reductions(self, tables: Tables, real: Sample, counts: list[list[int]]) -> dict[Column, Reduction]:
        return reductions(self._graph, self._packer.aggregate, tables, real, counts)

    def _read(
        self,
        stage: Stager,
        column: Column,
        table: Table,
        ids: np.ndarray,
        size: int,
        reduction: Reduction | None,
    ) -> Callable[[], dict[Column, torch.Tensor]]:
        """Start moving rows, past the device's cache."""
        if reduction:
            staged = reduce_on_host(column, table, ids, reduction, self._lane, stage)
        else:
            staged = {column: stage(table, ids, size)}
        return self._lane.run(lambda: {key: self._lane.upload(rows) for key, rows in staged.items()})

"""Fill the batches of one pass in the background, and hand them over fresh."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from .buckets import Buckets, Shape
from .cache import POLICIES, FeatureCache, Outlook, Query
from .fill import Lane, sum_dtype
from .packing import Packer, Sender
from .reduction import Reduction, reduce_in_torch, reduce_on_host, reductions
from .samplers import Sample
from .stats import Counts
from .stores import Column, Table, Tables
from .workers import Turn, Turns, Workers


class Filled(NamedTuple):
    """A batch on its way, with rows from `tables`. `collect` ends the work that the lane was given."""

    real: Sample
    padded: Sample
    tables: Tables
    collect: Callable[[], tuple[Any, list[torch.Tensor], dict[Column, torch.Tensor]]]
    misses: dict[int, int]
    reread_bytes: int


class Filler:
    """Pads each sample, fetches its rows, and queues the result on the lane."""

    def __init__(
        self, packer: Packer, lane: Lane, workers: Workers, buckets: Buckets | None, batches: int
    ) -> None:
        self._packer, self._graph, self._lane = packer, packer.graph, lane
        self._workers, self._buckets = workers, buckets
        self._left = batches
        self._order = Turns()
        self._outlooks: dict[int, Outlook] = {}
        self._cache: FeatureCache | None = None

    @staticmethod
    def cacheable(column: Column, table: Table) -> bool:
        """Whether a table goes through the cache."""
        return column.group == "features" and table.on_host

    def submit(
        self, window: Sequence[Future[Sample]], tables: Tables, cache: FeatureCache | None
    ) -> Future[Filled]:
        """Start filling the first sample of a window. Called on the training thread, in batch order."""
        left = self._left if cache is not self._cache else 0  # a cache is told when a pass begins to use it
        self._cache, self._left = cache, self._left - 1
        window = window[: 1 + (POLICIES[cache.policy] if cache else 0)]
        work = partial(self._fill, window, tables, cache, left, self._lane.checkpoint())
        return self._workers.filling.submit(work, self._order.take())

    def hand_over(self, filled: Filled, tables: Tables) -> tuple[Any, dict[str, Counts]]:
        """Finish a batch from the tables as they are now, and count its rows for each node type."""
        batch, tensors, fetched = filled.collect()
        counts: dict[str, Counts] = {}
        values, reduced = {}, self._reductions(tables, filled.real, filled.padded.counts)
        for column, table in self._packer.columns(tables, filled.real).items():
            ids, size = self._packer.rows(column, filled.real, filled.padded)
            fresh, reduction = filled.tables.get(column) is table and column in fetched, reduced.get(column)
            if table.on_host:
                if not fresh:
                    fetched |= self._read(column, table, ids, size, reduction)()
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
                count = counts.setdefault(self._graph.node_types[column.kind], Counts(len(ids)))
                count.misses = max(count.misses, misses)
                count.missed_bytes += misses * table.width
        self._lane.lend(tensors)
        return self._packer.finish(batch, values), counts

    def _fill(
        self,
        window: Sequence[Future[Sample]],
        tables: Tables,
        cache: FeatureCache | None,
        left: int,
        step_done: Callable[[], None],
        turn: Turn,
    ) -> Filled:
        cached, answer = {c: t for c, t in tables.items() if cache and self.cacheable(c, t)}, None
        try:
            step_done()  # or a training loop that never synchronises would let batches pile up on the device
            samples = [future.result() for future in window]
            real = samples[0]
            turn.wait()  # buckets and plans go in batch order
            shape = self._buckets.choose(real) if self._buckets else None
            reduced = self._reductions(tables, real, (shape or real).counts)
            if cache:
                sizes, expected = (shape or real).counts[-1], left * sum(real.counts[-1])
                query = Query(
                    cached, [sample.nodes for sample in samples], sizes, self._outlooks, expected, reduced
                )
                answer = cache.fetch(query, self._stage, turn.end)
        finally:
            turn.end()
        padded = self._pad(real, shape)
        tables, send = self._packer.columns(tables, real), Sender(self._lane)
        plain = [
            self._read(column, table, *self._packer.rows(column, real, padded), reduced.get(column))
            for column, table in tables.items()
            if table.on_host and column not in cached
        ]
        structure = self._lane.run(partial(self._packer.structure, send, real, padded))

        def collect() -> tuple[Any, list[torch.Tensor], dict[Column, torch.Tensor]]:
            rows = (answer and answer.rows()) or {}
            for result in plain:
                rows |= result()
            return structure(), send.tensors, rows

        return Filled(real, padded, tables, collect, *(answer[1:] if answer else ({}, 0)))

    def _pad(self, real: Sample, shape: Shape | None) -> Sample:
        return self._packer.pad(real, shape, self._workers.pool)

    def _reductions(self, tables: Tables, real: Sample, counts: list[list[int]]) -> dict[Column, Reduction]:
        return reductions(self._graph, self._packer.aggregate, tables, real, counts)

    def _read(
        self, column: Column, table: Table, ids: np.ndarray, size: int, reduction: Reduction | None
    ) -> Callable[[], dict[Column, torch.Tensor]]:
        """Start moving rows, past any cache."""
        if reduction:
            staged = reduce_on_host(column, table, ids, reduction, self._lane, self._stage)
        else:
            staged = {column: self._stage(table, ids, size)}
        return self._lane.run(lambda: {key: self._lane.upload(rows) for key, rows in staged.items()})

    def _stage(self, table: Table, ids: np.ndarray, size: int = 0) -> torch.Tensor:
        """Gather rows on the host, followed by zeros up to `size`."""
        host = self._lane.staging(max(size, len(ids)), table.width)
        rows = host.numpy()
        self._workers.split(lambda part: table.read(ids[part], rows[part]), len(ids), table.width)
        rows[len(ids) :] = 0
        return host

"""A cache whose plans are made on the device, for samples that are there."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ..cache import FeatureCache, Query
from ..cache.store import Answer, Stage
from ..planning import Outlook
from .planner import DevicePlanner, mark
from .reading import read


class ResidentCache(FeatureCache):
    def fetch(self, query: Query, stage: Stage, planned: Callable[[], None]) -> Answer:
        """Queue a batch, call `planned`, and wait for the counters. The tables have then been read."""
        with self._lock:
            try:
                rows, read_counters = self._lane.queue(partial(self._serve, query))
            except BaseException:
                self._contents = None  # its directory may list rows that never arrived
                raise
        planned()
        misses, rereads = read_counters().tolist()
        reread_bytes = sum(rereads[kind] * need.width for kind, need in self._needs.items())
        return Answer(lambda: rows, {kind: misses[kind] for kind in self._needs}, reread_bytes)

    def _new_planner(self, num_nodes: int, capacity: int) -> Any:
        return DevicePlanner(self.policy, num_nodes, capacity, self._lane)

    def _serve(self, query: Query) -> tuple[dict[Any, torch.Tensor], Callable[[], Any]]:
        lane, plans, rows = self._lane, {}, {}
        begun: Any = self._begin(query)
        contents, reread = begun
        counters = torch.zeros((2, len(query.sizes)), dtype=torch.int64, device=lane.device)
        for (column, table), slots in zip(query.tables.items(), self._slots, strict=True):
            if column.kind in reread:
                counters[1, column.kind : column.kind + 1].copy_((reread[column.kind] >= 0).sum())
                read(table, reread[column.kind], slots)
        for kind, planner in contents.planners.items():
            if kind not in query.outlooks:
                needs = torch.zeros(max(self._needs[kind].rows, 1), dtype=torch.uint8, device=lane.device)
                query.outlooks[kind] = Outlook(needs, mark)
            batches, misses = [nodes[kind] for nodes in query.batches], counters[0, kind:]
            plans[kind] = misses, *planner.plan(batches, query.outlooks[kind], query.sizes[kind], misses)
        for (column, table), slots in zip(query.tables.items(), self._slots, strict=True):
            misses, places, missed, targets, origins = plans[column.kind]
            ids: Any = query.batches[0][column.kind]
            rows[column] = read(table, ids, lane.assemble(slots, slots, places), (missed, misses))
            lane.admit(slots, rows[column], targets, origins)
        return rows, lane.read_back(counters)

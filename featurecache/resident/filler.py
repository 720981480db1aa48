"""Fill batches whose samples are on the device."""

from collections.abc import Callable
from typing import Any

import torch

from ..buckets import Padder, Shape, pad
from ..filler import Filler
from ..packing import Sender
from ..reduction import Reduction
from ..samplers import Edges, Sample
from ..stores import Column, Table
from ..tiers import Stager
from .kernels import launch_flat
from .kernels.pad import pad_kernel
from .reading import read, readable


class _DevicePadder(Padder):
    def ids(self, ids: Any, size: int) -> Any:
        return torch.constant_pad_nd(ids, (0, size - len(ids)))

    def edges(self, edges: Any, size: int, num_dst: int, spare: range) -> Edges:
        padded = Edges(*(edges.indptr.new_empty(count) for count in (num_dst + 1, size, size)))
        sizes = len(edges.indices), size, len(edges.indptr) - 1, num_dst, spare.start, len(spare)
        launch_flat(pad_kernel, max(size, num_dst + 1), *edges, *padded, *sizes)
        return padded


class _DeviceSender(Sender):
    def mask(self, real: int, size: int) -> torch.Tensor:
        return self(torch.arange(size, device=self._lane.device) < real)


class ResidentFiller(Filler):
    _sender = _DeviceSender

    @staticmethod
    def cacheable(column: Column, table: Table) -> bool:
        return Filler.cacheable(column, table) and readable(table)

    def _pad(self, real: Sample, shape: Shape | None) -> Sample:
        padder = _DevicePadder(self._workers.pool)
        return self._lane.queue(lambda: pad(self._graph, real, shape, padder)) if shape else real

    def _read(
        self, stage: Stager, column: Column, table: Table, ids: Any, size: int, reduction: Reduction | None
    ) -> Callable[[], dict[Column, torch.Tensor]]:
        lane = self._lane
        if isinstance(ids, torch.Tensor) and readable(table):
            result = lane.run(lambda: {column: read(table, ids, lane.empty(size, table.width))})
            lane.queue(lane.checkpoint)()  # the user may write to the table once we return
            return result
        if isinstance(ids, torch.Tensor):  # the table was replaced during the pass
            ids = lane.to_host(ids)
        return super()._read(self._stager({}), column, table, ids, size, reduction)

"""Fill batches whose samples are on the device."""

from collections.abc import Callable
from typing import Any

import torch

from ..buckets import Shape
from ..filler import Filler
from ..reduction import Reduction
from ..samplers import Sample
from ..stores import Column, Table
from ..tiers import Stager
from .memory import DevicePool
from .reading import read, readable


class ResidentFiller(Filler):
    @staticmethod
    def cacheable(column: Column, table: Table) -> bool:
        return Filler.cacheable(column, table) and readable(table)

    def _pad(self, real: Sample, shape: Shape | None) -> Sample:
        pool: Any = DevicePool(self._lane.device)
        return self._lane.queue(lambda: self._packer.pad(real, shape, pool))

    def _read(
        self, stage: Stager, column: Column, table: Table, ids: Any, size: int, reduction: Reduction | None
    ) -> Callable[[], dict[Column, torch.Tensor]]:
        lane = self._lane
        if isinstance(ids, torch.Tensor) and readable(table):
            result = lane.run(lambda: {column: read(table, ids, lane.empty(size, table.width))})
            lane.queue(lambda: lane.read_back(ids[:1]))()  # the user may write to the table once we return
            return result
        if isinstance(ids, torch.Tensor):  # the table was replaced during the pass
            ids = torch.tensor(
                lane.queue(lambda: lane.read_back(ids))(), dtype=torch.int64, device="cpu"
            ).numpy()
        return super()._read(self._stager({}), column, table, ids, size, reduction)

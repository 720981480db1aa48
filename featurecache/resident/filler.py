"""Fill batches on the device, wherever they were sampled."""

from collections.abc import Callable
from typing import Any

import torch

from ..buckets import Padder, Shape, pad
from ..filler import Filler
from ..packing import Sender
from ..reduction import Reduction
from ..samplers import Edges, Sample
from ..stores import Column, Table, Tables
from ..tiers import Stager
from .kernels import launch_flat
from .kernels.pad import pad_kernel
from .reading import lock, read, readable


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

    def prepared(self, tables: Tables) -> Tables:
        lock(tables, self._lane.device)
        return tables

    def announce(self, sample: Sample) -> None:
        if not _on_device(sample):
            sample.sent = self._lane.queue(lambda: list(map(self._lane.send, sample.nodes)))

    def _pad(self, real: Sample, shape: Shape | None) -> Sample:
        if not (shape and _on_device(real)):
            return super()._pad(real, shape)
        return self._lane.queue(lambda: pad(self._graph, real, shape, _DevicePadder(self._workers.pool)))

    def _read(
        self, stage: Stager, column: Column, table: Table, ids: Any, size: int, reduction: Reduction | None
    ) -> Callable[[], dict[Column, torch.Tensor]]:
        lane = self._lane
        if table.pinned is None or not readable(table):
            return super()._read(stage, column, table, lane.to_host(ids), size, reduction)

        def work() -> dict[Column, torch.Tensor]:
            there = ids if isinstance(ids, torch.Tensor) else lane.send(ids)
            return {column: read(table, there, lane.empty(size, table.width))}

        result = lane.run(work)
        lane.queue(lane.checkpoint)()  # the user may write to the table once we return
        return result


def _on_device(sample: Sample) -> bool:
    return isinstance(sample.nodes[0], torch.Tensor)

"""Learn which of a graph's columns the script reads, so that only those are fetched ahead."""

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any

import torch
from dgl import frame

from ..stats import Counts, Feature, Record, Stats
from ..stores import Column, Source
from .translate import block_sampler


class Watched(frame.Column):
    """A column of a batch that says when it is read. Like DGL's own, it may still have to gather its rows."""

    on_read: Callable[["Watched"], None]

    @property
    def data(self) -> torch.Tensor:
        self.on_read(self)
        return frame.Column.data.fget(self)

    @data.setter
    def data(self, values: torch.Tensor) -> None:
        frame.Column.data.fset(self, values)

    def clone(self) -> Any:
        return watched(self, self.on_read)

    def __reduce__(self) -> Any:
        return frame.Column, (self.data,)


def watched(column: Any, on_read: Callable[[Watched], None]) -> Watched:
    twin = Watched(column.storage, column.scheme, column.index, column.device, column.deferred_dtype)
    twin.on_read = on_read
    return twin


class Demand:
    """The columns that were read in this pass or the one before, and those that the sampler names."""

    def __init__(self) -> None:
        self._named: set[Column] = set()
        self._earlier: set[Column] = set()
        self._read: set[Column] = set()

    def begin(self, g: Any, sampler: Any) -> None:
        """Start a pass."""
        self._earlier, self._read, self._named = self._read or self._earlier, set(), set()
        inner = block_sampler(sampler)
        for group, names in (
            ("features", getattr(inner, "prefetch_node_feats", None)),
            ("labels", getattr(inner, "prefetch_labels", None)),
            ("edge_features", getattr(inner, "prefetch_edge_feats", None)),
            ("links", None if inner is sampler else sampler.prefetch_labels),
        ):
            number = g.get_ntype_id if group in ("features", "labels") else g.get_etype_id
            for kind, keys in names.items() if isinstance(names, Mapping) else [(None, names or ())]:
                self._named.update(Column(group, key, number(kind)) for key in keys)

    def likely_width(self, g: Any) -> int:
        """Until the script has read a column, the bytes in a row of the widest."""
        schemes = (scheme for found in g._node_frames for scheme in found.schemes.values())
        known = self._named or self._earlier
        return 0 if known else max((prod(s.shape) * s.dtype.itemsize for s in schemes if s.dtype), default=0)

    def sources(self, g: Any, groups: tuple[str, ...]) -> Iterator[Source]:
        """Those columns of the graph, as they are now."""
        for column in sorted(self._named | self._earlier | self._read):
            frames = g._node_frames if column.group in ("features", "labels") else g._edge_frames
            columns = frames[column.kind]
            if column.group in groups and column.name in columns:
                yield Source(column, columns[column.name], repr(column.name), columns.num_rows)
            elif column.group in groups and column in self._named:
                raise ValueError(f"the sampler prefetches {column.name!r}, which the graph does not have")

    def watch(self, column: Column, values: Any, stats: Stats, kind: str) -> Watched:
        def on_read(read: Watched) -> None:
            self._read.add(column)
            if read.index is not None and column.group == "features":  # gathered on the spot, past the cache
                width = read.storage[:1].nbytes
                counts = {
                    Feature("device", kind, column.name): Counts(len(read), len(read), len(read) * width)
                }
                for total in (stats, stats.epochs[-1]):
                    total.record(Record(counts), batches=0)

        return watched(values, on_read)

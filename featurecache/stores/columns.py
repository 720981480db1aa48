"""The tables that a loader reads, kept in step with the user's dicts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from ..samplers import Graph
from .reader import table_of
from .rounded import RoundedTable
from .table import Table, stamp_of


class Column(NamedTuple):
    """Names one table. `kind` numbers a node type, or a relation for "edge_features" and "links"."""

    group: str
    name: str
    kind: int
    hop: int = 0


class Source(NamedTuple):
    """What a user gave for a column, its name in errors, and its rows. A node table may have more."""

    column: Column
    value: Any
    label: str
    rows: int


Tables = dict[Column, Table]


def sources(graph: Graph, group: str, named: Mapping[str, Any]) -> Iterator[Source]:
    """The sources in one of the loader's dicts."""
    if not isinstance(named, Mapping):
        raise TypeError(f"{group} must be a dict such as {{'x': x}}, but is a {type(named).__name__}")
    for name, values in named.items():
        label, edges = f"{group}[{name!r}]", group == "edge_features"
        for kind, value in (graph.per_relation if edges else graph.per_type)(values, label).items():
            key = graph.relations[kind].name if edges else graph.node_types[kind]
            rows = len(graph.relations[kind].csc.indices) if edges else graph.sizes[kind]
            yield Source(Column(group, name, kind), value, graph.label(label, key), rows)


def current_tables(given: Iterable[Source], known: Tables, rounded: torch.dtype | None = None) -> Tables:
    """A table for each source. One that has not changed is the same object as in `known`."""
    tables = {}
    for column, value, label, rows in given:
        table = known.get(column)
        if table is None or table.stamp != stamp_of(value):
            table = table_of(value, label, rows)
            if column.group in ("edge_features", "links") and value.shape[0] != rows:
                raise ValueError(f"{label} has shape {tuple(value.shape)}, but needs exactly {rows} rows")
            wide = table.dtype in (torch.float32, torch.float64)
            if rounded and wide and column.group == "features" and table.on_host:
                table = RoundedTable(table, rounded)
            if column in known and known[column].source is value:
                table.pinned = known[column].pinned  # locking pages is slow
        tables[column] = table
    return tables

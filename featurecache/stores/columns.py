"""The tables that a loader reads, kept in step with the user's dicts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..samplers import Graph
from .table import Table, stamp_of


class Column(NamedTuple):
    """Names one table: `group` is the loader's argument, and `kind` the number of a node type."""

    group: str
    name: str
    kind: int


Tables = dict[Column, Table]


def current_tables(graph: Graph, groups: Mapping[str, Mapping[str, Any]], known: Tables) -> Tables:
    """What the user's dicts hold now. A table that has not changed is the same object as in `known`."""
    tables = {}
    for group, sources in groups.items():
        if not isinstance(sources, Mapping):
            raise TypeError(f"{group} must be a dict such as {{'x': x}}, but is a {type(sources).__name__}")
        for name, value in sources.items():
            label = f"{group}[{name!r}]"
            for kind, source in graph.per_type(value, label).items():
                column = Column(group, name, kind)
                table = known.get(column)
                if table is None or table.stamp != stamp_of(source):
                    suffix = f"[{graph.node_types[kind]!r}]" if graph.typed else ""
                    table = Table(source, label + suffix, graph.sizes[kind])
                tables[column] = table
    return tables

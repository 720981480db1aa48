"""Where rows come from."""

from .columns import Column, Source, Tables, current_tables, sources
from .reader import RowReader
from .table import Table, as_bytes, from_bytes, rows_of

__all__ = [
    "Column",
    "RowReader",
    "Source",
    "Table",
    "Tables",
    "as_bytes",
    "current_tables",
    "from_bytes",
    "rows_of",
    "sources",
]

"""Where rows come from."""

from .columns import Column, Source, Tables, current_tables, sources
from .table import Table, as_bytes, from_bytes, rows_of

__all__ = [
    "Column",
    "Source",
    "Table",
    "Tables",
    "as_bytes",
    "current_tables",
    "from_bytes",
    "rows_of",
    "sources",
]

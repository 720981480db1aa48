"""Where rows come from."""

from .columns import Column, Source, Tables, current_tables, sources
from .kernels import Rows
from .reader import RowReader, table_of
from .table import Table, as_bytes, from_bytes, rows_of, stamp_of

__all__ = [
    "Column",
    "RowReader",
    "Rows",
    "Source",
    "Table",
    "Tables",
    "as_bytes",
    "current_tables",
    "from_bytes",
    "rows_of",
    "sources",
    "stamp_of",
    "table_of",
]

"""Where rows come from."""

from .columns import Column, Tables, current_tables
from .table import Table, as_bytes, from_bytes, rows_of

__all__ = ["Column", "Table", "Tables", "as_bytes", "current_tables", "from_bytes", "rows_of"]

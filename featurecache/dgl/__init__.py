"""`dgl.dataloading`, with a faster `DataLoader`."""

from typing import Any

import dgl.dataloading

from .blocks import REAL
from .loader import DataLoader

__all__ = ["REAL", "DataLoader"]
__all__ += [name for name in vars(dgl.dataloading) if name[0] != "_" and name not in __all__]


def __getattr__(name: str) -> Any:
    return getattr(dgl.dataloading, name)

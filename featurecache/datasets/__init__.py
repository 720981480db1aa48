"""Graphs as people store them."""

from .dataset import Dataset, convert, open_dataset
from .source import Reading

__all__ = ["Dataset", "Reading", "convert", "open_dataset"]

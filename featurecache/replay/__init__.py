"""Record the shapes of cache kernel calls, and run them again without the data."""

from .calls import parse_call, read_rows, recording
from .rerun import rerun

__all__ = ["parse_call", "read_rows", "recording", "rerun"]

"""The files of one loader's log. Each is a line of JSON and then numbers, and is only ever appended to.

`NAME.N.batches` has a row of little-endian float64 for each batch: `FIELDS`, and then `COUNTS` for each of
the header's features. The loader starts the next `N` when its header would change.

`NAME.trace` has little-endian uint32 for each of the first batches: its pass, that pass's length, the number
of ids of each node type, and those ids, which are scrambled and only a sample.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..stats import STAGES

FORMAT = 1
FIELDS = ("time", "pass", "compiles", "rows", "padded_rows", "reread_bytes", *STAGES)
COUNTS = ("queries", "misses", "missed_bytes")
SCRAMBLE = 0x9E3779B1  # an id is kept if `(id + 1) * SCRAMBLE % 2**32` is below the header's `limit`

Header = dict[str, Any]


class Traced(NamedTuple):
    number: int  # of the pass
    length: int
    ids: list[np.ndarray]


def header_line(header: Header) -> bytes:
    line = json.dumps({"format": FORMAT, **header}, default=str).encode()
    return line + b" " * (7 - len(line) % 8) + b"\n"  # so that the numbers are aligned


def read_batches(path: Path) -> tuple[Header, np.ndarray] | None:
    """The whole rows. A kill leaves part of a row or of the header, and a power cut may leave zeros."""
    if (found := _read(path, "<f8")) is None:
        return None
    header, numbers = found
    width = len(FIELDS) + len(COUNTS) * len(header["features"])
    rows = numbers[: len(numbers) // width * width].reshape(-1, width)
    return header, rows if rows[:, 0].all() else rows[rows[:, 0] > 0]


def read_trace(path: Path) -> tuple[Header, list[Traced]] | None:
    if (found := _read(path, "<u4")) is None:
        return None
    (header, numbers), batches, at = found, [], 0
    while (first := at + 2 + len(header["nodes"])) <= len(numbers):
        number, length, *counts = numbers[at:first].tolist()
        if not length or (at := first + sum(counts)) > len(numbers):
            break
        batches.append(Traced(number, length, np.split(numbers[first:at], np.cumsum(counts)[:-1])))
    return header, batches


def _read(path: Path, dtype: str) -> tuple[Header, np.ndarray] | None:
    with path.open("rb") as file:
        line = file.readline(1 << 24)
        if not line.endswith(b"\n"):
            return None
        header = json.loads(line)
        if header["format"] != FORMAT:
            raise ValueError(f"it has format {header['format']!r}, and this release reads {FORMAT}")
        count = (path.stat().st_size - len(line)) // np.dtype(dtype).itemsize
        return header, np.asarray(np.memmap(file, dtype, "r", len(line), (count,))) if count else np.empty(
            0, dtype
        )

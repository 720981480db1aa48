"""Kernel calls as CSV rows, in the columns of Ascend's profiling database."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ..fill import Lane

COLUMNS = ("Input Shapes", "Input Data Types", "Input Formats")
ASCEND = "ReshapeAndCacheNdKernel"  # of a row that names no "Type"
INPUTS = {
    ASCEND: ("key", "value", "key cache", "value cache", "slot mapping"),
    "assemble": ("slots", "staged", "places"),
    "admit": ("slots", "staged", "targets", "origins"),
}
_SIZES = {"BOOL": 1, "BF16": 2, "FLOAT": 4, "DOUBLE": 8, "FLOAT8_E4M3FN": 1, "FLOAT8_E5M2": 1} | {
    f"{kind}{8 * size}": size for kind in ("INT", "UINT", "FLOAT", "BFLOAT") for size in (1, 2, 4, 8)
}
_MOST_RECORDED = 16  # calls of each kernel, evenly spaced


class Input(NamedTuple):
    shape: tuple[int, ...]
    dtype: str

    @property
    def itemsize(self) -> int:
        return _SIZES[self.dtype]


class Call(NamedTuple):
    kernel: str
    inputs: list[Input]

    def __str__(self) -> str:
        return f"{self.kernel} {';'.join(','.join(map(str, shape)) for shape, _ in self.inputs)}"


def read_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each row after the header with its line number, by column in lower case."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    for at, line in enumerate(lines):
        for separator in ",;\t|" if "shapes" in line.lower() else ():
            reader = csv.reader(lines[at:], delimiter=separator, skipinitialspace=True)
            try:
                names = [" ".join(name.replace("_", " ").lower().split()) for name in next(reader)]
                if {name.lower() for name in COLUMNS} <= set(names):
                    found = [(at + reader.line_num, row) for row in reader if any(map(str.strip, row))]
                    rows = [
                        (n, dict(zip(names, r, strict=False))) for n, r in found if not r[0].startswith("#")
                    ]
                    if not rows:
                        raise ValueError(f"{path} has no rows after its header")
                    return rows
            except csv.Error as error:
                raise ValueError(f"cannot read line {at + reader.line_num} of {path}: {error}") from None
    raise ValueError(f"{path} has no header with the columns {', '.join(COLUMNS)}")


def parse_call(row: dict[str, str]) -> Call:
    kernel = row.get("type", "").strip() or ASCEND
    kernel = next((name for name in INPUTS if name.lower() == kernel.lower()), kernel)
    if kernel not in INPUTS:
        raise ValueError(f"its Type is {kernel!r}, but must be one of {', '.join(INPUTS)}")
    # The profiler puts a second pair of quotes around its lists.
    lists = [row.get(name.lower(), "").strip().strip('"').upper().split(";") for name in COLUMNS]
    for name, parts in zip(COLUMNS, lists, strict=True):
        if (count := sum(map(bool, map(str.strip, parts)))) != len(parts) or count != len(INPUTS[kernel]):
            needed = f"{len(INPUTS[kernel])} inputs: {', '.join(INPUTS[kernel])}"
            raise ValueError(f"its {name} lists {count} in {len(parts)} places, but {kernel} has {needed}")
    inputs = []
    for name, shape, dtype, layout in zip(INPUTS[kernel], *lists, strict=True):
        dtype = dtype.strip().removeprefix("DT_")
        if not re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*", shape):
            raise ValueError(f"the shape of its {name} is {shape!r}, but must be like 4,8,128")
        if dtype not in _SIZES or layout.strip() != "ND":
            raise ValueError(
                f"its {name} is {dtype} in format {layout}, but must be like DT_BF16 in format ND"
            )
        inputs.append(Input(tuple(map(int, shape.split(","))), dtype))
    return Call(kernel, inputs)


@contextmanager
def recording(lane: Lane, path: Path) -> Iterator[None]:
    """Write some of the calls that the lane makes meanwhile. Only shapes are kept."""
    calls: dict[str, list[tuple[str, ...]]] = {"assemble": [], "admit": []}

    def noting(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        def call(*tensors: Any) -> Any:
            shapes = ";".join(",".join(map(str, tensor.shape)) for tensor in tensors)
            dtypes = ";".join(str(tensor.dtype).removeprefix("torch.").upper() for tensor in tensors)
            calls[name].append((name, shapes, dtypes, ";".join(["ND"] * len(tensors))))
            return kernel(*tensors)

        return call

    path.open("a").close()  # a bad path fails before the work
    vars(lane).update({name: noting(name, getattr(lane, name)) for name in calls})
    try:
        yield
    finally:
        for name in calls:
            delattr(lane, name)
    with path.open("w", newline="") as file:
        kept = (rows[:: len(rows) // _MOST_RECORDED + 1] for rows in calls.values())
        csv.writer(file).writerows([("Type", *COLUMNS), *chain(*kept)])

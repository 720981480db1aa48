"""The raw folder of an Open Graph Benchmark dataset with one graph. Its `processed` pickles are ignored."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..samplers import PLAIN, as_integers
from .arrays import Arrays, named_arrays, read_arrays
from .edge_list import read_ids
from .lines import cells, read_lines
from .source import Edges, Reading, Source

_NAMES = {"node-feat": "x", "node-label": "y", "edge-feat": "edge_attr", "valid": "val"}


def read_ogb(raw: Path, scratch: Path) -> Source:
    if (raw / "data.npz").exists():
        source = _binary(raw)
    elif typed := _file(raw, "num-node-dict"):
        kinds, *counts = (line.split(",") for lines in read_lines(typed) for line in lines.text.to_pylist())
        source = Source(dict(zip(kinds, map(int, _only(counts)), strict=True)), {}, True)
        for folder in sorted(raw.glob("relations/*___*___*")):
            src, name, dst = folder.name.split("___")
            source.edges[src, name, dst] = partial(_edges, _needed(folder, "edge"))
            source.arrays |= _tables(folder, "edge?*", f"__{src}__{name}__{dst}", scratch)
        for file in _files(raw, "node*/*/node*"):
            source.arrays |= _tables(file.parent, "node*", f"__{file.parent.name}", scratch)
    else:
        nodes = _only(_table(_needed(raw, "num-node-list"), scratch))
        source = Source({PLAIN[0]: int(nodes)}, {PLAIN: partial(_edges, _needed(raw, "edge"))}, False)
        source.arrays |= _tables(raw, "node*", "", scratch) | _tables(raw, "edge?*", "", scratch)
    split = min(raw.parent.glob("split/*/"), default=None)
    for file in _files(split, "*/*" if source.typed else "*") if split else ():
        kind = file.parent.name if source.typed else PLAIN[0]
        if (name := _name(file)) in ("train", "val", "test"):
            mask = partial(_mask, file, source.sizes[kind], scratch)
            source.arrays[f"{name}_mask" + f"__{kind}" * source.typed] = mask
    return source


def _binary(raw: Path) -> Source:
    arrays: Arrays = {}
    for file in filter(Path.exists, (raw / "data.npz", raw / "node-label.npz")):
        arrays |= {_NAMES.get(key.replace("_", "-"), key): load for key, load in named_arrays(file).items()}
    arrays.pop("num_edges_list", None)
    if counts := arrays.pop("num_nodes_list", None):
        arrays["num_nodes"] = lambda: _only(counts())
    return read_arrays(arrays)


def _only(graphs: list | np.ndarray) -> np.ndarray:
    if len(graphs) != 1:
        raise ValueError(f"it holds {len(graphs):,} graphs, but must hold one")
    return graphs[0]


def _files(folder: Path, pattern: str) -> list[Path]:
    return sorted(file for ending in (".csv", ".csv.gz") for file in folder.glob(pattern + ending))


def _file(folder: Path, name: str) -> Path | None:
    return min(_files(folder, name), default=None)


def _needed(folder: Path, name: str) -> Path:
    if not (file := _file(folder, name)):
        raise ValueError(f"{folder / name}.csv.gz is missing")
    return file


def _name(file: Path) -> str:
    name = file.name.partition(".")[0]
    return _NAMES.get(name, name.replace("-", "_"))


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"in {file}, {error}") from None


def _edges(file: Path) -> Edges:
    with _naming(file):
        for sources, targets in read_ids(file, Reading(header=False, separator=",", ids="positions"), []):
            yield sources.to_numpy(), targets.to_numpy()


def _tables(folder: Path, pattern: str, ending: str, scratch: Path) -> Arrays:
    return {_name(file) + ending: partial(_table, file, scratch) for file in _files(folder, pattern)}


def _table(file: Path, scratch: Path) -> np.ndarray:
    """Features as float32, and other columns as int64 if they are whole."""
    dtype, width, whole = np.float32 if "feat" in file.name else np.float64, 0, "feat" not in file.name
    with _naming(file), tempfile.TemporaryFile(dir=scratch) as spool:
        expected = 1
        for lines in read_lines(file):
            if len(gaps := np.flatnonzero(lines.numbers != expected + np.arange(len(lines.numbers)))):
                raise ValueError(f"line {expected + gaps[0]} is empty, but each line is one row")
            if not len(lines.numbers):
                continue
            expected, width = lines.numbers[-1] + 1, width or lines.text[0].as_py().count(",") + 1
            columns = []
            for column in cells(lines, ",", width, list(range(width))):
                try:
                    columns.append(column.cast(pa.float64()).to_numpy())
                except pa.ArrowInvalid:
                    numeric = pc.match_substring_regex(
                        column, r"(?i)^[+-]?(nan|inf|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)$"
                    )
                    raise lines.error(
                        pc.index(numeric, False).as_py(), "has a cell that is no number"
                    ) from None
            rows = np.stack(columns, 1).astype(dtype)
            whole = whole and bool((np.isfinite(rows) & (rows == np.floor(rows))).all())
            rows.tofile(spool)
        table = np.memmap(spool, dtype, "r").reshape(-1, width) if width else np.empty((0, 1), dtype)
    table = table.astype(np.int64 if whole else np.float32, copy=False)
    return table if width > 1 or "feat" in file.name else table[:, 0]


def _mask(file: Path, nodes: int, scratch: Path) -> np.ndarray:
    mask = np.zeros(nodes, bool)
    mask[as_integers(_table(file, scratch), str(file), nodes)] = True
    return mask

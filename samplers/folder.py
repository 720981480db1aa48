"""A graph as a folder of files that are mapped, not read."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from .csc import CSC, index_dtype

FORMAT = 1
DESCRIPTION = "graph.json"


def map_array(path: Path) -> np.memmap:
    """A `.npy` file as a read-only array. No pickle is ever loaded."""
    try:
        return np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path} is truncated, or is not a .npy file of numbers: {error}") from None


def array_file(path: Path, dtype: DTypeLike, shape: tuple[int, ...]) -> BinaryIO:
    """A new `.npy` file, open for its rows to be appended."""
    file, header = path.open("wb"), {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` whole or not at all."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"{path} exists already: remove it, or choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(".partial", f".{path.name}.", path.parent))
    try:
        (folder := scratch / "new").mkdir()  # with the user's permissions, which `scratch` has not
        yield folder
        for file in folder.iterdir():
            with file.open("rb") as written:
                os.fsync(written.fileno())
        folder.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def relation_files(folder: Path, number: int) -> tuple[Path, Path]:
    """Of `indptr`, and of a row for each edge: its source and, unless that is its row, its id."""
    return folder / f"indptr.{number}.npy", folder / f"edges.{number}.npy"


def describe(folder: Path, sizes: Mapping[str, int], relations: Sequence[Any], typed: bool) -> None:
    description = {"format": FORMAT, "typed": typed, "nodes": sizes, "relations": relations}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1) + "\n")


def write(folder: Path, sizes: Mapping[str, int], edges: Mapping[Any, CSC], typed: bool) -> None:
    for number, (name, csc) in enumerate(edges.items()):
        indptr, table = relation_files(folder, number)
        columns = [csc.indices] if csc.edge_ids is None else [csc.indices, csc.edge_ids]
        np.save(indptr, csc.indptr.astype(np.int64, copy=False))
        np.save(table, np.stack(columns, 1, dtype=index_dtype(max(sizes[name[0]], len(csc.indices)))))
    describe(folder, sizes, list(edges), typed)


def read(folder: Path) -> tuple[dict[str, int], dict[Any, CSC], bool]:
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] != FORMAT:
            raise ValueError(f"it has format {description['format']!r}, and this release reads {FORMAT}")
        sizes, typed = dict(description["nodes"]), description["typed"]
        ends = {(src, name, dst): (sizes[src], sizes[dst]) for src, name, dst in description["relations"]}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"cannot read {folder / DESCRIPTION}: {error}") from None
    edges = {}
    for number, (relation, (num_src, num_dst)) in enumerate(ends.items()):
        files = relation_files(folder, number)
        indptr, table = map(map_array, files)
        try:
            if indptr.shape != (num_dst + 1,) or table.shape[1:] not in ((1,), (2,)):
                raise ValueError(f"their shapes are {indptr.shape} and {table.shape}")
            ids = table[:, 1] if table.shape[1] == 2 else None
            edges[relation] = CSC.checked(indptr, table[:, 0], ids, num_src)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{files[0]} or {files[1]} is damaged: {error}") from None
    return sizes, edges, typed

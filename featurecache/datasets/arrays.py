"""Named arrays, in a `.npz` file or in a folder of `.npy` files."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from ..samplers import CSC, PLAIN, as_count, map_array
from .source import Edges, Source, pieces

Arrays = dict[str, Callable[[], np.ndarray]]


def named_arrays(path: Path) -> Arrays:
    """No pickle is ever loaded."""
    if path.is_dir():  # macOS leaves a hidden twin of each file on other systems' disks
        return {file.stem: partial(map_array, file) for file in sorted(path.glob("[!.]*.npy"))}
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy") and "/" not in name]
    except zipfile.BadZipFile:
        raise ValueError("it is truncated, or is not a .npz file") from None
    return {name.removesuffix(".npy"): partial(_unzip, path, name) for name in names}


def _unzip(path: Path, name: str) -> np.ndarray:
    try:
        with np.load(path, allow_pickle=False) as archive:
            return archive[name]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"its {name} is damaged or holds Python objects: {error}") from None


def read_arrays(given: Mapping[str, Callable[[], np.ndarray]]) -> Source:
    arrays = dict(given)
    lists = {name: arrays.pop(name) for name in given if name.partition("__")[0] == "edge_index"}
    if not lists and {"indptr", "indices"} <= arrays.keys():
        csc = CSC.checked(arrays.pop("indptr")(), arrays.pop("indices")(), None)
        nodes = len(csc.indptr) - 1
        arrays.pop("num_nodes", None)
        targets = np.repeat(np.arange(nodes, dtype=csc.indices.dtype), np.diff(csc.indptr))
        return Source({PLAIN[0]: nodes}, {PLAIN: partial(pieces, csc.indices, targets)}, False, arrays)
    if not lists:
        raise ValueError(f"it has no edge_index, and no indptr and indices, but {sorted(arrays)}")
    source = Source({}, {}, "edge_index" not in lists, arrays)
    for name in given:
        key, _, kind = name.partition("__")
        if key == "num_nodes":
            source.sizes[kind or PLAIN[0]] = as_count(arrays.pop(name)().item(), name)
    for name in given:
        key, _, kind = name.partition("__")
        if key == "x" and (kind or PLAIN[0]) not in source.sizes:
            source.sizes[kind or PLAIN[0]] = len(np.atleast_1d(arrays[name]()))
    known = set(source.sizes)
    for name, load in lists.items():
        parts = name.split("__")[1:] if source.typed else list(PLAIN)
        if len(parts) != 3 or (len(lists) > 1 and not source.typed):
            raise ValueError(
                f"a typed graph names every edge list edge_index__SOURCE__NAME__TARGET, not {name}"
            )
        source.edges[parts[0], parts[1], parts[2]] = partial(_edges, name, load)
        if not known >= set(parts[::2]):
            for ends in _edges(name, load):
                for kind, ids in zip(parts[::2], ends, strict=True):
                    if kind not in known:
                        source.sizes[kind] = max(source.sizes.get(kind, 0), int(ids.max()) + 1)
        source.sizes |= {kind: 0 for kind in parts[::2] if kind not in source.sizes}
    return source


def _edges(name: str, load: Callable[[], np.ndarray]) -> Edges:
    array = load()
    if array.ndim != 2 or 2 not in array.shape or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} must be 2 x E or E x 2 integers, but is {array.dtype} of shape {array.shape}"
        )
    return pieces(*(array if len(array) == 2 else array.T))

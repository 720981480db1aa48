"""Open or convert a graph in any of the formats."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..samplers import Graph, as_integers, folder
from .arrays import named_arrays, read_arrays
from .grouping import write_relation
from .source import Edges, Reading, Source

_TEXT_ONLY = ("header", "columns", "separator", "comment", "ids")
_PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".bin")


class Dataset(NamedTuple):
    """A graph, and the other arrays that came with it, such as "x" or, in a typed graph, "x__movie"."""

    graph: Graph
    arrays: dict[str, np.ndarray]


def convert(
    data: str | os.PathLike[str], out: str | os.PathLike[str], reading: Reading | None = None
) -> list[str]:
    """Write a new folder for `Graph.open` and `DiskFeatures`, whole or not at all. Returns notes."""
    with folder.new_folder(Path(out)) as new, _reading(Path(data), new.parent) as scratch:
        source = _write_graph(Path(data), reading or Reading(), new, scratch)
        for name, load in source.arrays.items():
            if (new / f"{name}.npy").exists():
                raise ValueError(f"its array {name} has the name of one of the graph's own files")
            np.save(new / f"{name}.npy", _checked(source, name, load()))
    return source.notes


def open_dataset(data: str | os.PathLike[str], reading: Reading | None = None) -> Dataset:
    """Anything that `convert` reads or has written. Arrays are memory-mapped where their files allow it."""
    path = Path(data)
    if (path / folder.DESCRIPTION).exists():
        if reading not in (None, Reading()):
            raise ValueError(f"{path} is converted already, so it takes no options for reading")
        graph = Graph.open(path)
        own = {file.stem for at in range(len(graph.relations)) for file in folder.relation_files(path, at)}
        return Dataset(graph, {name: load() for name, load in named_arrays(path).items() if name not in own})
    with tempfile.TemporaryDirectory() as new, _reading(path, None) as scratch:
        source = _write_graph(path, reading or Reading(), Path(new), scratch)
        arrays = {name: _checked(source, name, load()) for name, load in source.arrays.items()}
        return Dataset(Graph.open(new), arrays)  # a mapping outlives its file


@contextmanager
def _reading(path: Path, beside: Path | None) -> Iterator[Path]:
    """A scratch folder. Errors name the data."""
    path.stat()
    with tempfile.TemporaryDirectory(dir=beside) as scratch:
        try:
            yield Path(scratch)
        except (ValueError, TypeError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # the system's, such as a full disk
                raise
            raise ValueError(f"cannot read {path}: {error}") from None


def _read(path: Path, reading: Reading, kept: Path, scratch: Path) -> Source:
    if path.suffix.lower() in _PICKLES:
        raise ValueError("pickles are never loaded: save edge_index and x with numpy.savez")
    if path.is_file() and path.suffix.lower() not in (".npz", ".npy"):
        from .edge_list import read_edge_list

        return read_edge_list(path, reading, scratch, kept)
    for name in _TEXT_ONLY:
        if getattr(reading, name) is not None:
            raise ValueError(f"--{name} is only for an edge list in a text file")
    if (path / folder.DESCRIPTION).exists():
        raise ValueError("it is converted already")
    for raw in (path / "raw", path):
        if any(raw.glob("num-node-*.csv*")) or (raw.name == "raw" and (raw / "data.npz").exists()):
            from .ogb import read_ogb

            return read_ogb(raw.absolute(), scratch)
    if path.suffix.lower() == ".npy":
        return read_arrays({"edge_index": lambda: folder.map_array(path)})
    return read_arrays(named_arrays(path))


def _write_graph(path: Path, reading: Reading, new: Path, scratch: Path) -> Source:
    source = _read(path, reading, new, scratch)
    edges = {name: [_ends(source, name)] for name in source.edges}
    for name in source.edges if reading.undirected else ():
        flipped = name if name[0] == name[2] else (name[2], f"rev_{name[1]}", name[0])
        edges.setdefault(flipped, []).append((targets, sources) for sources, targets in _ends(source, name))
        if flipped == name:  # a reverse edge has its edge's features
            ending = "__" + "__".join(name) if source.typed else ""
            for key, load in list(source.arrays.items()):
                if key.startswith("edge_") and key.endswith(ending):
                    source.arrays[key] = lambda load=load: np.concatenate([load()] * 2)  # type: ignore[misc]
    for number, (name, parts) in enumerate(edges.items()):
        sizes, files = (source.sizes[name[0]], source.sizes[name[2]]), folder.relation_files(new, number)
        write_relation(files, (piece for part in parts for piece in part), sizes, scratch)
    folder.describe(new, source.sizes, list(edges), source.typed)
    return source


def _ends(source: Source, name: tuple[str, str, str]) -> Edges:
    first, relation = 0, f" of {name}" * source.typed
    for sources, targets in source.edges[name]():
        part = relation + f" from edge {first:,} on" * (first > 0)
        yield (
            as_integers(sources, f"the list of sources{part}", source.sizes[name[0]]),
            as_integers(targets, f"the list of targets{part}", source.sizes[name[2]]),
        )
        first += len(sources)


def _checked(source: Source, name: str, array: np.ndarray) -> np.ndarray:
    key, _, kind = name.partition("__")
    nodes = source.sizes.get(kind) if source.typed else sum(source.sizes.values())
    if key == "x" and array.shape[:1] != (nodes,):
        raise ValueError(f"its {name} has shape {array.shape}, but must have a row for each of {nodes} nodes")
    return array

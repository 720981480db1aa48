"""Group any number of edges by target, on disk, with memory for the nodes and one piece of the edges."""

from pathlib import Path

import numpy as np

from ..samplers import check_fits, folder, index_dtype, kernel, prefetch, tuned
from . import source

_distance = tuned("build.prefetch")


def write_relation(
    files: tuple[Path, Path], edges: source.Edges, sizes: tuple[int, int], scratch: Path
) -> None:
    """Write checked edges as `Graph.open` reads them. An edge's id is its place in `edges`."""
    check_fits(16 * sizes[1], f"a graph of {sizes[1]:,} nodes", "number the nodes from 0")
    indptr, spool, narrow = np.zeros(sizes[1] + 1, np.int64), scratch / "spool", index_dtype(max(sizes))
    with spool.open("wb") as file:
        for sources, targets in edges:
            _take_places(targets.astype(np.int64), indptr[1:], np.empty(len(targets), np.int64))
            np.stack([sources, targets], 1, dtype=narrow).tofile(file)
    np.save(files[0], np.cumsum(indptr, out=indptr))
    total, size = int(indptr[-1]), source.PIECE
    dtype = index_dtype(max(sizes[0], total))
    # An edge goes to the part that holds its final place, so a hub makes no part larger.
    with spool.open("rb") as file:
        for first in range(0, total, size):
            pairs = np.fromfile(file, narrow, 2 * size).reshape(-1, 2)
            _take_places(pairs[:, 1].astype(np.int64), indptr, places := np.empty(len(pairs), np.int64))
            counts, rows = np.bincount(places // size), np.empty((len(pairs), 3), dtype)
            _deal(pairs, places, first, size, starts := np.cumsum(counts) - counts, rows)
            for number, part in enumerate(np.split(rows, starts[:-1])):
                if len(part):
                    with (scratch / f"part.{number}").open("ab") as out:
                        part.tofile(out)
    spool.unlink()
    with folder.array_file(files[1], dtype, (total, 2)) as out:
        for number in range(-(-total // size)):
            rows = np.fromfile(path := scratch / f"part.{number}", dtype).reshape(-1, 3)
            placed = np.empty((len(rows), 2), dtype)
            _place(rows, placed)
            placed.tofile(out)
            path.unlink()


@kernel
def _take_places(targets: np.ndarray, cursors: np.ndarray, places: np.ndarray) -> None:
    for i in range(len(targets)):
        prefetch(cursors, targets[min(i + _distance(), len(targets) - 1)])
        places[i] = cursors[targets[i]]
        cursors[targets[i]] += 1


@kernel
def _deal(
    pairs: np.ndarray, places: np.ndarray, first: int, size: int, cursors: np.ndarray, rows: np.ndarray
) -> None:
    """List each edge's place in its part, its source and its id, part by part."""
    for i in range(len(pairs)):
        part = np.uint64(places[i]) // np.uint64(size)
        at = cursors[part]
        rows[at, 0], rows[at, 1], rows[at, 2] = places[i] - np.int64(part) * size, pairs[i, 0], first + i
        cursors[part] += 1


@kernel
def _place(rows: np.ndarray, placed: np.ndarray) -> None:
    for i in range(len(rows)):
        placed[rows[i, 0], 0], placed[rows[i, 0], 1] = rows[i, 1], rows[i, 2]

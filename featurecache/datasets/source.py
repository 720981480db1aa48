"""What every reader returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

PIECE = 1 << 21  # edges that are held at a time

Edges = Iterable[tuple[np.ndarray, np.ndarray]]  # sources and targets, piece by piece


class Reading(NamedTuple):
    """How to read a file. `None` is worked out from it, and what cannot be is an error that asks."""

    undirected: bool = False  # add every edge's reverse, after all of the edges
    header: bool | None = None
    columns: Sequence[str] | None = None  # of source and target: names, or numbers from 1
    separator: str | None = None
    comment: str | None = None  # what begins a comment line
    ids: str | None = None  # "integers" and "names" are numbered in sorted order; "positions" stay


@dataclass
class Source:
    """A graph that is read on demand. Arrays are named as in "x" or, in a typed graph, "x__movie"."""

    sizes: dict[str, int]
    edges: dict[tuple[str, str, str], Callable[[], Edges]]
    typed: bool
    arrays: dict[str, Callable[[], np.ndarray]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what the reader decided


def pieces(sources: np.ndarray, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for first in range(0, len(sources), PIECE):
        yield sources[first : first + PIECE], targets[first : first + PIECE]

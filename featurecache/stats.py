"""How many feature rows had to cross from the host."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Counts:
    """A query is one node of one batch, whatever its number of features. Padding is not counted.

    A miss is a row that crossed from the host for that batch, so without a cache every query is one.
    """

    queries: int = 0
    misses: int = 0
    missed_bytes: int = 0

    @property
    def miss_rate(self) -> float:
        return self.misses / max(self.queries, 1)

    def add(self, other: Counts) -> None:
        self.queries += other.queries
        self.misses += other.misses
        self.missed_bytes += other.missed_bytes


@dataclass
class EpochStats(Counts):
    """The batches that were handed over. `reread_bytes` kept the cache fresh at the start of an epoch."""

    batches: int = 0
    reread_bytes: int = 0
    types: dict[str, Counts] = field(default_factory=dict)
    rows: int = 0  # input nodes, with padding
    padded_rows: int = 0

    @property
    def padding(self) -> float:
        return self.padded_rows / max(self.rows, 1)

    def pad(self, real: int, size: int) -> None:
        self.rows += size
        self.padded_rows += size - real

    def record(self, types: dict[str, Counts], reread_bytes: int, batches: int = 1) -> None:
        self.batches += batches
        self.reread_bytes += reread_bytes
        for name, counts in types.items():
            self.add(counts)
            self.types.setdefault(name, Counts()).add(counts)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(batches={self.batches}, queries={self.queries}, misses={self.misses}, "
            f"miss_rate={self.miss_rate:.3f}, missed_bytes={self.missed_bytes})"
        )


@dataclass(repr=False)
class Stats(EpochStats):
    """A loader's totals, and in `epochs` the same for each pass."""

    epochs: list[EpochStats] = field(default_factory=list)

"""What a loader counts: rows that missed a cache, padding, and time."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

WORK = ("sample", "plan", "read", "assemble")  # in the background, where they overlap
STAGES = (*WORK, "wait", "step")  # the last two add up to the training loop's time


@dataclass
class Counts:
    """A query is one node of one batch, whatever its number of features. Padding is not counted.

    A miss is a row that came from the tier below for that batch, so without a cache every query is one.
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


class Feature(NamedTuple):
    """One feature of one node type, in the tier "device" or "host"."""

    tier: str
    type: str
    name: str


class Record(NamedTuple):
    """One batch. `rows` counts its input nodes with padding, and `seconds` follows `STAGES`."""

    features: dict[Feature, Counts]
    seconds: tuple[float, ...] = ()
    rows: int = 0
    padded_rows: int = 0
    reread_bytes: int = 0


@dataclass
class EpochStats(Counts):
    """The batches that were handed over. The counts and `types` are those of the device's tier."""

    batches: int = 0
    reread_bytes: int = 0  # kept the caches fresh at the start of an epoch
    rows: int = 0  # input nodes, with padding
    padded_rows: int = 0
    types: dict[str, Counts] = field(default_factory=dict)
    tiers: dict[str, Counts] = field(default_factory=dict)
    features: dict[Feature, Counts] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))

    @property
    def padding(self) -> float:
        return self.padded_rows / max(self.rows, 1)

    def record(self, record: Record, batches: int = 1) -> None:
        self.batches += batches
        self.reread_bytes += record.reread_bytes
        self.rows += record.rows
        self.padded_rows += record.padded_rows
        for stage, seconds in zip(STAGES, record.seconds, strict=False):
            self.seconds[stage] += seconds
        nodes: dict[tuple[str, str], Counts] = {}  # a node misses once, however many of its features do
        for feature, counts in record.features.items():
            _add(self.features, feature, counts)
            if (other := nodes.get(feature[:2])) is not None:
                most = max(other.queries, counts.queries), max(other.misses, counts.misses)
                counts = Counts(*most, other.missed_bytes + counts.missed_bytes)
            nodes[feature[:2]] = counts
        for (tier, kind), counts in nodes.items():
            _add(self.tiers, tier, counts)
            if tier == "device":
                self.add(counts)
                _add(self.types, kind, counts)

    def merge(self, other: EpochStats) -> None:
        self.add(other)
        times = tuple(other.seconds.values())
        self.record(Record({}, times, other.rows, other.padded_rows, other.reread_bytes), other.batches)
        for name in ("types", "tiers", "features"):
            for key, counts in getattr(other, name).items():
                _add(getattr(self, name), key, counts)

    def as_dict(self) -> dict[str, float]:
        """Flat numbers for any logger, with keys such as "miss_rate" and "seconds/wait"."""
        names = ("queries", "misses", "miss_rate", "missed_bytes")
        flat = {name: getattr(self, name) for name in ("batches", *names, "reread_bytes", "padding")}
        flat |= {f"seconds/{stage}": seconds for stage, seconds in self.seconds.items()}
        for key, counts in [*(((t,), c) for t, c in list(self.tiers.items())), *self.features.items()]:
            flat |= {"/".join(map(str, (*key, name))): getattr(counts, name) for name in names}
        return flat

    def __repr__(self) -> str:
        host = f", host_miss_rate={self.tiers['host'].miss_rate:.3f}" if "host" in self.tiers else ""
        return (
            f"{type(self).__name__}(batches={self.batches}, queries={self.queries}, misses={self.misses}, "
            f"miss_rate={self.miss_rate:.3f}, missed_bytes={self.missed_bytes}{host})"
        )


@dataclass(repr=False)
class Stats(EpochStats):
    """A loader's totals, and in `epochs` the same for each pass."""

    epochs: list[EpochStats] = field(default_factory=list)

    def over_ranks(self) -> Stats:
        """The sum over torch.distributed's ranks, all of which must call this."""
        from .ranks import gather

        total, parts = Stats(), gather(self)
        for part in parts:
            total.merge(part)
        for epochs in zip_longest(*(part.epochs for part in parts), fillvalue=EpochStats()):
            total.epochs.append(EpochStats())
            for epoch in epochs:
                total.epochs[-1].merge(epoch)
        return total


def _add(totals: dict, key: object, counts: Counts) -> None:
    if key not in totals:
        totals[key] = Counts()
    totals[key].add(counts)

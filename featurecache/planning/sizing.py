"""How many rows of each node type a cache holds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fractions import Fraction
from numbers import Integral
from typing import NamedTuple

MOST_SLOTS = 2**31 - 2  # places are int32

_UNITS = {"b": 1} | {
    f"{prefix}{binary}b": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for binary, base in (("", 1000), ("i", 1024))
}
_BATCHES_OF_ROOM = 16  # batches in flight, and a model's activations and gradients, all grow with the batch


class Budget(NamedTuple):
    """An amount of "rows", of "bytes" or as a "share" of all rows; or "auto"."""

    unit: str
    amount: Fraction = Fraction(0)

    @classmethod
    def parse(cls, cache: int | str | None) -> Budget | None:
        if cache is None:
            return None
        if isinstance(cache, Integral) and not isinstance(cache, bool) and cache >= 0:
            return cls("rows", Fraction(int(cache)))
        if cache == "auto":
            return cls("auto")
        match = (
            re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(\S+)\s*", cache.lower())
            if isinstance(cache, str)
            else None
        )
        if match and match[2] == "%":
            return cls("share", Fraction(match[1]) / 100)
        if match and match[2] in _UNITS:
            return cls("bytes", Fraction(match[1]) * _UNITS[match[2]])
        raise ValueError(f"cache is {cache!r}, but must be 'auto', None, a row count, '20%' or '4GiB'")


class Need(NamedTuple):
    """One node type: its rows, the bytes in each, and how many a typical batch asks for."""

    rows: int
    width: int
    queries: float


def automatic(free: int, needs: Sequence[Need]) -> Budget:
    """Half of the free memory, or less where batches are so large that the model will need more."""
    batch = sum(need.queries * need.width for need in needs)
    return Budget("bytes", Fraction(int(max(0, min(free / 2, free - _BATCHES_OF_ROOM * batch)))))


def divide(budget: Budget, needs: Sequence[Need]) -> list[int]:
    """Rows for each type in proportion to its queries. What a small type cannot use goes to the others."""
    left = budget.amount * (sum(need.rows for need in needs) if budget.unit == "share" else 1)
    costs = [need.width if budget.unit == "bytes" else 1 for need in needs]
    pulls = [Fraction(need.queries) + 1 for need in needs]
    demand = sum(pull * cost for pull, cost in zip(pulls, costs, strict=True))
    capacities = [0] * len(needs)
    for at in sorted(range(len(needs)), key=lambda at: needs[at].rows / pulls[at]):
        share = left * pulls[at] / demand if costs[at] else needs[at].rows
        capacities[at] = min(int(share), needs[at].rows, MOST_SLOTS)
        left -= capacities[at] * costs[at]
        demand -= pulls[at] * costs[at]
    return capacities

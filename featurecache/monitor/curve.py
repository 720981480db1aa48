"""What other cache sizes and policies would have missed: the real planners, on a run's sample of nodes."""

from fractions import Fraction
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..logs.format import read_trace
from ..planning.policies import POLICIES, Outlook, new_planner, worth_rereading
from ..planning.sizing import Budget, Need, divide
from .runs import Run

SHARES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)


class Curve(NamedTuple):
    """Miss rates over a run's first `batches`, at cache sizes in bytes. `own` is its size and real rate."""

    sizes: list[int]
    rates: dict[str, list[float]]
    own: tuple[int, float]
    batches: int

    def at(self, policy: str, size: float) -> float:
        return float(np.interp(size, self.sizes, self.rates[policy]))


def curve_of(run: Run, shares: tuple[float, ...] = SHARES) -> Curve | None:
    """At these shares of the nodes. There is none without a trace, or without features on the host."""
    needs = tuple((int(kind), Need(*need)) for kind, need in run.about["needs"].items())
    if not needs or not run.trace.exists():
        return None
    sizes, rates, batches = _simulate(
        run.trace, run.trace.stat().st_size, needs, shares, run.about["rereads"]
    )
    own = run.about["cache_bytes"], run.stats(slice(batches)).miss_rate
    return Curve(sizes, rates, own, batches) if batches else None


@lru_cache(256)
def _simulate(
    path: Path, _: int, needs: tuple[tuple[int, Need], ...], shares: tuple[float, ...], rereads: bool
) -> tuple[list[int], dict[str, list[float]], int]:
    header, traced = read_trace(path) or ({}, [])
    if not traced:
        return [], {}, 0
    rate, types = header["limit"] / 2**32, [need for _, need in needs]
    capacities = [divide(Budget("share", Fraction(str(share))), types) for share in shares]
    misses, queries = {policy: np.zeros(len(shares)) for policy in POLICIES}, 0
    for at, (kind, need) in enumerate(needs):
        known, ids = np.unique(np.concatenate([batch.ids[kind] for batch in traced]), return_inverse=True)
        batches = iter(np.split(ids, np.cumsum([len(batch.ids[kind]) for batch in traced])))
        passes = [(key[1], [next(batches) for _ in part]) for key, part in groupby(traced, lambda b: b[:2])]
        nodes, queries = max(len(known), round(need.rows * rate)), queries + len(ids)
        for policy, missed in misses.items():
            for point, rows in enumerate(capacities):
                missed[point] += _misses(
                    passes, policy, nodes, round(rows[at] / max(need.rows, 1) * nodes), rereads
                )
    sizes = [sum(count * need.width for count, need in zip(rows, types, strict=True)) for rows in capacities]
    return (
        sizes,
        {policy: (missed / max(queries, 1)).tolist() for policy, missed in misses.items()},
        len(traced),
    )


def _misses(
    passes: list[tuple[int, list[np.ndarray]]], policy: str, nodes: int, capacity: int, rereads: bool
) -> int:
    planner, misses = new_planner(policy, nodes, capacity), 0
    for length, batches in passes:
        if rereads and not worth_rereading(len(planner.held()), length * len(batches[0])):
            planner = new_planner(policy, nodes, capacity)
        outlook = Outlook(np.zeros(nodes, np.uint8))
        for at, ids in enumerate(batches):
            misses += len(planner.plan(batches[at : at + 1 + POLICIES[policy]], outlook, len(ids)).missed)
    return misses

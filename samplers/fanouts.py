"""Fanouts, as users write them."""

from collections.abc import Mapping, Sequence
from typing import Any

from .checks import as_count
from .graph import Graph

ALL = 2**31  # a fanout of -1. No batch could hold this many picks for one node

Fanouts = Sequence[Any] | Mapping[Any, Sequence[int]]


def as_fanouts(fanouts: Fanouts) -> list[Any]:
    """For each hop, one checked fanout or a dict of them."""
    if isinstance(fanouts, Mapping):
        if len({len(hops) for hops in fanouts.values()}) > 1:
            raise ValueError(f"every relation needs a fanout for each hop, but fanouts is {fanouts}")
        fanouts = [dict(zip(fanouts, hop, strict=True)) for hop in zip(*fanouts.values(), strict=True)]
    return [
        {name: as_count(k, "a fanout", -1) for name, k in hop.items()}
        if isinstance(hop, Mapping)
        else as_count(hop, "a fanout", -1)
        for hop in fanouts
    ]


def spell_out(fanouts: Fanouts, graph: Graph) -> list[list[int]]:
    """A fanout for each hop and relation."""
    table, numbers = [], range(len(graph.relations))
    for hop in as_fanouts(fanouts):
        given = graph.per_relation(hop, "fanouts") if isinstance(hop, dict) else dict.fromkeys(numbers, hop)
        if missing := [graph.relations[number].name for number in numbers if number not in given]:
            raise ValueError(f"fanouts has nothing for the relation {missing[0]}: give 0 to leave it out")
        table.append([ALL if given[number] < 0 else min(given[number], ALL) for number in numbers])
    return table

"""The first layer's aggregate, which a loader can hand over in place of the widest hop's rows."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch

from .fill import SUMMABLE, Bags, Lane, sum_dtype, sum_on_host
from .nn.aggregation import weighted_sum
from .samplers import Graph, Sample
from .stores import Column, Table, Tables, rows_of


class Reduction(NamedTuple):
    """Of one table, a batch gets the first `real` rows padded to `size`, and these aggregates."""

    real: int
    size: int
    bags: dict[Column, Bags]


def check_aggregate(wanted: Mapping[str, str], tables: Tables) -> None:
    for name, how in wanted.items():
        found = [table for column, table in tables.items() if column[:2] == ("features", name)]
        if how not in ("mean", "sum"):
            raise ValueError(f"aggregate[{name!r}] is {how!r}, but must be 'mean' or 'sum'")
        if not found:
            raise ValueError(f"aggregate names {name!r}, which is not in features")
        if wrong := [table.dtype for table in found if table.dtype not in SUMMABLE]:
            raise TypeError(f"aggregate needs floats, but features[{name!r}] has dtype {wrong[0]}")


def reductions(
    graph: Graph, wanted: Mapping[str, str], tables: Tables, real: Sample, counts: list[list[int]]
) -> dict[Column, Reduction]:
    """One for each table that is aggregated. `counts` include the padding, whose bags are empty."""
    if not wanted:
        return {}
    check_aggregate(wanted, tables)
    if not real.hops:
        raise ValueError("aggregate needs a sampler with at least one hop")
    found = {}
    for column in tables:
        if column.group == "features" and column.name in wanted:
            bags = {}
            for number, (edges, (_, src, dst, _)) in enumerate(
                zip(real.hops[-1], graph.relations, strict=True)
            ):
                if src == column.kind:
                    indptr = np.pad(edges.indptr, (0, counts[-2][dst] + 1 - len(edges.indptr)), "edge")
                    bags[Column("aggregates", column.name, number)] = Bags(
                        indptr, edges.indices, wanted[column.name] == "mean"
                    )
            found[column] = Reduction(real.counts[-2][column.kind], counts[-2][column.kind], bags)
    return found


def reduce_on_host(
    column: Column,
    table: Table,
    ids: np.ndarray,
    reduction: Reduction,
    lane: Lane,
    stage: Callable[..., torch.Tensor],
) -> dict[Column, torch.Tensor]:
    """Staging tables, straight from the source if its rows can be read in place."""
    if rows := table.in_place():
        own, places = stage(table, ids[: reduction.real], reduction.size), ids + 1
    else:
        gathered, own = stage(table, ids), lane.staging(reduction.size, table.width)
        own[: reduction.real], own[reduction.real :] = gathered[: reduction.real], 0
        rows, places = rows_of(gathered), np.arange(1, len(ids) + 1)
    staged = {column: own}
    for key, bags in reduction.bags.items():
        width = table.width // table.dtype.itemsize * sum_dtype(table.dtype).itemsize
        staged[key] = lane.staging(len(bags.indptr) - 1, width)
        sum_on_host(staged[key], rows, rows, places, bags, table.dtype)
    return staged


def reduce_in_torch(column: Column, rows: torch.Tensor, reduction: Reduction) -> dict[Column, torch.Tensor]:
    """For a table that is on a device or needs its gradient."""
    own = rows[: reduction.real]
    found = {column: torch.cat([own, own.new_zeros(reduction.size - len(own), *own.shape[1:])])}
    flat = rows.unsqueeze(-1).flatten(1).to(sum_dtype(rows.dtype))
    for key, bags in reduction.bags.items():
        indptr, indices = (torch.tensor(array, device=rows.device) for array in (bags.indptr, bags.indices))
        sums = weighted_sum(indptr, indices, flat, None)
        sums = sums / indptr.diff().clamp(min=1).unsqueeze(1) if bags.mean else sums
        found[key] = sums.to(rows.dtype).view(len(sums), *rows.shape[1:])
    return found

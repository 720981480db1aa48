"""`featurecache bench`."""

import json
import os
from argparse import Namespace
from contextlib import nullcontext
from itertools import chain, islice, product, repeat
from time import perf_counter
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ..datasets import Dataset, Reading, open_dataset
from ..datasets.generated import RECIPES, generate
from ..fill import lane_for, resolve_device, synchronize
from ..loader import DataLoader
from ..replay import recording
from ..samplers import Graph, LaborSampler, NeighborSampler, free_memory
from ..tiers import DiskFeatures
from .convert import reading_of
from .table import print_table

_DEPENDENCY = 16  # batches, for LABOR
_COLUMNS = {
    "sampler": ("sampler", "{}"),
    "cache": ("cache", "{}"),
    "policy": ("policy", "{}"),
    "ms_per_batch": ("ms/batch", "{:.2f}"),
    "rows_per_batch": ("rows/batch", "{:,.0f}"),
    "miss_rate": ("miss rate", "{:.1%}"),
    "missed_mb_per_batch": ("missed MB/batch", "{:.2f}"),
}


def main(args: Namespace) -> None:
    device, reading = resolve_device(args.device), reading_of(args)
    if args.data:
        dataset = open_dataset(args.data, reading)
    elif reading != Reading():
        raise ValueError("the options for reading need DATA")
    else:
        arrays = generate(RECIPES["arxiv-like"])
        dataset = Dataset(Graph.from_edges(arrays.pop("edge_index"), len(arrays["x"])), arrays)
    inputs = dataset.graph, _seeds(dataset), _features(dataset, args.width)
    cases = dict.fromkeys(
        (sampler, cache, None if cache is None else policy)
        for sampler, cache, policy in product(args.samplers, args.caches, args.policies)
    )
    with recording(lane_for(device), args.record) if args.record else nullcontext():
        results = [_measure(args, device, inputs, *case) for case in tqdm(cases, unit="case", leave=False)]
    graph, name = dataset.graph, args.data or "generated"
    about = {"data": name, "nodes": graph.num_nodes, "edges": graph.num_edges, "device": str(device)}
    about |= {"cores": os.cpu_count(), "fanouts": args.fanouts, "batch_size": args.batch_size}
    if args.json:
        return print(json.dumps(about | {"results": results}, indent=1))
    print(", ".join(f"{key.replace('_', ' ')}: {value}" for key, value in about.items()))
    rows = [
        ["none" if r[key] is None else form.format(r[key]) for key, (_, form) in _COLUMNS.items()]
        for r in results
    ]
    print_table([[title for title, _ in _COLUMNS.values()], *rows], left=3)
    if device.type == "cpu" and any(args.caches):
        print("On the CPU a cache only adds a copy. The missed bytes are what would cross the bus to a GPU.")


def _per_type(dataset: Dataset, name: str) -> dict[int, np.ndarray]:
    graph = dataset.graph
    keys = (f"{name}__{kind}" if graph.typed else name for kind in graph.node_types)
    return {at: dataset.arrays[key] for at, key in enumerate(keys) if key in dataset.arrays}


def _seeds(dataset: Dataset) -> Any:
    if not dataset.graph.num_nodes:
        raise ValueError("the graph has no nodes")
    given = _per_type(dataset, "train_mask") or _per_type(dataset, "seeds")
    usable = {at: ids for at, ids in given.items() if ids.ndim == 1 and ids.any()}
    return dataset.graph.by_type(usable or dict(enumerate(map(np.arange, dataset.graph.sizes))))


def _features(dataset: Dataset, width: int) -> Any:
    """In memory if they fit with room to spare, and else on disk."""
    tables: dict[int, Any] = _per_type(dataset, "x")
    room = free_memory() // 2
    if not tables:
        if 4 * width * dataset.graph.num_nodes > room:
            raise MemoryError(
                f"{width} floats for each of {dataset.graph.num_nodes:,} nodes do not fit: lower --width"
            )
        tables = {at: np.ones((size, width), np.float32) for at, size in enumerate(dataset.graph.sizes)}
    fits = sum(x.nbytes for x in tables.values()) <= room
    for at, x in tables.items():
        if isinstance(x, np.memmap) and (fits or x.filename):
            tables[at] = np.array(x) if fits else DiskFeatures(str(x.filename))
    return dataset.graph.by_type(tables)


def _measure(
    args: Namespace, device: torch.device, inputs: tuple, sampler: str, cache: Any, policy: str | None
) -> dict[str, Any]:
    graph, seeds, x = inputs
    loader = DataLoader(
        graph,
        seeds,
        LaborSampler(args.fanouts, batch_dependency=_DEPENDENCY)
        if sampler == "labor"
        else NeighborSampler(args.fanouts),
        features={"x": x},
        batch_size=args.batch_size,
        shuffle=True,
        seed=0,
        device=device,
        cache=cache,
        policy=policy or "lru",
        log=args.log and args.log / (f"{sampler} {cache} {policy}" if policy else f"{sampler} no cache"),
    )
    batches, marks = chain.from_iterable(repeat(loader)), []
    for count in (-(-args.batches // 2), args.batches):
        for _ in islice(batches, count):
            pass
        synchronize(device)
        marks.append(
            np.array([perf_counter(), loader.stats.queries, loader.stats.misses, loader.stats.missed_bytes])
        )
    seconds, queries, misses, moved = ((marks[1] - marks[0]) / args.batches).tolist()
    figures = 1000 * seconds, queries, misses / queries if queries else 0.0, moved / 1e6
    return dict(zip(_COLUMNS, (sampler, cache, policy, *figures), strict=True))

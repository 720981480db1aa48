"""The survey's cases that are no loaders. Each returns our milliseconds and its rival's."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

import featurecache as fc

from . import workloads
from .compare import PEERS, ROOT

WITH_PANDAS = """
import sys, dgl, numpy as np, pandas as pd
edges = pd.read_csv(sys.argv[1]).to_numpy().T
numbers, ids = pd.factorize(edges.ravel(), sort=True)
dgl.save_graphs(sys.argv[2], dgl.graph(tuple(numbers.reshape(2, -1))).formats("csc"))
"""
SCRIPT = """
import torch
from benchmarks import contenders, tasks, workloads
data = {name: torch.from_numpy(array) for name, array in workloads.load("sparse").items()}
one_pass = contenders.pyg(tasks.Inputs(data, "nodes", {}), True, 0)
print([sum(one_pass()) for _ in range(3)])
"""


class TorchCache:
    """LRU in plain torch, for keys below `keys`. GraphBolt's own needs a GPU."""

    def __init__(self, rows: int, width: int, keys: int) -> None:
        self.values, self.used, self.clock = torch.zeros(rows, width), torch.zeros(rows, dtype=torch.int64), 0
        self.slots, self.owners = torch.full((keys + 1,), -1), torch.full((rows,), keys)

    def query(self, keys: torch.Tensor) -> tuple[torch.Tensor, ...]:
        slots, self.clock = self.slots[keys], self.clock + 1
        self.used[slots[slots >= 0]], missing = self.clock, (slots < 0).nonzero()[:, 0]
        return self.values.index_select(0, slots.clamp(min=0)), missing, keys[missing]

    def replace(self, keys: torch.Tensor, rows: torch.Tensor) -> None:
        slots = self.used.topk(len(keys), largest=False, sorted=False).indices
        self.slots[self.owners[slots]] = -1
        self.slots[keys], self.owners[slots], self.used[slots], self.values[slots] = (
            slots,
            keys,
            self.clock,
            rows,
        )


def keyed(count: int) -> tuple[float, float]:
    rng, rows, times = np.random.default_rng(0), torch.zeros(count, 64), []
    batches = [torch.from_numpy(rng.choice(600_000, count, replace=False)) for _ in range(40)]
    for cache in (
        fc.GPUFeatureCache((300_000, 64), torch.float32, device="cpu"),
        TorchCache(300_000, 64, 600_000),
    ):
        spent = []
        for keys in batches:
            start, missing = time.perf_counter(), cache.query(keys)[2]
            cache.replace(missing, rows[: len(missing)])
            spent.append(time.perf_counter() - start)
        times.append(1000 * float(np.median(spent[10:])))
    return times[0], times[1]


def _ms(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=ROOT, check=True, capture_output=True)
    return 1000 * (time.perf_counter() - start)


def convert() -> tuple[float, float]:
    import pyarrow as pa
    from pyarrow import csv

    with tempfile.TemporaryDirectory() as folder:
        edges, path = np.tile(7 * workloads.load("sparse")["edge_index"], 4), Path(folder, "edges.csv")
        csv.write_csv(pa.table(list(edges), ["source", "target"]), path)
        return (
            _ms(sys.executable, "-m", "featurecache", "convert", path, path.with_name("ours")),
            _ms(PEERS / "dgl/bin/python", "-c", WITH_PANDAS, path, path.with_name("theirs")),
        )


def run() -> tuple[float, float]:
    python = PEERS / "pyg/bin/python"
    return _ms(python, "-m", "featurecache", "run", "--", "-c", SCRIPT), _ms(python, "-c", SCRIPT)


CASES = {
    "GPUFeatureCache, 64 keys": partial(keyed, 64),
    "GPUFeatureCache, 100,000 keys": partial(keyed, 100_000),
    "featurecache convert": convert,
    "featurecache run": run,
}

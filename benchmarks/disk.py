"""Features on disk, beside a memory map and GraphBolt's disk feature, with the page cache emptied each batch.

The peers get their node ids from our sampler, and neither that nor the emptying is on their clock.
"""

import argparse
import json
import mmap
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

import featurecache as fc
from featurecache.datasets.generated import RECIPES
from featurecache.samplers import folder

from . import workloads
from .compare import PEERS, ROOT

SHARE = 4  # the table is this many times the memory that is allowed
CASES = {100: ([10, 5], 512), 1024: ([10, 5], 256)}  # floats a row: fanouts and batch size


def table_file(width: int) -> Path:
    path, nodes = workloads.FOLDER / f"disk-{width}.npy", RECIPES["products-like"].nodes
    if not path.exists():
        with folder.array_file(partial := path.with_suffix(".partial"), np.float32, (nodes, width)) as file:
            for ids in np.array_split(np.arange(nodes, dtype=np.float32), 100):
                ids.repeat(width).tofile(file)
            os.fsync(file.fileno())
        partial.rename(path)
    return path


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def peer(name: str, path: Path, batches: Iterator[Any]) -> float:
    """Seconds a batch."""
    spent = []
    for ids in batches:
        evict(path)
        start = time.perf_counter()
        if name == "graphbolt":
            import dgl.graphbolt as gb

            start = time.perf_counter()
            rows = gb.DiskBasedFeature(str(path)).read(ids)
        else:
            table = np.load(path, mmap_mode="r")
            if name == "advised":
                table._mmap.madvise(mmap.MADV_RANDOM)
            rows, table = torch.from_numpy(table[ids.numpy()]), None
        spent.append(time.perf_counter() - start)
        assert torch.equal(rows[:, -1], ids.float())
    return float(np.mean(spent))


def ours(loader: Any, path: Path, batches: int) -> tuple[float, int]:
    """Seconds a batch from a cold start, and the most memory that the process held."""
    evict(path)
    start, process, most = time.perf_counter(), psutil.Process(), 0
    for batch in islice(loader, batches):
        assert torch.equal(batch.features["x"][:, -1], batch.node_ids.float())
        most = max(most, process.memory_info().rss)
        evict(path)
    return (time.perf_counter() - start) / batches, most


def compare(workload: workloads.Workload, width: int, batches: int) -> None:
    path, (fanouts, batch_size) = table_file(width), CASES[width]
    options = {"sampler": fc.NeighborSampler(fanouts), "batch_size": batch_size}
    ids = [batch.node_ids.clone() for batch in islice(workload.loader(features={}, **options), 5)]
    torch.save(ids, listed := workloads.FOLDER / "disk-ids.pt")
    allowed = path.stat().st_size // SHARE
    print(f"{path.stat().st_size / 1e9:.1f} GB in rows of {4 * width} bytes, {len(ids[0]):,} rows a batch")
    times = {"np.load(mmap_mode='r')[ids]": peer("plain", path, iter(ids))}
    times["the same with MADV_RANDOM"] = peer("advised", path, iter(ids))
    command = [PEERS / "dgl/bin/python", "-m", "benchmarks.disk", "--graphbolt", path, listed]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        print(f"  GraphBolt's disk feature does not run: {done.stderr.strip().splitlines()[-1:]}")
    else:
        times["GraphBolt's disk feature"] = json.loads(done.stdout.splitlines()[-1])
    for name, seconds in times.items():
        print(f"  {name:<32}{1000 * seconds:9.1f} ms")
    ours(workload.loader(features={"x": fc.DiskFeatures(path, 9)}, **options), path, 1)  # loads the kernels
    before = psutil.Process().memory_info().rss
    for cache in (None, f"{allowed * 0.6:.0f}B"):
        loader = workload.loader(features={"x": fc.DiskFeatures(path, cache)}, **options)
        seconds, most = ours(loader, path, batches)
        print(
            f"  {f'ours, cache={cache}':<32}{1000 * seconds:9.1f} ms {min(times.values()) / seconds:5.1f}x, "
            f"{loader.stats.tiers['host'].miss_rate:.0%} read, "
            f"{(most - before) / 1e6:,.0f} MB resident of {allowed / 1e6:,.0f} allowed"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", nargs="+", type=int, default=list(CASES), choices=list(CASES))
    parser.add_argument("--batches", type=int, default=100)
    parser.add_argument("--graphbolt", nargs=2, type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.graphbolt:
        print(peer("graphbolt", args.graphbolt[0], iter(torch.load(args.graphbolt[1]))))
        sys.exit()
    products = workloads.Workload("products-like")
    for width in args.widths:
        compare(products, width, args.batches)

"""Hit rates, planning time, padding, compiles, memory and start-up, on the CPU."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice

import numpy as np
import psutil
import torch

import featurecache as fc
from featurecache.planning.policies import POLICIES, Outlook, new_planner

from . import workloads
from .workloads import Workload


def hits(name: str) -> None:
    workload = Workload(name)
    for policy in POLICIES:
        for cache in ("5%", "20%"):
            loader = workload.loader(cache=cache, policy=policy)
            for _ in loader:
                pass
            print(f"  {policy}, {cache}: {1 - loader.stats.miss_rate:.1%} hits in one epoch from empty")


def labor(name: str) -> None:
    workload, moved = Workload(name), []
    labors = [(fc.LaborSampler(workloads.FANOUTS, batch_dependency=n), "lookahead") for n in (1, 16, 64)]
    for sampler, policy in [(fc.NeighborSampler(workloads.FANOUTS), "lru"), *labors]:
        loader = workload.loader(sampler, cache="20%", policy=policy)
        for _ in loader:
            pass
        moved.append(loader.stats.missed_bytes / len(loader))
        print(f"  {sampler}, {policy}: {moved[-1] / 1e6:.1f} MB a batch, 1/{moved[0] / moved[-1]:.1f}")


def planning(name: str) -> None:
    workload = Workload(name)
    nodes = workload.graph.num_nodes
    for batch_size, count in ((1024, 80), (64, 800)):
        batches = [
            b.node_ids.numpy() for b in islice(workload.loader(features={}, batch_size=batch_size), count)
        ]
        for policy, ahead in POLICIES.items():
            times = {}
            for percent in (2, 5, 20, 50):
                planner, outlook, spent = (
                    new_planner(policy, nodes, nodes * percent // 100),
                    Outlook(np.zeros(nodes, np.uint8)),
                    [],
                )
                for at in range(len(batches) - ahead):
                    start = time.perf_counter()
                    planner.plan(batches[at : at + 1 + ahead], outlook, len(batches[at]))
                    spent.append(1000 * (time.perf_counter() - start))
                times[percent] = sum(spent[count // 2 :]) / len(spent[count // 2 :])
            each = ", ".join(f"{ms:.2f} ms at {percent}%" for percent, ms in times.items())
            ratios = f"{times[20] / times[2]:.2f}x and {times[50] / times[5]:.2f}x"
            print(f"  {policy}, batches of {batch_size}: {each}; tenfold capacity costs {ratios}")


def padding(name: str) -> None:
    loader, graphs, shares = Workload(name).loader(buckets=True), [], []

    def step(batch: fc.Batch) -> torch.Tensor:
        return (
            batch.features["x"][0, 0] + sum(b.indices[0] + b.indptr[0] for b in batch.blocks) + batch.seeds[0]
        )

    compiled = torch.compile(step, fullgraph=True, dynamic=False, backend=lambda g, _: graphs.append(g) or g)
    for _ in range(3):
        for batch in loader:
            compiled(batch)
            if batch.num_seeds == loader.batch_size:
                shares.append(1 - batch.num_nodes / len(batch.node_ids))
    print(f"  {len(graphs)} compiled graphs in 3 epochs")
    print(f"  padding in full batches: {sum(shares) / len(shares):.1%} on average, {max(shares):.1%} at most")


def memory(name: str) -> None:
    workload, process = Workload(name), psutil.Process()
    before, loader = process.memory_info().rss, workload.loader()
    peaks = [max(process.memory_info().rss for _ in loader) - before for _ in range(4)]
    print("  most memory held in each epoch:", ", ".join(f"{peak / 1e9:.2f} GB" for peak in peaks))


def start(name: str) -> None:
    workload, begun = Workload(name), time.perf_counter()
    next(iter(workload.loader(cache="20%", buckets=True)))
    print(f"  first batch, with a 20% cache and buckets: {time.perf_counter() - begun:.2f} s")


def main() -> None:
    parts = {part.__name__: part for part in (hits, labor, planning, padding, memory, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default="products-like", choices=list(workloads.RECIPES))
    parser.add_argument("--part", choices=list(parts), help="default: each in a process of its own")
    args = parser.parse_args()
    if args.part:
        return parts[args.part](args.workload)
    command = [sys.executable, "-m", "benchmarks.internals", "--workload", args.workload, "--part"]
    for part in parts:
        print(part, flush=True)
        subprocess.run([*command, part], check=True)
    print("start, with no compiled kernels on disk", flush=True)
    with tempfile.TemporaryDirectory() as empty:
        subprocess.run([*command, "start"], check=True, env=os.environ | {"NUMBA_CACHE_DIR": empty})


if __name__ == "__main__":
    main()

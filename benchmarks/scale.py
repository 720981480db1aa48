"""Time and memory at ten times the nodes, edges, seeds and cache rows. Each size runs in its own process."""

import json
import subprocess
import sys
import time

import numpy as np
import psutil

import featurecache as fc

USUAL = {"nodes": 1_500_000, "edges": 15_000_000, "seeds": 50_000, "cache": 140_000}
WIDTH = 16


def job(nodes: int, edges: int, seeds: int, cache: int) -> dict[str, float]:
    rng, process, times = np.random.default_rng(0), psutil.Process(), [0.0]
    ends, x = rng.integers(nodes, size=(2, edges), dtype=np.int32), np.ones((nodes, WIDTH), np.float32)

    def loader(graph: fc.Graph, seeds: int) -> fc.DataLoader:
        options = {"features": {"x": x}, "shuffle": True, "device": "cpu", "cache": cache}
        return fc.DataLoader(graph, range(seeds), fc.NeighborSampler([5, 5, 5]), **options)

    list(loader(fc.Graph.from_edges(ends[:, :9], nodes), 9))  # loads the kernels
    before, times[0] = process.memory_info().rss, time.perf_counter()
    graph = fc.Graph.from_edges(ends, nodes)
    times.append(time.perf_counter())
    batches = loader(graph, seeds)
    most = max(process.memory_info().rss for _ in batches)
    build, epoch = np.diff([*times, time.perf_counter()])
    return {
        "build s": build,
        "epoch s": epoch,
        "memory GB": (most - before) / 1e9,
        "M rows": batches.stats.queries / 1e6,
    }


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(job(**json.loads(sys.argv[1]))))
        sys.exit()
    usual = None
    for larger in ([], ["edges"], ["seeds"], ["cache"], ["nodes", "edges"], list(USUAL)):
        sizes = json.dumps({name: size * (10 if name in larger else 1) for name, size in USUAL.items()})
        found = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.scale", sizes]))
        usual = usual or found
        figures = (f"{name} {value:.2f} ({value / usual[name]:.1f}x)" for name, value in found.items())
        print(
            f"{'ten times the ' + ', '.join(larger) if larger else USUAL}: {', '.join(figures)}", flush=True
        )

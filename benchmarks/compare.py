"""The loader beside DGL, GraphBolt and PyG, each in its own environment and at its best."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from .tasks import TASKS

ROOT = Path(__file__).parents[1]
PEERS = Path(os.environ.get("FEATURECACHE_PEERS", ROOT / ".peers"))
ENVIRONMENTS = {"dgl": "dgl", "graphbolt": "dgl", "pyg": "pyg"}

# Peers spend much of their time faulting in fresh pages, which these settings avoid. We never use them.
TUNED_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def run(workload: str, task: str, contender: str, runs: list[Any], tuned: bool = False) -> list[Any]:
    """One contender's milliseconds and rows for each batch, with each set of options."""
    peer = ENVIRONMENTS.get(contender.partition("_")[0])
    python = PEERS / peer / "bin/python" if peer else Path(sys.executable)
    if not python.exists():
        raise SystemExit(f"{python} is missing: run `make peers`")
    command = [str(python), "-m", "benchmarks.measure", workload, task, contender, json.dumps(runs)]
    env = {name: value for name, value in os.environ.items() if name not in TUNED_ALLOCATOR}
    done = subprocess.run(
        command, cwd=ROOT, env=env | TUNED_ALLOCATOR if tuned else env, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{contender} {runs} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(workload: str, task: str, peers: list[str], workers: list[int], variants: dict[str, Any]) -> None:
    """Print two tables, with and without features. `variants` has our contenders and options by label."""
    modes = (True, False)
    best: dict[bool, float] = {}
    lines: dict[bool, list[str]] = {features: [] for features in modes}

    def row(label: str, result: dict[str, float], remark: str) -> str:
        return f"  {label:<28}{result['ms']:8.2f} ms {result['rows']:9,.0f} rows   {remark}"

    for peer in peers:
        tries = []
        for tuned, counts in ((True, workers), (False, workers[:1])):
            runs = [
                {"features": features, "workers": n, "give_up_ms": 1.5 * best.get(features, 0)}
                for features in modes
                for n in counts
            ]
            for options, result in zip(runs, run(workload, task, peer, runs, tuned), strict=True):
                tries.append(options | result | {"tuned": tuned})
                best[options["features"]] = min(best.get(options["features"], result["ms"]), result["ms"])
        for features in modes:
            *_, installed = same = [result for result in tries if result["features"] == features]
            fastest = min(same, key=lambda result: result["ms"])
            how = f"{fastest['workers']} workers{', tuned allocator' if fastest['tuned'] else ''}"
            lines[features].append(row(peer, fastest, f"({how}; as installed {installed['ms']:.1f} ms)"))
    for contender in dict.fromkeys(contender for contender, _ in variants.values()):
        mine = [
            (label, options | {"features": features})
            for label, (name, options) in variants.items()
            for features in modes
            if name == contender and (features or "cache" not in options)
        ]
        for (label, options), result in zip(
            mine, run(workload, task, contender, [o for _, o in mine]), strict=True
        ):
            ratio = f"{best[options['features']] / result['ms']:.1f}x the fastest peer" if best else ""
            lines[options["features"]].append(row(label, result, ratio))
    for features in modes:
        title = f"{Path(workload).stem}, {task}, {'sampling and gather' if features else 'sampling alone'}"
        print(title, *lines[features], sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", default=["products-like", "arxiv-like"], help="or .npz files"
    )
    parser.add_argument("--tasks", nargs="+", default=["nodes"], choices=[*TASKS, "all"])
    parser.add_argument("--peers", nargs="*", default=list(ENVIRONMENTS), choices=list(ENVIRONMENTS))
    parser.add_argument("--workers", nargs="+", type=int, default=[0, 2], help="worker counts for peers")
    args = parser.parse_args()
    for workload in args.workloads:
        for task in TASKS if "all" in args.tasks else args.tasks:
            variants: dict[str, Any] = {"featurecache": ("ours", {})}
            if task == "nodes":
                variants["  resample=False, as PyG"] = ("ours", {"resample": False})
                variants["  cache='20%'"] = ("ours", {"cache": "20%"})
            peers = [peer for peer in TASKS[task].peers if peer in args.peers]
            source = str(Path(workload).resolve()) if workload.endswith(".npz") else workload
            compare(source, task, peers, args.workers, variants)


if __name__ == "__main__":
    main()

"""The loader beside DGL, GraphBolt and PyG, each in its own environment and at its best."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import workloads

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


def run(workload: str, contender: str, tuned: bool = False, **options: Any) -> dict[str, float]:
    """One contender's milliseconds and rows for each batch."""
    peer = ENVIRONMENTS.get(contender.partition("_")[0])
    python = PEERS / peer / "bin/python" if peer else Path(sys.executable)
    if not python.exists():
        raise SystemExit(f"{python} is missing: run `make peers`")
    command = [str(python), "-m", "benchmarks.measure", workload, contender, json.dumps(options)]
    env = {name: value for name, value in os.environ.items() if name not in TUNED_ALLOCATOR}
    done = subprocess.run(
        command, cwd=ROOT, env=env | TUNED_ALLOCATOR if tuned else env, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{contender} {options} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def best(workload: str, peer: str, workers: list[int], **options: Any) -> float:
    """Print a peer's row of the table, and return its best time."""
    tries = {
        (n, tuned): run(workload, peer, tuned, workers=n, **options)
        for n in workers
        for tuned in (False, True)
    }
    (count, tuned), fastest = min(tries.items(), key=lambda item: item[1]["ms"])
    installed = tries[workers[0], False]["ms"]
    how = f"{count} workers{', tuned allocator' if tuned else ''}; as installed {installed:.1f} ms"
    print(f"  {peer:<28}{fastest['ms']:8.1f} ms {fastest['rows']:9,.0f} rows   ({how})", flush=True)
    return fastest["ms"]


def report(label: str, result: dict[str, float], peer_ms: float) -> None:
    """Print our row of the table."""
    ratio = f"{peer_ms / result['ms']:.1f}x the fastest peer"
    print(f"  {label:<28}{result['ms']:8.1f} ms {result['rows']:9,.0f} rows   {ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", default=list(workloads.RECIPES), choices=list(workloads.RECIPES)
    )
    parser.add_argument("--peers", nargs="+", default=list(ENVIRONMENTS), choices=list(ENVIRONMENTS))
    parser.add_argument(
        "--workers", nargs="+", type=int, default=[0, 2], help="worker counts to try for peers"
    )
    args = parser.parse_args()
    for workload in args.workloads:
        for features in (True, False):
            print(f"{workload}, {'sampling and gather' if features else 'sampling alone'}", flush=True)
            times = {peer: best(workload, peer, args.workers, features=features) for peer in args.peers}
            variants: dict[str, dict[str, Any]] = {
                "featurecache": {},
                "  resample=False, as PyG": {"resample": False},
            }
            if features:
                variants["  cache='20%'"] = {"cache": "20%"}
            for label, options in variants.items():
                report(label, run(workload, "ours", features=features, **options), min(times.values()))


if __name__ == "__main__":
    main()

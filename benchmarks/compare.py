"""The loader beside DGL, GraphBolt and PyG, each in its own environment and at its best."""

import argparse
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, product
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


@dataclass
class Run:
    """One measurement. Ours are compared with the best run of their `rivals`, which sample the same way."""

    task: str
    contender: str
    options: dict[str, Any]
    rivals: tuple[str, ...] = ()
    tuned: bool = False
    workload: str = ""
    changes: dict[str, Any] = field(default_factory=dict)  # to the task's inputs
    what: str = "batch"  # see `measure.once` for the others
    limit: float | None = None
    ms: float = math.inf
    rows: float = 0

    @property
    def case(self) -> tuple[Any, ...]:
        return self.workload, self.task, self.changes, self.what, self.options["features"]

    def __str__(self) -> str:
        how = [f"{name}={value}" for name, value in self.options.items() if name != "features"]
        label = ", ".join([self.contender, *how, *["tuned allocator"] * self.tuned])
        return f"  {label:<44}{self.ms:8.2f} ms {self.rows:9,.0f} rows"


def measure(runs: list[Run]) -> None:
    """Time runs of one contender in one process."""
    peer = ENVIRONMENTS.get(runs[0].contender.partition("_")[0])
    python = PEERS / peer / "bin/python" if peer else Path(sys.executable)
    if not python.exists():
        raise SystemExit(f"{python} is missing: run `make peers`")
    command = [str(python), "-m", "benchmarks.measure"]
    env = {name: value for name, value in os.environ.items() if name not in TUNED_ALLOCATOR}
    env |= TUNED_ALLOCATOR if runs[0].tuned else {}
    done = subprocess.run(
        command, cwd=ROOT, env=env, input=json.dumps(runs, default=vars), capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{runs[0].contender} failed:\n{done.stderr}")
    for run, result in zip(runs, json.loads(done.stdout.splitlines()[-1]), strict=True):
        run.ms, run.rows = result["ms"], result["rows"]


def plan(task: str, features: bool, peers: list[str], workers: list[int], dropins: bool) -> Iterator[Run]:
    peers = [peer for peer in TASKS[task].peers if peer in peers]
    for peer in peers:
        for tuned, count in [*((True, count) for count in workers), (False, workers[0])]:
            yield Run(task, peer, {"features": features, "workers": count}, tuned=tuned)
    for rivals, options in ((("dgl", "graphbolt"), {}), (("pyg",), {"resample": False})):
        if set(rivals) & set(peers):
            yield Run(task, "ours", {"features": features, **options}, rivals)
    for peer in peers:
        if dropins and peer != "graphbolt":
            yield Run(task, f"{peer}_dropin", {"features": features}, (peer,))
    if task == "nodes" and features and peers:
        yield Run(task, "ours", {"features": features, "cache": "20%"}, tuple(peers))


def fastest(runs: list[Run], like: Run, contenders: tuple[str, ...]) -> Run:
    return min(
        (run for run in runs if run.contender in contenders and run.case == like.case), key=lambda run: run.ms
    )


def measure_all(runs: list[Run]) -> None:
    for contender, tuned in dict.fromkeys((run.contender, run.tuned) for run in runs):
        group = [run for run in runs if (run.contender, run.tuned) == (contender, tuned)]
        for run in group:
            if not run.rivals:
                run.limit = (
                    1.5 * fastest(runs, run, ("pyg",) if contender == "pyg" else ("dgl", "graphbolt")).ms
                )
        measure(group)


def compare(runs: list[Run]) -> None:
    measure_all(runs)
    for (workload, task, _, _, features), cases in groupby(runs, lambda run: run.case):
        print(f"{Path(workload).stem}, {task}, {'sampling and gather' if features else 'sampling alone'}")
        for run in cases:
            if run.rivals:
                rival = fastest(runs, run, run.rivals)
                print(f"{run}   {rival.ms / run.ms:.1f}x {rival.contender}", flush=True)
            elif not run.tuned:
                print(f"{fastest(runs, run, (run.contender,))}   (as installed: {run.ms:.1f} ms)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", default=["products-like", "arxiv-like"], help="or .npz files"
    )
    parser.add_argument("--tasks", nargs="+", default=["nodes"], choices=[*TASKS, "all"])
    parser.add_argument("--peers", nargs="+", default=list(ENVIRONMENTS), choices=list(ENVIRONMENTS))
    parser.add_argument("--workers", nargs="+", type=int, default=[0, 2], help="worker counts for peers")
    parser.add_argument("--dropins", action="store_true", help="time featurecache.dgl and .pyg as well")
    parser.add_argument("--batch-size", type=int, help="instead of each task's own")
    args = parser.parse_args()
    for workload in args.workloads:
        cases = product(TASKS if "all" in args.tasks else args.tasks, (True, False))
        runs = [
            run
            for task, features in cases
            for run in plan(task, features, args.peers, args.workers, args.dropins)
        ]
        changes = {"batch_size": args.batch_size} if args.batch_size else {}
        workload = str(Path(workload).resolve()) if workload.endswith(".npz") else workload
        compare([replace(run, workload=workload, changes=changes) for run in runs])


if __name__ == "__main__":
    main()

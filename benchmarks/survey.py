"""Every feature through every interface beside the best peer, on inputs unlike those of `compare`."""

import argparse
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

from . import others
from .compare import Run, fastest, measure_all, plan
from .tasks import TASKS


class Case(NamedTuple):
    workload: str = "sparse"
    task: str = "nodes"
    changes: dict[str, Any] = {}  # noqa: RUF012
    what: str = "batch"


CASES = {
    "cold start": Case("small", what="cold start"),  # first, so that nothing is imported yet
    "16 KB rows": Case("small", changes={"width": 4096, "fanouts": [10, 5], "batch_size": 128}),
    "52 relations": Case("small", "typed", {"copies": 13, "fanouts": [3, 2], "batch_size": 512}),
    "hubs": Case("hubs"),
    "hubs, labor": Case("hubs", "labor", {"fanouts": [10, 5]}),
    "graph building": Case(what="graph"),
    "edge list to first batch": Case(what="first batch"),
    "another loader": Case(what="another loader"),
    "batches of 8": Case(changes={"batch_size": 8}),
    "batches of 32,768": Case(changes={"batch_size": 32768, "fanouts": [10, 5]}),
    "1 hop": Case(changes={"fanouts": [10]}),
    "4 hops": Case(changes={"fanouts": [5, 5, 5, 5]}),
    "4 B rows": Case(changes={"width": 1}),
    **{task: Case(task=task) for task in TASKS},
}
INTERFACES = {
    ("ours", "dgl"): "native",
    ("ours", "pyg"): "native, PyG's way",
    ("dgl_dropin", "dgl"): "DGL drop-in",
    ("pyg_dropin", "pyg"): "PyG drop-in",
}


def runs_of(case: Case) -> list[Run]:
    peers, workers = (["dgl", "graphbolt", "pyg"], [0, 2]) if case.what == "batch" else (["dgl", "pyg"], [0])
    runs = plan(case.task, True, peers, workers, case.what != "graph")
    runs = [replace(run, **case._asdict()) for run in runs if "cache" not in run.options]
    if case.what == "batch":
        return runs
    runs = [run for run in runs if "resample" not in run.options]
    return [replace(run, rivals=("dgl", "pyg")) if run.contender == "ours" else run for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*CASES, *others.CASES]
    parser.add_argument("--cases", nargs="+", default=names, choices=names, metavar="CASE")
    chosen = parser.parse_args().cases
    cases = {name: runs_of(case) for name, case in CASES.items() if name in chosen}
    measure_all([run for runs in cases.values() for run in runs])
    ratios = []

    def cell(ours: float, theirs: float) -> str:
        ratios.append(theirs / ours)
        return (
            f"{theirs / ours:.1f}x ({ours:.3g} ms)"
            if ours < 999
            else f"{theirs / ours:.1f}x ({ours / 1000:.1f} s)"
        )

    print("| Case |", " | ".join(INTERFACES.values()), "|\n" + "| --- " * (len(INTERFACES) + 1) + "|")
    for name, runs in cases.items():
        cells = {
            (run.contender, run.rivals[0]): cell(run.ms, fastest(runs, run, run.rivals).ms)
            for run in runs
            if run.rivals
        }
        print(f"| {name} |", " | ".join(cells.get(key, "") for key in INTERFACES), "|", flush=True)
    for name, compare in others.CASES.items():
        if name in chosen:
            print(f"| {name} | {cell(*compare())} | | | |", flush=True)
    print(f"\nmedian {median(ratios):.1f}x of {len(ratios)}; {sum(ratio < 1 for ratio in ratios)} below 1x")


if __name__ == "__main__":
    main()

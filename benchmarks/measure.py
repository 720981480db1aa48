"""Time one contender in this process's environment, and print the results as JSON. Run by `compare`."""

import json
import sys
import time
from importlib import import_module
from itertools import chain, count, groupby, islice
from statistics import median
from typing import Any

import torch

from . import contenders, workloads
from .tasks import Inputs

BATCHES = 30  # at least, in a round
ROUND_SECONDS = 0.3
ROUNDS = 3  # unless they take longer than this:
ENOUGH_SECONDS = 1.0


def measure(one_pass: contenders.Pass, give_up_ms: float | None) -> dict[str, float]:
    """The median round of an unbroken run of passes, so that work done ahead of the clock cancels out.

    A contender that takes longer than `give_up_ms` a batch cannot be the best, and gets a shorter round.
    """
    batches = chain.from_iterable(one_pass() for _ in count())
    for _ in islice(batches, 3):
        pass
    start = time.perf_counter()
    for _ in islice(batches, BATCHES):
        if time.perf_counter() - start > ROUND_SECONDS:
            break
    rounds, begun = [], time.perf_counter()
    while len(rounds) < ROUNDS and time.perf_counter() - begun < ENOUGH_SECONDS:
        start, rows, spent = time.perf_counter(), [], 0.0
        while len(rows) < BATCHES or spent < ROUND_SECONDS:
            rows.append(next(batches))
            spent = time.perf_counter() - start
            if give_up_ms and len(rows) >= 4 and 1000 * spent / len(rows) > give_up_ms:
                return {"ms": 1000 * spent / len(rows), "rows": sum(rows) / len(rows)}
        rounds.append((1000 * spent / len(rows), sum(rows) / len(rows)))
    return dict(zip(("ms", "rows"), sorted(rounds)[(len(rounds) - 1) // 2], strict=True))


def once(run: dict[str, Any], given: Inputs) -> float:
    """Milliseconds for something that a user waits for once."""
    what, start = run["what"], time.perf_counter()
    if what != "another loader":
        given.built, given.as_loaded = {}, True
    if what == "graph":
        contenders.build_graph(run["contender"], given)
    else:
        one_pass = given.built["alive"] = getattr(contenders, run["contender"])(given, **run["options"])
        if what in ("first batch", "cold start"):
            batches = one_pass()
            next(batches)
    given.as_loaded = False
    return 1000 * (time.perf_counter() - start)


def result_of(run: dict[str, Any], given: Inputs) -> dict[str, float]:
    if run["what"] != "batch":
        times = [once(run, given) for _ in range(1 if run["what"] == "cold start" else 4)]
        return {"ms": median(times[-3:]), "rows": 0}
    module = import_module(".step", __package__) if run["contender"].endswith("_step") else contenders
    return measure(getattr(module, run["contender"])(given, **run["options"]), run["limit"])


if __name__ == "__main__":
    results, given, data = [], None, {}
    for case, runs in groupby(
        json.load(sys.stdin), lambda run: (run["workload"], run["task"], run["changes"])
    ):
        workload, task, changes = case
        if data.get("name") != workload:
            data = {name: torch.from_numpy(array) for name, array in workloads.load(workload).items()}
            data, given = data | {"name": workload, "edge_index": data["edge_index"].long()}, None
        given = Inputs(data, task, given.built if given and not changes else {}, **changes)
        results += [result_of(run, given) for run in runs]
        given.built = {} if changes else given.built
    print(json.dumps(results))

"""Time one contender in this process's environment, and print the results as JSON. Run by `compare`."""

import json
import sys
import time
from itertools import chain, count, islice

import torch

from . import contenders, step, workloads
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


if __name__ == "__main__":
    data = {name: torch.from_numpy(array) for name, array in workloads.load(sys.argv[1]).items()}
    data["edge_index"], given, results = data["edge_index"].long(), None, []
    for run in json.loads(sys.argv[2]):
        if given is None or given.task != run["task"]:
            given = Inputs(data, run["task"], given.built if given else {})
        given.batch_size = run["batch_size"] or given.batch_size
        results.append(
            measure(
                getattr(step if run["contender"].endswith("_step") else contenders, run["contender"])(
                    given, **run["options"]
                ),
                run["limit"],
            )
        )
    print(json.dumps(results))

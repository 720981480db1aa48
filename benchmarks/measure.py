"""Time one contender in this process's environment, and print the result as JSON. Run by `compare`."""

import json
import sys
import time
from itertools import chain, count, islice

import torch

from . import contenders, workloads

WARM_UP = 30
ROUNDS = 3
ROUND_SECONDS = 1.5
LEAST_BATCHES = 30


def measure(one_pass: contenders.Pass) -> dict[str, float]:
    """The median round of an unbroken run of passes, so that work done ahead of the clock cancels out."""
    batches = chain.from_iterable(one_pass() for _ in count())
    for _ in islice(batches, WARM_UP):
        pass
    rounds = []
    for _ in range(ROUNDS):
        start, rows = time.perf_counter(), []
        while len(rows) < LEAST_BATCHES or time.perf_counter() - start < ROUND_SECONDS:
            rows.append(next(batches))
        rounds.append((1000 * (time.perf_counter() - start) / len(rows), sum(rows) / len(rows)))
    return dict(zip(("ms", "rows"), sorted(rounds)[ROUNDS // 2], strict=True))


if __name__ == "__main__":
    workload, contender, options = sys.argv[1:]
    data = {name: torch.from_numpy(array) for name, array in workloads.load(workload).items()}
    print(json.dumps(measure(getattr(contenders, contender)(data, **json.loads(options)))))

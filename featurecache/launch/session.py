"""An accelerated run: its environment, which child processes inherit, and its totals."""

import atexit
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..stats import Counts, EpochStats

VARIABLE = "FEATURECACHE_RUN"
_SITE = Path(__file__).parent / "site"

_passes: dict[int, list[EpochStats]] = {}  # by process, since a fork inherits its parent's


def accelerate(
    *, device: str | None = None, cache: int | str | None = "auto", log: str | os.PathLike[str] | None = None
) -> None:
    """From now on, DGL's and PyG's loaders are the drop-ins, here and in the processes started from here.

    Call it before `from ... import DataLoader`. The arguments go to loaders that are given none.
    """
    first = VARIABLE not in os.environ
    folder = tempfile.mkdtemp(prefix="featurecache-") if first else settings()["folder"]
    os.environ.update(_environment(folder, device, cache, log))
    runpy.run_path(str(_SITE / "sitecustomize.py"))
    if first:
        atexit.register(_report, folder, os.getpid())


def run(arguments: Sequence[str], device: str | None, cache: int | str | None, log: Any) -> int:
    """Run Python with these arguments, accelerated, and return its exit status."""
    folder = tempfile.mkdtemp(prefix="featurecache-")
    child = subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | _environment(folder, device, cache, log)
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the child as well
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.wait()
    _report(folder, os.getpid())
    return 128 - status if status < 0 else status


def settings() -> dict[str, Any]:
    return json.loads(os.environ[VARIABLE])


def tally(batches: Iterator[Any], stats: EpochStats) -> Iterator[Any]:
    """Count a pass toward the run's totals, if there is a run."""
    if VARIABLE not in os.environ:
        return batches
    if os.getpid() not in _passes:
        atexit.register(_save)
    _passes.setdefault(os.getpid(), []).append(stats)

    def counted() -> Iterator[Any]:
        try:
            yield from batches
        finally:
            if not sys.is_finalizing():
                _save()  # multiprocessing ends its children without running exit handlers

    return counted()


def _environment(folder: str, device: str | None, cache: int | str | None, log: Any) -> dict[str, str]:
    others = [
        path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path not in ("", str(_SITE))
    ]
    return {
        VARIABLE: json.dumps(
            {
                "folder": folder,
                "device": device and str(device),
                "cache": cache,
                "log": log and os.path.abspath(log),
            }
        ),
        "PYTHONPATH": os.pathsep.join([str(_SITE), *others]),
    }


def _save() -> None:
    passes, file = _passes.get(os.getpid(), []), Path(settings()["folder"], f"{os.getpid()}.partial")
    names = ("batches", "queries", "misses", "missed_bytes")
    if file.parent.exists():
        file.write_text(json.dumps([sum(getattr(stats, name) for stats in passes) for name in names]))
        file.replace(file.with_suffix(".json"))


def _report(folder: str, process: int) -> None:
    if os.getpid() != process:
        return
    rows = [json.loads(file.read_text()) for file in Path(folder).glob("*.json")]
    shutil.rmtree(folder, ignore_errors=True)
    line = "no batch came through a drop-in loader"
    if rows:
        batches, *counts = map(sum, zip(*rows, strict=True))
        total = Counts(*counts)
        line = (
            f"{batches:,} batches in {len(rows)} process{'es' * (len(rows) > 1)}, {total.queries:,} feature "
            f"rows, miss rate {total.miss_rate:.1%}, {total.missed_bytes / 1e6:,.1f} MB read"
        )
    print(f"featurecache: {line}", file=sys.stderr)

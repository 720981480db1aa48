"""What recording costs, how right the curve is, and how fast the commands are."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import featurecache as fc
from featurecache.logs.recorder import Recorder
from featurecache.monitor import open_runs
from featurecache.monitor.curve import curve_of

from .workloads import Workload


def command(*arguments: object) -> str:
    start, most = time.perf_counter(), 0
    child = psutil.Popen(
        [sys.executable, "-m", "featurecache", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    while child.poll() is None:
        memory = child.memory_info()
        most = max(most, memory.rss - memory.shared)
        time.sleep(0.01)
    if child.returncode:
        raise SystemExit(f"featurecache {arguments[0]} failed")
    return f"{time.perf_counter() - start:.2f} s, at most {most / 1e6:,.0f} MB of its own"


def recording(folder: Path) -> None:
    """The recorder's own time, since a difference of two runs this small is lost in their noise."""
    spent = [0.0]

    class Timed:
        def __init__(self, recorder: Recorder) -> None:
            self._recorder = recorder

        def __getattr__(self, name: str) -> object:
            def timed(*arguments: object) -> object:
                start, result = time.thread_time(), value(*arguments)
                spent[0] += time.thread_time() - start
                return result

            return timed if callable(value := getattr(self._recorder, name)) else value

    for name, batch_size in (("products-like", 1024), ("arxiv-like", 1024), ("arxiv-like", 32)):
        workload = Workload(name)
        next(iter(workload.loader(batch_size=batch_size, log=folder)))
        loader = workload.loader(batch_size=batch_size, log=folder)
        loader._pipeline._recorder = Timed(loader._pipeline._recorder)
        start, spent[0] = time.process_time(), 0.0
        for _ in loader:
            pass
        seconds = time.process_time() - start
        print(
            f"{name}, batches of {batch_size}: recording is {spent[0] / seconds:.1%} of an epoch's CPU time"
        )


def curve(folder: Path) -> None:
    shares = (0.05, 0.2, 0.5)
    for name, sampler in (
        ("products-like", None),
        ("arxiv-like", fc.LaborSampler([15, 10, 5], batch_dependency=16)),
    ):
        workload = Workload(name)

        def miss_rate(workload: Workload = workload, sampler: object = sampler, **options: object) -> float:
            loader = workload.loader(sampler, features={"y": workload.data["y"]}, **options)
            for _ in loader:
                pass
            return loader.stats.miss_rate

        miss_rate(log=folder / name)
        for policy, rates in curve_of(open_runs(folder / name)[0], shares).rates.items():
            pairs = [
                f"{rate:.1%} / {miss_rate(cache=f'{share:.0%}', policy=policy):.1%}"
                for share, rate in zip(shares, rates, strict=True)
            ]
            print(f"{name}, {policy}, predicted / real at {shares}: {', '.join(pairs)}")


def opening(folder: Path) -> None:
    loader = Workload("arxiv-like").loader(batch_size=64, cache="20%", buckets=True, log=folder)
    for _ in loader:
        pass
    (path,) = folder.glob("*.batches")
    header, _, rows = path.read_bytes().partition(b"\n")
    path.write_bytes(header + b"\n" + rows * -(-(10**6) // len(loader)))
    batches = len(open_runs(folder)[0])
    for _ in range(3):
        print(f"{batches:,} batches open in {command('dashboard', folder, '--html', folder / 'a.html')}")
    print(f"--help: {command('--help')}")


def converting(folder: Path) -> None:
    """Two million ids with gaps."""
    import pyarrow as pa
    from pyarrow import csv

    rng, schema = np.random.default_rng(0), pa.schema({"source": pa.int64(), "target": pa.int64()})
    with csv.CSVWriter(folder / "edges.csv", schema) as writer:
        for millions in range(1, 101):
            writer.write(pa.table(list(3 * rng.integers(2_000_000, size=(2, 10**6))), schema=schema))
            if millions == 25:
                (folder / "part.csv").write_bytes((folder / "edges.csv").read_bytes())
    for name, millions in (("part", 25), ("edges", 100)):
        print(f"{millions}M lines convert in {command('convert', folder / f'{name}.csv', folder / name)}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (recording, curve, opening, converting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))

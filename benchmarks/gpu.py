"""Both routes on a GPU, beside plain torch. The baseline gets its node ids from our sampler."""

import argparse
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F

import featurecache as fc

from . import workloads


class Bench:
    def __init__(self, name: str, device: torch.device, batches: int, batch_size: int) -> None:
        self.workload, self.device, self.batches, self.batch_size = (
            workloads.Workload(name),
            device,
            batches,
            batch_size,
        )
        self.x = torch.from_numpy(self.workload.data["x"])
        self.pin = torch.Tensor.pin_memory if device.type == "cuda" else torch.Tensor.detach
        widths = ((self.x.shape[1], 256), (256, 256), (256, 47))
        self.model = torch.nn.ModuleList(fc.nn.SAGE(*pair, relu=pair[1] == 256) for pair in widths).to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters())

    def loader(self, **options: Any) -> fc.DataLoader:
        return self.workload.loader(**{"device": self.device, "batch_size": self.batch_size} | options)

    def seconds(self, one_pass: Callable[[], Iterable[Any]], consume: Callable[[Any], Any] = id) -> float:
        """For each batch of a pass, after one to warm up."""
        for _ in range(2):
            getattr(torch, self.device.type).synchronize()
            start, count = time.perf_counter(), len([consume(b) for b in islice(one_pass(), self.batches)])
            getattr(torch, self.device.type).synchronize()
        return (time.perf_counter() - start) / count

    def step(self, batch: fc.Batch) -> None:
        h = batch.features["x"]
        for layer, block in zip(self.model, batch.blocks, strict=True):
            h = layer(block, h)
        self.optimizer.zero_grad()
        F.cross_entropy(h, batch.seeds % 47).backward()
        self.optimizer.step()

    def run(self) -> None:
        block = self.pin(torch.empty(1 << 28, dtype=torch.uint8))
        bus = len(block) / self.seconds(
            lambda: range(8), lambda _: block.to(self.device, non_blocking=True, copy=True).shape
        )
        ready = list(islice(self.loader(cache=None), 4))
        alone = self.seconds(lambda: ready * (1 + self.batches // 16), self.step)
        print(
            f"  the bus carries {bus / 1e9:.1f} GB/s, and a step on ready batches takes {1000 * alone:.1f} ms"
        )
        print(f"  {'':<36}{'batches/s':>10}{'speed-up':>10}{'missed':>8}{'of the bus':>12}{'step waits':>12}")
        sampled, times = self.loader(features={}, device="cpu"), []

        def move(tensor: torch.Tensor) -> torch.Tensor:
            return self.pin(tensor).to(self.device, non_blocking=True)

        def plain() -> Iterable[fc.Batch]:
            for batch in sampled:
                blocks = [replace(b, indptr=move(b.indptr), indices=move(b.indices)) for b in batch.blocks]
                yield replace(
                    batch,
                    blocks=blocks,
                    seeds=move(batch.seeds),
                    features={"x": move(self.x[batch.node_ids])},
                )

        def report(label: str, one_pass: Callable[[], Iterable[Any]], stats: fc.Stats | None) -> None:
            times.append(self.seconds(one_pass))
            last = stats and stats.epochs[-1]
            missed, size = (
                (last.miss_rate, last.missed_bytes / last.batches)
                if last
                else (1, ready[0].features["x"].nbytes)
            )
            waits = max(1 - alone / self.seconds(one_pass, self.step), 0)
            speed = f"{1 / times[-1]:10.1f}{times[0] / times[-1]:9.1f}x"
            print(f"  {label:<36}{speed}{missed:8.0%}{size / times[-1] / bus:12.0%}{waits:12.0%}", flush=True)

        report("x[ids].pin_memory().to(device)", plain, None)
        for route in ("host", "resident"):
            cases: dict[str, Any] = {"no cache": {"cache": None}}
            cases |= {f"20%, {p}": {"cache": "20%", "policy": p} for p in ("lru", "frequency", "lookahead")}
            cases["whole table on the device"] = {"features": {"x": self.x.to(self.device)}}
            for label, options in cases.items():
                loader = self.loader(route=route, **options)
                report(f"{loader.route}: {label}", loader.__iter__, loader.stats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda", help="cpu only tries the script out")
    parser.add_argument("--workloads", nargs="+", default=["products-like", "arxiv-like"])
    parser.add_argument("--batches", type=int, default=100, help="the most in a pass")
    parser.add_argument("--batch-size", type=int, default=workloads.BATCH_SIZE)
    args = parser.parse_args()
    for name in args.workloads:
        print(
            name, "on", torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else "the CPU"
        )
        Bench(name, args.device, args.batches, args.batch_size).run()

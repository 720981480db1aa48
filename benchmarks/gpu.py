"""Every route on a GPU, beside plain torch. The baseline gets its node ids from our sampler."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F

import featurecache as fc
from featurecache.resident import reading
from featurecache.stores import Column, Table

from . import workloads

Pass = Callable[[], Iterable[Any]]


class Bench:
    def __init__(self, name: str, batches: int) -> None:
        self.name, self.workload, self.batches = name, workloads.Workload(name), batches
        self.x = torch.from_numpy(self.workload.data["x"])
        widths = ((self.x.shape[1], 256), (256, 256), (256, 47))
        self.model = torch.nn.ModuleList(fc.nn.SAGE(*pair, relu=pair[1] == 256) for pair in widths).cuda()
        self.optimizer = torch.optim.Adam(self.model.parameters(), fused=True)
        block = torch.empty(1 << 28, dtype=torch.uint8, pin_memory=True)
        self.bus = len(block) / self.repeated(lambda: block.cuda(non_blocking=True))

    def loader(self, **options: Any) -> fc.DataLoader:
        return self.workload.loader(**{"device": "cuda"} | options)

    def seconds(self, one_pass: Pass, consume: Callable[[Any], Any] = id) -> float:
        """For each batch, a pass's start included: the median of three passes, after one to warm up."""
        times = []
        for _ in range(4):
            torch.cuda.synchronize()
            start, count = time.perf_counter(), len([consume(b) for b in islice(one_pass(), self.batches)])
            torch.cuda.synchronize()
            times.append((time.perf_counter() - start) / count)
        return statistics.median(times[1:])

    def repeated(self, work: Callable[[], Any]) -> float:
        return self.seconds(lambda: range(8), lambda _: id(work()))

    def loss(self, batch: fc.Batch) -> torch.Tensor:
        h = batch.features["x"]
        for layer, block in zip(self.model, batch.blocks, strict=True):
            h = layer(block, h)
        return fc.nn.masked_mean(F.cross_entropy(h, batch.seeds % 47, reduction="none"), batch.seed_mask)

    def step(self, batch: fc.Batch, loss: Callable[[fc.Batch], torch.Tensor] | None = None) -> None:
        self.optimizer.zero_grad()
        (loss or self.loss)(batch).backward()
        self.optimizer.step()

    def plain(self, sampled: fc.DataLoader) -> Iterable[fc.Batch]:
        def move(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.pin_memory().cuda(non_blocking=True)

        for batch in sampled:
            yield replace(
                batch,
                blocks=[replace(b, indptr=move(b.indptr), indices=move(b.indices)) for b in batch.blocks],
                seeds=move(batch.seeds),
                seed_mask=move(batch.seed_mask),
                features={"x": move(self.x[batch.node_ids])},
            )

    def fill(self) -> None:
        """The kernel that reads missed rows, alone, on a batch's ids."""
        batch, table = next(iter(self.loader(cache=None))), Table(self.x, "x", 0)
        assert reading.lock({Column("features", "x", 0): table}, batch.node_ids.device)
        out = batch.features["x"].view(torch.uint8)
        speed = out.nbytes / self.repeated(partial(reading.read, table, batch.node_ids, out))
        print(f"  the bus carries {self.bus / 1e9:.1f} GB/s, and the fill {speed / self.bus:.0%} of that")

    def routes(self) -> None:
        print(f"  {'':<40}{'batches/s':>10}{'speed-up':>10}{'missed':>8}{'of the bus':>12}", end="")
        print(f"{'steps/s':>9}{'step waits':>12}")
        times = []

        def report(label: str, one_pass: Pass, loader: Any = None, step: Any = self.step) -> None:
            ready = list(islice(one_pass(), 4))
            alone, trained = self.seconds(lambda: ready * 4, step), self.seconds(one_pass, step)
            times.append(self.seconds(one_pass))
            missed, size = 1.0, ready[0].features["x"].nbytes
            if loader is not None:
                last = loader.stats.epochs[-1]
                missed, size = last.miss_rate, last.missed_bytes / last.batches
                label = f"{loader.route}: {label}"
            speed = f"{1 / times[-1]:10.1f}{times[0] / times[-1]:9.1f}x{missed:8.0%}"
            training = f"{1 / trained:9.1f}{max(1 - alone / trained, 0):12.0%}"
            print(f"  {label:<40}{speed}{size / times[-1] / self.bus:12.0%}{training}", flush=True)

        report("x[ids].pin_memory().to(device)", partial(self.plain, self.loader(features={}, device="cpu")))
        cases: dict[str, Any] = {}
        for route in ("host", "mixed", "resident"):
            cases[route, "no cache"] = {"cache": None}
            for policy in ("lru", "frequency", "lookahead")[0 if route == "resident" else 2 :]:
                cases[route, f"20%, {policy}"] = {"cache": "20%", "policy": policy}
        cases["auto", "defaults"] = {}
        cases["auto", "whole table on the device"] = {"features": {"x": self.x.cuda()}}
        for (route, label), options in cases.items():
            loader = self.loader(route=route, **options)
            report(label, loader.__iter__, loader)
        loader = self.loader(cache="20%", buckets=True)
        report(
            "20%, buckets, compiled step",
            loader.__iter__,
            loader,
            partial(self.step, loss=fc.compile(self.loss)),
        )

    def sizes(self) -> None:
        """What `route="auto"` chooses between."""
        for size in (8, 32, 128, 256, 512):
            loaders = [
                self.loader(route=r, cache="20%", batch_size=size)
                for r in ("host", "mixed", "resident", "auto")
            ]
            speeds = [f"{loader.route} {1 / self.seconds(loader.__iter__):.0f}" for loader in loaders]
            print(f"  batches of {size}, a second: {', '.join(speeds[:3])}; auto is {speeds[3]}", flush=True)

    def pyg(self) -> None:
        from torch_geometric.data import Data

        from featurecache.pyg import NeighborLoader

        data = Data(x=self.x, edge_index=torch.from_numpy(workloads.load(self.name)["edge_index"]))
        seeds = torch.from_numpy(self.workload.data["seeds"])
        make = partial(
            NeighborLoader, data, workloads.FANOUTS, seeds, batch_size=workloads.BATCH_SIZE, shuffle=True
        )
        cases: dict[str, Any] = {"batch.to(device)": {}}
        cases |= {
            f"route={r!r}, 20%": {"device": "cuda", "cache": "20%", "route": r} for r in ("host", "mixed")
        }
        loaders = {label: make(**options) for label, options in cases.items()}
        for label, loader in loaders.items():
            speed = 1 / self.seconds(loader.__iter__, lambda batch: id(batch.to("cuda")))
            print(f"  the PyG drop-in with {label}: {speed:.1f} batches/s", flush=True)

    def keyed(self) -> None:
        batches = [batch.node_ids for batch in islice(self.loader(features={}), 16)]
        shape, x = (len(self.x) // 5, self.x.shape[1]), self.x.cuda()

        def serve(cache: fc.GPUFeatureCache, keys: torch.Tensor) -> None:
            missing = cache.query(keys)[2]
            cache.replace(missing, x[missing])

        for route in ("host", "resident"):
            seconds = self.seconds(
                lambda: batches, partial(serve, fc.GPUFeatureCache(shape, x.dtype, route=route))
            )
            print(f"  GPUFeatureCache, {route}: a batch's query and replace take {1000 * seconds:.1f} ms")


if __name__ == "__main__":
    parts = ["fill", "routes", "sizes", "keyed", *(["pyg"] if find_spec("torch_geometric") else [])]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=["products-like", "arxiv-like"])
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--batches", type=int, default=100, help="the most in a pass")
    args = parser.parse_args()
    for name in args.workloads:
        print(name, "on", torch.cuda.get_device_name())
        bench = Bench(name, args.batches)
        for part in args.parts:
            getattr(bench, part)()

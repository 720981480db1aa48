"""The loader on a GPU, beside plain torch. Every contender gets its node ids from our sampler."""

import argparse
import time
from collections.abc import Callable, Iterable

import torch

import featurecache as fc

from .internals import Workload


def milliseconds(one_pass: Callable[[], Iterable[object]], device: torch.device) -> float:
    """For each batch of a whole epoch, after one to warm up."""
    for _ in range(2):
        getattr(torch, device.type).synchronize()
        start, batches = time.perf_counter(), sum(1 for _ in one_pass())
        getattr(torch, device.type).synchronize()
    return 1000 * (time.perf_counter() - start) / batches


def compare(name: str, device: torch.device) -> None:
    workload = Workload(name)
    x, sampled = torch.from_numpy(workload.data["x"]), workload.loader(features={})
    pin = torch.Tensor.pin_memory if device.type == "cuda" else torch.Tensor.detach
    plain = milliseconds(lambda: (pin(x[b.node_ids]).to(device, non_blocking=True) for b in sampled), device)
    print(f"{name}\n  {'x[ids].pin_memory().to(device)':<34}{plain:7.2f} ms")

    def report(label: str, loader: fc.DataLoader) -> None:
        ms, stats = milliseconds(loader.__iter__, device), loader.stats.epochs
        bus = stats[-1].missed_bytes / len(loader) / ms / 1e6
        print(
            f"  {label:<34}{ms:7.2f} ms {plain / ms:5.1f}x   {stats[-1].miss_rate:.1%} missed, {bus:.1f} GB/s"
        )

    report("whole table on the device", workload.loader(features={"x": x.to(device)}, device=device))
    report("no cache", workload.loader(cache=None, device=device))
    for policy in ("lru", "frequency", "lookahead"):
        report(f"20% cache, {policy}", workload.loader(cache="20%", policy=policy, device=device))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda", help="cpu only tries the script out")
    parser.add_argument("--workloads", nargs="+", default=["products-like", "arxiv-like"])
    args = parser.parse_args()
    if args.device.type == "cuda":
        print(torch.cuda.get_device_name(args.device))
    for name in args.workloads:
        compare(name, args.device)

import os
import subprocess
import sys
from itertools import islice

import pytest
import torch

from featurecache.fill import devices
from featurecache.fill.cpu import CpuLane
from featurecache.fill.lane import Lane
from tests.helpers import N, content, epoch, make_loader, table

CPU = torch.device("cpu")


def random_case(width, count, slots, staged):
    torch.manual_seed(0)
    tables = [torch.randint(256, (rows, width), dtype=torch.uint8) for rows in (slots, staged)]
    moves = [torch.randperm(rows)[: min(slots, staged)].int() for rows in (slots, staged)]
    return *tables, torch.randint(-staged, slots + 1, (count,), dtype=torch.int32), *moves


def apply(lane, slots, staged, places, targets, origins):
    out = lane.assemble(slots, staged, places)
    lane.admit(slots, staged, targets, origins)
    return out.cpu(), slots.cpu()


def triton_lane():
    """On the GPU if there is one, and else in Triton's interpreter."""
    pytest.importorskip("triton")
    from featurecache.fill.cuda import TritonLane

    lane = TritonLane.__new__(TritonLane)
    Lane.__init__(lane, devices.resolve_device(None))
    return lane


@pytest.mark.parametrize("make", [triton_lane, lambda: Lane(CPU)], ids=["triton", "torch"])
@pytest.mark.parametrize("width", [0, 1, 6, 400, 8200])
@pytest.mark.parametrize("sizes", [(70, 20, 30), (9, 0, 5), (9, 5, 0), (0, 3, 3), (3, 0, 0)], ids=str)
def test_kernels_equal_the_cpus(make, width, sizes):
    lane = make()
    expected = apply(CpuLane(CPU), *random_case(width, *sizes))
    actual = apply(lane, *(tensor.to(lane.device) for tensor in random_case(width, *sizes)))
    assert all(map(torch.equal, actual, expected))


def test_streamed_stores_equal_plain_ones():
    expected, actual = (apply(lane(CPU), *random_case(400, 30_000, 500, 500)) for lane in (Lane, CpuLane))
    assert all(map(torch.equal, actual, expected))


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from featurecache.fill.triton_kernels import admit_kernel, assemble_kernel, sum_kernel

CONSTANTS = {"width": 100, "ROWS": 16, "WORDS": 128, "MEAN": True}
moves = [(kernel, word, word) for kernel in (assemble_kernel, admit_kernel) for word in ("i32", "i16", "u8")]
sums = [(sum_kernel, word, "fp32") for word in ("fp32", "fp16", "bf16")] + [(sum_kernel, "fp64", "fp64")]
for kernel, word, out in moves + sums:
    types = {"out_ptr": out, "slots_ptr": word, "staged_ptr": word, "indptr_ptr": "i64", "indices_ptr": "i64"}
    constants = {k: v for k, v in CONSTANTS.items() if k in kernel.arg_names}
    signature = {name: "*" * ("ptr" in name) + types.get(name, "i32") for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
    for arch in (80, 90, 100):
        print(triton.compile(source, target=GPUTarget("cuda", arch, 32)).asm["cubin"][1:4].decode())
"""


def test_kernels_compile_for_sm80_sm90_and_sm100():
    pytest.importorskip("triton")
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    assert (
        subprocess.check_output([sys.executable, "-c", COMPILE], env=env, text=True).split() == ["ELF"] * 30
    )


@pytest.mark.parametrize("cache", [None, 50])
def test_the_lane_for_other_devices_gives_the_same_batches(monkeypatch, cache):
    options = {"cache": cache, "buckets": True, "labels": {"y": torch.arange(N)}}
    reference = make_loader(table(), **options)
    expected = [epoch(reference) for _ in range(3)]
    monkeypatch.setattr(devices, "_lanes", {CPU: Lane(CPU)})
    loader = make_loader(table(), **options)
    assert [content(batch) for batch in islice(loader, 2)] == expected[0][:2]
    pairs = [(content(a), content(b)) for a, b in zip(loader, loader, strict=True)]
    assert pairs == list(zip(*expected[1:], strict=True))


def test_batches_arrive_on_another_device():
    for batch in make_loader(table(), device="meta", cache=50):
        assert batch.features["x"].is_meta and batch.blocks[0].indices.is_meta
        assert batch.features["x"].shape == (batch.num_nodes, 8)

import pytest
import torch

import featurecache as fc
from featurecache.fill import Bags, devices
from featurecache.fill.cpu import CpuLane
from featurecache.fill.lane import Lane
from tests.fill.test_kernels import CPU, triton_lane
from tests.helpers import RELATIONS, TYPED, N, bits, make_loader

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]


def real(batch):
    mask = batch.blocks[0].dst_mask
    assert not batch.features["x"][~mask].any() and not batch.aggregates["x"][~mask].any()
    return batch.features["x"][mask].cpu(), batch.aggregates["x"][mask].cpu()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("how", ["mean", "sum"])
def test_the_aggregate_is_the_first_layers_with_the_same_bits_on_every_path(monkeypatch, device, dtype, how):
    x = torch.randn(N, 2, 5).to(dtype)

    def run(x=x, **options):
        return [real(batch) for batch in make_loader(x, range(60), aggregate={"x": how}, **options)]

    found = run()
    for (own, total), batch in zip(found, make_loader(x, range(60)), strict=True):
        assert torch.equal(own, batch.features["x"][: batch.blocks[0].num_dst])
        torch.testing.assert_close(
            total, fc.nn.aggregate(batch.blocks[0], batch.features["x"].double(), how).to(dtype)
        )
    others = [
        run(cache=40, buckets=True, device=device),
        run(x.permute(2, 1, 0).contiguous().permute(2, 1, 0)),
    ]
    monkeypatch.setattr(devices, "_lanes", {CPU: Lane(CPU)})
    for other in (*others, run(cache=40)):
        assert [list(map(bits, pair)) for pair in other] == [list(map(bits, pair)) for pair in found]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("width", "mean"), [(1, True), (100, True), (2100, False)])
def test_the_triton_kernel_equals_the_cpus(dtype, width, mean):
    torch.manual_seed(0)
    slots, staged = (torch.randn(rows, width).to(dtype).view(torch.uint8) for rows in (5, 4))
    places, lane = torch.tensor([3, -1, 5, -4, 1, 2], dtype=torch.int32), triton_lane()
    bags = Bags(torch.tensor([0, 3, 3, 4, 11, 11]).numpy(), torch.randint(6, (11,)).numpy(), mean)
    lane.send = lambda array: torch.from_numpy(array).to(lane.device)
    found = lane.reduce(*(tensor.to(lane.device) for tensor in (slots, staged, places)), bags, dtype)
    assert torch.equal(found.cpu(), CpuLane(CPU).reduce(slots, staged, places, bags, dtype))


@pytest.mark.parametrize("options", [{}, {"cache": "30%", "buckets": True}])
def test_a_typed_model_gets_the_same_gradients_and_fresh_rows(options):
    x = {"paper": torch.randn(N, 6), "author": torch.randn(200, 3, requires_grad=True)}
    layer = fc.nn.Relational({r: fc.nn.SAGE((x[r[0]].shape[1], x[r[2]].shape[1]), 4) for r in RELATIONS})
    shared = {"seeds": {"paper": range(60)}, "graph": TYPED}
    for plain, batch in zip(
        make_loader(x, **shared), make_loader(x, aggregate={"x": "mean"}, **shared, **options), strict=True
    ):
        expected = layer(plain.blocks[0], plain.features["x"])["paper"]
        found = layer(batch.blocks[0], batch.features["x"], batch.aggregates["x"])["paper"][: len(expected)]
        torch.testing.assert_close(
            *((out, torch.autograd.grad(out.square().sum(), x["author"])) for out in (found, expected))
        )
        x["paper"].neg_()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_storage_dtype_rounds_hits_and_misses_alike_and_doubles_the_rows(device, dtype):
    x, ids = torch.randn(N, 8), torch.arange(N) + 10**6
    exact = make_loader(x, cache="4KiB", device=device)
    list(exact)
    for cache in (None, "4KiB"):
        loader = make_loader(
            features={"x": x}, labels={"y": x, "id": ids}, cache=cache, cache_dtype=dtype, device=device
        )
        for batch in loader:
            assert bits(batch.features["x"]) == bits(x.to(dtype).float()[batch.node_ids.cpu()])
            assert torch.equal(batch.labels["y"].cpu(), x[batch.seeds.cpu()])
    assert (
        "256 rows" in repr(loader)
        and "128 rows" in repr(exact)
        and loader.stats.missed_bytes == 16 * loader.stats.misses
    )
    both = (
        make_loader(rows, aggregate={"x": "mean"}, **o)
        for rows, o in ((x, {"cache_dtype": dtype, "cache": 50}), (x.to(dtype).float(), {}))
    )
    assert all(torch.equal(a.aggregates["x"], b.aggregates["x"]) for a, b in zip(*both, strict=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aggregate": {"x": "max"}}, "'max'"),
        ({"aggregate": {"z": "sum"}}, "names 'z'"),
        ({"aggregate": {"x": "sum"}}, "dtype torch.int64"),
        ({"cache_dtype": torch.int8}, "torch.int8"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_loader(torch.arange(N), **options)

import numpy as np
import pytest
import torch

import featurecache as fc
from tests.helpers import EDGES, N, assert_rows, bits, epoch, make_loader, table

POLICIES = ["lru", "frequency", "lookahead"]
both_ways = pytest.mark.parametrize("cache", [None, 100])


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("cache", [0, 3, "20%", "2KiB", 10 * N])
@pytest.mark.parametrize("buckets", [False, True])
def test_settings_change_only_speed(device, policy, cache, buckets):
    data = {"features": {"x": table(), "z": np.arange(N, dtype=np.int16)}, "labels": {"y": torch.arange(N)}}
    plain = make_loader(shuffle=True, cache=None, threads=0, **data)
    loader = make_loader(shuffle=True, device=device, cache=cache, policy=policy, buckets=buckets, **data)
    assert [epoch(loader), epoch(loader)] == [epoch(plain), epoch(plain)]


@both_ways
@pytest.mark.parametrize("shape", [(), (1,), (3, 5), (0,)])
def test_same_bits_dtype_and_shape(device, cache, shape):
    values = torch.randn(N, *shape) * 50
    values[::3], values[1::3] = float("nan"), -0.0
    dtypes = [torch.bool, torch.int8, torch.float16, torch.bfloat16, torch.float64, torch.complex64]
    features = {str(dtype): values.to(dtype) for dtype in dtypes}
    for batch in make_loader(features=features, labels=features, cache=cache, device=device):
        for name, x in features.items():
            assert bits(batch.features[name]) == bits(x[batch.node_ids.cpu()])
            assert bits(batch.labels[name]) == bits(x[batch.seeds.cpu()])


@both_ways
def test_any_layout(tmp_path, device, cache):
    x = table(12)
    np.save(tmp_path / "f.npy", np.asfortranarray(x.numpy()))
    features = {
        "every other column": x[:, ::2],
        "some columns": x[:, 3:8],
        "transposed": x.t().contiguous().t(),
        "permuted": x.view(N, 3, 4).transpose(1, 2),
        "expanded": x[:1].expand(N, 12),
        "conjugate": torch.complex(x, x).conj(),
        "reversed": x.numpy()[::-1, ::-1],
        "read-only": np.broadcast_to(x.numpy(), x.shape),
        "fortran": np.load(tmp_path / "f.npy", mmap_mode="r"),
    }
    for batch in make_loader(features=features, cache=cache, device=device):
        for name, source in features.items():
            assert_rows(batch, source if torch.is_tensor(source) else source.copy(), name)


@both_ways
def test_rows_beyond_two_to_the_31_elements(tmp_path, cache):
    rows, width = 2**21 + 8, 1024
    x = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=(rows, width))
    x[-8:] = np.arange(1, 9)[:, None]
    graph = fc.Graph.from_edges([[rows - 1], [rows - 3]], rows)
    loader = make_loader(x, graph=graph, seeds=[rows - 3] * 2, batch_size=1, cache=cache)
    assert [batch.features["x"].tolist() for batch in loader] == [[[6] * width, [8] * width]] * 2


@both_ways
def test_large_batches_split_among_threads(device, cache):
    x = torch.randn(N, 8192)
    for batch in make_loader(
        x, seeds=range(N), batch_size=500, threads=6, cache=cache, buckets=True, device=device
    ):
        assert_rows(batch, x)


def test_as_many_edges_as_nodes():
    x, graph = table(), fc.Graph.from_edges(EDGES[:, :N], N)
    for batch in make_loader(x, graph=graph):
        assert_rows(batch, x)
        for block in batch.blocks:
            assert batch.node_ids[block.edge_index].tolist() == EDGES[:, block.edge_ids.numpy()].tolist()


@both_ways
def test_counted_writes_show_in_the_next_batch(device, cache):
    x, y = table(), torch.arange(N)
    for step, batch in enumerate(make_loader(x, labels={"y": y}, cache=cache, device=device, buckets=True)):
        assert_rows(batch, x)
        assert batch.labels["y"][0] == y[int(batch.seeds[0])]
        if step % 4 == 1:
            x.mul_(2)
            y[:] += 1


@both_ways
@pytest.mark.parametrize("kind", ["array", "data", "inference"])
def test_uncounted_writes_show_in_the_next_epoch(device, cache, kind):
    with torch.inference_mode(kind == "inference"):
        x = table()
        source, view = (x.numpy(),) * 2 if kind == "array" else (x, x.data)
        long, short = (make_loader(source, range(n), cache=cache, device=device) for n in (200, 1))
        for loader in (long, long, short, long):
            for batch in loader:
                assert_rows(batch, x)
            view *= 2


@both_ways
def test_invalidate_shows_an_uncounted_write_at_once(device, cache):
    x = table().numpy()
    loader = make_loader(x, cache=cache, device=device)
    for step, batch in enumerate(loader):
        assert_rows(batch, x)
        if step % 5 == 0:
            x += 1
            loader.invalidate()


@both_ways
def test_sources_may_be_replaced_added_and_deleted(device, cache):
    loader = make_loader(table(), cache=cache, device=device)
    for step, batch in enumerate(loader):
        assert batch.features.keys() == loader.features.keys()
        for name, x in loader.features.items():
            assert_rows(batch, x, name)
        if step == 1:
            loader.features["x"] = -table(3)
        elif step == 5:
            loader.features["x"].data = table(5)
        elif step == 8:
            loader.features = {"z": table(2)}


@pytest.mark.parametrize("buckets", [False, True])
def test_parameters_stay_fresh_and_get_gradients(device, buckets):
    x = torch.nn.Parameter(table())
    for batch in make_loader(x, cache=100, buckets=buckets, device=device):
        assert_rows(batch, x)
        (gradient,) = torch.autograd.grad(batch.features["x"].sum(), x)
        assert torch.equal(
            gradient[:, 0], batch.node_ids[batch.node_mask].cpu().bincount(minlength=N).float()
        )
        x.data += 1


@pytest.mark.gpu
def test_inputs_that_are_already_on_the_gpu():
    x, graph = table().cuda(), fc.Graph.from_edges(torch.from_numpy(EDGES).cuda(), N)
    loader = make_loader(x, torch.arange(200).cuda(), graph=graph, device="cuda")
    assert epoch(loader) == epoch(make_loader(table())) and loader.stats.misses == 0


@pytest.mark.parametrize("options", [{}, {"buckets": True, "cache": 9}, {"cache_dtype": torch.float16}])
def test_wide_rows_of_small_batches_keep_their_bits(options):
    x = torch.randint(-(2**31), 2**31, (N, 2, 300), dtype=torch.int32).view(torch.float32)
    ours, plain = (make_loader(x, batch_size=100, threads=threads, **options) for threads in (None, 0))
    for batch, expected in zip(ours, plain, strict=True):
        assert torch.equal(batch.features["x"].view(torch.int32), expected.features["x"].view(torch.int32))

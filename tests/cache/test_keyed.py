from collections import OrderedDict
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import featurecache as fc
from featurecache.cache.indexes import DeviceIndex
from featurecache.fill import Lane
from tests.helpers import bits

T = torch.tensor
KEYS = st.lists(st.integers(-3, 12) | st.sampled_from([2**62, -(2**63), 2**63 - 1, 2**32]), max_size=12)


@pytest.fixture(autouse=True, params=["host", "resident"])
def route(request, monkeypatch):
    monkeypatch.setattr(fc, "GPUFeatureCache", partial(fc.GPUFeatureCache, route=request.param))


def run_against_model(capacity, calls, device):
    cache, model, written = fc.GPUFeatureCache((capacity, 2), torch.int64, device), OrderedDict(), 0
    queries = misses = 0
    for verb, keys in calls:
        ids = T(keys, dtype=torch.int64, device=device)
        if verb == "replace":
            rows = torch.arange(written + 1, written + 1 + 2 * len(keys)).view(-1, 2)
            written += rows.numel()
            cache.replace(ids, rows.to(device))
            for key, row in zip(keys, rows.tolist(), strict=True):
                model[key] = row
                model.move_to_end(key)
                if len(model) > capacity:
                    model.popitem(last=False)
            continue
        values, index, missing = (
            cache.query(ids, async_op=True).wait() if verb == "async" else cache.query(ids)
        )
        assert values.tolist() == [model.get(key, [0, 0]) for key in keys]
        assert index.tolist() == [at for at, key in enumerate(keys) if key not in model]
        assert missing.tolist() == [key for key in keys if key not in model]
        for key in filter(model.__contains__, keys):
            model.move_to_end(key)
        queries, misses = queries + len(keys), misses + len(index)
    assert (cache.total_queries, cache.total_miss) == (queries, misses)


@given(
    st.integers(0, 8), st.lists(st.tuples(st.sampled_from(["query", "async", "replace"]), KEYS), max_size=30)
)
def test_equals_a_plain_lru_model(device, capacity, calls):
    run_against_model(capacity, calls, device)


@pytest.mark.parametrize("capacity", [3, 512, 700])
def test_equals_the_model_over_a_long_run(device, capacity):
    keys = torch.randint(1500, (120, 1000), generator=torch.Generator().manual_seed(0)) ** 3
    run_against_model(
        capacity, [(("query", "replace")[i % 2], k[: 9 * i].tolist()) for i, k in enumerate(keys)], device
    )


def test_a_query_protects_its_key(device):
    cache = fc.GPUFeatureCache((2, 1), torch.float32, device)
    cache.replace(T([1]), T([[1.0]]))
    cache.replace(T([2], dtype=torch.int32), T([[2.0]]))
    cache.query(T([1], dtype=torch.int32))
    cache.replace(T([3]), T([[3.0]]))
    values, _, missing = cache.query(T([1, 2, 3], dtype=torch.int32))
    assert values.tolist() == [[1.0], [0.0], [3.0]]
    assert missing.tolist() == [2] and missing.dtype == torch.int32


def test_repeated_keys(device):
    cache = fc.GPUFeatureCache((2, 2), torch.int64, device)
    assert cache.query(T([5, 5, 9]))[1].tolist() == [0, 1, 2]
    cache.replace(T([9]), T([[0, 9]]))
    cache.replace(T([5, 5]), T([[1, 2], [3, 4]]))
    assert cache.query(T([5, 9]))[0].tolist() == [[3, 4], [0, 9]]


def test_counters_and_empty_keys(device):
    cache = fc.GPUFeatureCache((10, 3, 5), torch.float16, device)
    assert cache.miss_rate == 0.0 and cache.max_size_in_bytes == 300
    assert [tuple(part.shape) for part in cache.query(T([]))] == [(0, 3, 5), (0,), (0,)]
    cache.replace(T([1]), torch.ones(1, 3, 5).half())
    cache.query(T([1, 2, 3, 4]))
    assert cache.miss_rate == 0.75 and "0.750" in repr(cache)


@pytest.mark.parametrize(
    ("keys", "values", "message"),
    [
        (T([1]), torch.zeros(1, 3), r"\(1, 3\).*\(1, 2\)"),
        (T([1]), torch.zeros(2, 2), r"\(2, 2\).*\(1, 2\)"),
        (T([1]), torch.zeros(1, 2).double(), "float64.*float32"),
        (T([1.0]), torch.zeros(1, 2), "keys.*float32"),
        (T([[1]]), torch.zeros(1, 2), r"keys.*\(1, 1\)"),
    ],
)
def test_a_bad_replace_changes_nothing(keys, values, message):
    cache = fc.GPUFeatureCache((1, 2), torch.float32, "cpu")
    cache.replace(T([0]), torch.ones(1, 2))
    with pytest.raises((ValueError, TypeError), match=message):
        cache.replace(keys, values)
    assert cache.query(T([0]))[0].tolist() == [[1, 1]]


def test_async_queries_see_keys_and_cache_as_they_were(device):
    cache = fc.GPUFeatureCache((4,), torch.int64, device)
    for key in range(1, 200):
        keys = T([key - 1, key], device=device)
        pending = cache.query(keys, async_op=True)
        keys.fill_(-5)
        cache.replace(T([key]), T([key]))
        assert pending.wait()[0].tolist() == [key - 1, 0]


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("shape", [(), (1,), (3, 5), (0,)])
def test_same_bits(device, dtype, shape):
    rows = T([float("nan"), -0.0, 1.5, 7.0]).view(4, *[1] * len(shape)).to(dtype).expand(4, *shape)
    cache = fc.GPUFeatureCache((4, *shape), dtype, device)
    cache.replace(torch.arange(4), rows)
    assert bits(cache.query(T([3, 0, 1]))[0]) == bits(rows[[3, 0, 1]])


@pytest.mark.parametrize("verb", ["replace", "query"])
def test_the_index_on_the_device_never_looks_at_a_key(verb):
    """Meta tensors have no values, so any operation that would wait for one raises."""
    index, keys = DeviceIndex(5, Lane(torch.device("meta"))), torch.empty(9, dtype=torch.int64, device="meta")
    moves = index.insert(keys)[1] if verb == "replace" else [index.find(keys)]
    assert [len(part) for part in moves] == ([5, 5] if verb == "replace" else [9])

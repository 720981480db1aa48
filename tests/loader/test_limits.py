"""Requests that cannot fit, on a machine that is said to have 200 MB free."""

import numpy as np
import pytest
import torch

import featurecache as fc
from featurecache.samplers import memory
from tests.helpers import N, make_loader, our_threads

WIDE = torch.ones(1, 1).expand(N, 1 << 18)  # 1 MiB a row


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 200e6)


@pytest.mark.parametrize(
    ("request_", "advice"),
    [
        (lambda: list(make_loader(sampler=fc.NeighborSampler([10**6], replace=True))), "fanouts"),
        (
            lambda: list(
                make_loader(
                    sampler=fc.NeighborSampler([-1] * 6, disjoint=True), seeds=[0] * 9999, batch_size=9999
                )
            ),
            "fanouts",
        ),
        (lambda: list(make_loader(WIDE)), "batch_size"),
        (lambda: list(make_loader(WIDE, [0], cache="100%")), "lower cache="),
        (lambda: fc.GPUFeatureCache((10**6, 256), torch.float32, device="cpu"), "lower cache_shape"),
        (lambda: fc.GPUFeatureCache((10**7,), torch.int8, device="cpu"), "lower cache_shape"),
        (lambda: fc.Graph.from_edges(np.array([[0], [2**40]])), "number the nodes from 0"),
    ],
)
def test_the_error_says_what_to_lower(request_, advice):
    with pytest.raises(MemoryError, match=advice):
        request_()


def test_a_pass_works_on_one_thread_where_more_would_not_fit():
    x = torch.ones(N, 1 << 15)[:1].expand(N, -1)
    loader = make_loader(
        x, range(N), fc.NeighborSampler([0]), batch_size=N, batch_sampler=[range(N)] * 4, threads=None
    )
    assert [our_threads() for _ in loader] == [[]] * 4

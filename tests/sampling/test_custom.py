import numpy as np
import pytest
import torch

import featurecache as fc
from tests.helpers import (
    EDGES,
    TYPED,
    WRITES,
    N,
    assert_rows,
    epoch,
    global_edges,
    make_loader,
    table,
    typed_edges,
)


class Dropout:
    def __init__(self, keep):
        self.keep = keep

    def sample(self, graph, seeds, rng):
        hops = []
        for _ in range(2):
            edges = np.stack(graph.in_edges(seeds))
            hops.append(edges[:, rng.random(edges.shape[1]) < self.keep])
            seeds = np.union1d(seeds, hops[-1][0])
        return hops


class Fixed:
    def __init__(self, *hops):
        self.sample = lambda graph, seeds, rng: hops


def test_keeping_every_edge_equals_full_fanouts():
    seeds = [3, 3, 7, *range(30)]
    assert epoch(make_loader(table(), seeds, Dropout(1))) == epoch(
        make_loader(table(), seeds, fc.NeighborSampler([-1, -1]))
    )


def test_a_users_sampler_gets_the_cache_and_buckets_and_repeats():
    x = table()
    loader = make_loader(x, sampler=Dropout(0.2), cache="30%", buckets=True, threads=4)
    for batch in loader:
        assert_rows(batch, x)
        assert all((u, v) == tuple(EDGES[:, e]) for u, v, e in global_edges(batch, 0))
    assert loader.stats.miss_rate < 0.7
    loader.set_epoch(0)
    assert epoch(loader) == epoch(make_loader(x, sampler=Dropout(0.2), threads=0)) != epoch(loader)


def test_edges_may_be_invented_and_typed_and_links_stay_hidden():
    sampler = Fixed({WRITES: (torch.tensor([9, 4]), [2, 2])})
    (batch,) = make_loader(graph=TYPED, seeds=fc.Links({WRITES: [[4], [2]]}), sampler=sampler)
    assert {name: edges for name, edges in typed_edges(batch, 0).items() if edges} == {WRITES: [(9, 2, -1)]}


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (Fixed(([N], [0])), f"source list in hop 0 of Fixed.sample has {N}"),
        (Fixed(([1], [0], [0]), ([2], [5], [0])), "hop 1 .* edge to node 5"),
        (Fixed(([1], [0], [6000])), "edge id list .* has 6000"),
        (Fixed(([1, 2], [0])), "all of one length"),
        (Fixed(([1], [0])), "needs edge ids"),
        ([5, 5], "no sample"),
    ],
)
def test_a_bad_sample_is_named(sampler, message):
    with pytest.raises((TypeError, ValueError), match=message):
        list(make_loader(seeds=[0], sampler=sampler, edge_features={"w": torch.ones(6000)}))

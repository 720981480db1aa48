import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, chisquare, multivariate_normal, norm

import featurecache as fc
from tests.helpers import (
    CITES,
    TYPED,
    TYPED_EDGES,
    epoch,
    global_edges,
    make_loader,
    small_graphs,
    star_picks,
    typed_edges,
)


def picked(degree, sampler, draws):
    """Whether a star's centre picks each edge in each batch."""
    flags = np.zeros((draws, degree), bool)
    for row, picks in zip(flags, star_picks(degree, sampler, draws), strict=True):
        row[picks] = True
    return flags


@given(small_graphs(), st.lists(st.integers(-1, 4), max_size=3), st.sampled_from([1, 3]))
def test_samples_agree_with_the_graph(case, fanouts, period):
    nodes, edges, seeds = case
    sampler, degrees = (
        fc.LaborSampler(fanouts, batch_dependency=period),
        np.bincount(edges[1], minlength=nodes),
    )
    for batch in make_loader(
        graph=fc.Graph.from_edges(edges, nodes), seeds=seeds, sampler=sampler, batch_size=3
    ):
        for layer, (block, fanout) in enumerate(zip(batch.blocks, fanouts[::-1], strict=True)):
            assert all((u, v) == tuple(edges[:, e]) for u, v, e in global_edges(batch, layer))
            for count, degree in zip(block.indptr.diff(), degrees[batch.node_ids.numpy()], strict=False):
                assert count == degree if fanout < 0 or degree <= fanout else count <= degree * (fanout > 0)


def test_edges_are_kept_independently_with_fanout_over_degree():
    flags = picked(100, fc.LaborSampler([10]), 2000)
    assert (
        binomtest(int(flags.sum()), flags.size, 0.1).pvalue > 0.001 and chisquare(flags.sum(0)).pvalue > 0.001
    )
    assert flags.sum(1).var() == pytest.approx(9, rel=0.1)
    for first, second in ((flags[:, :-1], flags[:, 1:]), (flags[:-1], flags[1:])):
        assert (first & second).mean() == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize("fanout", [20, 5000, 80_000])
def test_dependent_batches_keep_the_odds_at_every_phase(fanout):
    counts = picked(100_000, fc.LaborSampler([fanout], batch_dependency=4), 80).sum(1).reshape(-1, 4).sum(0)
    assert counts == pytest.approx(20 * fanout, abs=5 * (20 * fanout) ** 0.5)


def test_dependent_variates_are_normals_turning_along_a_circle():
    flags, edge = picked(100_000, fc.LaborSampler([10_000], batch_dependency=8), 9), norm.ppf(0.1)
    for step in (1, 4, 8):
        rho = np.cos(np.pi / 2 * step / 8)
        both = multivariate_normal([0, 0], [[1, rho], [rho, 1]]).cdf([edge, edge])
        assert (flags[0] & flags[step]).mean() == pytest.approx(both, rel=0.1)
    assert (flags[7] & flags[8]).mean() == pytest.approx((flags[0] & flags[1]).mean(), rel=0.05)


def test_destinations_agree_on_sources_however_many_they_keep():
    sources, targets = np.meshgrid(np.arange(50, 150), np.arange(50))
    graph, sizes = fc.Graph.from_edges([sources.ravel(), targets.ravel()]), set()
    sampler = fc.LaborSampler([3, 3], layer_dependency=True)
    for batch in make_loader(graph=graph, seeds=list(range(50)) * 40, sampler=sampler, batch_size=50):
        assert [len(block.indices) for block in batch.blocks] == [50 * (batch.num_nodes - 50)] * 2
        assert all(u == 50 + e % 100 for u, _, e in global_edges(batch, 0))
        sizes.add(batch.num_nodes - 50)
    assert max(sizes) > 5  # more than there was room for at first


def test_threads_and_buckets_change_nothing():
    sampler = fc.LaborSampler([4, 3], batch_dependency=5)
    assert epoch(make_loader(sampler=sampler, threads=0)) == epoch(make_loader(sampler=sampler, buckets=True))


def test_typed_graphs_are_sampled():
    batch = next(iter(make_loader(graph=TYPED, seeds={"paper": range(99)}, sampler=fc.LaborSampler([2, 2]))))
    edges = typed_edges(batch, 0)
    assert edges[CITES] and all((u, v) == tuple(TYPED_EDGES[r][:, e]) for r in edges for u, v, e in edges[r])

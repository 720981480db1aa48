from collections import Counter
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import featurecache as fc
from tests.helpers import EDGES, epoch, global_edges, make_loader, small_graphs, star_picks

WEIGHTS = np.array([1.0, 0.0, 30.0, 2.0, 5.0, 0.5])


def test_picks_without_replacement_are_successive_draws():
    chance = Counter()
    for order in permutations(np.flatnonzero(WEIGHTS).tolist(), 3):
        picked = WEIGHTS[list(order)]
        chance[frozenset(order)] += np.prod(picked / (WEIGHTS.sum() - np.cumsum(picked) + picked))
    counts = Counter(map(frozenset, star_picks(6, fc.NeighborSampler([3], weights=WEIGHTS), 4000)))
    assert set(counts) <= set(chance)
    assert (
        chisquare([counts[subset] for subset in chance], [4000 * p for p in chance.values()]).pvalue > 0.001
    )


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS > 0, None, (2 * WEIGHTS).astype(np.uint8)])
def test_picks_with_replacement_follow_the_weights(weights):
    picks = np.array(star_picks(6, fc.NeighborSampler([50], weights=weights, replace=True), 200))
    counts, wanted = np.bincount(picks.ravel()), np.ones(6) if weights is None else weights.astype(float)
    assert picks.shape == (200, 50) and not counts[wanted == 0].any()
    assert chisquare(counts[wanted > 0], wanted[wanted > 0] / wanted.sum() * 10_000).pvalue > 0.001


def test_a_mask_gives_uniform_picks_among_the_rest():
    counts = np.bincount(
        np.ravel(star_picks(20, fc.NeighborSampler([3], weights=np.arange(20) % 2 == 1), 1000))
    )
    assert not counts[::2].any() and chisquare(counts[1::2]).pvalue > 0.001


@pytest.mark.parametrize("scale", [1e30, 1e300])
def test_light_edges_keep_their_odds_beside_a_huge_one(scale):
    picks = star_picks(4, fc.NeighborSampler([2], weights=[1.0, scale, 3.0, 1e-300]), 1000)
    counts = Counter(e for row in picks for e in row)
    assert counts[1] == 1000 and chisquare([counts[0], counts[2]], [250, 750]).pvalue > 0.001


@given(small_graphs(), st.integers(-1, 4), st.booleans(), st.data())
def test_weighted_samples_agree_with_the_graph(case, fanout, replace, data):
    nodes, edges, seeds = case
    value = st.sampled_from([0, 0, 5e-324, 1e-200, 1, 7, 1.7e308])
    weights = np.array(data.draw(st.lists(value, min_size=edges.shape[1], max_size=edges.shape[1])), float)
    sampler = fc.NeighborSampler([fanout], weights=weights, replace=replace)
    (batch,) = make_loader(graph=fc.Graph.from_edges(edges, nodes), seeds=seeds, sampler=sampler)
    (block,) = batch.blocks
    assert all((u, v) == tuple(edges[:, e]) and weights[e] > 0 for u, v, e in global_edges(batch, 0))
    for seed, picks in zip(seeds, block.edge_ids.split(block.indptr.diff().tolist()), strict=True):
        degree = np.count_nonzero(weights[edges[1] == seed])
        if replace and fanout >= 0:
            assert len(picks) == fanout * (degree > 0)
        else:
            assert len(picks) == len(picks.unique()) == (degree if fanout < 0 else min(fanout, degree))


def test_the_next_pass_uses_the_weights_that_are_there_now():
    weights = torch.ones(EDGES.shape[1])
    loader = make_loader(sampler=fc.NeighborSampler([3], weights=weights))
    assert any(e % 2 for batch in epoch(loader) for *_, e in batch[2][0])
    weights.numpy()[1::2] = 0  # a write that torch does not count
    assert {e % 2 for batch in epoch(loader) for *_, e in batch[2][0]} == {0}
    loader.sampler.weights = weights * 0
    assert all(batch[2] == [[]] for batch in epoch(loader))


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
def test_a_bad_weight_is_named(bad):
    weights = np.ones(EDGES.shape[1])
    weights[17] = bad
    with pytest.raises(ValueError, match=f"weights has {bad} at position 17"):
        make_loader(sampler=fc.NeighborSampler([2], weights=weights))
    with pytest.raises(ValueError, match=r"shape \(17,\).*6000 edges"):
        make_loader(sampler=fc.NeighborSampler([2], weights=weights[:17]))


def test_a_fanout_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="lower batch_size or the fanouts"):
        next(iter(make_loader(sampler=fc.NeighborSampler([2**30], replace=True))))

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import featurecache as fc
from featurecache.samplers import workspace
from tests.helpers import EDGES, GRAPH, N, epoch, make_loader, real_edges, small_graphs, star_picks


def check_batch(batch, edges, seeds, fanouts, resample):
    nodes = batch.node_ids.tolist()
    assert nodes[: len(seeds)] == batch.seeds.tolist() == seeds
    assert len(set(nodes)) == len(set(seeds)) + len(nodes) - len(seeds)
    degrees = np.bincount(edges[1], minlength=max(nodes) + 1)
    inner, before = len(seeds), []
    for block, fanout in zip(batch.blocks[::-1], fanouts, strict=True):
        picked = real_edges(block)
        assert block.num_dst == inner and len(set(picked)) == len(picked)
        assert all((nodes[u], nodes[v]) == tuple(edges[:, e]) for u, v, e in picked)
        assert {u for u, _, _ in picked} | set(range(inner)) == set(range(block.num_src))
        counts = block.indptr.diff().tolist()
        assert resample or counts[: len(before)] == before
        for v in range(0 if resample else len(before), inner):
            assert counts[v] == (degrees[nodes[v]] if fanout < 0 else min(fanout, degrees[nodes[v]]))
        inner, before = block.num_src, counts
    assert inner == len(nodes) == batch.num_nodes


@given(small_graphs(), st.lists(st.integers(-1, 4), max_size=3), st.booleans())
def test_samples_agree_with_the_graph(case, fanouts, resample):
    nodes, edges, seeds = case
    sampler = fc.NeighborSampler(fanouts, resample=resample)
    (batch,) = make_loader(graph=fc.Graph.from_edges(edges, nodes), seeds=seeds, sampler=sampler)
    check_batch(batch, edges, seeds, fanouts, resample)


@pytest.mark.parametrize("resample", [True, False])
def test_samples_agree_with_a_web_graph(real_graph, resample):
    edges = real_graph("cnr_2000")["edge_index"]
    seeds = np.argsort(np.bincount(edges[1]))[-100:].tolist()
    sampler = fc.NeighborSampler([200, 3], resample=resample)
    (batch,) = make_loader(graph=fc.Graph.from_edges(edges), seeds=seeds, sampler=sampler, batch_size=100)
    check_batch(batch, edges, seeds, [200, 3], resample)


def test_only_resampling_gives_a_seed_new_edges_in_the_wider_layer():
    for resample in (True, False):
        wide, narrow = next(iter(make_loader(sampler=fc.NeighborSampler([2, 2], resample=resample)))).blocks
        assert (real_edges(wide)[: len(narrow.indices)] != real_edges(narrow)) == resample


@pytest.mark.parametrize(("degree", "fanout", "draws"), [(20, 5, 2000), (100_000, 1000, 600)])
def test_picks_are_uniform_and_distinct(degree, fanout, draws):
    picks = np.array(star_picks(degree, fc.NeighborSampler([fanout]), draws))
    assert (np.diff(np.sort(picks), axis=1) > 0).all()
    assert chisquare(np.bincount(picks.ravel(), minlength=degree)).pvalue > 0.001


def test_every_subset_is_equally_likely():
    counts = Counter(tuple(sorted(row)) for row in star_picks(6, fc.NeighborSampler([3]), 2000))
    assert chisquare([counts[subset] for subset in combinations(range(6), 3)]).pvalue > 0.001


@pytest.mark.parametrize("threads", [0, 1, 4])
def test_threads_change_nothing(threads):
    assert epoch(make_loader(shuffle=True, threads=threads)) == epoch(make_loader(shuffle=True))


def test_epochs_differ_keep_the_order_and_repeat_on_a_rerun():
    seeds = list(range(199, -1, -1))
    loader, rerun = make_loader(seeds=seeds, threads=4), make_loader(seeds=seeds)
    first, second = epoch(loader), epoch(loader)
    assert [seed for batch in second for seed in batch[1]] == seeds
    assert first != second and [epoch(rerun), epoch(rerun)] == [first, second]
    loader.set_epoch(1)
    assert epoch(loader) == second


def test_shuffles_are_uniform_permutations():
    loader = make_loader(seeds=range(3), shuffle=True, threads=0)
    counts = Counter(tuple(batch.seeds.tolist()) for _ in range(600) for batch in loader)
    assert len(counts) == 6 and chisquare(list(counts.values())).pvalue > 0.001


def test_torch_manual_seed_is_enough():
    def run(seed):
        torch.manual_seed(seed)
        return epoch(make_loader(seed=None))

    assert run(0) == run(0) != run(1)


@pytest.mark.parametrize(
    "seeds", [list(range(50)), torch.arange(50).int(), torch.arange(N) < 50, np.arange(50, dtype=np.uint8)]
)
def test_any_form_of_seeds_gives_the_same_batches(seeds):
    assert epoch(make_loader(seeds=seeds)) == epoch(make_loader(seeds=range(50)))


@pytest.mark.parametrize("seeds", [[], range(0), torch.zeros(N, dtype=torch.bool)])
def test_no_seeds_give_an_empty_epoch(seeds):
    loader = make_loader(seeds=seeds, buckets=True, cache=5)
    assert len(loader) == 0 and list(loader) == []


def test_repeated_seeds_each_get_their_neighbours():
    (batch,) = make_loader(seeds=[3, 3, 7], sampler=fc.NeighborSampler([-1]))
    check_batch(batch, EDGES, [3, 3, 7], [-1], True)


def test_the_relabel_map_survives_wrapping_around():
    expected = epoch(make_loader())
    graph = fc.Graph.from_edges(EDGES, N)
    with workspace.borrow(graph) as space:
        space.base = workspace.MAX_BATCH_NODES - 300
    assert epoch(make_loader(graph=graph, threads=0)) == expected
    assert space.base < 10_000


def test_changed_fanouts_apply_to_the_next_pass():
    sampler = fc.NeighborSampler([2])
    loader = make_loader(sampler=sampler, buckets=True, graph=GRAPH)
    running = iter(loader)
    sampler.fanouts = [3, 3]
    assert {len(batch.blocks) for batch in running} == {1}
    assert {len(batch.blocks) for batch in loader} == {2}


@pytest.mark.parametrize("fanouts", [[-2], [1.5]])
def test_bad_fanouts_are_named(fanouts):
    with pytest.raises((ValueError, TypeError), match=f"fanout.*{fanouts[0]}"):
        fc.NeighborSampler(fanouts)

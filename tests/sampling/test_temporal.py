from fractions import Fraction

import numpy as np
import pytest
import torch
from featurecache.samplers.times import latest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import featurecache as fc
from tests.helpers import (
    CITES,
    EDGES,
    TYPED,
    TYPED_EDGES,
    WRITES,
    N,
    assert_rows,
    make_loader,
    real_edges,
    small_graphs,
    star,
    table,
)

TIMES = np.arange(EDGES.shape[1]) * 7 % 100


def check_batch(batch, edges, times, fanouts, recent, strict=False):
    """Every destination has the right number of edges from its own seed's past and neighbourhood."""
    nodes, roots = batch.node_ids.numpy(), batch.roots.numpy()
    assert len(set(zip(roots[: batch.num_nodes], nodes, strict=False))) == batch.num_nodes
    assert roots[: batch.num_seeds].tolist() == list(range(batch.num_seeds))
    for block, fanout in zip(batch.blocks[::-1], fanouts, strict=True):
        for v in range(int(block.dst_mask.sum())):
            picks = slice(*block.indptr[v : v + 2].tolist())
            ids, sources = block.edge_ids[picks].numpy(), block.indices[picks].numpy()
            now, mine = batch.seed_times[roots[v]].item(), np.flatnonzero(edges[1] == nodes[v])
            past = mine[times[mine] < now if strict else times[mine] <= now]
            count = len(past) if fanout < 0 else min(fanout, len(past))
            assert len(set(ids)) == len(ids) == count and set(ids) <= set(past)
            assert (nodes[sources] == edges[0, ids]).all() and (roots[sources] == roots[v]).all()
            assert (
                not recent
                or ids.tolist() == past[np.argsort(times[past], kind="stable")][len(past) - count :].tolist()
            )


@given(small_graphs(), st.lists(st.integers(-1, 3), max_size=3), st.booleans(), st.booleans(), st.data())
def test_no_seed_sees_its_future(case, fanouts, recent, of_nodes, data):
    nodes, edges, seeds = case

    def times(count):
        scale = data.draw(st.sampled_from([1, 0.5]))
        return np.array(data.draw(st.lists(st.integers(-3, 3), min_size=count, max_size=count)), int) * scale

    given_times, now = times(nodes if of_nodes else edges.shape[1]), times(len(seeds))
    sampler = fc.NeighborSampler(
        fanouts, recent=recent, **{"node_times" if of_nodes else "edge_times": given_times}
    )
    graph, buckets = fc.Graph.from_edges(edges, nodes), data.draw(st.booleans())
    (batch,) = make_loader(graph=graph, seeds=fc.Nodes(seeds, now), sampler=sampler, buckets=buckets)
    assert batch.seed_times[batch.seed_mask].tolist() == now.tolist()
    check_batch(batch, edges, given_times[edges[0]] if of_nodes else given_times, fanouts, recent)


@pytest.mark.parametrize(("recent", "exclude"), [(False, True), (True, True), (True, False)])
def test_no_message_leaks_on_a_real_network(real_graph, recent, exclude):
    data = real_graph("collegemsg")
    edges, times = np.hstack([data["edge_index"], data["edge_index"][::-1]]), np.tile(data["edge_time"], 2)
    links = fc.Links(edges[:, :59835:997], times=times[:59835:997], negatives=fc.Negatives(), exclude=exclude)
    sampler = fc.NeighborSampler([4, 3], edge_times=times, recent=recent)
    for batch in make_loader(graph=fc.Graph.from_edges(edges), seeds=links, sampler=sampler):
        now = torch.from_numpy(links.times)[batch.links.ids[batch.links.ids >= 0]].repeat(2)
        assert torch.equal(batch.seed_times[batch.links.pairs], now.expand(2, -1))
        check_batch(batch, edges, times, [4, 3], recent, strict=exclude)


def test_picks_are_uniform_over_the_past_and_independent_between_seeds():
    sampler = fc.NeighborSampler([3], edge_times=np.arange(20)[::-1])
    (batch,) = make_loader(
        graph=star(20), seeds=fc.Nodes([0] * 2000, [9] * 2000), sampler=sampler, batch_size=2000
    )
    counts = np.bincount(batch.blocks[0].edge_ids)
    assert not counts[:10].any() and chisquare(counts[10:]).pvalue > 0.001


@given(
    st.one_of(
        st.integers(-(2**63) + 1, 2**63 - 1), st.floats(-9e18, 9e18), st.sampled_from([2**53 + 1, 2**63 - 1])
    ),
    st.sampled_from([np.int64, np.float64]),
    st.booleans(),
)
def test_times_of_either_kind_are_compared_exactly(time, dtype, strict):
    limit = latest(np.array([time]), np.dtype(dtype), strict)[0].item()
    after = limit + 1 if dtype == np.int64 else float(np.nextafter(limit, np.inf))
    limit, time, after = map(Fraction, (limit, time, after))
    assert limit < time <= after if strict else limit <= time < after


def test_seeds_default_to_their_own_times_and_untimed_relations_are_free():
    years = np.arange(N) % 30
    sampler = fc.NeighborSampler([-1, 2], node_times={"paper": years}, resample=False)
    seeds = fc.Nodes({"author": range(9), "paper": range(40)}, {"author": [10] * 9})
    for batch in make_loader(graph=TYPED, seeds=seeds, sampler=sampler, shuffle=True):
        papers, now = batch.seeds["paper"].numpy(), batch.seed_times.numpy()
        assert now.tolist() == years[papers].tolist() + [10] * batch.num_seeds["author"]
        assert (years[batch.node_ids["paper"]] <= now[batch.roots["paper"]]).all()
        assert len(batch.blocks[1][WRITES].indices) == np.isin(TYPED_EDGES[WRITES][1], papers).sum()
        for name, block in batch.blocks[0].items():
            assert all(batch.roots[name[0]][u] == batch.roots[name[2]][v] for u, v, _ in real_edges(block))
        assert len(batch.blocks[0][CITES].indices) or len(papers) < 3


@pytest.mark.parametrize("options", [{"cache": 0}, {"device": "meta", "cache": None}])
def test_a_row_that_repeats_across_seeds_crosses_once(options):
    x, seeds, sampler = (
        table(),
        fc.Nodes(range(100), [80] * 100),
        fc.NeighborSampler([5, 5], edge_times=TIMES),
    )
    batches, loader = (
        list(make_loader(x, seeds, sampler, cache=50)),
        make_loader(x, seeds, sampler, **options),
    )
    for batch in batches:
        assert_rows(batch, x)
    list(loader)
    assert loader.stats.misses == sum(len(b.node_ids.unique()) for b in batches) < 0.8 * loader.stats.queries


@pytest.mark.parametrize(
    ("seeds", "settings", "message"),
    [
        (range(3), {"edge_times": TIMES}, "the seeds need times"),
        (fc.Nodes([0], [1]), {}, "the sampler has no node_times"),
        (fc.Nodes([0, 1], [1]), {"edge_times": TIMES}, "each of 2 seeds"),
        (fc.Nodes([0], [np.nan]), {"edge_times": TIMES}, "nan at position 0"),
        (fc.Nodes([0], [1]), {"edge_times": TIMES.astype("datetime64[D]")}, "dtype datetime64"),
        (fc.Nodes([0], [1]), {"edge_times": TIMES, "weights": TIMES}, "boolean mask"),
        (range(3), {"recent": True}, "recent=True needs"),
    ],
)
def test_bad_times_are_named(seeds, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_loader(seeds=seeds, sampler=fc.NeighborSampler([2], **settings))

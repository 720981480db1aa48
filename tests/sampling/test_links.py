import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import featurecache as fc
from tests.helpers import (
    BY,
    CITES,
    EDGES,
    GRAPH,
    SIZES,
    TYPED,
    TYPED_EDGES,
    WRITES,
    N,
    content,
    global_edges,
    make_loader,
    small_graphs,
    typed_edges,
)

LINKS = EDGES[:, :100]


def ends(batch):
    """The real pairs, as node ids."""
    return batch.seeds[batch.links.pairs[:, batch.links.mask]].cpu().numpy()


def negatives(links, settings, graph=GRAPH, sampler=None, **more):
    seeds = fc.Links(links, negatives=settings, **more)
    batches = make_loader(graph=graph, seeds=seeds, sampler=sampler or fc.NeighborSampler([]))
    return np.hstack([ends(batch)[:, batch.links.ids < 0] for batch in batches])


@pytest.mark.parametrize("buckets", [False, True])
@pytest.mark.parametrize("count", [2, 0.3])
def test_binary_batches_hold_links_then_negatives(device, buckets, count):
    labels, seen = torch.arange(1, 201).view(100, 2), []
    seeds = fc.Links(LINKS, labels, negatives=fc.Negatives(count))
    for batch in make_loader(seeds=seeds, shuffle=True, buckets=buckets, device=device):
        links, pairs = batch.links, ends(batch)
        ids = links.ids[links.ids >= 0].cpu()
        assert pairs.shape[1] == len(ids) + np.ceil(count * len(ids)) and links.negatives is None
        assert (pairs[:, : len(ids)] == LINKS[:, ids]).all()
        assert (pairs[0] == np.resize(LINKS[0, ids], pairs.shape[1])).all()
        assert torch.equal(links.labels[: len(ids)].cpu(), labels[ids]) and not links.labels[len(ids) :].any()
        assert len(links.labels) == len(links.mask) and not batch.seed_mask[links.pairs[:, ~links.mask]].any()
        assert batch.num_seeds == len(np.unique(pairs))
        seen += ids.tolist()
    assert sorted(seen) == list(range(100))


def test_triplets_have_one_shape_and_the_same_content_with_buckets():
    def batches(**options):
        return list(make_loader(seeds=fc.Links(LINKS, negatives=fc.Negatives(3, triplet=True)), **options))

    padded = batches(buckets=True, threads=0)
    assert len({(batch.links.negatives.shape, batch.seeds.shape) for batch in padded}) == 1
    for plain, batch in zip(batches(), padded, strict=True):
        assert content(plain) == content(batch) and (ends(batch) == LINKS[:, plain.links.ids]).all()
        assert torch.equal(plain.links.negatives, batch.links.negatives[batch.links.mask])
        assert plain.links.negatives.shape == (len(plain.links.ids), 3) and plain.links.labels.eq(1).all()


def test_a_link_step_compiles_once():
    graphs = []

    @torch.compile(fullgraph=True, dynamic=False, backend=lambda graph, _: graphs.append(graph) or graph)
    def step(batch):
        return (batch.seeds[batch.links.pairs].sum(0) * batch.links.labels * batch.links.mask).sum()

    seeds = fc.Links(LINKS, negatives=fc.Negatives())
    assert sum(step(batch) for batch in make_loader(seeds=seeds, buckets=True)) == LINKS.sum()
    assert len(graphs) == 1


@given(small_graphs(), st.booleans(), st.booleans(), st.data())
def test_exactly_the_links_and_their_reverses_are_hidden(case, exclude, disjoint, data):
    nodes, edges, sources = case
    targets = data.draw(st.permutations(sources))
    hidden = {*zip(sources, targets, strict=True), *zip(targets, sources, strict=True)} if exclude else set()
    seeds, sampler = (
        fc.Links([sources, targets], exclude=exclude),
        fc.NeighborSampler([-1, -1], disjoint=disjoint),
    )
    (batch,) = make_loader(graph=fc.Graph.from_edges(edges, nodes), seeds=seeds, sampler=sampler)
    for layer, block in enumerate(batch.blocks):
        assert global_edges(batch, layer) == [
            (u, v, e)
            for node in batch.node_ids[: block.num_dst].tolist()
            for e, (u, v) in enumerate(edges.T.tolist())
            if v == node and (u, v) not in hidden
        ]


@pytest.mark.parametrize(
    "sampler",
    [
        fc.NeighborSampler([-1, -1]),
        fc.NeighborSampler([5, 5], resample=False),
        fc.NeighborSampler([3], subgraph="induced"),
        fc.NeighborSampler([3, 3], subgraph="bidirectional"),
        fc.LaborSampler([5, 5]),
    ],
    ids=repr,
)
def test_no_citation_leaks(real_graph, sampler):
    edges = real_graph("cora")["edge_index"]
    seeds = fc.Links(edges[:, ::7], negatives=fc.Negatives())
    for batch in make_loader(graph=fc.Graph.from_edges(edges), seeds=seeds, sampler=sampler, batch_size=128):
        hidden = set(map(frozenset, seeds.edges[:, batch.links.ids[batch.links.ids >= 0]].T.tolist()))
        seen = {frozenset(edge[:2]) for layer in (0, 1) for edge in global_edges(batch, layer)}
        assert seen and not seen & hidden


@pytest.mark.parametrize(
    ("relations", "reverse", "left"),
    [("by", None, ""), ("by liked", None, "liked"), ("liked other", None, ""), ("by liked", "liked", "by")],
)
def test_a_typed_links_reverse_is_found(relations, reverse, left):
    flips = {"by": TYPED_EDGES[BY], "liked": TYPED_EDGES[BY][:, 10:], "other": TYPED_EDGES[BY][:, 20:]}
    edges = {WRITES: TYPED_EDGES[WRITES]} | {
        ("paper", name, "author"): flips[name] for name in relations.split()
    }
    link = TYPED_EDGES[WRITES][:, :1]
    seeds = fc.Links({WRITES: link}, reverse=reverse and {WRITES: ("paper", reverse, "author")})
    (batch,) = make_loader(
        graph=fc.Graph.from_edges(edges, SIZES), seeds=seeds, sampler=fc.NeighborSampler([-1])
    )
    ends_of = {name: link[:: 1 if name == WRITES else -1, 0].tolist() for name in edges}
    found = [
        name[1]
        for name, rows in typed_edges(batch, 0).items()
        if ends_of[name] in [[u, v] for u, v, _ in rows]
    ]
    assert found == left.split()


@pytest.mark.parametrize("buckets", [False, True])
def test_links_of_several_relations_share_a_loader(buckets):
    links = {WRITES: TYPED_EDGES[WRITES][:, :30], CITES: TYPED_EDGES[CITES][:, :20]}
    seeds, seen = fc.Links(links, {CITES: [2] * 20}, negatives=fc.Negatives(2, triplet=True)), 0
    for batch in make_loader(graph=TYPED, seeds=seeds, buckets=buckets):
        for name, part in batch.links.items():
            found = [batch.seeds[kind][at[part.mask]] for kind, at in zip(name[::2], part.pairs, strict=True)]
            assert (torch.stack(found).numpy() == links[name][:, part.ids[part.mask].numpy()]).all()
            assert part.labels[part.mask].eq(2 if name == CITES else 1).all() and part.negatives.shape[1] == 2
            seen += len(found[0])
    assert seen == 50


SMALL = np.array([[1, 2, 3, 2, 3, 3, 0, 4], [0, 0, 0, 1, 1, 2, 4, 4]])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, 1, 1, 1, 1]),
        ({"weights": "degree"}, [3, 2, 1, 0, 2]),
        ({"weights": torch.tensor([0, 5, 1, 2, 0])}, [0, 5, 1, 2, 0]),
        ({"strict": True}, [0, 1, 1, 0, 1]),
        ({"strict": True, "weights": [1e4, 2, 1, 1e4, 1]}, [0, 2, 1, 0, 1]),
    ],
)
def test_negatives_follow_their_weights(settings, expected):
    targets = negatives([[1] * 20, [3] * 20], fc.Negatives(100, **settings), fc.Graph.from_edges(SMALL))[1]
    counts, expected = np.bincount(targets, minlength=5), np.array(expected)
    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], expected[expected > 0] / expected.sum() * 2000).pvalue > 0.001


def test_both_ends_are_drawn_among_the_pairs_that_are_no_edge():
    pairs = negatives(SMALL, fc.Negatives(500, both_ends=True, strict=True), fc.Graph.from_edges(SMALL))
    counts, real = np.bincount(pairs[0] * 5 + pairs[1]), SMALL[0] * 5 + SMALL[1]
    assert not np.append(counts, 0)[real].any() and np.count_nonzero(counts) == 17
    assert chisquare(counts[counts > 0]).pvalue > 0.001


def test_a_negative_exists_at_its_links_time():
    sampler = fc.NeighborSampler([], node_times=np.arange(N)[::-1])
    assert set(negatives(LINKS, fc.Negatives(3), sampler=sampler, times=[9.5] * 100)[1]) == set(
        range(N - 10, N)
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fc.Links([[0], [N]]), f"row 1 of edges has {N}"),
        (lambda: fc.Links(LINKS.T), r"shape \(2, edges\)"),
        (lambda: fc.Links(LINKS, torch.ones(N)), "exactly 100 rows"),
        (lambda: fc.Links(LINKS, negatives=2), "must be an fc.Negatives"),
        (lambda: fc.Links(LINKS, negatives=fc.Negatives(0.5, triplet=True)), "whole count"),
        (lambda: fc.Links(LINKS, negatives=fc.Negatives(weights=np.zeros(N))), "no node has a weight"),
        (
            lambda: fc.Links([[0] * N, range(N)], negatives=fc.Negatives(strict=True)),
            "node 0 has an edge to every",
        ),
    ],
)
def test_bad_links_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        list(make_loader(seeds=build()))

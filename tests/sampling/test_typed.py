import numpy as np
import pytest
import torch

import featurecache as fc
from tests.helpers import (
    BY,
    CITES,
    EDGES,
    NONE,
    RELATIONS,
    SIZES,
    TYPED,
    TYPED_EDGES,
    WRITES,
    N,
    make_loader,
    typed_edges,
)

X = {"paper": torch.randn(N, 8), "author": torch.randn(200, 3).double()}
SEEDS = {"paper": range(50), "author": [3, 3, 7]}


def loader(sampler=None, seeds=SEEDS, **options):
    return make_loader(X, seeds, sampler, TYPED, **options)


@pytest.mark.parametrize("resample", [True, False])
@pytest.mark.parametrize("options", [{}, {"cache": 100, "buckets": True, "threads": 0}, {"cache": "2KiB"}])
def test_typed_batches_agree_with_the_graph(device, resample, options):
    stamps = {name: torch.arange(edges.shape[1]) + 1 for name, edges in TYPED_EDGES.items()}
    labels = {"y": {"paper": torch.arange(N)}}
    sampler, seen = fc.NeighborSampler([3, 2], resample=resample), {"paper": [], "author": []}
    for batch in loader(sampler, labels=labels, edge_features={"t": stamps}, device=device, **options):
        for kind, ids in batch.node_ids.items():
            mask = batch.node_mask[kind]
            assert torch.equal(batch.features["x"][kind][mask].cpu(), X[kind][ids[mask].cpu()])
            seen[kind] += batch.seeds[kind][batch.seed_mask[kind]].tolist()
        assert torch.equal(batch.labels["y"]["paper"], batch.seeds["paper"])
        for layer, blocks in enumerate(batch.blocks):
            for name, edges in typed_edges(batch, layer).items():
                assert all((u, v) == tuple(TYPED_EDGES[name][:, e]) for u, v, e in edges)
                block = blocks[name]
                assert torch.equal(block.features["t"], (block.edge_ids + 1) * block.edge_mask)
    assert seen == {kind: list(ids) for kind, ids in SEEDS.items()}


def test_buckets_cache_and_threads_change_no_typed_edge():
    def edges(**options):
        return [[typed_edges(batch, layer) for layer in (0, 1)] for batch in loader(shuffle=True, **options)]

    assert edges() == edges(buckets=True, cache="10%", threads=4)


@pytest.mark.parametrize("fanout", [0, -1])
def test_one_relations_fanout_changes_only_that_relation(fanout):
    plain = typed_edges(next(iter(loader(fc.NeighborSampler([2])))), 0)
    batch = next(
        iter(loader(fc.NeighborSampler({name: [fanout if name == CITES else 2] for name in RELATIONS})))
    )
    changed = typed_edges(batch, 0)
    expected = np.flatnonzero(TYPED_EDGES[CITES][1] < 16).tolist() if fanout else []
    assert sorted(e for *_, e in changed.pop(CITES)) == expected and plain.pop(CITES)
    assert changed == plain and changed[WRITES]
    empty = batch.blocks[0][NONE]
    assert empty.indptr.tolist() == [0] * 17 and empty.edge_index.shape == (2, 0)


def test_types_share_one_budget_and_have_their_own_stats():
    batches = loader(cache="4KiB")
    queries = {kind: sum(batch.num_nodes[kind] for batch in list(loader())) for kind in SIZES}
    list(batches)
    assert 4096 - 56 <= batches._pipeline.cache.nbytes <= 4096
    types = batches.stats.types
    assert {kind: counts.queries for kind, counts in types.items()} == queries
    assert [counts.missed_bytes / counts.misses for counts in types.values()] == [32, 24]
    assert batches.stats.misses == sum(counts.misses for counts in types.values()) < batches.stats.queries


def test_edge_features_follow_the_users_order_even_with_as_many_edges_as_nodes():
    edges, weight = EDGES[:, :N], torch.arange(float(N), requires_grad=True)
    graph, tags = fc.Graph.from_edges(edges, N), torch.from_numpy(edges.T.copy())
    for batch in make_loader(torch.arange(N), graph=graph, edge_features={"x": tags, "w": weight}):
        for block in batch.blocks:
            assert torch.equal(block.features["x"].T, batch.features["x"][block.edge_index])
            assert block.features["w"].requires_grad and torch.equal(
                block.features["w"], block.edge_ids.float()
            )


def test_a_reversed_graph_samples_out_edges():
    (batch,) = make_loader(graph=TYPED.reverse(), seeds={"author": [5]}, sampler=fc.NeighborSampler([-1]))
    found = typed_edges(batch, 0)[WRITES[::-1]]
    assert found and sorted(found, key=lambda edge: edge[2]) == [
        (v, u, e) for e, (u, v) in enumerate(TYPED_EDGES[WRITES].T.tolist()) if u == 5
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": range(3)}, "seeds must be a dict"),
        ({"seeds": {"venue": [0]}}, "node type 'venue'"),
        ({"seeds": {"author": [200]}}, r"seeds\['author'\] has 200"),
        ({"sampler": fc.NeighborSampler([{WRITES: 2, BY: 2, CITES: 2}])}, "nothing for the relation.*edits"),
        ({"edge_features": {"w": {BY: torch.ones(1501)}}}, "'by'.*exactly 1500 rows"),
    ],
)
def test_bad_typed_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loader(**options)

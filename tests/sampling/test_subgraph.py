import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import featurecache as fc
from tests.helpers import (
    BY,
    CITES,
    SIZES,
    TYPED,
    TYPED_EDGES,
    WRITES,
    global_edges,
    make_loader,
    real_edges,
    small_graphs,
    typed_edges,
)


@given(small_graphs(), st.lists(st.integers(-1, 3), max_size=3), st.booleans(), st.booleans())
def test_subgraphs_cover_the_sampled_nodes(case, fanouts, resample, buckets):
    nodes, edges, seeds = case

    def sample(kind):
        sampler = fc.NeighborSampler(fanouts, resample=resample, subgraph=kind)
        (batch,) = make_loader(
            graph=fc.Graph.from_edges(edges, nodes), seeds=seeds, sampler=sampler, buckets=buckets
        )
        return batch

    layered, induced, both = map(sample, (None, "induced", "bidirectional"))
    members = layered.node_ids[layered.node_mask].tolist()
    for batch in (induced, both):
        whole, last = batch.blocks
        assert batch.node_ids[batch.node_mask].tolist() == members and whole.num_src == len(batch.node_ids)
        assert real_edges(last) == [edge for edge in real_edges(whole) if edge[1] < len(seeds)]
    listed = list(enumerate(edges.T.tolist()))
    assert global_edges(induced, 0) == [
        (u, v, e) for m in members for e, (u, v) in listed if v == m and u in members
    ]
    sampled = {(u, v) for block in layered.blocks for u, v, _ in real_edges(block)}
    assert sorted(edge[:2] for edge in real_edges(both.blocks[0])) == sorted(
        sampled | {e[::-1] for e in sampled}
    )
    for u, v, e in real_edges(both.blocks[0]):
        assert edges[:: 1 if (u, v) in sampled else -1, e].tolist() == [members[u], members[v]]


def test_a_masked_edge_is_not_induced():
    sampler = fc.NeighborSampler([5], weights=np.arange(6000) % 2 == 0, subgraph="induced")
    assert {e % 2 for batch in make_loader(sampler=sampler) for *_, e in global_edges(batch, 0)} == {0}


def test_flipped_typed_edges_join_the_reverse_relation_under_its_ids():
    graph = fc.Graph.from_edges({name: TYPED_EDGES[name] for name in (WRITES, BY, CITES)}, SIZES)
    sampler = fc.NeighborSampler([3], subgraph="bidirectional")
    edges = typed_edges(next(iter(make_loader(graph=graph, seeds={"paper": range(16)}, sampler=sampler))), 0)
    assert edges[BY] and {(u, v) for u, v, _ in edges[BY]} == {(v, u) for u, v, _ in edges[WRITES]}
    assert all((u, v) == tuple(TYPED_EDGES[name][:, e]) for name in (WRITES, BY) for u, v, e in edges[name])
    with pytest.raises(ValueError, match=r"needs a relation with the edges of .*edits"):
        make_loader(graph=TYPED, seeds={"paper": [0]}, sampler=sampler)

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import featurecache as fc
from examples.train_sage import Sage
from tests.helpers import N, content, epoch, make_loader, random_edges, small_graphs, table


def shape_of(batch):
    return tuple((block.num_src, block.num_dst, len(block.indices)) for block in batch.blocks)


@given(small_graphs(), st.lists(st.integers(-1, 3), min_size=1, max_size=3), st.booleans(), st.integers(1, 5))
def test_padding_is_valid_and_touches_no_real_node(case, fanouts, resample, batch_size):
    nodes, edges, seeds = case
    options = {
        "graph": fc.Graph.from_edges(edges, nodes),
        "sampler": fc.NeighborSampler(fanouts, resample=resample),
        "labels": {"y": torch.arange(1, N)},
        "batch_size": batch_size,
    }
    x = table()
    for padded, plain in zip(
        *(make_loader(x, seeds, buckets=b, **options) for b in (True, False)), strict=True
    ):
        assert content(padded) == content(plain)
        assert (padded.num_nodes, padded.num_seeds) == (plain.num_nodes, plain.num_seeds)
        assert not padded.features["x"][~padded.node_mask].any()
        assert not padded.labels["y"][~padded.seed_mask].any()
        sizes = [len(padded.node_ids)] + [block.num_dst for block in padded.blocks]
        assert sizes == [block.num_src for block in padded.blocks] + [len(padded.seeds)]
        for block, real in zip(padded.blocks, plain.blocks, strict=True):
            assert block.indptr[-1] == len(block.indices) == len(block.edge_ids)
            assert len(block.indptr) == block.num_dst + 1 > real.num_dst + 1
            assert (block.indptr.diff()[~block.dst_mask] >= 1).all()
            sources = block.indices[~block.edge_mask]
            assert real.num_src <= sources.min() and sources.max() < block.num_src


def test_three_epochs_compile_once_and_match_the_unpadded_batches(device):
    torch.manual_seed(0)
    torch._dynamo.reset()
    nodes, graphs = 20_000, []
    options = {
        "graph": fc.Graph.from_edges(random_edges(nodes, 300_000), nodes),
        "features": {"x": torch.randn(nodes, 8)},
        "labels": {"y": torch.randint(3, (nodes,))},
        "seeds": range(4 * 1024 + 1),  # the last batch has one seed
        "sampler": fc.NeighborSampler([10, 5]),
        "batch_size": 1024,
        "shuffle": True,
        "device": device,
    }
    model = Sage(8, 16, 3, layers=2, dropout=0).to(device)
    step = torch.compile(
        model.loss, fullgraph=True, dynamic=False, backend=lambda g, _: graphs.append(g) or g
    )
    loaders = make_loader(buckets=True, cache="20%", **options), make_loader(**options)
    for _ in range(3):
        for padded, plain in zip(*loaders, strict=True):
            losses = step(padded), model.loss(plain)
            torch.testing.assert_close(*losses)
            torch.testing.assert_close(
                *(torch.autograd.grad(loss, list(model.parameters())) for loss in losses)
            )
            assert padded.num_seeds == 1 or padded.num_nodes > 0.9 * len(padded.node_ids)
    assert len(graphs) == 1


def test_block_properties_compile():
    block = next(iter(make_loader(buckets=True))).blocks[0]
    masked = torch.compile(lambda b: b.edge_index * b.edge_mask, fullgraph=True, backend="aot_eager")
    assert torch.equal(masked(block), block.edge_index * block.edge_mask)


def test_ordered_seeds_of_growing_degree_need_one_shape():
    degrees = np.arange(N) // 20
    graph = fc.Graph.from_edges([np.arange(degrees.sum()) % N, np.repeat(np.arange(N), degrees)], N)
    loader = make_loader(
        graph=graph, seeds=range(N), sampler=fc.NeighborSampler([-1]), buckets=True, batch_size=4
    )
    assert len({shape_of(batch) for batch in loader}) == 1


@pytest.mark.parametrize("threads", [0, 4])
def test_an_overflow_gets_a_larger_bucket_and_drops_nothing(threads):
    graph = fc.Graph.from_edges([np.arange(N), np.ones(N, int)], N)  # node 1 is a hub that no probe meets
    options = {"graph": graph, "sampler": fc.NeighborSampler([-1]), "batch_size": 1, "threads": threads}
    loader = make_loader(table(), buckets=True, cache=20, **options)
    batches = list(loader)
    assert [content(batch) for batch in batches] == epoch(make_loader(table(), **options))
    assert shape_of(batches[0]) == shape_of(batches[2]) != shape_of(batches[1])
    assert {shape_of(batch) for batch in loader} == {shape_of(batch) for batch in batches}

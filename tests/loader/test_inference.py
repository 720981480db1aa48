import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import BatchSampler, RandomSampler

import featurecache as fc
from tests.helpers import EDGES, GRAPH, SIZES, TYPED, TYPED_EDGES, N, epoch, make_loader


def dense(edges, num_src, num_dst):
    return (
        torch.zeros(num_dst, num_src)
        .double()
        .index_put_((*torch.tensor(edges[::-1].copy()),), torch.ones(1).double(), True)
    )


def total(block, h):
    return F.embedding_bag(block.indices, h, block.indptr, mode="sum", include_last_offset=True)


@pytest.mark.parametrize("options", [{}, {"buckets": True, "cache": "20%"}, {"scratch": True}])
def test_inference_equals_the_full_graph_forward_pass(device, tmp_path, options):
    x, weights, sizes = (
        torch.randn(N, 5).double(),
        [torch.randn(5, 7).double(), torch.randn(7, 2).double()],
        [],
    )

    def layer(weight):
        def apply(block, h):
            sizes.append((int(block.edge_mask.sum()), int(block.dst_mask.sum())))
            return ((h[: block.num_dst] + total(block, h)) @ weight.to(device)).tanh()

        return apply

    options = options | ({"scratch": tmp_path} if "scratch" in options else {})
    found, expected = fc.infer(GRAPH, map(layer, weights), x, max_edges=100, device=device, **options), x
    for weight in weights:
        expected = ((expected + dense(EDGES, N, N) @ expected) @ weight).tanh()
    torch.testing.assert_close(found, expected)
    assert all(edges + nodes <= 100 or nodes == 1 for edges, nodes in sizes) and max(sizes)[0] > 100
    assert len(sizes) < 2 * 2 * 6600 / 100 and not list(tmp_path.iterdir())


def test_typed_inference_equals_the_full_graph_forward_pass():
    x = {kind: torch.randn(size, 3).double() for kind, size in SIZES.items()}

    def layer(blocks, h):
        return {
            kind: sum(total(b, h[name[0]]) for name, b in blocks.items() if name[2] == kind) for kind in h
        }

    expected = x
    for _ in range(2):
        parts = [(d, dense(e, SIZES[s], SIZES[d]) @ expected[s]) for (s, _, d), e in TYPED_EDGES.items()]
        expected = {kind: sum(rows for dst, rows in parts if dst == kind) for kind in SIZES}
    torch.testing.assert_close(fc.infer(TYPED, [layer, layer], x, max_edges=300, device="cpu"), expected)


def test_a_layer_with_too_few_rows_is_named():
    with pytest.raises(ValueError, match="layer 0 has 1 rows for 600 destinations"):
        fc.infer(GRAPH, [lambda block, h: h[:1]], torch.ones(N))


def test_a_batch_sampler_is_listed_once_for_each_pass():
    def passes(**options):
        order = BatchSampler(RandomSampler(range(50), generator=torch.Generator().manual_seed(0)), 8, False)
        loader = make_loader(seeds=np.arange(50) * 2, batch_sampler=order, **options)
        return len(loader), epoch(loader), epoch(loader)

    count, first, second = passes()
    assert count == 7 and sorted(seed for batch in first for seed in batch[1]) == list(range(0, 100, 2))
    assert first[0][1] != second[0][1] and passes(buckets=True) == (count, first, second)


def test_a_batch_larger_than_any_before_gets_a_bucket():
    batches = [[0, 1]]
    loader = make_loader(batch_sampler=batches, buckets=True)
    list(loader)
    batches.append(list(range(100)))
    assert [batch[1] for batch in epoch(loader)] == batches
    batches.append([200])
    with pytest.raises(ValueError, match="batch_sampler has 200"):
        list(loader)

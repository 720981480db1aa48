import pytest
import torch

from tests.helpers import EDGES, N, table

dgl = pytest.importorskip("dgl", minversion="2.2")
gb = pytest.importorskip("dgl.graphbolt")
ours = pytest.importorskip("featurecache.graphbolt")


def test_features_share_a_budget_in_a_pipeline(device):
    tables = {"a": table(), "b": -table(), "c": table(3).half()}
    features = {("node", None, name): gb.TorchBasedFeature(rows) for name, rows in tables.items()}
    cached = ours.gpu_cached_feature(features, 30_000, device=device)
    graph = gb.from_dglgraph(dgl.graph(tuple(torch.from_numpy(EDGES))), True)
    pipe = gb.ItemSampler(gb.ItemSet(torch.arange(N), names="seeds"), 16).sample_neighbor(graph, [4, 4])
    for batch in gb.DataLoader(pipe.fetch_feature(gb.BasicFeatureStore(cached), list(tables))):
        for name, rows in tables.items():
            assert torch.equal(batch.node_features[name].cpu(), rows[batch.input_nodes])
    a, b, c = cached.values()
    assert (
        a.miss_rate == b.miss_rate < 0.5 and 29_900 < a.cache_size_in_bytes + c.cache_size_in_bytes <= 30_000
    )


def test_updates_are_seen(device):
    feature, ids = (
        ours.GPUCachedFeature(gb.TorchBasedFeature(table()), 1000, device=device),
        torch.tensor([5, 9, 5]),
    )
    assert feature.size() == (8,) and feature.count() == N and feature.read(ids).any()
    feature.update(torch.zeros(1, 8), torch.tensor([5]))
    assert feature.read(ids).any(1).tolist() == [False, True, False]
    for rows in (-table(), table(2).double()):
        feature.update(rows)
        (waiter,) = feature.read_async(ids)
        assert torch.equal(waiter.wait().cpu(), rows[ids]) and feature.cache_size_in_bytes <= 1000
    with pytest.raises(IndexError, match="has -1"):
        feature.read(torch.tensor([-1]))

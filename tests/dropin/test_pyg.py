import pickle
import threading
from inspect import signature

import numpy as np
import pytest
import torch

from tests.helpers import BY, CITES, EDGES, SIZES, TYPED_EDGES, WRITES, N, table

pyg = pytest.importorskip("torch_geometric")
ours = pytest.importorskip("featurecache.pyg")
needs_pyg_lib = pytest.mark.skipif(not pyg.typing.WITH_PYG_LIB, reason="PyG's own loader needs pyg-lib")
SEEDS = torch.arange(0, 80, 2)


def plain():
    return pyg.data.Data(
        x=table(),
        y=torch.arange(N),
        edge_index=torch.from_numpy(EDGES),
        edge_attr=torch.arange(6000.0)[:, None],
        time=torch.arange(N) * 7 % 50,
        edge_time=torch.arange(6000) * 7 % 6000,
        whole=torch.ones(3),
    )


def typed():
    data = pyg.data.HeteroData()
    data["paper"].update({"x": table(), "time": torch.arange(N) * 7 % 50})
    data["author"].update({"num_nodes": 200, "time": torch.arange(200) % 50})
    for name in (WRITES, BY, CITES):
        edges = torch.tensor(TYPED_EDGES[name].copy())
        data[name].update({"edge_index": edges, "edge_attr": torch.arange(edges.shape[1]) / 2})
    return data


def content(batch):
    """Every attribute of every store, with nodes and edges in no particular order."""

    def names(kind):
        store = batch[kind] if kind else batch
        return torch.stack([store.n_id, store.get("batch", store.n_id)], 1)

    found = {}
    for store in batch.stores:
        key, values = store._key, {k: v for k, v in store.items()}
        src, dst = key[::2] if isinstance(key, tuple) else (key, key)
        for name, value in values.items():
            if name in ("edge_index", "edge_label_index"):
                values[name] = torch.cat([names(src)[value[0]], names(dst)[value[1]]], 1)
        for group in (("n_id", "batch", "x", "y", "time"), ("e_id", "edge_index", "edge_attr", "edge_time")):
            columns = {name: values.pop(name) for name in group if name in values}
            found[key, group[0]] = (
                [(k, v.dtype) for k, v in columns.items()],
                sorted(zip(*(v.tolist() for v in columns.values()), strict=True)),
            )
        found[key] = {
            k: (v.dtype, v.tolist()) if isinstance(v, torch.Tensor) else v for k, v in values.items()
        }
    return found


def both(name, data, *args, **options):
    extra = {key: options.pop(key) for key in ("cache",) if key in options}
    loader = getattr(ours, name)(data, *args, batch_size=16, **options, **extra)
    expected = getattr(pyg.loader, name)(data, *args, batch_size=16, **options)
    assert len(loader) == len(expected) and len(loader.dataset) == len(expected.dataset)
    for batch, wanted in zip(loader, expected, strict=True):
        assert content(batch) == content(wanted)
    assert content(loader([3, 7])) == content(expected([3, 7])) and loader.stats.queries


@needs_pyg_lib
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cache": "20%"},
        {"disjoint": True},
        {"time_attr": "time"},
        {"time_attr": "time", "input_time": SEEDS // 2},
    ],
    ids=str,
)
def test_full_fanouts_give_pygs_batches(options):
    both("NeighborLoader", plain(), [-1, -1], SEEDS, **options)
    both("NeighborLoader", typed(), [-1, -1], ("paper", SEEDS), **options)
    links = {k.replace("input", "edge_label"): v for k, v in options.items()}
    if ("time_attr" in links) == ("edge_label_time" in links):
        both("LinkNeighborLoader", plain(), [-1, -1], torch.from_numpy(EDGES[:, :40]), SEEDS, **links)
        both(
            "LinkNeighborLoader",
            typed(),
            [-1],
            (WRITES, torch.from_numpy(TYPED_EDGES[WRITES][:, :40])),
            **links,
        )


@needs_pyg_lib
def test_the_latest_edges_and_masks_give_pygs_batches():
    options = {"time_attr": "edge_time", "input_time": SEEDS * 70, "temporal_strategy": "last"}
    both("NeighborLoader", plain(), [3, 2], SEEDS, **options)
    both(
        "NeighborLoader",
        plain(),
        [-1],
        torch.arange(N) % 20 == 0,
        transform=pyg.transforms.NormalizeFeatures(),
    )


def test_signatures_and_classes_are_pygs():
    for name in ("NeighborLoader", "LinkNeighborLoader", "NodeLoader", "LinkLoader"):
        mine, theirs = (signature(getattr(library, name)).parameters for library in (ours, pyg.loader))
        assert [(n, p.default) for n, p in mine.items() if n in theirs] == [
            (n, p.default) for n, p in theirs.items()
        ]
        assert set(mine) - set(theirs) == {"cache", "policy", "buckets", "device", "log", "route"}
        assert issubclass(getattr(ours, name), getattr(pyg.loader, name))


@pytest.mark.parametrize("options", [{}, {"buckets": True}, {"buckets": True, "disjoint": True}])
@pytest.mark.parametrize("trim", [False, True])
def test_seeds_get_the_full_graphs_output(device, options, trim):
    data, model, shapes = plain(), pyg.nn.GraphSAGE(8, 4, 2).double(), set()
    data.x = torch.randn(N, 8).double()
    expected = model(data.x, data.edge_index)
    for batch in ours.NeighborLoader(
        data, [-1, -1], range(50), batch_size=16, cache=99, device=device, **options
    ):
        sizes = batch.num_sampled_nodes, batch.num_sampled_edges
        assert list(map(sum, sizes)) == [batch.num_nodes, batch.num_edges] and batch.x.device.type == device
        hops = dict(zip(("num_sampled_nodes_per_hop", "num_sampled_edges_per_hop"), sizes, strict=True))
        out = model.to(device)(batch.x, batch.edge_index, **hops if trim else {})[: batch.batch_size].cpu()
        torch.testing.assert_close(out, expected[batch.input_id.cpu()])
        shapes.add(str(sizes))
        if options:
            assert batch.seed_mask.sum() == batch.batch_size
            assert batch.node_mask[batch.edge_index].eq(batch.edge_mask).all()
    assert len(shapes) == (1 if options else 4)


def test_pygs_layer_wise_inference_accepts_the_loader():
    data, model = plain(), pyg.nn.GraphSAGE(8, 4, 2).eval()
    found = model.inference(ours.NeighborLoader(data, [-1], batch_size=64))
    torch.testing.assert_close(found, model(data.x, data.edge_index), rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("kind", ["induced", "bidirectional"])
@pytest.mark.parametrize("buckets", [False, True])
def test_subgraph_types(kind, buckets):
    data = plain()
    for batch in ours.NeighborLoader(data, [3, 2], SEEDS, batch_size=16, subgraph_type=kind, buckets=buckets):
        real, nodes = batch.get("edge_mask", slice(None)), batch.n_id[batch.get("node_mask", slice(None))]
        edges, ids = batch.n_id[batch.edge_index[:, real]], batch.e_id[real]
        assert "num_sampled_nodes" not in batch and torch.equal(batch.edge_attr[real, 0], ids.float())
        assert torch.equal(edges.sort(0).values, data.edge_index[:, ids].sort(0).values)
        if kind == "induced":
            assert torch.equal(ids.sort().values, torch.isin(data.edge_index, nodes).all(0).nonzero()[:, 0])
        else:
            assert pyg.utils.is_undirected(edges)


@pytest.mark.parametrize("buckets", [False, True])
def test_negatives_and_labels_are_as_in_pyg(buckets):
    data, labels = plain(), torch.arange(40) % 2
    links, options = data.edge_index[:, :40], {"batch_size": 16, "buckets": buckets}
    for batch in ours.LinkNeighborLoader(data, [-1], links, labels, neg_sampling_ratio=0.5, **options):
        real, count = batch.get("edge_label_mask", slice(None)), len(batch.input_id)
        assert batch.edge_label[real].tolist() == (labels[batch.input_id] + 1).tolist() + [0] * (count // 2)
        assert torch.equal(batch.n_id[batch.edge_label_index[:, :count]], links[:, batch.input_id])
        assert torch.isin(batch.input_id, batch.e_id).all()  # seed edges stay
    triplets = {"mode": "triplet", "amount": 3, "dst_weight": (torch.arange(N) == 77).float()}
    for batch in ours.LinkNeighborLoader(data, [2], links, neg_sampling=triplets, **options):
        real = batch.get("edge_label_mask", slice(None))
        assert torch.equal(
            batch.n_id[torch.stack([batch.src_index, batch.dst_pos_index])[:, real]], links[:, batch.input_id]
        )
        assert batch.n_id[batch.dst_neg_index[real]].tolist() == [[77] * 3] * len(batch.input_id)


def test_the_next_pass_uses_what_is_there_now():
    data = plain()
    data.edge_weight, data.n_id = torch.ones(6000), -torch.arange(N)
    loader = ours.NeighborLoader(data, [2], SEEDS, batch_size=16, cache="50%", weight_attr="edge_weight")
    assert all(torch.equal(batch.n_id, -batch.y) for batch in loader)
    del loader.data.n_id, loader.data.time
    loader.data.x, loader.data.h, loader.data.words = (
        torch.randn(N, 2),
        np.arange(N),
        list(map(str, range(N))),
    )
    loader.node_sampler.num_neighbors, data.edge_weight[::2] = [3, 1], 0
    for batch in loader:
        assert (
            torch.equal(batch.x, data.x[batch.n_id])
            and torch.equal(batch.h, batch.n_id)
            and "time" not in batch
        )
        assert len(batch.num_sampled_edges) == 2 and (batch.e_id % 2).all()
        assert batch.words == list(map(str, batch.n_id.tolist()))


def test_as_many_edges_as_nodes():
    data = pyg.data.Data(
        torch.arange(N), torch.from_numpy(EDGES[:, :N]), torch.arange(N), side_index=torch.arange(N)[None]
    )
    for batch in ours.NeighborLoader(data, [3], batch_size=100):
        assert torch.equal(batch.x, batch.n_id) and torch.equal(batch.edge_attr, batch.e_id)
        assert torch.equal(batch.side_index[0], batch.n_id)


def test_a_sparse_adjacency_comes_back_as_one():
    edges = torch.from_numpy(EDGES).unique(dim=1)
    adj_t = pyg.utils.to_torch_csr_tensor(edges.flip(0), torch.rand(edges.shape[1]), size=(N, N))
    for batch in ours.NeighborLoader(pyg.data.Data(table(), adj_t=adj_t), [-1], SEEDS, batch_size=16):
        assert "edge_index" not in batch and batch.adj_t.layout == torch.sparse_csr
        torch.testing.assert_close(
            (batch.adj_t @ batch.x)[: batch.batch_size], (adj_t @ table())[SEEDS[batch.input_id]]
        )


def test_torchs_samplers_choose_the_seeds():
    def seeds(**options):
        return [
            batch.y[: batch.batch_size].tolist()
            for batch in ours.NeighborLoader(plain(), [2], SEEDS, **options)
        ]

    assert seeds(sampler=[4, 1, 1], batch_size=2) == seeds(batch_sampler=[[4, 1], [1]]) == [[8, 2], [2]]
    first, second = (
        seeds(shuffle=True, batch_size=8, generator=torch.Generator().manual_seed(0)) for _ in "ab"
    )
    assert first == second != seeds(batch_size=8)


def test_a_pickled_loader_repeats_with_torchs_seed():
    loader = ours.NeighborLoader(typed(), [2, 2], "paper", batch_size=100, shuffle=True, cache="20%")
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        runs.append([content(batch) for batch in loader])
        loader = pickle.loads(pickle.dumps(loader))
    assert runs[0] == runs[1] != [content(batch) for batch in loader]


def test_a_feature_store_is_read_through_the_cache_on_the_training_thread():
    from torch_geometric.testing import MyFeatureStore, MyGraphStore

    threads = set()

    class Store(MyFeatureStore):
        def _get_tensor(self, attr):
            threads.add(threading.current_thread())
            return super()._get_tensor(attr)

    features, graph, x = Store(), MyGraphStore(), table(400)
    features.put_tensor(x, group_name="paper", attr_name="x", index=None)
    graph.put_edge_index(tuple(torch.from_numpy(EDGES)), edge_type=CITES, layout="coo", size=(N, N))
    loader = ours.NeighborLoader((features, graph), [-1, -1, -1], "paper", batch_size=200, cache="100%")
    for batch in loader:
        assert torch.equal(batch["paper"].x, x[batch["paper"].n_id])
        assert torch.equal(
            batch["paper"].n_id[batch[CITES].edge_index], torch.from_numpy(EDGES)[:, batch[CITES].e_id]
        )
    assert threads == {threading.current_thread()} and loader.stats.misses <= SIZES["paper"]


def test_what_needs_pygs_own_loop_gets_it():
    def first_two(out):
        out.node = out.node.clone().fill_(2)
        return out

    options = {"batch_size": 8, "transform_sampler_output": first_two}
    assert all(batch.y.eq(2).all() for batch in ours.NeighborLoader(plain(), [2], SEEDS, **options))
    with pytest.raises(ValueError, match="cache= cannot be used, because transform_sampler_output"):
        ours.NeighborLoader(plain(), [2], SEEDS, cache=5, **options)


def test_attributes_stay_on_their_device_unless_one_is_given():
    data = plain()
    data.x = data.x.to("meta")
    batch = next(iter(ours.NeighborLoader(data, [2], SEEDS, batch_size=8)))
    assert (batch.x.device.type, batch.y.device.type, batch.edge_index.device.type) == ("meta", "cpu", "cpu")
    batch = next(iter(ours.NeighborLoader(plain(), [2], SEEDS, batch_size=8, device="meta")))
    assert {value.device.type for _, value in batch if isinstance(value, torch.Tensor)} == {"meta"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_nodes": torch.tensor([N])}, f"has {N}"),
        ({"time_attr": "nothing"}, "time_attr is 'nothing'"),
        ({"temporal_strategy": "first"}, "'first'"),
        ({"cache": "lots"}, "'lots'"),
    ],
)
def test_bad_input_is_named_before_any_batch(options, message):
    with pytest.raises(ValueError, match=message):
        ours.NeighborLoader(plain(), [2], **options)


@pytest.mark.parametrize("options", [{"cache": None}, {"cache": 50, "buckets": True}], ids=str)
def test_the_mixed_route_gives_the_hosts_batches(options):
    pytest.importorskip("triton")

    def epoch(route, device):
        torch.manual_seed(0)
        loader = ours.NeighborLoader(
            plain(), [3, 2], SEEDS, batch_size=16, route=route, device=device, **options
        )
        return [content(batch.cpu()) for batch in loader], loader._pipeline.router.route

    assert epoch("mixed", "cuda" if torch.cuda.is_available() else "cpu") == (
        epoch("host", "cpu")[0],
        "mixed",
    )

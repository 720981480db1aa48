import pickle
import threading
from collections import Counter

import numpy as np
import pytest
import torch

from tests.helpers import CITES, EDGES, SIZES, TYPED_EDGES, WRITES, N, our_threads, table

dgl = pytest.importorskip("dgl")
ours = pytest.importorskip("featurecache.dgl")
theirs = dgl.dataloading
Full = theirs.MultiLayerFullNeighborSampler
pytestmark = pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")


def plain(idtype=torch.int64):
    g = dgl.graph(tuple(torch.from_numpy(EDGES)), num_nodes=N).astype(idtype)
    g.ndata.update(x=table(), y=torch.arange(N))
    g.edata["w"] = torch.arange(g.num_edges()).float()
    return g


def typed(idtype=torch.int64):
    g = dgl.heterograph({name: tuple(torch.tensor(e.copy())) for name, e in TYPED_EDGES.items()}, SIZES)
    g.ndata["x"] = {"paper": table(), "author": torch.randn(200, 3)}
    g.edges[WRITES].data["w"] = torch.arange(1500.0)
    return g.astype(idtype)


def rows(data, key):
    """Each id with all of its columns, in no particular order."""
    names = sorted(name for name in data if name != ours.REAL)
    real = data[ours.REAL].tolist() if ours.REAL in data else [True] * len(data[key])
    return sorted(
        repr(row) for *row, keep in zip(*(data[n].tolist() for n in names), real, strict=True) if keep
    )


def content(graph):
    src, dst = (graph.srcnodes, graph.dstnodes) if graph.is_block else (graph.nodes, graph.nodes)
    found = {"types": (graph.ntypes, graph.canonical_etypes, graph.idtype, graph.is_block)}
    for name in graph.canonical_etypes:
        u, v = graph.edges(etype=name)
        sources, targets, data = src[name[0]].data, dst[name[2]].data, graph.edges[name].data
        ends = {"u": sources[dgl.NID][u.long()], "v": targets[dgl.NID][v.long()]}
        found[name] = rows({**data, **ends}, "u"), rows(sources, dgl.NID), rows(targets, dgl.NID)
    return found


def ids(value, order=sorted):
    return (
        {k: ids(v, order) for k, v in value.items()}
        if isinstance(value, dict)
        else (value.dtype, order(value.tolist()))
    )


def read(loader):
    """Everything in a pass, up to the order of nodes and edges."""
    found = []
    for inputs, outputs, *_, blocks in loader:
        outputs = content(outputs) if isinstance(outputs, dgl.DGLGraph) else ids(outputs, list)
        found.append((ids(inputs), outputs, [content(block) for block in blocks]))
    return found


def both(g, indices, sampler, **options):
    loader = ours.DataLoader(g, indices, sampler, batch_size=16, **options)
    expected = theirs.DataLoader(g, indices, sampler, batch_size=16)
    assert len(loader) == len(loader.dataset) == len(expected)
    assert read(loader) == read(loader) == read(expected)
    return loader


@pytest.mark.skipif(torch.cuda.is_available(), reason="compares on the CPU, in Triton's interpreter")
@pytest.mark.parametrize("cache", [None, 50])
def test_the_mixed_route_gives_dgls_batches(cache):
    pytest.importorskip("triton")
    loader = both(plain(), torch.arange(40), Full(1), cache=cache, route="mixed")
    assert loader._pipeline.router.route == "mixed" and loader.stats.queries


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("options", [{}, {"cache": "20%", "num_workers": 2}])
def test_full_fanouts_give_dgls_batches(idtype, options):
    sampler = Full(2)
    sampler.fused = False  # which loses nodes with int32 ids
    assert both(plain(idtype), torch.arange(40).to(idtype), sampler, **options).stats.queries
    seeds = {"paper": torch.arange(20).to(idtype), "author": torch.arange(5).to(idtype)}
    both(typed(idtype), seeds, sampler, **options)


@pytest.mark.parametrize("exclude", [None, "self", "reverse_id", lambda ids: ids // 2])
def test_edge_prediction_gives_dgls_batches(exclude):
    sampler = theirs.as_edge_prediction_sampler(
        Full(2), exclude, torch.arange(6000).flip(0), prefetch_labels=["w"]
    )
    both(plain(), torch.arange(0, 6000, 200), sampler)


def test_typed_edge_prediction_gives_dgls_batches():
    sampler = theirs.as_edge_prediction_sampler(Full(1), "reverse_types", reverse_etypes={"writes": "by"})
    both(typed(), {"cites": torch.arange(10), "writes": torch.arange(20)}, sampler, cache=50)


@pytest.mark.parametrize("buckets", [False, True])
@pytest.mark.parametrize("kind", ["Uniform", "GlobalUniform"])
def test_negatives_are_laid_out_as_in_dgl(kind, buckets):
    g, negatives = plain(), getattr(theirs.negative_sampler, kind)(3)
    sampler = theirs.as_edge_prediction_sampler(theirs.NeighborSampler([2]), negative_sampler=negatives)
    for _, positive, negative, blocks in ours.DataLoader(
        g, torch.arange(100), sampler, batch_size=32, buckets=buckets
    ):
        nodes = blocks[-1].dstdata[dgl.NID]
        assert torch.equal(nodes, positive.ndata[dgl.NID]) and torch.equal(nodes, negative.ndata[dgl.NID])
        (s, t), (u, v) = (
            nodes[torch.stack(p.edges())[:, p.edata.get(ours.REAL, slice(None))]]
            for p in (positive, negative)
        )
        assert torch.equal(torch.stack([s, t]), torch.stack(g.find_edges(positive.edata[dgl.EID][: len(s)])))
        if kind == "Uniform":
            assert torch.equal(u, s.repeat_interleave(3))
        else:
            assert 2 * len(s) < len(u) == len((u * N + v).unique()) <= 3 * len(s)
            assert not g.has_edges_between(u, v).any() and (u != v).all()


def test_fanouts_are_listed_input_layer_first_and_may_change():
    g = plain()
    g.edata["p"] = (torch.arange(6000) % 2).float()
    sampler = theirs.NeighborSampler([1, 4], prob="p")
    loader = ours.DataLoader(g, torch.arange(N), sampler, batch_size=N)
    for fanouts, parity in (([1, 4], 1), ([3, 2, 1], 0)):
        ((_, _, blocks),) = loader
        assert [int(block.in_degrees().max()) for block in blocks] == fanouts
        assert (blocks[0].edata[dgl.EID] % 2 == parity).all()
        sampler.fanouts, g.edata["p"] = [3, 2, 1], 1 - g.edata["p"]


def test_a_short_last_batch_is_dropped_on_request():
    loader = ours.DataLoader(plain(), range(40), Full(1), batch_size=16, drop_last=True)
    assert len(loader) == 2 and [len(seeds) for _, seeds, _ in loader] == [16, 16]


def test_repeated_seeds_each_get_their_neighbours():
    g = plain()
    ((_, outputs, (block,)),) = ours.DataLoader(g, [3, 3, 7], Full(1), batch_size=3)
    assert outputs.tolist() == [3, 3, 7] and torch.equal(block.in_degrees(), g.in_degrees([3, 3, 7]))


class Mine(theirs.NeighborSampler):
    def sample_blocks(self, g, seeds, exclude_eids=None):
        self.threads.add(threading.current_thread())
        return super().sample_blocks(g, seeds, exclude_eids)


@pytest.mark.parametrize(
    "prefetch", [{}, {"prefetch_node_feats": ["x"], "prefetch_labels": ["y"], "prefetch_edge_feats": ["w"]}]
)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_subclass_runs_as_written_and_through_the_cache(prefetch, workers):
    sampler = Mine([-1, -1], **prefetch)
    sampler.threads = set()
    loader = both(plain(), torch.arange(64), sampler, cache="100%", num_workers=workers)
    assert sampler.threads == {threading.current_thread()} and loader.stats.epochs[1].miss_rate < 0.1
    assert loader.stats.epochs[1].queries == sum(len(nodes) for nodes, _, _ in loader)


def test_other_samplers_keep_their_output():
    g = plain()

    class Subclass(theirs.ShaDowKHopSampler):
        pass

    loader = ours.DataLoader(g, torch.arange(64), Subclass([3]), batch_size=8, cache="100%")
    for nodes, _, subgraph in [*loader, *loader, *loader]:
        assert torch.equal(subgraph.ndata["x"], g.ndata["x"][nodes])
    _, _, blocks = next(
        iter(ours.DataLoader(g, range(50), theirs.LaborSampler([2], importance_sampling=1), batch_size=50))
    )
    assert len(blocks[0].edata["edge_weights"]) == blocks[0].num_edges()
    with pytest.raises(
        ValueError, match="buckets= cannot be used, because ShaDowKHopSampler runs as written"
    ):
        ours.DataLoader(g, range(5), theirs.ShaDowKHopSampler([3]), buckets=True)


def test_labor_is_translated():
    def rows_of(sampler):
        return sum(len(nodes) for nodes, _, _ in ours.DataLoader(plain(), range(N), sampler, batch_size=50))

    assert rows_of(theirs.LaborSampler([2, 2], layer_dependency=True)) < 0.8 * rows_of(
        theirs.NeighborSampler([2, 2])
    )


def test_only_columns_that_are_read_are_gathered():
    g = plain()
    g.ndata["unread"] = torch.zeros(1).expand(N, 2**40)
    loader = ours.DataLoader(
        g, range(N), theirs.NeighborSampler([3]), batch_size=32, gpu_cache={"node": {"x": N}}
    )
    for _ in range(2):
        for nodes, seeds, (block,) in loader:
            block = block.int().to("cpu")
            block.edata["new"] = torch.ones(block.num_edges())
            assert torch.equal(block.srcdata["x"], g.ndata["x"][nodes]) and torch.equal(
                block.dstdata["y"], seeds
            )
    first, second = loader.stats.epochs
    assert first.missed_bytes == 32 * first.misses and second.miss_rate < 0.05 < first.miss_rate
    assert "new" not in g.edata


def test_the_next_pass_uses_the_columns_that_are_there_now():
    g = plain()
    loader = ours.DataLoader(g, range(100), Full(1, prefetch_node_feats=["x"]), batch_size=16, cache="50%")
    for width in (3, 5):
        g.ndata["x"] = torch.randn(N, width)
        for nodes, _, blocks in loader:
            assert torch.equal(blocks[0].srcdata["x"], g.ndata["x"][nodes])
            g.ndata["x"].mul_(2)
    del g.ndata["x"]
    with pytest.raises(ValueError, match="prefetches 'x'"):
        iter(loader)


@pytest.mark.parametrize(
    "layer",
    [lambda: dgl.nn.SAGEConv(8, 2, "mean"), lambda: dgl.nn.GraphConv(8, 2, allow_zero_in_degree=True)],
)
def test_gradients_equal_dgls_with_and_without_buckets(layer):
    g, conv, results = plain(), layer().double(), []
    g.ndata["x"] = x = torch.nn.Parameter(torch.randn(N, 8).double())
    for library, options in ((theirs, {}), (ours, {}), (ours, {"buckets": True})):
        x.grad, shapes = None, set()
        for _, _, (block,) in library.DataLoader(g, torch.arange(100), Full(1), batch_size=32, **options):
            conv(block, block.srcdata["x"])[
                block.dstdata.get(ours.REAL, slice(None))
            ].square().sum().backward()
            shapes.add((block.num_src_nodes(), block.num_dst_nodes(), block.num_edges()))
        results.append(x.grad)
    assert len(shapes) == 1
    torch.testing.assert_close(results[1:], results[:1] * 2)


def test_dgls_and_numpys_seeds_repeat_a_run():
    def run():
        dgl.seed(1)
        np.random.seed(1)
        loader = ours.DataLoader(plain(), range(64), theirs.NeighborSampler([2]), batch_size=16, shuffle=True)
        return read(loader), read(loader)

    first, second = run()
    assert (first, second) == run() and first[0][1] != second[0][1]


def test_ranks_split_the_seeds_and_shuffle_anew(monkeypatch):
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 4)
    epochs = [[], []]
    for rank in range(4):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        g = dgl.graph(([0], [1]), num_nodes=4097)
        loader = ours.DataLoader(g, range(4097), Full(1), use_ddp=True, batch_size=1024, shuffle=True)
        for seen in epochs:
            batches = [seeds.tolist() for _, seeds, _ in loader]
            assert len(batches) == len(loader) == 2
            seen += [seed for batch in batches for seed in batch]
        loader.set_epoch(1)
        assert [seeds.tolist() for _, seeds, _ in loader] == batches
    assert epochs[0] != epochs[1] and Counter(Counter(epochs[0]).values()) == {1: 4094, 2: 3}


def test_batches_are_kept_pickled_and_abandoned_safely():
    g = plain()
    loader = ours.DataLoader(g, range(N), Full(3), batch_size=32, cache=3)
    next(iter(loader))[2][0].srcdata["x"]
    assert not our_threads()
    for nodes, _, blocks in list(loader):
        assert torch.equal(pickle.loads(pickle.dumps(blocks[0])).srcdata["x"], g.ndata["x"][nodes])


@pytest.mark.parametrize(("seeds", "message"), [([-1], "has -1"), ([N], f"has {N}"), ([0.5], "integers")])
def test_bad_seeds_are_named_before_any_batch(seeds, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ours.DataLoader(plain(), seeds, Full(1))


def test_the_other_names_are_dgls():
    assert ours.GraphDataLoader is theirs.GraphDataLoader and ours.negative_sampler is theirs.negative_sampler
    assert issubclass(ours.DataLoader, theirs.DataLoader) and "NeighborSampler" in ours.__all__


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{"device": "cuda"}, {"use_uva": True}])
def test_blocks_arrive_on_the_gpu(options):
    g = plain()
    for nodes, _, blocks in ours.DataLoader(g, range(100), Full(2), batch_size=16, **options):
        assert blocks[0].device.type == "cuda"
        assert torch.equal(blocks[0].srcdata["x"].cpu(), g.ndata["x"][nodes.cpu()])


@pytest.mark.parametrize("typed", [False, True])
def test_shadow_yields_dgls_subgraph(typed):
    edges = {
        name: tuple(map(torch.tensor, ends.copy()))
        for name, ends in TYPED_EDGES.items()
        if typed or name == CITES
    }
    g = dgl.heterograph(edges, SIZES if typed else {"paper": N})
    g.nodes["paper"].data["x"], g.edges[CITES].data["w"] = table(), torch.arange(3000.0)
    seeds = {"paper": torch.arange(40)} if typed else torch.arange(40)
    loader = ours.DataLoader(g, seeds, theirs.ShaDowKHopSampler([2, 3]), batch_size=8, cache=100)
    assert loader._translated()
    for inputs, outputs, found in [*loader, *loader]:
        expected, papers = g.subgraph(inputs), found.nodes["paper"].data
        assert torch.equal(papers[dgl.NID][:8], outputs["paper"] if typed else outputs)
        assert torch.equal(papers["x"], expected.nodes["paper"].data["x"])
        assert torch.equal(found.edges[CITES].data["w"], found.edges[CITES].data[dgl.EID].float())
        for name in edges:
            mine, dgls = (
                sorted(torch.stack([*h.edges(etype=name), h.edges[name].data[dgl.EID]], 1).tolist())
                for h in (found, expected)
            )
            assert mine == dgls
        assert dgl.add_self_loop(found, etype=CITES).num_edges() == found.num_edges() + found.num_nodes(
            "paper"
        )

import pytest
import torch
import torch.nn.functional as F

import featurecache as fc
from featurecache.nn import GAT, GCN, SAGE, BatchNorm, Relational, fused, masked_mean
from tests.helpers import EDGES, RELATIONS, TYPED, N, make_loader

LAYERS = {
    "sage": lambda: SAGE(6, 4, relu=True),
    "gcn": lambda: GCN(6, 4),
    "wide gcn": lambda: GCN(6, 9),
    "gat": lambda: GAT(6, 4, 3),
}


def block_and_rows(dtype=torch.float64, **options):
    torch.manual_seed(0)
    x = torch.randn(N, 6, dtype=dtype)
    batch = next(iter(make_loader(x, batch_size=50, **options)))
    return batch.blocks[0], batch.features["x"].requires_grad_()


def with_gradients(out, *inputs):
    """The output, and the gradients of a loss in which every element counts differently."""
    factors = torch.arange(out.numel(), device=out.device).view_as(out).sin()
    return out, torch.autograd.grad((out * factors).sum(), inputs)


def dgl_block(block):
    dgl = pytest.importorskip("dgl")
    return dgl.create_block(tuple(block.edge_index), block.num_src, block.num_dst)


def test_sage_and_gat_equal_pygs():
    pyg, (block, x) = pytest.importorskip("torch_geometric"), block_and_rows()
    sage, gat = SAGE(6, 4).double(), GAT(6, 4, 3).double()
    their_sage, their_gat = pyg.nn.SAGEConv(6, 4), pyg.nn.GATConv(6, 4, 3, add_self_loops=False)
    their_sage.lin_l.weight, their_sage.lin_l.bias = sage.neighbors.weight, sage.own.bias
    their_sage.lin_r.weight, their_gat.lin.weight, their_gat.bias = (
        sage.own.weight,
        gat.source.weight,
        gat.bias,
    )
    del their_gat.att_src, their_gat.att_dst
    their_gat.att_src, their_gat.att_dst = gat.attention
    for ours, theirs in ((sage, their_sage), (gat, their_gat)):
        expected = with_gradients(theirs((x, x[: block.num_dst]), block.edge_index), x, *ours.parameters())
        torch.testing.assert_close(with_gradients(ours(block, x), x, *ours.parameters()), expected)


@pytest.mark.parametrize("outputs", [4, 9])
def test_gcn_equals_dgls(outputs):
    dgl, (block, x), ours = pytest.importorskip("dgl"), block_and_rows(), GCN(6, outputs).double()
    theirs = dgl.nn.GraphConv(6, outputs, weight=False, bias=False, allow_zero_in_degree=True)
    expected = with_gradients(theirs(dgl_block(block), x, ours.weight.T) + ours.bias, x, *ours.parameters())
    torch.testing.assert_close(with_gradients(ours(block, x), x, *ours.parameters()), expected)


def test_gcn_with_the_graphs_degrees_is_the_full_graphs():
    matrix = (
        torch.zeros(N, N).double().index_put_(tuple(torch.from_numpy(EDGES)), torch.ones(1).double(), True)
    )
    matrix, x, layer = matrix + matrix.T + torch.eye(N), torch.randn(N, 6).double(), GCN(6, 4).double()
    edges, degrees = matrix.nonzero().repeat_interleave(matrix[matrix > 0].long(), 0).T, matrix.sum(1)
    expected = (matrix / degrees.sqrt() / degrees.sqrt()[:, None]) @ x @ layer.weight.T
    options = {"graph": fc.Graph.from_edges(edges), "features": {"x": x, "d": degrees}}
    for batch in make_loader(sampler=fc.NeighborSampler([-1]), **options):
        torch.testing.assert_close(layer(batch.blocks[0], *batch.features.values()), expected[batch.seeds])


@pytest.mark.parametrize("make", [lambda a, b: SAGE((a, b), 4), lambda a, b: GAT((a, b), 2, 2)])
def test_a_relational_layer_sums_its_relations_padded_or_not(make):
    x = {"paper": torch.randn(N, 6).double(), "author": torch.randn(200, 3).double()}
    layer = Relational({r: make(x[r[0]].shape[1], x[r[2]].shape[1]) for r in RELATIONS}).double()
    plain, padded = (
        next(iter(make_loader(x, {"paper": range(30)}, graph=TYPED, buckets=b))) for b in (False, True)
    )
    rows, out = plain.features["x"], layer(padded.blocks[0], padded.features["x"])
    for kind in x:
        parts = [(r, m) for r, m in zip(RELATIONS, layer.layers, strict=True) if r[2] == kind]
        expected = sum(m(plain.blocks[0][r], (rows[r[0]], rows[kind])) for r, m in parts)
        torch.testing.assert_close(out[kind][: len(expected)], expected)


@pytest.mark.parametrize("name", LAYERS)
def test_padding_changes_no_output_or_gradient(device, name):
    layer, results = LAYERS[name]().double().to(device), []
    for buckets in (False, True):
        block, x = block_and_rows(buckets=buckets, device=device)
        out, (to_x, *others) = with_gradients(layer(block, x)[block.dst_mask], x, *layer.parameters())
        results.append((out, to_x[: len(results[0][1]) if results else None], others))
    torch.testing.assert_close(*results)


def test_layers_compile_whole_and_run_under_autocast(device):
    block, x = block_and_rows(torch.float32, buckets=True, device=device)
    layers = torch.nn.ModuleList([*(make() for make in LAYERS.values()), BatchNorm(29)]).to(device)

    def step(block, x):
        return layers[-1](torch.cat([layer(block, x) for layer in layers[:-1]], 1), block.dst_mask)

    expected = with_gradients(step(block, x), x, *layers.parameters())
    compiled = with_gradients(fc.compile(step, fullgraph=True)(block, x), x, *layers.parameters())
    torch.testing.assert_close(compiled, expected, atol=1e-3, rtol=1e-3)
    with torch.autocast(device, torch.bfloat16):
        out = step(block, x)
    out, gradients = with_gradients(out.float(), x)
    assert (out - expected[0]).abs().mean() < 0.02 and F.cosine_similarity(
        gradients[0].ravel(), expected[1][0].ravel(), 0
    ) > 0.98


@pytest.mark.parametrize("given_mean", [False, True])
@pytest.mark.parametrize(("bias", "relu"), [(True, True), (False, False)])
def test_the_fused_sage_equals_the_plain_one(monkeypatch, given_mean, bias, relu):
    (block, x), layer = block_and_rows(torch.float32, buckets=True), SAGE(6, 4, bias=bias, relu=relu)
    rows = (
        [x[: block.num_dst].detach().requires_grad_(), torch.randn(block.num_dst, 6, requires_grad=True)]
        if given_mean
        else [x]
    )
    expected = with_gradients(layer(block, *rows), *rows, *layer.parameters())
    monkeypatch.setattr(fused, "_PIECE", 37)
    out = layer(block, *rows)
    assert "Fused" in out.grad_fn.name()
    torch.testing.assert_close(
        with_gradients(out, *rows, *layer.parameters()), expected, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("momentum", [0.1, None])
def test_batch_norm_has_the_statistics_of_the_real_rows(momentum):
    ours, theirs = BatchNorm(3, momentum=momentum), torch.nn.BatchNorm1d(3, momentum=momentum)
    for real in (5, 2, 8):
        x, mask = torch.randn(9, 3, requires_grad=True), torch.arange(9) < real
        found = with_gradients(ours(x.masked_fill(~mask[:, None], torch.nan), mask)[mask], x)
        torch.testing.assert_close(found, with_gradients(theirs(x[mask]), x), atol=1e-4, rtol=1e-3)
    assert ours(x, torch.arange(9) < 1).isfinite().all()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(ours.eval()(x, mask), theirs.eval()(x))


def test_masked_mean_ignores_padding():
    losses, mask = torch.tensor([[1.0, 2], [torch.inf, 0], [4, 5]]), torch.tensor([True, False, True])
    assert masked_mean(losses, mask) == 3 and masked_mean(losses, mask & False) == 0

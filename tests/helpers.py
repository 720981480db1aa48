import threading

import numpy as np
import torch
from hypothesis import strategies as st

import featurecache as fc

N = 600


def random_edges(nodes=N, edges=6000, seed=0):
    """Unsorted, with hubs, self-loops and parallel edges."""
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(0, 1.25, nodes)
    return rng.choice(nodes, (2, edges), p=weights / weights.sum())


EDGES = random_edges()
GRAPH = fc.Graph.from_edges(EDGES, N)


def table(width=8):
    return torch.arange(1.0, N * width + 1).view(N, width)


def make_loader(x=None, seeds=range(200), sampler=None, graph=GRAPH, **options):
    defaults = {"batch_size": 16, "seed": 1, "device": "cpu", "threads": 2}
    if x is not None:
        defaults["features"] = {"x": x}
    return fc.DataLoader(graph, seeds, sampler or fc.NeighborSampler([4, 3]), **defaults | options)


def bits(tensor):
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten())
    return tensor.dtype, tensor.shape, flat.view(torch.uint8).tolist()


def assert_rows(batch, x, name="x"):
    rows, real = batch.features[name].cpu(), batch.num_nodes
    assert torch.equal(rows[:real], torch.as_tensor(x).cpu()[batch.node_ids[:real].cpu()])
    assert not rows[real:].any()


def real_edges(block):
    """(source position, destination position, edge id) for each real edge."""
    edges = torch.cat([block.edge_index, block.edge_ids[None]])[:, block.edge_mask]
    return [tuple(edge) for edge in edges.T.tolist()]


def content(batch):
    """Everything real in a batch of a plain graph."""
    return (
        batch.node_ids[batch.node_mask].tolist(),
        batch.seeds[batch.seed_mask].tolist(),
        [real_edges(block) for block in batch.blocks],
        {name: bits(rows[batch.node_mask]) for name, rows in batch.features.items()},
        {name: bits(rows[batch.seed_mask]) for name, rows in batch.labels.items()},
    )


def epoch(loader):
    return [content(batch) for batch in loader]


def our_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("featurecache")]


@st.composite
def small_graphs(draw):
    """(number of nodes, 2 x E edges, seeds that may repeat)."""
    nodes = draw(st.integers(1, 12))
    node = st.integers(0, nodes - 1)
    edges = draw(st.lists(st.tuples(node, node), max_size=60))
    return nodes, np.array(edges, np.int64).reshape(-1, 2).T, draw(st.lists(node, min_size=1, max_size=8))


def global_edges(batch, layer):
    """(source, target, edge id) for each real edge of one layer of a plain graph."""
    nodes = batch.node_ids.tolist()
    return [(nodes[u], nodes[v], e) for u, v, e in real_edges(batch.blocks[layer])]


def star(degree):
    """Edge `e` sends from node `e + 1` to node 0."""
    return fc.Graph.from_edges([np.arange(1, degree + 1), np.zeros(degree, int)])


def star_picks(degree, sampler, draws, seeds=None):
    """The edges that the centre of a star picks, in many batches."""
    loader = make_loader(
        graph=star(degree), seeds=seeds or [0] * draws, sampler=sampler, batch_size=1, threads=0
    )
    return [batch.blocks[0].edge_ids.tolist() for batch in loader]


WRITES, BY, CITES, NONE = RELATIONS = [
    ("author", "writes", "paper"),
    ("paper", "by", "author"),
    ("paper", "cites", "paper"),
    ("author", "edits", "paper"),
]
SIZES = {"paper": N, "author": 200}
_WRITTEN = np.stack([random_edges(200, 1500, 1)[0], random_edges(N, 1500, 2)[1]])
TYPED_EDGES = {
    WRITES: _WRITTEN,
    BY: _WRITTEN[::-1, ::-1],
    CITES: EDGES[:, :3000],
    NONE: np.empty((2, 0), int),
}
TYPED = fc.Graph.from_edges(TYPED_EDGES, SIZES)


def typed_edges(batch, layer):
    """`global_edges` for each relation."""
    nodes = {kind: ids.tolist() for kind, ids in batch.node_ids.items()}
    return {
        name: [(nodes[name[0]][u], nodes[name[2]][v], e) for u, v, e in real_edges(block)]
        for name, block in batch.blocks[layer].items()
    }

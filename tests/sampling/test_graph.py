import numpy as np
import pytest
import torch

import featurecache as fc
from tests.helpers import EDGES, GRAPH, N, epoch, make_loader, real_edges


@pytest.mark.parametrize(
    "convert",
    [
        torch.from_numpy,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda e: e.astype(np.uint16),
        lambda e: e.astype(np.uint64),
        lambda e: e.astype(">i4"),
        lambda e: tuple(torch.from_numpy(e).int()),
    ],
)
def test_any_form_of_edge_list_gives_the_same_graph(convert):
    assert epoch(make_loader(graph=fc.Graph.from_edges(convert(EDGES), N))) == epoch(make_loader())


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_csc_memory_maps_are_not_copied(tmp_path, dtype):
    csc, maps = GRAPH.relations[0].csc, {}
    for name in ("indptr", "indices", "edge_ids"):
        np.save(tmp_path / name, getattr(csc, name).astype(dtype))
        maps[name] = np.load(tmp_path / f"{name}.npy", mmap_mode="r")
    graph = fc.Graph.from_csc(**maps)
    assert all(np.shares_memory(getattr(graph.relations[0].csc, name), maps[name]) for name in maps)
    assert epoch(make_loader(graph=graph)) == epoch(make_loader())


def test_a_sorted_edge_list_is_copied_and_keeps_its_ids():
    edges = np.array([[2, 1, 0], [0, 0, 1]], np.int32)
    graph = fc.Graph.from_edges(edges)
    edges[:] = 99
    (batch,) = make_loader(graph=graph, seeds=[1, 0, 2], sampler=fc.NeighborSampler([-1]))
    assert real_edges(batch.blocks[0]) == [(1, 0, 2), (2, 1, 0), (0, 1, 1)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fc.Graph.from_edges([[0], [3]], 3), "row 1 of edge_index has 3 at position 0"),
        (lambda: fc.Graph.from_edges([[0, -1], [0, 0]]), "row 0 of edge_index has -1 at position 1"),
        (lambda: fc.Graph.from_edges(np.array([[2**63], [0]], np.uint64), 3), "9223372036854775808"),
        (lambda: fc.Graph.from_edges(torch.zeros(2, 3)), "integers.*float32"),
        (lambda: fc.Graph.from_edges(np.zeros((5, 2), int)), r"shape \(5, 2\)"),
        (lambda: fc.Graph.from_edges([[0, 1], [0]]), "sources of shape"),
        (lambda: fc.Graph.from_edges([[0], [0]], 2.0), "num_nodes"),
        (lambda: fc.Graph.from_csc([0, 2, 1, 2], [0, 1]), "decreases from 2 to 1 at position 2"),
        (lambda: fc.Graph.from_csc([1, 2], [0, 0]), "begin with 0"),
        (lambda: fc.Graph.from_csc([], []), "begin with 0"),
        (lambda: fc.Graph.from_csc([0, 3], [0, 0]), "ends with 3, but indices has 2"),
        (lambda: fc.Graph.from_csc([0, 1], [1]), "indices has 1"),
        (lambda: fc.Graph.from_csc([0, 2], [0, 0], [0]), "edge_ids has 1 elements"),
    ],
)
def test_bad_graphs_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()

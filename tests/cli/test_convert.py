import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import featurecache as fc
from featurecache.datasets import Reading, convert, open_dataset, source
from tests.helpers import EDGES, epoch, make_loader, small_graphs

pytest.importorskip("pyarrow")

PAIRS = [(10, 30), (30, 20), (10, 20), (20, 20), (10, 30)]
NUMBERED = [(0, 2), (2, 1), (0, 1), (1, 1), (0, 2)]


def edges_of(graph, number=0):
    relation = graph.relations[number]
    sources, targets, ids = graph.in_edges(range(graph.sizes[relation.dst]), relation.name)
    return [(int(sources[at]), int(targets[at])) for at in np.argsort(ids)]


def text(line="{},{}\n", before="", after="", pairs=PAIRS):
    return before + "".join(line.format(*pair, number) for number, pair in enumerate(pairs)) + after


NAMES = [tuple({10: "Ann Lee", 20: "NA", 30: "Zoë"}[node] for node in pair) for pair in PAIRS]
SAME = {
    "plain": text(),
    "no last line end": text().strip(),
    "windows": text("{},{}\r\n", "\ufeffsrc,dst\r\n"),
    "old mac": text("{},{}\r"),
    "snap": text("{}\t{}\n", "# Directed graph\n#FromNodeId\tToNodeId\n", "# end\n"),
    "konect": text("{} {} 1 99{}\n", "% asym\n"),
    "aligned": text("  {:4}  \t{:<5} \n"),
    "tabs at the ends": text("{}\t{}\t\n"),
    "semicolons and decimal commas": text("{};{};0,{}\n", "sep=;\nFrom;To;Weight\n"),
    "spaces and decimal commas": text("{} {} 0,{}\n"),
    "pipes": text("{}|{}\n"),
    "blank rows": text("{},{}\n\n,\n", "\n \n"),
    "title": text(before="Who follows whom\n\nfollower,followee\n"),
    "title alone": text(before="Edges, exported on Monday, 2 pm\n"),
    "padded title": text("{},{},\n", "Edges,,\n,,\na,b,\n"),
    "title of two words": text("{} {}\n", "My graph\nfrom to\n"),
    "quotes and spaces": text('"{}"," {}"\n', '"source","target"\n'),
    "pandas index": text("{2},{0},{1}\n", ",0,1\n"),
    "pandas floats": text("{}.0,{}.0\n"),
    "savetxt": text("{:.18e} {:.18e}\n"),
    "other order": text("{2},{1},{0}\n", "id,Target,Source\n"),
    "negative": text(pairs=[(u - 20, v - 20) for u, v in PAIRS]),
    "huge": text(pairs=[(u + 2**70, v + 2**70) for u, v in PAIRS]),
    "names": text(pairs=NAMES),
    "names with a header": text("{}\t{}\n", "source\ttarget\n", pairs=NAMES),
    "names with commas": text('"{}, Dr","{}, Dr",1\n', "from,to,w\n", pairs=NAMES),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them_give_one_graph(tmp_path, name):
    (tmp_path / "a.txt").write_bytes(SAME[name].encode())
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(SAME[name].encode()))
    assert [edges_of(open_dataset(path).graph) for path in tmp_path.iterdir()] == [NUMBERED] * 2


MANY = PAIRS * 3


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (text(after="\n# note\n7\n"), "line 8 .* has 1 fields", None),
        (text(after="1,2,3\n"), "line 6 .* has 3 fields", None),
        (text(after="1,\n"), "line 6 .* empty id", None),
        (text(before="10,2o\n", pairs=MANY), "line 1 .* '2o' among integers", {"ids": "names"}),
        (text(after="Total,5\n", pairs=MANY), "line 16 .* 'Total'", {"ids": "names"}),
        (text(after="1.5,2\n", pairs=MANY), "line 16 .* '1.5'", None),
        (text(after="1.23457E+11,2\n"), "line 6 .* spreadsheet", {"ids": "names"}),
        (text(after="1 400,2\n"), "line 6 .* spreadsheet", {"ids": "names"}),
        (text(after="#N/A,2\n"), "line 6 .* --comment", {"comment": "#"}),
        (text(after='"1,2\n3,4\n'), "line 6 .* quote", None),
        (text("{} {} 1\n", "3 5\n"), "line 1 .* 2 fields", None),
        (text(before="follower,followee\n", pairs=NAMES), "line 1 .* --header", {"header": True}),
        (text(after="#ai,NA\n", pairs=NAMES), "line 6 .* --comment", {"comment": ""}),
        (text("{2},{0},{1}\n", "row,a,b\n"), "line 1 .* --columns", {"columns": ["a", "b"]}),
        (text("{},likes,{}\n", pairs=NAMES), "line 1 .* --columns", {"columns": ["1", "3"]}),
        (text("{}:{}\n"), "line 5 .* --separator", {"separator": ":"}),
        ("%%MatrixMarket matrix\n3 3 1\n1 2 1\n", "line 1 .* Matrix Market", None),
        (text(pairs=NAMES).encode("latin-1"), "line 1 is not UTF-8", None),
        (text().encode("utf-16"), "line 1 is not UTF-8", None),
        ("", "no edges", None),
        ("# nothing\nsource,target\n", "no edges", None),
    ],
)
def test_what_cannot_be_read_is_named_and_leaves_nothing(tmp_path, content, cause, options):
    (path := tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=rf"a\.csv: .*{cause}"):
        convert(path, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [path]
    assert not options or open_dataset(path, Reading(**options)).graph.num_edges >= 5


def test_a_fault_far_into_a_file_has_its_line(tmp_path):
    lines = b"100000,200000\r\n" * 600_000
    for fault, cause in ((b"1,x\n", "among integers"), (b"1,\xff\n", "not UTF-8")):
        (tmp_path / "a.csv").write_bytes(lines + b"\n" + fault)
        with pytest.raises(ValueError, match=f"line 600002 .*{cause}"):
            open_dataset(tmp_path / "a.csv")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(lines)[:-20])
    with pytest.raises(ValueError, match=r"a\.csv\.gz: Truncated"):
        open_dataset(tmp_path / "a.csv.gz")


def test_the_command_keeps_the_ids_and_overwrites_nothing(cli, tmp_path):
    (
        (tmp_path / "names.csv").write_text(text(pairs=NAMES), "utf-8"),
        (tmp_path / "gaps.csv").write_text(text()),
    )
    assert (
        "Graph(nodes=3, edges=10)"
        in cli("convert", tmp_path / "names.csv", tmp_path / "a", "--undirected")[1]
    )
    assert edges_of(fc.Graph.open(tmp_path / "a")) == NUMBERED + [pair[::-1] for pair in NUMBERED]
    assert (tmp_path / "a/node_id.txt").read_text("utf-8") == "Ann Lee\nNA\nZoë\n"
    status, _, errors = cli("convert", tmp_path / "gaps.csv", tmp_path / "a")
    assert status == 1 and "exists already" in errors and (tmp_path / "a/node_id.txt").exists()
    cli("convert", tmp_path / "gaps.csv", tmp_path / "b")
    assert open_dataset(tmp_path / "b").arrays["node_id"].tolist() == [10, 20, 30]
    cli("convert", tmp_path / "gaps.csv", tmp_path / "c", "--ids", "positions")
    assert edges_of(fc.Graph.open(tmp_path / "c")) == PAIRS


@settings(max_examples=30)
@given(small_graphs(), st.integers(1, 9))
def test_edges_are_grouped_as_in_memory_whatever_the_pieces(tmp_path_factory, drawn, piece):
    nodes, edges, _ = drawn
    np.savez(path := tmp_path_factory.getbasetemp() / "drawn.npz", edge_index=edges, num_nodes=nodes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "PIECE", piece)
        ours = open_dataset(path).graph
    assert np.array_equal(
        ours.in_edges(range(nodes)), fc.Graph.from_edges(edges, nodes).in_edges(range(nodes))
    )


def test_a_folder_of_arrays(tmp_path):
    (
        np.save(tmp_path / "edge_index.npy", EDGES.T.astype(np.uint16)),
        np.save(tmp_path / "x.npy", np.ones((600, 2))),
    )
    convert(tmp_path, tmp_path / "out")
    graph, x = fc.Graph.open(tmp_path / "out"), fc.DiskFeatures(tmp_path / "out/x.npy")
    assert epoch(make_loader(x, graph=graph)) == epoch(make_loader(np.ones((600, 2))))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": [1]}, "no edge_index"),
        ({"edge_index": [[0.5], [1]]}, "integers"),
        ({"edge_index": [[0], [2]], "num_nodes": 2}, "targets has 2"),
        ({"edge_index": [[0], [1]], "num_nodes": 2, "x": [1]}, "a row for each of 2"),
        ({"edge_index": [[0], [1]], "meta": {}}, "meta.npy .* Python objects"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=cause):
        convert(tmp_path / "a.npz", tmp_path / "out")


def test_real_graphs(data_file, real_graph):
    imdb, stored = open_dataset(data_file("imdb")), real_graph("imdb")
    for number, relation in enumerate(imdb.graph.relations):
        assert np.array_equal(
            edges_of(imdb.graph, number), stored["edge_index__" + "__".join(relation.name)].T
        )
    assert imdb.graph.named_sizes == {"movie": 4278, "director": 2081, "actor": 5257}
    messages = open_dataset(data_file("imdb").parent / "raw/CollegeMsg.txt").graph
    assert np.array_equal(edges_of(messages), real_graph("collegemsg")["edge_index"].T)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress(content.encode()))


def test_an_ogb_folder(tmp_path):
    files = {"raw/edge": "0,1\n2,1\n", "raw/num-node-list": "4\n", "raw/node-feat": "1,2\n3,4\n5,6\n7,8.5\n"}
    write(
        tmp_path,
        files | {"raw/node-label": "3\n1\n0\n1\n", "raw/edge-feat": "7\n9\n", "split/time/valid": "3\n1\n"},
    )
    graph, arrays = open_dataset(tmp_path, Reading(undirected=True))
    assert graph.num_nodes == 4 and edges_of(graph) == [(0, 1), (2, 1), (1, 0), (1, 2)]
    assert {name: (array.dtype.name, array.tolist()) for name, array in arrays.items()} == {
        "x": ("float32", [[1, 2], [3, 4], [5, 6], [7, 8.5]]),
        "y": ("int64", [3, 1, 0, 1]),
        "edge_attr": ("float32", [[7], [9], [7], [9]]),
        "val_mask": ("bool", [False, True, False, True]),
    }
    for name, content, cause in (
        ("raw/node-feat", "1,2\n3,x\n", r"node-feat\.csv\.gz, line 2"),
        ("raw/num-node-list", "2\n2\n", "2 graphs"),
    ):
        write(tmp_path, {name: content})
        with pytest.raises(ValueError, match=cause):
            open_dataset(tmp_path / "raw")


def test_a_typed_and_a_binary_ogb_folder(tmp_path):
    files = {
        "raw/num-node-dict": "author,paper\n2,3\n",
        "raw/relations/author___writes___paper/edge": "1,2\n",
    }
    write(
        tmp_path / "a",
        files | {"raw/node-feat/paper/node-feat": "1\n2\n3\n", "split/time/paper/train": "0\n"},
    )
    graph, arrays = open_dataset(tmp_path / "a", Reading(undirected=True))
    assert [edges_of(graph, 0), edges_of(graph, 1)] == [[(1, 2)], [(2, 1)]]
    assert sorted(arrays) == ["train_mask__paper", "x__paper"]
    (tmp_path / "raw").mkdir()
    np.savez(tmp_path / "raw/data.npz", edge_index=[[0], [1]], num_nodes_list=[3], node_feat=np.ones((3, 2)))
    graph, arrays = open_dataset(tmp_path)
    assert (graph.num_nodes, list(arrays)) == (3, ["x"])

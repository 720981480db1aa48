import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, *args):
    """The `name: number` lines that an example prints."""
    output = subprocess.check_output([sys.executable, EXAMPLES / name, *args], text=True)
    return {key: float(value) for key, value in re.findall(r"^([\w ]+): ([\d.]+)%?$", output, re.MULTILINE)}


def test_sage_learns_a_generated_graph():
    result = run("train_sage.py", "--epochs", "3")
    assert result["test accuracy"] > 70 and 1 <= result["compiles"] <= 2 and result["miss rate"] < 60


@pytest.mark.parametrize(("name", "metric", "least"), [("cora", "accuracy", 79), ("tolokers", "ROC AUC", 78)])
def test_sage_on_real_graphs(data_file, name, metric, least):
    result = run("train_sage.py", "--data", data_file(name))
    assert result[f"test {metric}"] >= least and 1 <= result["compiles"] <= 2


@pytest.mark.parametrize(
    ("name", "data", "metric", "least"),
    [
        ("train_typed.py", None, "accuracy", 80),
        ("train_typed.py", "imdb", "accuracy", 52),
        ("train_links.py", None, "ROC AUC", 75),
        ("train_links.py", "cora", "ROC AUC", 85),
        ("train_temporal.py", None, "ROC AUC", 75),
        ("train_temporal.py", "collegemsg", "ROC AUC", 85),
    ],
)
def test_the_task_examples_learn(request, name, data, metric, least):
    args = ["--data", request.getfixturevalue("data_file")(data)] if data else []
    assert run(name, *args)[f"test {metric}"] >= least


@pytest.mark.parametrize(("name", "library"), [("train_dgl.py", "dgl"), ("train_pyg.py", "torch_geometric")])
def test_the_drop_in_examples_learn_cora(data_file, name, library):
    pytest.importorskip(library)
    assert run(name, "--data", data_file("cora"))["test accuracy"] >= 78


@pytest.mark.parametrize(("name", "published"), [("cora", 81.5), ("citeseer", 70.3)])
def test_gcn_comes_close_to_its_published_scores(data_file, name, published):
    assert run("train_gcn.py", "--data", data_file(name))["test accuracy"] == pytest.approx(
        published, abs=1.5
    )

import subprocess
import sys

import pytest

SCRIPTS = {
    "dgl": """
import dgl, torch

def batches():
    g = dgl.graph(([0, 1, 2], [1, 2, 3]))
    g.ndata["x"] = torch.ones(4, 2)
    sampler = dgl.dataloading.NeighborSampler([0])
    loader = dgl.dataloading.DataLoader(g, torch.arange(4), sampler, batch_size=2)
    return [blocks[0].srcdata["x"] for _, _, blocks in loader]
""",
    "torch_geometric": """
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

def batches():
    return list(NeighborLoader(Data(torch.ones(4, 2), torch.tensor([[0], [1]])), [0], batch_size=2))
""",
}
MAIN = """
import sys

def work(rank):
    batches()

if __name__ == "__main__":
    print(len(batches()), sys.argv[1:])
    torch.multiprocessing.spawn(work, nprocs=1)
    sys.exit(3)
"""
LINE = "featurecache: 4 batches in 2 processes, 8 feature rows, miss rate 100.0%, 0.0 MB read"


@pytest.mark.parametrize("library", SCRIPTS)
def test_an_unchanged_script_and_its_children_get_our_loaders(tmp_path, library):
    pytest.importorskip(library)
    (tmp_path / "train.py").write_text(SCRIPTS[library] + MAIN)
    command = [sys.executable, "-m", "featurecache", "run", "--cache", "2", "train.py", "--cache", "a b"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (3, "2 ['--cache', 'a b']"), done.stderr
    assert done.stderr.splitlines()[-1] == LINE


def test_accelerate_works_after_the_library_was_imported(tmp_path):
    pytest.importorskip("torch_geometric")
    code = "import torch_geometric, featurecache\nfeaturecache.accelerate()\n" + SCRIPTS["torch_geometric"]
    done = subprocess.run(
        [sys.executable, "-c", code + "batches()"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stderr.splitlines()[-1].startswith("featurecache: 2 batches in 1 process, 4 feature rows")

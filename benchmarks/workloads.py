"""The generated graphs, kept as .npy files for every contender."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

import featurecache as fc

FOLDER = Path(os.environ.get("FEATURECACHE_WORKLOADS", Path(__file__).parents[1] / ".workloads"))
FANOUTS = [15, 10, 5]
BATCH_SIZE = 1024


def load(name: str) -> dict[str, np.ndarray]:
    """A workload's arrays, generated on first use. A real graph's are read from a file `name.npz`."""
    if name.endswith(".npz"):
        with np.load(name) as file:
            nodes = int(file["num_nodes"])
            x = file["x"] if "x" in file else np.random.default_rng(0).random((nodes, 64), np.float32)
            return {"edge_index": file["edge_index"], "x": x, "seeds": np.arange(nodes)}
    folder = FOLDER / name
    if not folder.exists():
        from featurecache.datasets.generated import RECIPES, generate  # a cold start must not have Numba yet

        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for key, array in generate(RECIPES[name]).items():
            np.save(partial / f"{key}.npy", array)
        partial.rename(folder)
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


class Workload:
    """A workload as our loader takes it."""

    def __init__(self, name: str) -> None:
        self.data = load(name)
        self.graph = fc.Graph.from_edges(self.data.pop("edge_index"), len(self.data["x"]))

    def loader(self, sampler: Any = None, **options: Any) -> Any:
        defaults = {"features": {"x": self.data["x"]}, "batch_size": BATCH_SIZE, "device": "cpu"}
        sampler = sampler or fc.NeighborSampler(FANOUTS)
        return fc.DataLoader(
            self.graph, self.data["seeds"], sampler, shuffle=True, seed=0, **defaults | options
        )


if __name__ == "__main__":  # NAME FILE.npz: write a workload as the examples read it
    arrays = load(sys.argv[1])
    train = np.isin(np.arange(len(arrays["y"])), arrays.pop("seeds"))
    validation = ~train & (np.arange(len(train)) % 16 == 0)
    np.savez(sys.argv[2], **arrays, train_mask=train, val_mask=validation, test_mask=~train & ~validation)

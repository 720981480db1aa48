"""Generated graphs of the size and shape of well-known ones, kept as .npy files for every contender."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FOLDER = Path(os.environ.get("FEATURECACHE_WORKLOADS", Path(__file__).parents[1] / ".workloads"))
FANOUTS = [15, 10, 5]
BATCH_SIZE = 1024


class Recipe(NamedTuple):
    nodes: int
    edges: int  # stored, so each undirected edge counts twice
    width: int
    seed_share: float
    communities: int
    inside: float  # the share of edges that stay in their community


RECIPES = {
    "products-like": Recipe(2_450_000, 112_000_000, 100, 0.08, 47, 0.8),
    "arxiv-like": Recipe(169_000, 2_300_000, 128, 0.54, 40, 0.65),
    "social-like": Recipe(1_000_000, 24_000_000, 64, 0.2, 30, 0.7),
}


def generate(recipe: Recipe) -> dict[str, np.ndarray]:
    """Log-normal degrees, communities, shuffled ids, and features that predict the community."""
    rng = np.random.default_rng(0)
    nodes, half = recipe.nodes, recipe.edges // 2
    weights = rng.lognormal(0, 1.25, nodes)
    # A node owns stubs in proportion to its weight, so a uniform stub is a degree-weighted node.
    owned = rng.multinomial(recipe.edges, weights / weights.sum())
    ids = rng.permutation(nodes).astype(np.int32)
    stubs = np.repeat(ids, owned)
    span = len(stubs) // recipe.communities
    y = np.empty(nodes, np.int64)
    y[ids] = np.minimum((np.cumsum(owned) - owned) // span, recipe.communities - 1)

    first = rng.integers(0, span * recipe.communities, half)
    near = first // span * span + rng.integers(0, span, half)
    second = np.where(rng.random(half) < recipe.inside, near, rng.integers(0, len(stubs), half))
    u, v = stubs[first], stubs[second]

    x = rng.standard_normal((nodes, recipe.width), np.float32)
    x += 0.15 * rng.standard_normal((recipe.communities, recipe.width), np.float32)[y]
    return {
        "edge_index": np.stack([np.concatenate([u, v]), np.concatenate([v, u])]),
        "x": x,
        "y": y,
        "seeds": np.sort(rng.permutation(nodes)[: int(nodes * recipe.seed_share)]),
    }


def load(name: str) -> dict[str, np.ndarray]:
    """A workload's arrays, generated on first use. A real graph's are read from a file `name.npz`."""
    if name not in RECIPES:
        with np.load(name) as file:
            nodes = int(file["num_nodes"])
            x = file["x"] if "x" in file else np.random.default_rng(0).random((nodes, 64), np.float32)
            return {"edge_index": file["edge_index"], "x": x, "seeds": np.arange(nodes)}
    folder = FOLDER / name
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for key, array in generate(RECIPES[name]).items():
            np.save(partial / f"{key}.npy", array)
        partial.rename(folder)
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


class Workload:
    """A workload as our loader takes it. Peers' environments import this module too, but never call this."""

    def __init__(self, name: str) -> None:
        import featurecache as fc

        self.data = load(name)
        self.graph = fc.Graph.from_edges(self.data.pop("edge_index"), len(self.data["x"]))

    def loader(self, sampler: Any = None, **options: Any) -> Any:
        import featurecache as fc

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

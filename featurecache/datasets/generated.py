"""Generated graphs of the size and shape of well-known ones."""

from typing import NamedTuple

import numpy as np


class Recipe(NamedTuple):
    nodes: int
    edges: int  # stored, so each undirected edge counts twice
    width: int
    seed_share: float
    communities: int
    inside: float  # the share of edges that stay in their community
    skew: float = 1.25  # the sigma of the degrees


RECIPES = {
    "products-like": Recipe(2_450_000, 112_000_000, 100, 0.08, 47, 0.8),
    "arxiv-like": Recipe(169_000, 2_300_000, 128, 0.54, 40, 0.65),
    "social-like": Recipe(1_000_000, 24_000_000, 64, 0.2, 30, 0.7),
    "sparse": Recipe(700_000, 6_000_000, 50, 0.3, 12, 0.5, 0.8),
    "hubs": Recipe(300_000, 8_000_000, 50, 0.3, 3, 0.3, 2.8),
    "small": Recipe(40_000, 700_000, 50, 0.5, 7, 0.6),
}


def generate(recipe: Recipe) -> dict[str, np.ndarray]:
    """Log-normal degrees, communities, shuffled ids, and features that predict the community."""
    rng = np.random.default_rng(0)
    nodes, half = recipe.nodes, recipe.edges // 2
    weights = rng.lognormal(0, recipe.skew, nodes)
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

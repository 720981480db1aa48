"""Layer-neighbour sampling.

LABOR-0 is from Balin and Çatalyürek, "Layer-Neighbor Sampling: Defusing Neighborhood Explosion in GNNs"
(2023), and dependent batches from Balin, LaSalle and Çatalyürek, "Cooperative Minibatching in Graph Neural
Networks" (2023).
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from statistics import NormalDist

import numpy as np

from .checks import as_count
from .csc import CSC
from .fanouts import Fanouts, as_fanouts, spell_out
from .graph import Graph
from .kernels.pick import Edges
from .kernels.rng import draw
from .kernels.scan import MANTISSA, ONE, Variates, labor_kernel
from .sample import Clock, Request, Sample, Sampler
from .scanning import scan
from .walk import Front, Picker, walk


@dataclass(eq=False)
class LaborSampler(Sampler):
    """Keeps each in-edge of a node with probability `fanout / degree`, so the fanout is an average.

    All destinations of a layer roll the same number for a source. They therefore agree on their neighbours
    where they can, and a batch has far fewer nodes than with `NeighborSampler`.

    Args:
        fanouts: As in `NeighborSampler`.
        batch_dependency: The numbers drift, and take this many batches to become independent. Consecutive
            batches then share most of their rows, which a cache keeps.
        layer_dependency: Use the same numbers in every layer, for fewer nodes still.
    """

    fanouts: Fanouts
    _: KW_ONLY
    batch_dependency: int = 1
    layer_dependency: bool = False

    def __post_init__(self) -> None:
        self.fanouts = as_fanouts(self.fanouts)
        as_count(self.batch_dependency, "batch_dependency", 1)

    def variates(self) -> Callable[[int, int, Clock], Variates]:
        """The numbers for a hop, a source type and a batch, with the present settings."""
        return partial(
            _variates, as_count(self.batch_dependency, "batch_dependency", 1), self.layer_dependency
        )

    def bind(self, graph: Graph) -> Callable[[Request], Sample]:
        variates = self.variates()
        layers: list[list[Picker]] = [
            [
                partial(_pick, r.csc, k, partial(variates, hop, r.src))
                for r, k in zip(graph.relations, fanouts, strict=True)
            ]
            for hop, fanouts in enumerate(spell_out(self.fanouts, graph))
        ]
        return partial(walk, graph, layers, [True] * len(layers), False)


def _pick(csc: CSC, fanout: int, variates: Callable[[Clock], Variates], front: Front) -> Edges:
    return scan(labor_kernel, csc, front, fanout, fanout, variates(front.request.clock))


def _variates(period: int, every_layer: bool, hop: int, kind: int, clock: Clock) -> Variates:
    """A variate turns from one normal to the next along a quarter circle, so it stays normal throughout."""
    stream = draw(0 if every_layer else hop, kind)
    turn, phase = divmod(clock.step, period)
    angle, key = math.pi / 2 * phase / period, draw(clock.run if period > 1 else clock.key, stream)
    shares = round(ONE * math.cos(angle)), round(ONE * math.sin(angle))
    return Variates((draw(key, turn), draw(key, turn + 1)), shares, normal_quantiles())


@cache
def normal_quantiles() -> np.ndarray:
    """The middle of each lower and upper bin of `kernels.scan`, in 4096ths of a standard deviation."""
    exponents, mantissas = np.divmod(np.arange((31 << MANTISSA) + 1), 1 << MANTISSA)
    shares = 2.0 ** (exponents - 32) * (1 + (mantissas + 0.5) / (1 << MANTISSA))
    lower = [round(4096 * NormalDist().inv_cdf(min(share, 0.5))) for share in shares.tolist()]
    return np.outer(lower, [1, -1]).astype(np.int16).ravel()

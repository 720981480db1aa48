"""Graph in, node ids and edges out. Installed as `featurecache.samplers`; it knows nothing of features."""

from .checks import as_array, as_count
from .graph import Graph
from .kernels.jit import (
    copy_bytes,
    fence,
    helper,
    kernel,
    prefetch,
    prefetch_address,
    select,
    stream_16_bytes,
)
from .kernels.pick import Edges
from .kernels.rng import draw
from .neighbor import NeighborSampler
from .pool import BufferPool
from .sample import Request, Sample, Sampler
from .schedule import Schedule
from .seeds import NodeSeeds

__all__ = [
    "BufferPool",
    "Edges",
    "Graph",
    "NeighborSampler",
    "NodeSeeds",
    "Request",
    "Sample",
    "Sampler",
    "Schedule",
    "as_array",
    "as_count",
    "copy_bytes",
    "draw",
    "fence",
    "helper",
    "kernel",
    "prefetch",
    "prefetch_address",
    "select",
    "stream_16_bytes",
]

"""Graph in, node ids and edges out. Installed as `featurecache.samplers`; it knows nothing of features."""

from .checks import as_array, as_count
from .custom import CustomSampler, as_sampler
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
from .labor import LaborSampler
from .links import Links, LinkSeeds
from .negatives import Negatives
from .neighbor import NeighborSampler
from .pool import BufferPool
from .sample import Pairs, Request, Sample, Sampler
from .schedule import Epoch, Schedule
from .seeds import Nodes, NodeSeeds, Seeds

__all__ = [
    "BufferPool",
    "CustomSampler",
    "Edges",
    "Epoch",
    "Graph",
    "LaborSampler",
    "LinkSeeds",
    "Links",
    "Negatives",
    "NeighborSampler",
    "NodeSeeds",
    "Nodes",
    "Pairs",
    "Request",
    "Sample",
    "Sampler",
    "Schedule",
    "Seeds",
    "as_array",
    "as_count",
    "as_sampler",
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

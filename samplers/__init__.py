"""Graph in, node ids and edges out. Installed as `featurecache.samplers`; it knows nothing of features."""

from . import folder, tuning
from .arranged import checksum
from .checks import as_array, as_count, as_integers
from .csc import CSC, index_dtype
from .custom import CustomSampler, as_sampler
from .exclusion import Exclusion
from .fanouts import ALL, spell_out
from .folder import map_array
from .graph import PLAIN, Graph
from .kernels.csc import list_kernel
from .kernels.jit import (
    array_at,
    copy_bytes,
    fence,
    helper,
    kernel,
    prefetch,
    prefetch_address,
    select,
    stream_16_bytes,
    tuned,
)
from .kernels.pick import Edges
from .kernels.rng import draw
from .kernels.scan import MANTISSA, ONE
from .labor import LaborSampler, normal_quantiles
from .links import Links, LinkSeeds
from .memory import SMALLER, check_fits, fits, free_memory
from .negatives import Negatives
from .neighbor import NeighborSampler
from .pool import BufferPool
from .sample import Clock, Pairs, Request, Sample, Sampler
from .schedule import Epoch, Schedule
from .seeds import Nodes, NodeSeeds, Seeds
from .subgraph import home_of_flips
from .tuning import setting
from .walk import hop_key

__all__ = [
    "ALL",
    "CSC",
    "MANTISSA",
    "ONE",
    "PLAIN",
    "SMALLER",
    "BufferPool",
    "Clock",
    "CustomSampler",
    "Edges",
    "Epoch",
    "Exclusion",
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
    "array_at",
    "as_array",
    "as_count",
    "as_integers",
    "as_sampler",
    "check_fits",
    "checksum",
    "copy_bytes",
    "draw",
    "fence",
    "fits",
    "folder",
    "free_memory",
    "helper",
    "home_of_flips",
    "hop_key",
    "index_dtype",
    "kernel",
    "list_kernel",
    "map_array",
    "normal_quantiles",
    "prefetch",
    "prefetch_address",
    "select",
    "setting",
    "spell_out",
    "stream_16_bytes",
    "tuned",
    "tuning",
]

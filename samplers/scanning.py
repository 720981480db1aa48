"""Run a kernel of `kernels.scan`, whose number of picks is known only afterwards."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .csc import CSC
from .kernels.pick import Edges, first_edges
from .kernels.scan import Scan
from .walk import Front


def scan(kernel: Callable[..., int], csc: CSC, front: Front, likely: int, *settings: Any) -> Edges:
    """Try with room for a little over `likely` edges a node, and again if the kernel needs more."""
    spans, flags, empty = front.spans(csc), front.workspace.flags, front.workspace.pool.empty
    scratch = Scan(csc.scannable, flags, flags.view(np.uint64), front.workspace.bins)
    indptr = empty(len(front.nodes) + 1)
    size = int(np.minimum(spans.degrees, likely + likely // 4 + 1).sum())
    while True:
        out = Edges(indptr, empty(size), empty(size))
        total = kernel(csc.adjacency, scratch, spans, *settings, out)
        if total <= size:
            return first_edges(out, total)
        size = total

"""Picks that must look at every edge of a destination: LABOR-0, and induced subgraphs.

Each kernel first flags a node's edges, in a loop that compiles to vector instructions, and then visits only
the flagged ones. It returns the number of picks; if `out` is too short for them, it must be run again.
"""

from typing import NamedTuple

import numpy as np

from .jit import helper, kernel, prefetch, trailing_zeros, tuned
from .pick import Adjacency, Edges, Spans, flush, keep

distance = tuned("scan.prefetch")
STEP = 32  # edges are flagged in whole steps, so `sources` and the scratch need this many spare elements
MANTISSA = 8  # bits of a probability's mantissa that index the table of normal quantiles
ONE = 1 << 14  # the fixed point of `Variates.shares`


class Scan(NamedTuple):
    """`graph.indices` as a contiguous array, and scratch for one node: `words` is a view of `flags`."""

    sources: np.ndarray
    flags: np.ndarray
    words: np.ndarray
    bins: np.ndarray


class Variates(NamedTuple):
    """A source's variate is a normal from each of two keys, weighted by `shares`. All of it is integers.

    With no second share, it is simply the first key's uniform bits. See `_bin` for `quantiles`.
    """

    keys: tuple[int, int]
    shares: tuple[int, int]
    quantiles: np.ndarray


@helper
def _uniform(key: int, node: int) -> np.uint32:
    """32 random bits, by MurmurHash3's finaliser with half of the key mixed in before each of two rounds."""
    u32 = np.uint32
    bits = u32(u32(node ^ key) * u32(0x9E3779B1) + u32(np.int64(node) >> 32))
    bits = u32(u32((bits ^ (bits >> u32(16))) + u32(key >> 32)) * u32(0x85EBCA6B))
    return u32(u32(bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))


@helper
def _bin(bits: np.uint32) -> np.uint32:
    """Where `bits / 2**32` is in the table of quantiles. Bins are spaced like floats, so tails are fine."""
    upper = np.int32(np.int32(bits) >> 31)
    tail = np.float32(np.int32((np.int32(bits) ^ upper) | 1))
    at = np.int32(tail.view(np.int32) >> (23 - MANTISSA)) - (127 << MANTISSA)
    return np.uint32(np.int32(2 * at) - upper)


@helper
def _look_ahead(scan: Scan, spans: Spans, i: int) -> None:
    soon = min(i + distance(), len(spans.nodes) - 1)
    for offset in range(0, min(spans.degrees[soon] + 15, 256), 16):
        prefetch(scan.sources, spans.starts[soon] + offset)


@helper
def _steps(degree: int) -> np.uint64:
    return np.uint64((degree + STEP - 1) // STEP * STEP)


@helper
def _collect(graph: Adjacency, scan: Scan, start: int, degree: int, out: Edges, total: int) -> int:
    for first in range(0, degree, 64):
        found = np.uint64(0)
        for word in range(8):  # the product gathers the low bits of eight bytes in its top byte
            packed = (
                scan.words[np.uint64((first >> 3) + word)] * np.uint64(0x0102040810204080)
            ) >> np.uint64(56)
            found |= packed << np.uint64(8 * word)
        found &= ~np.uint64(0) >> np.uint64(max(first + 64 - degree, 0))
        while found:
            if total < len(out.indices):
                keep(graph, out, total, start + first + trailing_zeros(found))
            total += 1
            found &= found - np.uint64(1)
    return total


@kernel
def labor_kernel(graph: Adjacency, scan: Scan, spans: Spans, fanout: int, rolls: Variates, out: Edges) -> int:
    """Keep an edge if its source's variate is in the lowest `fanout / degree` of all variates."""
    (first, second), table, flags, bins = rolls.keys, rolls.quantiles, scan.flags, scan.bins
    old, new = np.int32(rolls.shares[0]), np.int32(rolls.shares[1])
    total = out.indptr[0] = 0
    for i in range(len(spans.nodes)):
        _look_ahead(scan, spans, i)
        start, degree = spans.starts[i], spans.degrees[i]
        sources = scan.sources[start:]
        if degree <= fanout:
            for at in range(_steps(degree)):
                flags[at] = 1
        else:
            share = np.uint32((fanout << 32) // degree)
            if new == 0:
                for at in range(_steps(degree)):
                    flags[at] = _uniform(first, sources[at]) < share
            else:
                for at in range(_steps(degree)):  # apart from the look-ups, which would not vectorise
                    a, b = _bin(_uniform(first, sources[at])), _bin(_uniform(second, sources[at]))
                    bins[at] = np.uint32(a << np.uint32(16)) | b
                limit = table[_bin(share)] * ONE
                for at in range(np.uint64(degree)):
                    flags[at] = (
                        old * table[np.uint64(bins[at] >> 16)] + new * table[np.uint16(bins[at])] < limit
                    )
        total = out.indptr[i + 1] = _collect(graph, scan, start, degree, out, total)
    flush(graph, out, min(total, len(out.indices)))
    return total


@kernel
def member_kernel(nodes: np.ndarray, members: np.ndarray) -> None:
    """Set the nodes' bits."""
    for node in nodes:
        members[node >> 5] |= 1 << (node & 31)


@kernel
def induced_kernel(graph: Adjacency, scan: Scan, spans: Spans, members: np.ndarray, out: Edges) -> int:
    """Keep an edge if its source's bit is set."""
    total = out.indptr[0] = 0
    for i in range(len(spans.nodes)):
        _look_ahead(scan, spans, i)
        start, degree = spans.starts[i], spans.degrees[i]
        sources = scan.sources[start:]
        for at in range(np.uint64(degree)):
            scan.flags[at] = (members[np.uint64(sources[at] >> 5)] >> (sources[at] & 31)) & 1
        total = out.indptr[i + 1] = _collect(graph, scan, start, degree, out, total)
    flush(graph, out, min(total, len(out.indices)))
    return total

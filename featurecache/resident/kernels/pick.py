# mypy: allow-untyped-defs
"""Choose each destination's edges, with the random numbers of `samplers.kernels`.

A kernel runs twice: with `WRITE` off it stores each destination's count in `indptr[1:]`, and after a running
sum it writes the edges that fit in `room`. Destinations past `ends[hop]`, the real count, get no edges.
`plan` has a row of `PLAN` numbers for each hop: the fanout, two keys and two shares.
"""

import triton
import triton.language as tl

from ...samplers import MANTISSA, ONE

PLAN = tl.constexpr(5)
_SHIFT, _BIAS, _ONE = tl.constexpr(23 - MANTISSA), tl.constexpr(127 << MANTISSA), tl.constexpr(ONE)
_SIZES = ["ends_ptr", "plan_ptr", "hop", "count", "room", "bans"]


@triton.jit
def _draw(key, counter):
    bits = key + (counter.to(tl.uint64) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


@triton.jit
def _below(bits, limit):
    wide = limit.to(tl.uint64)  # below 2**32, so two products give the upper half
    return (((bits >> 32) * wide + (((bits & 0xFFFFFFFF) * wide) >> 32)) >> 32).to(tl.int64)


@triton.jit
def _uniform(key, node):
    bits = (node ^ key).to(tl.uint32) * 0x9E3779B1 + (node >> 32).to(tl.uint32)
    bits = ((bits ^ (bits >> 16)) + (key >> 32).to(tl.uint32)) * 0x85EBCA6B
    return (bits ^ (bits >> 13)) * 0xC2B2AE35


@triton.jit
def _normal(quantiles_ptr, bits):
    signed = bits.to(tl.int32, bitcast=True)
    upper = signed >> 31
    tail = ((signed ^ upper) | 1).to(tl.float32).to(tl.int32, bitcast=True)
    return tl.load(quantiles_ptr + 2 * ((tail >> _SHIFT) - _BIAS) - upper).to(tl.int32)


@triton.jit
def _is_banned(banned_ptr, bans, target, source, wanted):
    """`banned` is `bans` sorted targets, and then their sources."""
    after, length = tl.zeros_like(source), bans.to(tl.int64)
    while length > 0:
        half = (length + 1) >> 1
        there = tl.load(banned_ptr + after + half - 1, mask=wanted, other=0)
        value = tl.load(banned_ptr + bans + after + half - 1, mask=wanted, other=0)
        after += tl.where((there < target) | ((there == target) & (value <= source)), half, 0)
        length = length >> 1
    found = wanted & (after > 0)
    there = tl.load(banned_ptr + after - 1, mask=found, other=0)
    return found & (there == target) & (tl.load(banned_ptr + bans + after - 1, mask=found, other=0) == source)


@triton.jit
def _spans(graph_ptr, nodes_ptr, ends_ptr, plan_ptr, hop, count, RESAMPLE: tl.constexpr, ROWS: tl.constexpr):
    """Without resampling, a node draws as in the hop that first expanded it, so it gets the same edges."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    real = (row < count) & (row < tl.load(ends_ptr + hop))
    node = tl.load(nodes_ptr + row, mask=real, other=0)
    start = tl.load(graph_ptr + node, mask=real, other=0).to(tl.int64)
    degree = tl.load(graph_ptr + node + 1, mask=real, other=0).to(tl.int64) - start
    level, earlier = tl.zeros_like(row) + hop, hop * 0
    if not RESAMPLE:
        while earlier < hop:
            level -= (row < tl.load(ends_ptr + earlier)).to(tl.int64)
            earlier += 1
    return row, node, start, degree, plan_ptr + level * PLAN


@triton.jit
def _write(ids_ptr, id_stride, sources_ptr, edges_ptr, room, first, kept, position, source):
    at = first[:, None] + tl.cumsum(kept.to(tl.int64), 1) - 1
    fits = kept & (at < room)
    ids = position
    if id_stride > 0:
        ids = tl.load(ids_ptr + position * id_stride, mask=fits, other=0).to(tl.int64)
    tl.store(sources_ptr + at, source, mask=fits)
    tl.store(edges_ptr + at, ids, mask=fits)


@triton.jit(do_not_specialize=[*_SIZES, "id_stride"])
def floyd_kernel(
    graph_ptr, indices_ptr, stride, ids_ptr, id_stride, nodes_ptr, ends_ptr, plan_ptr, hop, count,
    banned_ptr, bans, indptr_ptr, sources_ptr, edges_ptr, room,
    RESAMPLE: tl.constexpr, WRITE: tl.constexpr, ROWS: tl.constexpr, PICKS: tl.constexpr,
):  # fmt: skip
    # Programs cannot conflict: each writes its own rows' counts, or the edges that `indptr` gives its rows.
    row, node, start, degree, plan = _spans(
        graph_ptr, nodes_ptr, ends_ptr, plan_ptr, hop, count, RESAMPLE, ROWS
    )
    wanted = tl.minimum(degree, tl.load(plan))
    if WRITE or bans > 0:
        stream = _draw(tl.load(plan + 1).to(tl.uint64), node)
        column, picks = tl.arange(0, PICKS)[None, :], tl.full((ROWS, PICKS), -1, tl.int64)
        turn, turns = tl.zeros((), tl.int64), tl.max(wanted)
        while turn < turns:
            newest = degree - wanted + turn
            pick = _below(_draw(stream, turn), newest + 1)
            taken = tl.max((picks == pick[:, None]).to(tl.int32), 1) > 0
            picks = tl.where(column == turn, tl.where(taken, newest, pick)[:, None], picks)
            turn += 1
        kept, position = column < wanted[:, None], start[:, None] + picks
        source = tl.load(indices_ptr + position * stride, mask=kept, other=0).to(tl.int64)
        kept = kept & (_is_banned(banned_ptr, bans, node[:, None], source, kept) == 0)
        wanted = tl.sum(kept.to(tl.int64), 1)
        if WRITE:
            first = tl.load(indptr_ptr + row, mask=row < count, other=0)
            _write(ids_ptr, id_stride, sources_ptr, edges_ptr, room, first, kept, position, source)
    if not WRITE:
        tl.store(indptr_ptr + row + 1, wanted, mask=row < count)


@triton.jit(do_not_specialize=[*_SIZES, "id_stride"])
def scan_kernel(
    graph_ptr, indices_ptr, stride, ids_ptr, id_stride, nodes_ptr, ends_ptr, plan_ptr, hop, count,
    banned_ptr, bans, indptr_ptr, sources_ptr, edges_ptr, room, quantiles_ptr,
    RESAMPLE: tl.constexpr, WRITE: tl.constexpr, ROWS: tl.constexpr, PICKS: tl.constexpr, DRIFT: tl.constexpr,
):  # fmt: skip
    # LABOR-0, which with a fanout above every degree keeps all edges. No conflicts, as in `floyd_kernel`.
    row, node, start, degree, plan = _spans(
        graph_ptr, nodes_ptr, ends_ptr, plan_ptr, hop, count, RESAMPLE, ROWS
    )
    fanout, key = tl.load(plan), tl.load(plan + 1)[:, None]
    share = ((tl.minimum(fanout, degree) << 32) // tl.maximum(degree, 1)).to(tl.uint32)[:, None]
    total = tl.zeros_like(row)
    if WRITE:
        total = tl.load(indptr_ptr + row, mask=row < count, other=0)
    done, longest = tl.zeros((), tl.int64), tl.max(degree)
    while done < longest:
        offset = done + tl.arange(0, PICKS)[None, :]
        kept, position = offset < degree[:, None], start[:, None] + offset
        source = tl.load(indices_ptr + position * stride, mask=kept, other=0).to(tl.int64)
        if DRIFT:
            old = _normal(quantiles_ptr, _uniform(key, source)) * tl.load(plan + 3).to(tl.int32)[:, None]
            new = _normal(quantiles_ptr, _uniform(tl.load(plan + 2)[:, None], source))
            low = old + new * tl.load(plan + 4).to(tl.int32)[:, None] < _normal(quantiles_ptr, share) * _ONE
        else:
            low = _uniform(key, source) < share
        kept = kept & (low | (degree <= fanout)[:, None])
        kept = kept & (_is_banned(banned_ptr, bans, node[:, None], source, kept) == 0)
        if WRITE:
            _write(ids_ptr, id_stride, sources_ptr, edges_ptr, room, total, kept, position, source)
        total += tl.sum(kept.to(tl.int64), 1)
        done += PICKS
    if not WRITE:
        tl.store(indptr_ptr + row + 1, total, mask=row < count)

# mypy: allow-untyped-defs
"""The cache's directory and scores, as in `planning.kernels`. Missed rows are staged in the batch itself."""

import triton
import triton.language as tl

from ...planning.kernels.scores import MOST_USES

_MOST_USES = tl.constexpr(MOST_USES)


@triton.jit
def _ids(ids_ptr, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    return at, at < count, tl.load(ids_ptr + at, mask=at < count, other=-1)


@triton.jit(do_not_specialize=["count", "keep", "add"])
def mark_kernel(needs_ptr, ids_ptr, count, keep, add, BLOCK: tl.constexpr):
    # Programs meet only on a repeated node, and then write the same byte whichever of them has read first.
    _, real, node = _ids(ids_ptr, count, BLOCK)
    needs = tl.load(needs_ptr + node, mask=real, other=0).to(tl.int32)
    tl.store(needs_ptr + node, ((needs & keep) | add).to(tl.uint8), mask=real)


@triton.jit(do_not_specialize=["count"])
def count_kernel(uses_ptr, ids_ptr, count, BLOCK: tl.constexpr):
    # Programs meet only on a repeated seed, which then counts once or twice. That changes only a score.
    _, real, node = _ids(ids_ptr, count, BLOCK)
    uses = tl.load(uses_ptr + node, mask=real, other=0).to(tl.int32)
    tl.store(uses_ptr + node, tl.minimum(uses + 1, _MOST_USES).to(tl.uint8), mask=real)


@triton.jit(do_not_specialize=["count", "misses_ptr"])
def look_up_kernel(directory_ptr, ids_ptr, count, places_ptr, rows_ptr, misses_ptr, BLOCK: tl.constexpr):
    # A miss is claimed by an atomic minimum with a negative number. A program that reads another's claim
    # sees a miss just as if it had read 0, and hits are not written. An atomic sum gives each program its own
    # stretch of the list of missed rows, whose order does not matter.
    at, real, node = _ids(ids_ptr, count, BLOCK)
    place = tl.load(directory_ptr + node, mask=real, other=0)
    missed = real & (place <= 0)
    tl.atomic_min(directory_ptr + node, at - count, mask=missed, sem="relaxed")
    tl.store(places_ptr + at, tl.maximum(place, 0), mask=real)
    start = tl.atomic_add(misses_ptr, tl.sum(missed.to(tl.int64)), sem="relaxed")
    tl.store(rows_ptr + start + tl.cumsum(missed.to(tl.int32), 0) - 1, at, mask=missed)


@triton.jit(do_not_specialize=["count"])
def offer_kernel(directory_ptr, ids_ptr, count, scores_ptr, BLOCK: tl.constexpr):
    # Scores all but the first of each miss as -1. Only that one clears the claim, and the others find that
    # the entry is not theirs both before and after it does.
    at, real, node = _ids(ids_ptr, count, BLOCK)
    first = real & (tl.load(directory_ptr + node, mask=real, other=0) == at - count)
    tl.store(directory_ptr + node, 0, mask=first)
    tl.store(scores_ptr + at, -1, mask=real & (first == 0))


@triton.jit(do_not_specialize=["count"])
def score_kernel(uses_ptr, needs_ptr, urgency_ptr, ids_ptr, count, scores_ptr, BLOCK: tl.constexpr):
    # Programs cannot conflict: each writes its own scores. A free slot's owner is -1, and scores 0.
    at, real, node = _ids(ids_ptr, count, BLOCK)
    urgency = tl.load(urgency_ptr + tl.load(needs_ptr + node, mask=node >= 0, other=0).to(tl.int32))
    uses = tl.load(uses_ptr + node, mask=node >= 0, other=0).to(tl.int16)
    tl.store(scores_ptr + at, tl.where(node >= 0, tl.maximum(uses + 1, urgency.to(tl.int16)), 0), mask=real)


@triton.jit(do_not_specialize=["count"])
def commit_kernel(directory_ptr, owners_ptr, ids_ptr, targets_ptr, origins_ptr, count, BLOCK: tl.constexpr):
    # Programs cannot conflict: the slots are distinct, the admitted nodes are distinct, and none of them is
    # among the evicted, which were hits if the batch had them at all.
    at, real, slot = _ids(targets_ptr, count, BLOCK)
    moved = real & (slot >= 0)
    node = tl.load(ids_ptr + tl.load(origins_ptr + at, mask=moved, other=0), mask=moved, other=0)
    evicted = tl.load(owners_ptr + slot, mask=moved, other=-1)
    tl.store(directory_ptr + evicted, 0, mask=evicted >= 0)
    tl.store(directory_ptr + node, slot + 1, mask=moved)
    tl.debug_barrier()  # threads of this program that share a slot must all have read its owner
    tl.store(owners_ptr + slot, node, mask=moved)

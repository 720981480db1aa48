# mypy: allow-untyped-defs
"""Turn node ids into positions, numbering new nodes in the order of their first edges, as the CPU does.

`labels[node]` is a position, or `CLAIMED` plus the first edge that has the node, or `UNKNOWN`. Each kernel
looks at the first `min(total, room)` ids.
"""

import triton
import triton.language as tl

CLAIMED, UNKNOWN = 2**30, 2**31 - 1
_CLAIMED, _UNKNOWN = tl.constexpr(CLAIMED), tl.constexpr(UNKNOWN)


@triton.jit
def _ids(ids_ptr, total_ptr, room, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    real = (at < room) & (at < tl.load(total_ptr))
    return at, real, tl.load(ids_ptr + at, mask=real, other=0)


@triton.jit(do_not_specialize=["total_ptr", "room"])
def claim_kernel(labels_ptr, ids_ptr, total_ptr, room, BASE: tl.constexpr, BLOCK: tl.constexpr):
    # Programs meet only in an atomic minimum, whose result does not depend on their order.
    at, real, node = _ids(ids_ptr, total_ptr, room, BLOCK)
    tl.atomic_min(labels_ptr + node, BASE + at, mask=real, sem="relaxed")


@triton.jit(do_not_specialize=["total_ptr", "room"])
def flag_kernel(labels_ptr, ids_ptr, total_ptr, room, flags_ptr, BLOCK: tl.constexpr):
    # Programs cannot conflict: each writes its own flags, and the labels are only read.
    at, real, node = _ids(ids_ptr, total_ptr, room, BLOCK)
    first = tl.load(labels_ptr + node, mask=real, other=0) == _CLAIMED + at
    tl.store(flags_ptr + at, first.to(tl.int64), mask=at < room)


@triton.jit(do_not_specialize=["total_ptr", "room", "count_ptr", "capacity"])
def assign_kernel(
    labels_ptr, ids_ptr, total_ptr, room, ranks_ptr, count_ptr, nodes_ptr, capacity, BLOCK: tl.constexpr
):
    # Programs cannot conflict: one edge for each node is flagged, the ranks differ, and no label is read.
    at, real, node = _ids(ids_ptr, total_ptr, room, BLOCK)
    rank = tl.load(ranks_ptr + at, mask=real, other=0)
    first = real & (rank > tl.load(ranks_ptr + at - 1, mask=real & (at > 0), other=0))
    position = tl.load(count_ptr) + rank - 1
    tl.store(nodes_ptr + position, node, mask=first & (position < capacity))
    tl.store(labels_ptr + node, tl.where(position < capacity, position, _UNKNOWN).to(tl.int32), mask=first)


@triton.jit(do_not_specialize=["total_ptr", "room"])
def label_kernel(labels_ptr, ids_ptr, total_ptr, room, BLOCK: tl.constexpr):
    # Programs cannot conflict: each rewrites its own ids, and the labels are only read.
    at, real, node = _ids(ids_ptr, total_ptr, room, BLOCK)
    tl.store(ids_ptr + at, tl.load(labels_ptr + node, mask=real, other=0).to(tl.int64), mask=real)

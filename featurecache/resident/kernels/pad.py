# mypy: allow-untyped-defs
"""Pad one relation's edges, as `buckets.Padder` does."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["real", "size", "real_dst", "num_dst", "first_spare", "spares"])
def pad_kernel(
    indptr_ptr, sources_ptr, edges_ptr, new_indptr_ptr, new_sources_ptr, new_edges_ptr,
    real, size, real_dst, num_dst, first_spare, spares, BLOCK: tl.constexpr,
):  # fmt: skip
    # Programs cannot conflict: each writes its own part of the new arrays, which no program reads.
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    start = tl.load(indptr_ptr + at, mask=at < real_dst, other=0)
    spread = real + (at - real_dst) * (size - real) // (num_dst - real_dst)
    tl.store(new_indptr_ptr + at, tl.where(at < real_dst, start, spread), mask=at <= num_dst)
    source = tl.load(sources_ptr + at, mask=at < real, other=0)
    tl.store(
        new_sources_ptr + at, tl.where(at < real, source, first_spare + (at - real) % spares), mask=at < size
    )
    tl.store(new_edges_ptr + at, tl.load(edges_ptr + at, mask=at < real, other=0), mask=at < size)

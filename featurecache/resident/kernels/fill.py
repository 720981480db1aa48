# mypy: allow-untyped-defs
"""Put a batch together from the slots and from a table in pinned host memory."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["count", "size"])
def fill_kernel(
    out_ptr, slots_ptr, table_ptr, stride, ids_ptr, places_ptr, count, size, width,
    CACHED: tl.constexpr, ROWS: tl.constexpr, WORDS: tl.constexpr,
):  # fmt: skip
    # Programs cannot conflict: each writes its own rows of `out`, which no program reads. A few programs take
    # turns through all rows, since the bus is the limit and the model needs the rest of the GPU.
    first = tl.program_id(0).to(tl.int64) * ROWS
    while first < size:
        row = first + tl.arange(0, ROWS)
        node = tl.load(ids_ptr + row, mask=row < count, other=-1)[:, None]  # -1 gives zeros
        place = tl.zeros_like(node)
        if CACHED:
            place = tl.load(places_ptr + row, mask=row < count, other=0).to(tl.int64)[:, None]
        done = tl.zeros((), tl.int64)
        while done < width:
            word = done + tl.arange(0, WORDS)[None, :]
            hit = tl.load(slots_ptr + (place - 1) * width + word, mask=(place > 0) & (word < width), other=0)
            wanted = (place == 0) & (node >= 0) & (word < width)
            miss = tl.load(table_ptr + node * stride + word, mask=wanted, other=0)
            tl.store(
                out_ptr + row[:, None] * width + word, hit | miss, mask=(row[:, None] < size) & (word < width)
            )
            done += WORDS
        first += tl.num_programs(0) * ROWS

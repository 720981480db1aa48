# mypy: allow-untyped-defs
"""Read rows from a table in pinned host memory.

The bus is fastest when each request is for one whole line of 128 bytes. So rows move in pieces of `PIECE`
words, and a row gets `SPAN` places for them, which begin at the start of its first line. `LINE`, `WIDTH`,
`STRIDE` and `phase`, the table's offset in its line, count pieces.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["phase", "count", "size", "total_ptr"])
def fill_kernel(
    out_ptr, table_ptr, phase, ids_ptr, count, size, rows_ptr, total_ptr, LISTED: tl.constexpr,
    PIECE: tl.constexpr, LINE: tl.constexpr, WIDTH: tl.constexpr, STRIDE: tl.constexpr, SPAN: tl.constexpr,
    BLOCK: tl.constexpr,
):  # fmt: skip
    # Programs cannot conflict: each writes its own pieces of `out`, which no program reads. A few programs
    # take turns through all rows, since the bus is the limit and the model needs the rest of the GPU.
    total = size.to(tl.int64)
    if LISTED:
        total = tl.load(total_ptr)
    first, word = tl.program_id(0).to(tl.int64) * BLOCK, tl.arange(0, PIECE)[None, :]
    while first < total * SPAN:
        place = (first % SPAN).to(tl.int32) + tl.arange(0, BLOCK)
        row = first // SPAN + place // SPAN
        real = row < total
        if LISTED:
            row = tl.load(rows_ptr + row, mask=real, other=0).to(tl.int64)
        node = tl.load(ids_ptr + row, mask=real & (row < count), other=-1).to(tl.int64)  # -1 gives zeros
        piece = place % SPAN - ((phase + node * STRIDE) & (LINE - 1))
        real = real & (piece >= 0) & (piece < WIDTH)
        source = table_ptr + ((node * STRIDE + piece) * PIECE)[:, None] + word
        words = tl.load(source, mask=(real & (node >= 0))[:, None], other=0)
        tl.store(out_ptr + ((row * WIDTH + piece) * PIECE)[:, None] + word, words, mask=real[:, None])
        first += tl.num_programs(0) * BLOCK

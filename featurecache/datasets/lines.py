"""A text file's lines and cells, in blocks, with their line numbers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_BLOCK = 4 << 20  # bytes, and so the longest line
_UNUSED = "\x1f"


class Lines(NamedTuple):
    text: Any
    numbers: np.ndarray

    def where(self, keep: Any) -> "Lines":
        if pc.all(keep).as_py():
            return self
        return Lines(self.text.filter(keep), self.numbers[keep.to_numpy(zero_copy_only=False)])

    def after(self, number: int) -> "Lines":
        first = int(np.searchsorted(self.numbers, number, "right"))
        return Lines(self.text[first:], self.numbers[first:])

    def error(self, at: int, cause: str) -> ValueError:
        return ValueError(f"line {self.numbers[at]} ({self.text[at].as_py()[:60]!r}) {cause}")


def read_lines(path: Path) -> Iterator[Lines]:
    """The lines that hold more than spaces and separators. A name such as ".gz" is decompressed."""
    reading = csv.ReadOptions(column_names=["line"], block_size=_BLOCK, use_threads=False)
    parsing = csv.ParseOptions(delimiter=_UNUSED, quote_char=False, ignore_empty_lines=False)
    first = 1
    try:
        for block in csv.open_csv(
            path, reading, parsing, csv.ConvertOptions(column_types={"line": pa.string()})
        ):
            lines = Lines(pc.ascii_trim(block[0], " "), np.arange(first, first := first + len(block)))
            yield lines.where(pc.not_equal(pc.ascii_ltrim(lines.text, ' \t,;|"\x1a'), ""))
    except pa.ArrowInvalid as error:
        if "Empty CSV" in str(error):
            return
        row = re.search(r"Row #(\d+)", str(error))
        cause = (
            "is not UTF-8 text: save the file as UTF-8"
            if row
            else f"or a later one is longer than {_BLOCK:,} bytes"
        )
        raise ValueError(f"line {row[1] if row else first} {cause}") from None


def cells(lines: Lines, separator: str, width: int, wanted: list[int]) -> list[Any]:
    """Some columns as strings. A separator of " " is any run of spaces and tabs."""
    text, bad, names = lines.text, [], [str(column) for column in range(width)]
    if separator == " ":
        text = pc.binary_join(pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text)), " ")
    elif separator == "\t" and pc.any(pc.ends_with(text, "\t")).as_py():  # as some exports end their lines
        one_too_many = pc.equal(pc.count_substring(text, "\t"), width)
        text = pc.if_else(one_too_many, pc.replace_substring_regex(text, "\t$", ""), text)
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text), "\n")[0].as_buffer()
    table = csv.read_csv(
        pa.BufferReader(joined),
        csv.ReadOptions(column_names=names, block_size=len(joined) + 1, use_threads=False),
        csv.ParseOptions(delimiter=separator, invalid_row_handler=lambda row: bad.append(row) or "skip"),  # type: ignore[func-returns-value]
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), include_columns=[names[c] for c in wanted]
        ),
    )
    if bad or len(table) != len(text):
        unclosed = pc.index(pc.bit_wise_and(pc.count_substring(text, '"'), 1), 1).as_py()
        if unclosed >= 0 and (not bad or unclosed < bad[0].number):
            raise lines.error(unclosed, "opens a quote that it does not close")
        found = (
            f"has {bad[0].actual_columns} fields, but the lines before it have {width}"
            if bad
            else "or a later one has a stray quote"
        )
        raise lines.error(bad[0].number - 1 if bad else 0, found)
    return [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]

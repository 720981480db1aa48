"""A text file with an edge on each line."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..samplers import PLAIN
from ..workers import windows
from . import source
from .dialect import SAMPLE, WHOLE, Dialect, dialect_of
from .lines import Lines, cells, read_lines
from .numbering import Numbering
from .source import Reading, Source

_MARKS = ("#", "%", "//", '"#', "sep=")
_SURE_COMMENT = r'^"?(sep=|(#|%|//)($|[\s#%/,;]))'


def read_edge_list(path: Path, reading: Reading, scratch: Path, kept: Path) -> Source:
    """Nodes are numbered in the order of their ids, which go to `kept` as node_id.npy or node_id.txt."""
    spool, notes = scratch / "ids.arrow", list[str]()
    blocks = read_ids(path, reading, notes)
    if (first := next(blocks, None)) is None:
        raise ValueError("it has no edges, only blank lines, comments (see --comment) or a header")
    numbering, schema = Numbering(kind := first[0].type), pa.schema({"source": kind, "target": kind})
    with pa.ipc.new_stream(str(spool), schema) as writer:
        for ends in chain([first], blocks):
            writer.write(pa.record_batch(ends, schema=schema))
            for ids in ends:
                numbering.add(ids)
    numbering.finish()
    known, integers, count = numbering.known, numbering.integers, len(numbering.known)
    in_place = integers and (
        reading.ids == "positions" or (known[0].as_py(), known[-1].as_py()) == (0, count - 1)
    )
    if in_place:
        count = known[-1].as_py() + 1
        if count > 1000 * len(known) + 2**24:
            raise ValueError(f"its ids reach {count - 1:,}, far too many positions for {len(known):,} nodes")
    elif integers:
        np.save(kept / "node_id.npy", known.to_numpy())
    else:
        with (kept / "node_id.txt").open("w", encoding="utf-8", newline="\n") as file:
            for at in range(0, count, 1 << 16):
                file.writelines(f"{name}\n" for name in known[at : at + (1 << 16)].to_pylist())
    notes += [f"nodes are numbered anew, and node_id.{'npy' if integers else 'txt'} has their ids"] * (
        not in_place
    )

    def edges() -> source.Edges:
        for table in _tables(spool, max(source.PIECE, len(known))):
            yield from source.pieces(
                *(ids.to_numpy() if in_place else numbering.numbers(ids) for ids in table.columns)
            )

    return Source({PLAIN[0]: count}, {PLAIN: edges}, False, notes=notes)


def read_ids(path: Path, reading: Reading, notes: list[str]) -> Iterator[list[Any]]:
    """Blocks of sources and targets, as int64 or as strings."""
    marked: list[Lines] = []
    blocks = (_without_comments(lines, reading.comment, marked) for lines in read_lines(path))
    start = Lines(pa.array([], pa.string()), np.empty(0, np.int64))
    while len(start.numbers) < SAMPLE and (lines := next(blocks, None)) is not None:
        start = Lines(pa.concat_arrays([start.text, lines.text]), np.append(start.numbers, lines.numbers))
    if not len(start.numbers):
        return
    dialect = dialect_of(start, reading)
    notes += dialect.notes

    def parse(lines: Lines) -> list[Any]:
        columns = cells(lines, dialect.separator, dialect.width, dialect.columns)
        return [_ids(lines, column, dialect, reading) for column in columns]

    doubted, unsure, threads = None, dialect.unsure, min(os.cpu_count() or 1, 8)
    with ThreadPoolExecutor(threads) as pool:
        jobs = (
            pool.submit(parse, lines)
            for lines in chain([start.after(dialect.skipped)], blocks)
            if len(lines.numbers)
        )
        for window in windows(jobs, threads):
            _check_marked(marked, dialect)
            later = ends = window[0].result()
            if unsure and doubted is None:
                doubted, later = pa.concat_arrays([ids[:1] for ids in ends]), [ids[1:] for ids in ends]
            unsure = unsure and not any(pc.any(pc.is_in(ids, doubted)).as_py() for ids in later)
            yield ends
    _check_marked(marked, dialect)
    if unsure:
        cause = "could be a header, since its names are in no other edge: pass --header or --no-header"
        raise start.after(dialect.skipped).error(0, cause)


def _without_comments(lines: Lines, comment: str | None, marked: list[Lines]) -> Lines:
    """Lines that could be edges of names such as "#ai" go to `marked`."""
    for mark in _MARKS if comment is None else [comment] * bool(comment):
        found = pc.starts_with(lines.text, mark)
        if pc.any(found).as_py():
            comments, lines = lines.where(found), lines.where(pc.invert(found))
            if comments.text[0].as_py().startswith("%%MatrixMarket"):
                raise comments.error(0, "begins a Matrix Market file, which is no plain edge list")
            if comment is None:
                marked.append(
                    comments.where(pc.invert(pc.match_substring_regex(comments.text, _SURE_COMMENT)))
                )
    return lines


def _check_marked(marked: list[Lines], dialect: Dialect) -> None:
    while marked:
        lines = marked.pop(0)
        separator = r"\s+" if dialect.separator == " " else f"\\Q{dialect.separator}\\E"
        # Among integers, that is a cell such as a spreadsheet's "#N/A".
        like_an_edge = rf'^\S+?{separator}"?\s*\d+\b' if dialect.integers else separator
        if (at := pc.index(pc.match_substring_regex(lines.text, like_an_edge), True).as_py()) >= 0:
            raise lines.error(
                at, "could be a comment or an edge: pass --comment '#', or --comment '' for none"
            )


def _ids(lines: Lines, column: Any, dialect: Dialect, reading: Reading) -> Any:
    if (at := pc.index(column, "").as_py()) >= 0:
        raise lines.error(at, "has an empty id")
    if not dialect.integers:
        return column.cast(pa.large_string())
    try:
        ids = column.cast(pa.int64())
    except pa.ArrowInvalid:
        if (at := pc.index(pc.match_substring_regex(column, WHOLE), False).as_py()) >= 0:
            cause = f"has the id {column[at].as_py()[:40]!r} among integers: correct it, or pass --ids names"
            raise lines.error(at, cause) from None
        plain = pc.replace_substring_regex(column, r"^\+|\.0+$", "")
        written = pc.match_substring(plain, "e")
        floats = pc.if_else(written, plain, "0").cast(pa.float64())
        if (at := pc.index(pc.equal(pc.floor(floats), floats), False).as_py()) >= 0:
            raise lines.error(at, "has an id that is no whole number") from None
        ids = pc.add(pc.if_else(written, "0", plain).cast(pa.int64()), floats.cast(pa.int64()))
    if reading.ids == "positions" and (at := pc.index(pc.less(ids, 0), True).as_py()) >= 0:
        raise lines.error(at, "has a negative id")
    return ids


def _tables(spool: Path, rows: int) -> Iterator[Any]:
    with pa.OSFile(str(spool)) as file:
        held = []
        for batch in pa.ipc.open_stream(file):
            held.append(batch)
            if sum(map(len, held)) >= rows:
                yield pa.Table.from_batches(held)
                held = []
        if held:
            yield pa.Table.from_batches(held)

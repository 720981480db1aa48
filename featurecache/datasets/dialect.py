"""Work out from its first lines how an edge list is written, or say what is ambiguous."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .lines import Lines
from .source import Reading

SAMPLE = 1000  # lines
WHOLE = r"^[+-]?(\d{1,18}|\d{1,15}\.0+|\d\.\d{18}e\+(0\d|1[0-4]))$"  # also as pandas and NumPy write floats

_SEPARATORS = "\t;|, "
_NUMBER = r"[+-]?[\d.,]*\d([eE][+-]?\d+)?"
_ENDS = (
    r"(source|src|from|head|start|sender|citing)(node)?(id)?|u|(node|id)(1|a)",
    r"(target|tgt|dst|dest|destination|to|tail|end|receiver|cited)(node)?(id)?|v|(node|id)(2|b)",
)


class Dialect(NamedTuple):
    separator: str
    width: int
    columns: list[int]
    integers: bool
    skipped: int  # the number of the last line of title or header
    unsure: bool  # whether the first edge could be a header
    notes: list[str]


def dialect_of(lines: Lines, reading: Reading) -> Dialect:
    text = lines.text[:SAMPLE].to_pylist()
    separator = reading.separator or max(_SEPARATORS, key=lambda separator: _fit(text, separator))
    rows = [_split(line, separator) for line in text]
    width = _usual_width(rows)
    if width < 2:
        raise lines.error(len(rows) - 1, "is no edge: it needs a source and a target (see --separator)")
    if separator == "\t" and all(row[width - 1 :] == [""] for row in rows[-20:]):
        width = max(width - 1, 2)
    first = 0
    while first < len(rows) - 1 and _is_title(rows[first], rows[first + 1 :], width, separator):
        first += 1
    named = [_column_named(rows[first], pattern) for pattern in _ENDS]
    header = reading.header
    if header is None:
        chosen = reading.columns and not all(map(str.isdecimal, reading.columns))
        header = bool(chosen or None not in named) or _is_header(rows[first], rows[first + 1 :])
    names, body = rows[first] if header else [], rows[first + bool(header) :]
    if header and separator != " " and len(names) != width:
        raise lines.error(first, f"names {len(names)} columns, but the lines after it have {width}")
    columns = _columns(lines, first, names if len(names) == width else [], body, width, reading)
    ids = [row[column] for row in body for column in columns if column < len(row)]
    integers = reading.ids != "names" if reading.ids else _mostly(ids, WHOLE)
    for at, row in enumerate(body if not reading.ids else (), first + bool(header)):
        if any(
            re.fullmatch(r"\d([.,]\d+)?E\+\d+|\d{1,3}([.,'\s]\d{3})+", row[c])
            for c in columns
            if c < len(row)
        ):
            raise lines.error(
                at, "has an id that a spreadsheet has formatted: save it plainly, or pass --ids names"
            )
    left = [names[c] if len(names) == width else str(c + 1) for c in range(width) if c not in columns]
    notes = [
        f"line {lines.numbers[at]} is {'the header' if at == first else 'a title'}"
        for at in range(first + bool(header))
    ]
    notes += [f"columns that are not kept: {', '.join(filter(None, left))}"] * any(left)
    skipped = int(lines.numbers[first]) - (not header)
    return Dialect(separator, width, columns, integers, skipped, header is None and not integers, notes)


def _split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator))]


def _mostly(cells: Sequence[str], pattern: str) -> bool:
    cells = list(filter(None, cells))
    return bool(cells) and sum(bool(re.fullmatch(pattern, cell)) for cell in cells) >= 0.8 * len(cells)


def _usual_width(rows: Sequence[list[str]]) -> int:
    counts = Counter(map(len, reversed(rows)))
    return max(counts, key=lambda width: (width > 1, counts[width]))


def _fit(text: Sequence[str], separator: str) -> tuple[bool, bool]:
    """Whether most lines have as many fields, and whether they then begin with two integers."""
    rows = [_split(line, separator) for line in text[len(text) // 2 :]]
    width = _usual_width(rows)
    rows = [row for row in rows if len(row) == width > 1]
    return 4 * len(rows) > len(text), _mostly([cell for row in rows for cell in row[:2]], WHOLE)


def _is_title(row: list[str], later: Sequence[list[str]], width: int, separator: str) -> bool:
    if all(re.fullmatch(_NUMBER, cell) for cell in row if cell) or _column_named(row, _ENDS[0]) is not None:
        return False
    if sum(map(bool, row)) == 1 or (len(row) != width and not _mostly(row[:2], WHOLE)):
        return len(row) != width or bool(row[0])
    return not _mostly(row[:2], WHOLE) and len(later) > 1 and bool(_is_header(later[0], later[1:]))


def _is_header(row: list[str], later: Sequence[list[str]]) -> bool | None:
    """Words over columns of numbers are one. Without such columns, nothing tells."""
    over = [cell for c, cell in enumerate(row) if _mostly([r[c] for r in later if c < len(r)], _NUMBER)]
    if row[0] == "" and len(row) > 2 and later and later[0][0] == "0":  # pandas' index
        return True
    if not over:
        return False if _mostly(row[:2], WHOLE) else None
    return any(over) and not any(re.fullmatch(_NUMBER, cell) for cell in over)


def _column_named(names: list[str], pattern: str) -> int | None:
    found = (c for c, name in enumerate(names) if re.fullmatch(pattern, re.sub(r"[\W_]", "", name.lower())))
    return next(found, None)


def _columns(
    lines: Lines, at: int, names: list[str], body: Sequence[list[str]], width: int, reading: Reading
) -> list[int]:
    if reading.columns:
        known = {str(c + 1): c for c in range(width)} | {
            name: c for c, name in enumerate(names) if not name.isdecimal()
        }
        if not known.keys() >= set(reading.columns) or len({known[name] for name in reading.columns}) != 2:
            raise lines.error(at, f"has the columns {list(known)}, but --columns needs two different ones")
        return [known[name] for name in reading.columns]
    source, target = (_column_named(names, pattern) for pattern in _ENDS)
    if source is not None and target is not None:
        return [source, target]
    used = [c for c in range(width) if any(row[c : c + 1] not in ([], [""]) for row in body[:50]) or not body]
    used = [c for c in used if not names or names[c] not in ("", "Unnamed: 0")]
    numbers = all(_mostly([row[c] for row in body if c < len(row)], _NUMBER) for c in used[2:])
    if len(used) == 2:
        return used[::-1] if source == used[1] or target == used[0] else used
    if width == 2 or (
        len(used) > 2 and not names and (numbers or _mostly([c for r in body for c in r[:2]], WHOLE))
    ):
        return [0, 1] if width == 2 else used[:2]
    raise lines.error(
        at, f"has {width} columns, and does not say which are source and target: pass --columns"
    )

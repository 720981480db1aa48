"""Print rows in columns."""

from collections.abc import Sequence


def print_table(rows: Sequence[Sequence[object]], left: int) -> None:
    """The first `left` columns are text, and the others numbers."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(
                f"{cell!s:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(row)
            ).rstrip()
        )

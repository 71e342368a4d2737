"""Text in columns."""

from collections.abc import Sequence


def columns(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """A line for each row. `alignments` has a `<` or a `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]

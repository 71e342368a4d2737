"""Pieces of Markdown."""

from collections.abc import Iterable, Sequence


def page(title: str, source: str, *blocks: str) -> str:
    note = f"<!-- `make docs` writes this page from {source}. Edit those. -->"
    return "\n\n".join([f"# {title}", note, *blocks]) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")

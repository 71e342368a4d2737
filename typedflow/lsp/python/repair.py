"""Half-typed code made whole, since mypy reads nothing of a file that has a syntax error.

Text is only added to a line, or lines are blanked, so all else stays where the editor has it.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from typedflow.lsp.answers import Position

_MOST_FAULTS = 10
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TOKEN = re.compile(
    r"""\#.*|(?P<long>\"\"\"|''')(?s:\\.|.)*?(?P=long)|(?P<quote>["'])(?:\\.|.)*?(?:(?P=quote)|(?P<open>$))"""
    r"|[][(){}]",
    re.MULTILINE,
)
# What may be missing before the brackets close, and after.
_FILLERS = (
    ("", ""),
    ("", ","),
    ("...", ""),
    ("_", ""),
    ("", ":"),
    ("", ": ..."),
    (": ...", ""),
    (": ...", ","),
)


class Repair(NamedTuple):
    text: str
    # The lines of the statements that are not as the user wrote them.
    mended: frozenset[int]


@lru_cache(maxsize=64)
def repaired(text: str, cursor: Position | None = None) -> Repair | None:
    """None if it is beyond repair. What was opened before the cursor is closed there, if that helps."""
    lines, mended = text.split("\n"), set[int]()
    for _ in range(_MOST_FAULTS):
        if (fault := _faulty_line(lines)) is None:
            return Repair("\n".join(lines), frozenset(mended))
        statement = _statement_at(lines, fault)
        mended.update(statement)
        lines = _mended(lines, statement, fault, cursor)
    return None


def _faulty_line(lines: list[str]) -> int | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse("\n".join(lines))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return min(getattr(error, "lineno", None) or 1, len(lines)) - 1
    return None


def _mended(lines: list[str], statement: range, fault: int, cursor: Position | None) -> list[str]:
    """The first attempt that leaves no fault, or else none up to the statement's end."""
    earlier = next((at for at in reversed(range(fault)) if lines[at].strip()), fault)
    places = [Position(at, len(_code_of(lines[at]))) for at in dict.fromkeys([fault, earlier, statement[-1]])]
    if cursor and min(earlier, statement[0]) <= cursor.line <= statement[-1]:
        places.insert(0, cursor)
    attempts = chain(*(_closed(lines, place) for place in places), _blanked(lines, range(fault, fault + 1)))
    better = None
    for attempt in attempts:
        if (next_fault := _faulty_line(attempt)) is None:
            return attempt
        better = better or (attempt if next_fault > statement[-1] + 1 else None)
    return better or next(_blanked(lines, statement))


def _closed(lines: list[str], place: Position) -> Iterator[list[str]]:
    head, tail = lines[place.line][: place.column], lines[place.line][place.column :]
    quote, closers = _open_at("\n".join([*lines[: place.line], head]))
    if quote and not _open_at(lines[place.line])[0]:
        # The string is closed later on the line.
        return
    for before, after in _FILLERS:
        for count in range(len(closers) + 1):
            line = f"{head}{quote}{before}{closers[:count]}{after}{tail}"
            yield [*lines[: place.line], line, *lines[place.line + 1 :]]


def _blanked(lines: list[str], span: range) -> Iterator[list[str]]:
    for filler in ("...", "", "if ...:"):
        first = " " * _indent(lines[span[0]]) + filler
        yield [*lines[: span[0]], first, *[""] * (len(span) - 1), *lines[span[-1] + 1 :]]


def _open_at(text: str) -> tuple[str, str]:
    """The quote and the brackets that would close what is open at the end of a text."""
    quote, closers = "", ""
    for token in _TOKEN.finditer(text):
        quote = token["quote"] if token["open"] is not None and token.end() == len(text) else ""
        if token[0] in _CLOSERS:
            closers = _CLOSERS[token[0]] + closers
        elif token[0] in _CLOSERS.values():
            closers = closers[1:]
    return quote, closers


def _code_of(line: str) -> str:
    comment = next((each for each in _TOKEN.finditer(line) if each[0].startswith("#")), None)
    return line[: comment.start()].rstrip() if comment else line


def _statement_at(lines: list[str], fault: int) -> range:
    """By its brackets backwards, and by its indentation forwards, since its brackets may never close."""
    first = fault
    while first and _open_at("\n".join(lines[:first]))[1]:
        first -= 1
    last = fault
    for at in range(fault + 1, len(lines)):
        code = _code_of(lines[at]).strip()
        if code and _indent(lines[at]) <= _indent(lines[first]) and code[0] not in _CLOSERS.values():
            break
        last = at if code else last
    return range(first, last + 1)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

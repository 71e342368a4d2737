"""Numbers as spreadsheets and solvers write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

from typedflow.data.config.dataset import DecimalMark

MARKS: tuple[DecimalMark, ...] = (".", ",")
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '\u2019\u00a0\u202f])\d{{3}}(?:(?P=gap)\d{{3}})*"
    # Fortran writes D for E, and drops the letter before an exponent of three digits.
    exponent = r"(?:[eEdD]|(?=[-+]\d{3}$)(?<=\d)(?(fraction)|(?!)))(?P<exponent>[-+]?\d+)"
    number = rf"(?P<sign>[-+]?)(?=[{mark}]?\d)(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?"
    return re.compile(rf"{number}(?:(?(gap)(?!)){exponent})?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def number(text: str, mark: DecimalMark) -> float | None:
    """The value of `text` if `mark` is the decimal mark, or None if it is no number then."""
    if not (match := _PATTERNS[mark].fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
        return float(text) if _NOT_FINITE.fullmatch(text) else None
    whole = match["whole"].replace(match["gap"] or " ", "")
    return float(f"{match['sign']}{whole}.{match['fraction'] or 0}e{match['exponent'] or 0}")


def is_number(text: str) -> bool:
    return any(number(text, mark) is not None for mark in MARKS)


def shown_marks(texts: Iterable[str]) -> set[DecimalMark]:
    """The decimal marks that `texts` prove. "0,5" proves the comma, and "1,234" nothing."""
    shown: set[DecimalMark] = set()
    for text in texts:
        if len(fitting := [mark for mark in MARKS if number(text, mark) is not None]) == 1:
            shown.update(fitting)
    return shown

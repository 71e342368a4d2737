"""Refusing the numbers in Fortran's form that VTK would misread."""

import re
from pathlib import Path

import numpy as np

from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_FORTRAN_NUMBER = re.compile(rb"\.\d+(?:[-+]\d{3}|[dD][-+]\d+)(?=[\s<,]|$)")
# What marks a line as a title or a comment, which may hold anything.
_WORDS = re.compile(rb'[#"<]|comment|solid')
_CHUNK_BYTES = 1 << 22


def refuse_fortran_numbers(path: Path, first_line: int = 1) -> None:
    """VTK reads 0.2-100 as 0.2 or as two numbers, and says nothing."""
    lines_before = 0
    with path.open("rb") as stream:
        while text := stream.read(_CHUNK_BYTES) + stream.readline():
            for found in _FORTRAN_NUMBER.finditer(text) if _has_bare_sign(text) else ():
                line = lines_before + text.count(b"\n", 0, found.start()) + 1
                before = text[: found.start()].rpartition(b"\n")[2].rpartition(b">")[2]
                if line >= first_line and not _WORDS.search(before):
                    number = (re.split(rb"[\s,]", before)[-1] + found[0]).decode(errors="replace")
                    raise DataError(
                        f"{path}, line {line}: {quoted(number)} has an exponent in Fortran's form, which VTK "
                        "misreads. Write it with an E, or export in binary."
                    )
            lines_before += text.count(b"\n")


def _has_bare_sign(text: bytes) -> bool:
    """Whether a sign follows anything but a space or an E. It clears most text faster than the pattern."""
    codes = np.frombuffer(text, np.uint8)
    before = codes[np.flatnonzero((codes[1:] == ord("-")) | (codes[1:] == ord("+")))]
    return bool(before.tobytes().translate(None, b" \t\neE"))

"""The numbers of meshes in text form."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.faults import damaged, file_head, require_room
from typedflow.data.formats.protocol import Floats
from typedflow.data.geometry.cells import Indices
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# What writers and transfers leave at the end of a file.
PADDING = b"\0\x1a \t\r\n"

_CHUNK_BYTES = 1 << 22
_SPACES = bytes.maketrans(b"\n\r\t,\x1a\0", b"      ")
# Fortran has D for E, and no letter before an exponent of three digits.
_EXPONENT = re.compile(rb"(?<=[\d.])(?:[dD]|(?=[-+]\d{3}(?![\d.])))")
# In columns of a fixed width, a sign or a long exponent takes the place of the space.
_TOUCHING = re.compile(rb"(?<=\d)(?=-)|(?<=[eE][-+]\d\d)(?=\d\.)")


def numbers(path: Path, text: bytes, start: int = 0, end: int | None = None) -> Floats:
    """All numbers of a stretch of text, as C or Fortran write them. `3*0.5` is three of them."""
    end, parts = len(text) if end is None else end, [np.empty(0)]
    while start < end:
        stop = text.find(b"\n", start + _CHUNK_BYTES, end) + 1 or end
        parts.append(_parsed(path, text[start:stop]))
        start = stop
    return np.concatenate(parts)


def whole_numbers(path: Path, values: NDArray[Any]) -> Indices:
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    if (odd := values[whole != values]).size:
        raise damaged(path, f"{odd[0]:g} stands where a count or the number of a point must")
    return whole


def unpadded(name: bytes) -> str:
    """The text in a field of fixed length, which C ends with a null byte and Fortran fills with spaces."""
    return name.partition(b"\0")[0].decode(errors="replace").strip()


def _parsed(path: Path, text: bytes) -> Floats:
    if b"#" in text:
        text = re.sub(rb"#.*", b"", text)
    if not (text := text.translate(_SPACES).strip()):
        return np.empty(0)
    if not text.translate(None, b"0123456789 "):
        # Lists of cells are most of a file, and integers are parsed six times as fast.
        whole = np.fromstring(text, np.int64, sep=" ")
        if whole.max() < np.iinfo(np.int64).max:
            return whole.astype(np.float64)
    with suppress(ValueError):
        return _floats(text)
    text = _TOUCHING.sub(b" ", _EXPONENT.sub(b"e", text))
    with suppress(ValueError):
        return _floats(text)
    values, counts = [], []
    for word in text.split():
        count, _, value = word.rpartition(b"*")
        try:
            if b"_" in word or count.startswith(b"-"):
                raise ValueError
            values.append(float(value))
            counts.append(int(count or 1))
        except ValueError:
            shown = quoted(word[:40].decode(errors="replace"))
            raise DataError(f"{path}: has {shown} in place of a number. Export it again.") from None
    require_room(path, "its repeated values", 8 * sum(counts))
    return np.repeat(values, counts)


def _floats(text: bytes) -> Floats:
    return np.loadtxt([text.decode("latin-1")], ndmin=1, comments=None)


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    """A file's bytes, to be searched without reading all of them."""
    file_head(path)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content

"""The lines and the numbers of an EnSight file, as text or as the binary of C or Fortran."""

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.data.faults import damaged, file_head
from typedflow.data.formats.meshes.ensight.case import StepFile
from typedflow.data.formats.meshes.text_files import PADDING, mapped, numbers, unpadded, whole_numbers
from typedflow.data.geometry.cells import Indices
from typedflow.schema.errors import DataError

Singles = NDArray[np.float32]
ByteOrder = Literal["little", "big"]

_LINE_BYTES = 80
_WORDS = re.compile(rb"\n[ \t]*+(?=[a-z])(?!nan|inf)", re.IGNORECASE)


class Encoding(NamedTuple):
    """How a case's files are written. The geometry's file shows it for all of them."""

    kind: Literal["text", "c", "fortran"]
    order: ByteOrder = "little"


def possible_encodings(geometry: Path) -> list[Encoding]:
    """The encodings that fit a file's head. Only the content of a C file shows its byte order."""
    head = file_head(geometry).lower()
    if head[4:].lstrip().startswith(b"fortran binary") and b"\0" in head[:4]:
        return [Encoding("fortran", "little" if head[0] else "big")]
    return (
        [Encoding("c"), Encoding("c", "big")] if head.lstrip().startswith(b"c binary") else [Encoding("text")]
    )


class EnSightStream(ABC):
    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.at = 0
        self._content = content

    @abstractmethod
    def line(self) -> str: ...

    @abstractmethod
    def part_number(self) -> int: ...

    @abstractmethod
    def integers(self, count: int) -> Indices: ...

    @abstractmethod
    def floats(self, count: int) -> Singles: ...

    @abstractmethod
    def numbered(self, count: int, width: int, ids: bool, whole: bool) -> tuple[Indices, NDArray[np.generic]]:
        """The ids, if listed, and the rows of a table of the older formats."""

    def keywords(self) -> list[str]:
        """The words of the next line that has any, or none at the end."""
        while not (words := self.line().lower().split()) and self.at < len(self._content):
            pass
        return words

    def counts(self, count: int) -> Indices:
        if (found := self.integers(count)).min(initial=0) < 0:
            raise damaged(self.path, "it has a negative count")
        return found

    def count(self) -> int:
        return int(self.counts(1)[0])

    def _too_few(self, count: int, found: int) -> DataError:
        return damaged(self.path, f"it has {found:,} numbers where {count:,} must follow")


class _Text(EnSightStream):
    _run = np.empty(0)
    """What is left of the numbers up to the next line of words."""

    def line(self) -> str:
        if len(self._run):
            raise damaged(self.path, f"a section has {len(self._run):,} numbers too many")
        start, self.at = self.at, self._content.find(b"\n", self.at) + 1 or len(self._content)
        return self._content[start : self.at].strip(PADDING).decode(errors="replace")

    def part_number(self) -> int:
        # Not with the numbers that follow: a part's name may start with a digit.
        if not ((words := self.keywords()) and words[0].isdecimal()):
            raise damaged(self.path, "a part has no number")
        return int(words[0])

    def integers(self, count: int) -> Indices:
        return whole_numbers(self.path, self._take(count))

    def floats(self, count: int) -> Singles:
        with np.errstate(over="ignore"):
            return self._take(count).astype(np.float32)

    def numbered(self, count: int, width: int, ids: bool, whole: bool) -> tuple[Indices, NDArray[np.generic]]:
        table = self._take(count * (width + ids)).reshape(count, width + ids)
        rows = table[:, int(ids) :]
        listed = whole_numbers(self.path, table[:, : int(ids)].ravel())
        return listed, whole_numbers(self.path, rows) if whole else rows.astype(np.float32)

    def _take(self, count: int) -> NDArray[np.float64]:
        if count and not len(self._run):
            words = _WORDS.search(self._content, max(self.at - 1, 0))
            start, self.at = self.at, words.start() + 1 if words else len(self._content)
            self._run = numbers(self.path, self._content, start, self.at)
        if count > len(self._run):
            raise self._too_few(count, len(self._run))
        taken, self._run = self._run[:count], self._run[count:]
        return taken


class _Binary(EnSightStream):
    def __init__(self, path: Path, content: bytes, order: ByteOrder) -> None:
        super().__init__(path, content)
        self._order = "<" if order == "little" else ">"

    def line(self) -> str:
        line, self.at = self._content[self.at : self.at + _LINE_BYTES], self.at + _LINE_BYTES
        if len(line) < _LINE_BYTES and line.strip(b"\0 \r\n"):
            raise damaged(self.path, "it ends within a line")
        return unpadded(line)

    def part_number(self) -> int:
        return self.count()

    def integers(self, count: int) -> Indices:
        return self._take(count, "i4").astype(np.int64)

    def floats(self, count: int) -> Singles:
        return self._take(count, "f4").astype(np.float32)

    def numbered(self, count: int, width: int, ids: bool, whole: bool) -> tuple[Indices, NDArray[np.generic]]:
        listed = self.integers(count * ids)
        return listed, (self.integers if whole else self.floats)(count * width).reshape(count, width)

    def _take(self, count: int, kind: str) -> NDArray[np.generic]:
        if count > (left := max(len(self._content) - self.at, 0) // 4):
            raise self._too_few(count, left)
        start, self.at = min(self.at, len(self._content)), self.at + 4 * count
        return np.frombuffer(self._content, self._order + kind, count, start)


def open_step(step: StepFile, encoding: Encoding) -> EnSightStream:
    """A stream that starts at the time step's description."""
    path = step.path
    file_head(path)
    content = path.read_bytes() if step.place is None else _step_of(path, step.place, encoding)
    if encoding.kind == "text":
        stream: EnSightStream = _Text(path, content)
    else:
        stream = _Binary(
            path,
            _unframed(path, content, encoding.order) if encoding.kind == "fortran" else content,
            encoding.order,
        )
    # Writers also wrap the only step of a file.
    for opening in ("c binary", "fortran binary", "begin time step"):
        start = stream.at
        if not stream.line().lower().startswith(opening) or (encoding.kind == "text" and "binary" in opening):
            stream.at = start
    return stream


def _step_of(path: Path, place: int, encoding: Encoding) -> bytes:
    frame = 4 if encoding.kind == "fortran" else 0
    with mapped(path) as whole:
        start = -1
        for _ in range(place + 1):
            if (start := whole.find(b"BEGIN TIME STEP", start + 1)) < 0:
                break
        if start < 0 or (end := whole.find(b"END TIME STEP", start)) < 0:
            raise damaged(path, f"it lacks step {place + 1} of its file set")
        return whole[max(start - frame, 0) : end - frame]


def _unframed(path: Path, content: bytes, order: ByteOrder) -> bytes:
    """Fortran writes the length of each record before and after it."""
    records, at, view = [], 0, memoryview(content)
    while at < len(content):
        end = at + 4 + int.from_bytes(length := content[at : at + 4], order)
        if content[end : end + 4] != length:
            raise damaged(path, "a record is not as long as it says")
        records.append(view[at + 4 : end])
        at = end + 4
    return b"".join(records)

"""The words and the lists of numbers in one of OpenFOAM's files: text or binary, plain or gzipped."""

import gzip
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from typedflow.data.faults import damaged, file_head, reading
from typedflow.data.formats.meshes import text_files
from typedflow.data.geometry.cells import Floats, Indices
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

KIND = "an OpenFOAM file"
EXPAND = 'Write the file out with "foamDictionary -expand".'
WIDTHS = {"label": 1, "bool": 1, "scalar": 1, "vector": 3, "sphericalTensor": 1, "symmTensor": 6, "tensor": 9}

_COMMENT = rb"//[^\n]*|/\*.*?\*/"
COMMENT = re.compile(_COMMENT, re.DOTALL)
_SPACE = re.compile(rb"(?:\s+|%s)*+" % _COMMENT, re.DOTALL)
# A string, code, an expression, a macro in braces, or punctuation.
_SPECIAL = rb'"(?:\\.|[^"\\])*+"|#\{.*?#\}|\$\{\{.*?\}\}|\$\{[^}]*\}|[(){}\[\];]'
_WORD = re.compile(rb'%s|(?:[^\s"(){}\[\];/]|/(?![/*]))++' % _SPECIAL, re.DOTALL)
_KEY = re.compile(rb'%s|(?:[^\s"{};/]|/(?![/*]))++' % _SPECIAL, re.DOTALL)
_NO_BRACKETS = bytes.maketrans(b"()", b"  ")
_AS_JSON = bytes.maketrans(b"()\r \n", b"   ,,")
# So much text is parsed at a time, so that its copies stay in the processor's cache.
_CHUNK_BYTES = 1 << 18


class LazyList(NamedTuple):
    """A list, which is converted when it is first needed."""

    rows: Callable[[], NDArray[Any]]


def existing(path: Path) -> Path | None:
    """The file or its gzipped form, in the solver's order."""
    return next((each for each in (path, path.with_name(f"{path.name}.gz")) if each.is_file()), None)


def bracketed_numbers(path: Path, text: bytes) -> Floats:
    """All numbers of a text, whatever brackets they stand in."""
    return np.concatenate([np.empty(0), *(_floats(path, lines) for lines in _chunks(path, text))])


def labels(path: Path, text: bytes) -> Indices:
    """As `bracketed_numbers`, for whole numbers. Each ")" gives -1."""
    parts: list[Indices] = [np.empty(0, np.int32)]
    for lines in _chunks(path, text):
        spaced = lines.replace(b")", b" -1 ").replace(b"(", b" ")
        if lines.translate(None, b"0123456789() \r\n") or not spaced.strip():
            whole = text_files.whole_numbers(path, text_files.numbers(path, spaced))
        else:
            whole = np.fromstring(spaced, np.int64, sep=" ")
        parts.append(whole.astype(np.int32) if np.abs(whole).max(initial=0) < 2**31 else whole)
    return np.concatenate(parts)


def _chunks(path: Path, text: bytes) -> Iterator[bytes]:
    if b"$" in text or b"#" in text:
        raise DataError(f"{path}: a list has macros or directives among its numbers. {EXPAND}")
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + _CHUNK_BYTES) + 1 or len(text)
        yield text[start:end]
        start = end


def _floats(path: Path, lines: bytes) -> Floats:
    if not lines.translate(None, b"0123456789.e+-() \r\n"):
        # As the solver lays them out, floats are nearly JSON, which is parsed three times as fast.
        with suppress(ValueError, OverflowError):
            return np.fromiter(from_json(b"[%s]" % lines.strip().translate(_AS_JSON)), np.float64)
    return text_files.numbers(path, lines.translate(_NO_BRACKETS))


class FoamStream:
    def __init__(self, path: Path, limit: int = -1) -> None:
        """`limit` is the number of bytes to read."""
        self.path = path
        zipped = file_head(path).startswith(b"\x1f\x8b")
        with reading(path, KIND), gzip.open(path) if zipped else path.open("rb") as file:
            self._data = file.read(limit).removeprefix(BOM_UTF8)
        self._at = 0
        self.set_format("ascii", "")

    def set_format(self, form: str, arch: str) -> None:
        """Without `arch`, the sizes are those of a default build."""
        self.is_binary = form == "binary"
        order = ">" if "MSB" in arch else "<"
        bits = {"label": "32", "scalar": "64", **dict(re.findall(r"(label|scalar)=(\d+)", arch))}
        if not {*bits.values()} <= {"32", "64"}:
            raise DataError(f"{self.path}: numbers of the sizes {arch} cannot be read. Write it as text.")
        self.label = np.dtype(f"{order}i{int(bits['label']) // 8}")
        self.scalar = np.dtype(f"{order}f{int(bits['scalar']) // 8}")

    def word(self) -> str:
        """The next word or mark. It is empty at the end of the file."""
        return self._next(_WORD)

    def key(self) -> str:
        """As `word`, with the brackets that a name such as div(phi,U) has."""
        return self._next(_KEY)

    def peek(self) -> str:
        start, word = self._at, self.word()
        self._at = start
        return word

    def expect(self, mark: str) -> None:
        if (found := self.word()) != mark:
            raise self.unexpected(found, quoted(mark))

    def unexpected(self, found: str, wanted: str) -> DataError:
        line = self._data.count(b"\n", 0, self._at) + 1
        came = f"line {line} has {quoted(found[:40])}" if found else "it ends"
        return damaged(self.path, f"{came} where {wanted} must follow")

    def count(self) -> int | None:
        """The length before a list, which a text may leave out."""
        return int(self.word()) if self.peek().isdecimal() else None

    def list_of(self, kind: str) -> LazyList:
        """A list whose items are of a kind in `WIDTHS`. Its shape is `[items, width]`."""
        count, width = self.count(), WIDTHS[kind]
        if count == 0 and self.peek() != "(":
            return LazyList(lambda: np.empty((0, width), int))
        if count is not None and self.peek() == "{":
            self.word()
            item = self._rows(self.text_until(b"}"), 1, kind)
            return LazyList(lambda: np.broadcast_to(item, (count, width)))
        self.expect("(")
        if self.is_binary and count is not None:
            stored = {"label": self.label, "bool": np.dtype(np.uint8)}.get(kind, self.scalar)
            values = self.raw(stored, count * width).reshape(count, width)
            if self.raw(np.dtype("S1"), 1)[0] != b")":
                raise DataError(
                    f"{self.path}: a binary list does not end after its {count} items. If the file is whole, "
                    'give its sizes in the header, as in: arch "LSB;label=64;scalar=32";'
                )
            return LazyList(lambda: values.astype(stored.newbyteorder("="), copy=False))
        text = self.text_until(b")") if kind in ("label", "bool", "scalar") else self.nested_text()
        return LazyList(cache(lambda: self._rows(text, count, kind)))

    def raw(self, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        if (end := self._at + count * dtype.itemsize) > len(self._data):
            raise damaged(self.path, "it ends before the values that it declares")
        values, self._at = np.frombuffer(self._data, dtype, count, self._at), end
        return values

    def rest(self) -> bytes:
        return self._data[self._at :]

    def text_until(self, mark: bytes) -> bytes:
        """The text before the next `mark`, without comments. The stream goes on behind it."""
        text = self._text_before(mark)
        self.expect(mark.decode())
        return text

    def nested_text(self) -> bytes:
        """The rest of a list of lists, with its ")". Words that follow it in its entry are passed over."""
        text = self._text_before(b";")
        if not (end := text.rfind(b")") + 1) or (text[end:].strip() and self.peek() != ";"):
            raise damaged(self.path, "a list is not closed")
        return text[:end]

    def _text_before(self, mark: bytes) -> bytes:
        data, start = self._data, self._at
        end = found if (found := data.find(mark, start)) >= 0 else len(data)
        if (slash := data.find(b"/", start, end)) < 0:
            self._at = end
            return data[start:end]
        # Patterns are slow, so they start at the first comment, which may hold the mark.
        tail = re.compile(rb"(?:[^%s/]+|%s)*+" % (mark, _COMMENT), re.DOTALL).match(data, slash)
        assert tail is not None
        self._at = tail.end()
        return b"".join([memoryview(data)[start:slash], COMMENT.sub(b" ", tail[0])])

    def _rows(self, text: bytes, count: int | None, kind: str) -> NDArray[Any]:
        values, width = (
            (labels if kind in ("label", "bool") else bracketed_numbers)(self.path, text),
            WIDTHS[kind],
        )
        count = len(values) // width if count is None else count
        if len(values) != count * width:
            raise damaged(self.path, f"a list of {count} {kind}s holds {len(values)} numbers")
        return values.reshape(count, width)

    def _next(self, pattern: re.Pattern[bytes]) -> str:
        space = _SPACE.match(self._data, self._at)
        assert space is not None
        if (found := pattern.match(self._data, space.end())) is None:
            if space.end() < len(self._data):
                raise damaged(self.path, "a string or a comment is not closed")
            return ""
        self._at = found.end()
        return found[0].decode(errors="replace")

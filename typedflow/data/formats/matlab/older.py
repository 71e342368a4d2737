"""Versions 4 to 7, of which SciPy reads a variable only as a whole."""

import math
import struct
import zlib
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import io, sparse

from typedflow.data.faults import damaged, require_room
from typedflow.data.formats.kept import kept
from typedflow.data.formats.matlab.variables import NUMBER_CLASSES, NumericVariable, Refused, Struct
from typedflow.schema.wording import quoted

_FILE_HEADER = 128
_COMPRESSED = 15
# By their numbers in a variable's flags. Any other is an object of some kind.
_CLASSES = dict(enumerate(("cell", "struct", "object", "char", "sparse", *NUMBER_CLASSES), 1)) | {
    16: "function"
}
_OPAQUE, _LOGICAL, _COMPLEX = 17, 0x200, 0x800
# Enough for the flags, the sizes and the name that a variable starts with.
_HEAD_BYTES = 4096

Result = TypeVar("Result")


class _Header(NamedTuple):
    shape: tuple[int, ...]
    kind: str | None
    """MATLAB's class, or None where only the values tell what they are."""
    size: int
    """The bytes that it takes once it is unpacked."""
    is_complex: bool = False


def variables(path: Path, is_version_4: bool, in_parts: bool) -> Struct:
    """With `in_parts`, the file is likely to be read again, for its next case or window."""

    def once(question: Hashable, answer: Callable[[], Result]) -> Result:
        return kept(path, question, answer) if in_parts else answer()

    @cache
    def variable(name: str) -> object:
        return _variable(
            headers[name], cache(partial(once, name, partial(_unpacked, path, name, headers[name])))
        )

    headers = once(_Header, partial(_headers, path, is_version_4))
    return Struct(lambda: headers, variable)


def _variable(header: _Header, whole: Callable[[], Any]) -> object:
    if not math.prod(header.shape):
        return Refused.EMPTY
    if header.kind is None:
        return _classified(whole())
    if header.kind == "struct" and math.prod(header.shape) == 1:
        return Struct(lambda: whole().dtype.names or (), lambda field: _classified(whole()[field].item()))
    if header.kind not in NUMBER_CLASSES:
        return Refused.of_class(header.kind)
    if header.is_complex:
        return Refused.COMPLEX
    # MATLAB stores whole numbers of any class in the narrowest type that holds them.
    dtype = NUMBER_CLASSES[header.kind]
    return NumericVariable(header.shape, lambda part: whole()[part].astype(dtype, order="C"))


def _classified(value: Any) -> object:
    if sparse.issparse(value):
        return Refused.SPARSE
    # Objects and functions come as subclasses.
    if type(value) is not np.ndarray:
        return Refused.OBJECT
    if not value.size:
        return Refused.EMPTY
    if names := value.dtype.names:
        one = Struct(lambda: names, lambda field: _classified(value[field].item()))
        return one if value.size == 1 else Refused.STRUCTS
    if value.dtype.kind not in "fiub":
        return {"c": Refused.COMPLEX, "U": Refused.TEXT}.get(value.dtype.kind, Refused.CELL)
    return NumericVariable(
        value.shape, lambda part: value[part].astype(value.dtype.newbyteorder("="), order="C")
    )


def _unpacked(path: Path, name: str, header: _Header) -> object:
    require_room(path, quoted(name), header.size)
    # With `mat_dtype`, SciPy would drop the imaginary part of a struct's field.
    return io.loadmat(str(path), appendmat=False, variable_names=[name])[name]


def _headers(path: Path, is_version_4: bool) -> dict[str, _Header]:
    listed = list(_of_version_4(path) if is_version_4 else _of_version_5(path))
    if len(headers := dict(listed)) < len(listed):
        raise damaged(path, "two variables have the same name")
    return headers


def _of_version_4(path: Path) -> Iterator[tuple[str, _Header]]:
    for name, shape, _ in io.whosmat(str(path), appendmat=False):
        yield name, _Header(shape, None, 8 * math.prod(shape))


def _of_version_5(path: Path) -> Iterator[tuple[str, _Header]]:
    """SciPy's `whosmat` fails on a whole file if one variable is an object, such as a string."""
    with path.open("rb") as stream:
        order = "<" if stream.read(_FILE_HEADER).endswith(b"IM") else ">"
        while tag := stream.read(8):
            form, length = struct.unpack(f"{order}II", tag)
            if (end := stream.tell() + length) > (size := path.stat().st_size):
                raise damaged(path, f"it has {size:,} bytes, but a variable ends at {end:,}")
            head = stream.read(min(length, _HEAD_BYTES))
            head = zlib.decompressobj().decompress(head, _HEAD_BYTES) if form == _COMPRESSED else tag + head
            name, header = _header(head, order)
            # The one without a name holds the insides of objects.
            if name:
                yield name, header
            stream.seek(end)


def _header(head: bytes, order: str) -> tuple[str, _Header]:
    _, size, _, _, flags = struct.unpack_from(f"{order}5I", head)
    first, rest = _element(head[24:], order)
    if flags & 0xFF == _OPAQUE:
        return first.decode("latin1"), _Header((1, 1), "object", size)
    shape, kind = struct.unpack(f"{order}{len(first) // 4}I", first), _CLASSES.get(flags & 0xFF, "object")
    if kind in NUMBER_CLASSES:
        kind = "logical" if flags & _LOGICAL else kind
        size = max(size, math.prod(shape) * np.dtype(NUMBER_CLASSES[kind]).itemsize)
    return _element(rest, order)[0].decode("latin1"), _Header(shape, kind, size, bool(flags & _COMPLEX))


def _element(data: bytes, order: str) -> tuple[bytes, bytes]:
    """The first element's content, and what follows it. Up to four bytes may lie within the tag."""
    form, length = struct.unpack_from(f"{order}II", data)
    if short := form >> 16:
        return data[4 : 4 + short], data[8:]
    return data[8 : 8 + length], data[8 + length + -length % 8 :]

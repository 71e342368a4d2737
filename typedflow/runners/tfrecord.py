"""TFRecord files: each record is its length, that length's checksum, its data and the data's checksum."""

import io
import os
import stat
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol, TypeVar

import google_crc32c
from typing_extensions import Buffer

from typedflow.runners.inputs import AnyPath
from typedflow.schema.errors import ConfigError, DataError, LimitError
from typedflow.support.files import (
    HEAD_BYTES,
    atomic_path,
    first_bytes,
    placeholder_fault,
    require_replaceable,
    user_path,
)
from typedflow.support.keywords import also_named

Message_co = TypeVar("Message_co", covariant=True)

MAX_RECORD_BYTES = 2**30

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_CHUNK_BYTES = 2**20
_crc32c: Callable[[bytes], int] = google_crc32c.value
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_being_replaced: ContextVar[tuple[Path, ...]] = ContextVar("being_replaced", default=())


class MessageClass(Protocol[Message_co]):
    def FromString(self, record: bytes, /) -> Message_co: ...


def read_tfrecord(path: AnyPath) -> Iterator[bytes]:
    """Yield the records of the plain, gzip or zlib file at `path` one at a time, verifying every checksum.

    Raises:
        DataError: A record is damaged or cut short. The message has its offset.
    """
    for _, record in _located_records(user_path(path)):
        yield record


@also_named("tfrecord_file", "path")
def tf_record_iterator(path: AnyPath, proto: MessageClass[Message_co]) -> Iterator[Message_co]:
    """Yield `proto.FromString(record)` for each record of a file.

    Args:
        path: A plain, gzip or zlib TFRecord file. Magenta's `tfrecord_file=` works too.
        proto: The records' message class, such as `typedflow.music.SequenceExample`.
    """
    for place, record in _located_records(user_path(path)):
        try:
            message = proto.FromString(record)
        except Exception as error:
            name = getattr(proto, "__name__", "message of that class")
            raise DataError(f"{place} is no {name} ({error}). Check what the file holds.") from error
        yield message


def write_tfrecord(path: AnyPath, records: Iterable[bytes]) -> None:
    """Write the bytes of each of `records` to `path`, uncompressed. It appears whole or not at all.

    It replaces only a TFRecord file. To change one in place, read its records into a list first.
    """
    with replacing([target := user_path(path)]), atomic_path(target) as partial, partial.open("wb") as file:
        for record in records:
            if not isinstance(record, bytes | bytearray):
                raise DataError(
                    f"A record for {path} is a {type(record).__name__}. "
                    "Give bytes, such as message.SerializeToString()."
                )
            file.write(framed(record))


@contextmanager
def replacing(paths: Iterable[Path]) -> Iterator[None]:
    """Around the writing of TFRecord files, which replace no other kind of file, and not their own input."""
    earlier = tuple(path for path in paths if path.exists())
    for path in earlier:
        require_replaceable(path, "a TFRecord file", _is_tfrecord, "Choose another name")
    token = _being_replaced.set(_being_replaced.get() + earlier)
    try:
        yield
    finally:
        _being_replaced.reset(token)


def _is_tfrecord(path: Path) -> bool:
    if _is_header(start := first_bytes(path)):
        return True
    try:
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        header = inflater.decompress(start, _HEADER.size)
    except zlib.error:
        return False
    return _is_header(header) if header else inflater.eof


def framed(record: bytes) -> bytes:
    """A record as it stands in a file."""
    if len(record) > MAX_RECORD_BYTES:
        raise LimitError(
            f"A record of {len(record):,} bytes is past the limit of {MAX_RECORD_BYTES:,}. Split it up."
        )
    length = struct.pack("<Q", len(record))
    return b"".join((length, _checksum(length), record, _checksum(record)))


def _checksum(data: bytes) -> bytes:
    crc = _crc32c(data)
    return _CHECKSUM.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _is_header(header: bytes) -> bool:
    return _checksum(header[:8]) == header[8:12]


def _located_records(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each record, after the words that locate it in a message."""
    with _opened(path) as file:
        start = file.peek(HEAD_BYTES)
        # An empty file is a sound one, with no records.
        if start and (fault := placeholder_fault(start)):
            raise DataError(f"{path}: {fault}")
        # A plain file's first length can look like either magic number, so its checksum is asked first.
        if not _is_header(start) and _looks_compressed(start):
            inflated = io.BufferedReader(_Inflater(file))
            yield from _records(inflated, None, f"{path} (decompressed)")
        else:
            status = os.fstat(file.fileno())
            yield from _records(file, status.st_size if stat.S_ISREG(status.st_mode) else None, str(path))


def _opened(path: Path) -> io.BufferedReader:
    try:
        if any(output.exists() and path.samefile(output) for output in _being_replaced.get()):
            raise ConfigError(
                f"{path} is both an input and an output, and would be lost. Write elsewhere, or read it into "
                "a list first if you mean to replace it."
            )
        return path.open("rb")
    except OSError as error:
        raise DataError(f"Cannot read the TFRecord file {path}: {error.strerror}.") from error


def _records(stream: io.BufferedIOBase, size: int | None, source: str) -> Iterator[tuple[str, bytes]]:
    offset = 0
    while True:
        place = f"{source}: the record at offset {offset}"
        try:
            record = _next_record(stream, None if size is None else size - offset, place)
        except EOFError as error:
            raise DataError(f"{place} is cut short ({error}). Copy or write the file again.") from None
        except zlib.error as error:
            raise DataError(f"{place} is corrupt ({error}). Copy or write the file again.") from None
        if record is None:
            return
        yield place, record
        offset += _HEADER.size + len(record) + _CHECKSUM.size


def _next_record(stream: io.BufferedIOBase, bytes_left: int | None, place: str) -> bytes | None:
    header = stream.read(_HEADER.size)
    if not header:
        return None
    if len(header) < _HEADER.size:
        raise EOFError("the file ends inside its header")
    if not _is_header(header):
        raise DataError(
            f"{place} is corrupt (its length fails the checksum). The file is damaged, or is no TFRecord."
        )
    length, _ = _HEADER.unpack(header)
    if bytes_left is not None and _HEADER.size + length > bytes_left:
        raise EOFError(f"it claims {length:,} bytes, and {bytes_left - _HEADER.size:,} are left")
    if length > MAX_RECORD_BYTES:
        raise LimitError(f"{place} claims {length:,} bytes, past the limit of {MAX_RECORD_BYTES:,}.")
    record = _read_exactly(stream, length)
    if _read_exactly(stream, _CHECKSUM.size) != _checksum(record):
        raise DataError(f"{place} is corrupt (its data fails the checksum). Copy or write the file again.")
    return record


def _read_exactly(stream: io.BufferedIOBase, length: int) -> bytes:
    """Read in chunks, because a compressed file's size cannot vouch for a length."""
    gathered = io.BytesIO()
    while missing := length - gathered.tell():
        if not gathered.write(stream.read(min(missing, _CHUNK_BYTES))):
            raise EOFError("the file ends inside it")
    return gathered.getvalue()


def _looks_compressed(start: bytes) -> bool:
    is_zlib = len(start) >= 2 and start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return is_zlib or start.startswith(b"\x1f\x8b")


class _Inflater(io.RawIOBase):
    """Decompresses gzip and zlib alike. The standard library streams only the first."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        view = memoryview(buffer)
        while True:
            waiting = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
            compressed = waiting or self._file.read(io.DEFAULT_BUFFER_SIZE)
            if self._member.eof:
                if not compressed:
                    return 0
                # `cat a.gz b.gz` is a valid gzip file.
                self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
            if data := self._member.decompress(compressed, len(view)):
                view[: len(data)] = data
                return len(data)
            if not compressed and not self._member.eof:
                raise EOFError("the compressed data ends early")

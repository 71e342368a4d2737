"""Reading .npy and .pt files, without running anything that they hold.

Any real dtype, byte order or memory order is read, and large files are memory-mapped. An array that is larger
than the machine's memory is refused, unless it is a float32 .npy file that is mapped.
"""

import io
import math
import os
import pickle
import pickletools
import zipfile
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from tokenize import TokenError
from typing import IO, Literal, TypeAlias

import numpy as np
import torch
from numpy.lib import format as npy
from numpy.typing import NDArray

from typedflow.data.faults import damaged, file_head, require_room, unreadable
from typedflow.data.mapped_rows import MAP_FROM_BYTES, MappedFile
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed
from typedflow.support.mapping import map_file

_USUAL_HEADER_BYTES = 128
_SAFE_TORCH = [2, 10]
_TENSOR_MODULES = ("collections", "torch", "torch._tensor", "torch._utils", "torch.storage")

# The header's length, and the array's shape, order and dtype.
_Header: TypeAlias = tuple[int, tuple[int, ...], Literal["C", "F"], np.dtype[np.generic]]


def load(path: Path, mmap: bool = True, verify: bool = False, trusted: bool = False) -> object:
    """All that a file holds, in the stored dtype and shape. `verify` reads it through for its checksums."""
    if path.suffix.lower() == ".npy":
        return read_npy(path, mmap)
    head = file_head(path)
    if not trusted and [int(part) for part in torch.__version__.split(".")[:2]] < _SAFE_TORCH:
        raise DataError(
            f"{path}: torch {torch.__version__} lets a crafted .pt file run code (GHSA-63cw-57p8-fm3p). "
            'Upgrade to torch 2.10, or set "dataset.trust_pt_files: true" if you trust the files.'
        )
    return _read_pt(path, head, mmap, verify)


def read_npy(path: Path | str, mmap: bool) -> NDArray[np.generic]:
    with io.FileIO(path) as file:
        try:
            head, shape, order, dtype = _read_header(file)
        except (ValueError, SyntaxError, TokenError):
            file_head(Path(path))
            raise unreadable(Path(path), "a .npy file") from None
        if dtype.hasobject:
            raise pickled_objects(f"{path}:")
        size, expected = os.fstat(file.fileno()).st_size, head + math.prod(shape) * dtype.itemsize
        if size != expected or min(shape, default=0) < 0 or not dtype.itemsize:
            raise DataError(
                f"{path}: has {size:,} bytes, but its array of shape {list(shape)} takes {expected:,}. "
                "It is cut short or was appended to. Write or copy it again."
            )
        return np.ndarray(shape, dtype, _content(file, head, size, mmap), order=order)


def read_declared(
    path: str,
    dtype: np.dtype[np.generic],
    shape: tuple[int, ...],
    offset: int,
    mmap: bool,
    part: range | None = None,
) -> tuple[NDArray[np.generic], MappedFile | None]:
    """A store's row-major array, and its file if that is mapped.

    The store's record gives the dtype and shape, which saves reading the header. `part` slices the first
    axis.
    """
    stop = expected = offset + math.prod(shape) * dtype.itemsize
    if part:
        each = (expected - offset) // shape[0]
        offset, stop = offset + part[0] * each, offset + (part[-1] + 1) * each
        shape, mmap = (part[-1] + 1 - part[0], *shape[1:]), mmap and stop - offset >= MAP_FROM_BYTES
    try:
        file = io.FileIO(path)
    except FileNotFoundError:
        raise DataError(f"{path} is missing. Copy it again.") from None
    with file:
        if (status := os.fstat(file.fileno())).st_size != expected:
            file_head(Path(path))
            raise DataError(
                f"{path}: has {status.st_size:,} bytes, but the store recorded {expected:,}. It is cut short "
                "or was changed. Copy it again, or run `typedflow convert` again."
            )
        array: NDArray[np.generic] = np.ndarray(shape, dtype, _content(file, offset, stop, mmap))
    is_mapped = mmap and stop >= MAP_FROM_BYTES
    mapped = MappedFile(path, status, array, offset) if is_mapped else None
    return array[:: part.step] if part else array, mapped


def _content(file: io.FileIO, start: int, size: int, mmap: bool) -> NDArray[np.uint8]:
    """The bytes of a file from `start` on."""
    if mmap and size >= MAP_FROM_BYTES:
        try:
            return map_file(file, size)[start:]
        except RuntimeError as error:
            raise _not_mapped(str(file.name), error) from None
    if size - start >= MAP_FROM_BYTES:
        require_room(Path(str(file.name)), "a copy of its array", size - start)
    content = np.empty(size - start, np.uint8)
    file.seek(start)
    # One call reads at most 2 GiB.
    unread = content.data
    while unread:
        if not (count := file.readinto(unread)):
            raise unreadable(Path(str(file.name)), "a .npy file")
        unread = unread[count:]
    return content


def _read_header(file: io.FileIO) -> _Header:
    head = file.read(_USUAL_HEADER_BYTES)
    if head[6:10] == b"\x01\x00v\x00":  # Version 1.0, and the rest of the usual length.
        return _usual_header(head)
    file.seek(0)
    return parsed_header(file)


@lru_cache(maxsize=4096)
def _usual_header(head: bytes) -> _Header:
    return parsed_header(io.BytesIO(head))


def parsed_header(stream: IO[bytes]) -> _Header:
    first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, column_major, dtype = read_header(stream)
    return stream.tell(), shape, "F" if column_major else "C", dtype


def pickled_objects(label: str) -> DataError:
    return DataError(f"{label} holds pickled objects, which could run code. Save an array of numbers.")


def _not_mapped(path: Path | str, error: RuntimeError) -> DataError:
    return DataError(
        f"{path}: cannot be mapped into memory ({str(error).rpartition(': ')[2]}). A process holds about "
        '65,000 mappings, and a .pt file must fit in memory. Set "dataset.mmap: false" to read copies.'
    )


def can_be_mapped(path: Path) -> bool:
    """Whether `load` maps a .npy or .pt file, if it may."""
    if path.stat().st_size < MAP_FROM_BYTES:
        return False
    if path.suffix.lower() == ".npy":
        return True
    # Only the zip format, torch's default, can be mapped.
    if not file_head(path).startswith(b"PK"):
        return False
    with zipfile.ZipFile(path) as archive:
        return _is_plain(archive)


def _is_plain(archive: zipfile.ZipFile) -> bool:
    """Whether no entry is compressed. torch would map compressed bytes as if they were the values."""
    return all(entry.compress_type == zipfile.ZIP_STORED for entry in archive.infolist())


def _read_pt(path: Path, head: bytes, mmap: bool, verify: bool) -> object:
    try:
        size, mapped = path.stat().st_size, False
        if head.startswith(b"PK") and (size >= MAP_FROM_BYTES or verify):
            with zipfile.ZipFile(path) as archive:
                entries, mapped = archive.infolist(), mmap and size >= MAP_FROM_BYTES and _is_plain(archive)
                size = sum(entry.file_size for entry in entries)
                # Saved with its checksums switched off, a file has zeros in their place.
                if verify and any(entry.CRC for entry in entries) and archive.testzip():
                    raise damaged(path, "its bytes have changed, as its checksum shows")
        if not mapped:
            require_room(path, "its tensors", size)
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except DataError:
        raise
    except pickle.UnpicklingError:
        raise _refused(path, head) from None
    except Exception as error:  # A damaged file fails with whatever class the unpickler runs into.
        if isinstance(error, RuntimeError) and "unable to mmap" in str(error):
            raise _not_mapped(path, error) from None
        raise unreadable(path, "a .pt file") from error


def _refused(path: Path, head: bytes) -> DataError:
    """Why torch's safe unpickler gave up."""
    instructions: list[tuple[str, object]] = []
    with suppress(zipfile.BadZipFile, ValueError, StopIteration), ExitStack() as opened:
        stream: IO[bytes] = opened.enter_context(path.open("rb"))
        if head.startswith(b"PK"):
            archive = zipfile.ZipFile(stream)
            stream = archive.open(next(name for name in archive.namelist() if name.endswith("/data.pkl")))
        # In torch's older format, three small pickles come before that of the content.
        for _ in range(4):
            instructions.extend((code.name, argument) for code, argument, _ in pickletools.genops(stream))
    if instructions[:1] in ([("PROTO", 4)], [("PROTO", 5)]):
        return DataError(
            f"{path}: is written in pickle protocol {instructions[0][1]}, which torch cannot read without "
            "the risk of running code. Save it again with torch.save, without pickle_protocol."
        )
    named = (str(argument).split(" ") for code, argument in instructions if code == "GLOBAL")
    if classes := dict.fromkeys(".".join(name) for name in named if name[0] not in _TENSOR_MODULES):
        return DataError(
            f"{path}: holds pickled objects ({listed(classes)}), which could run code. "
            "Save a plain tensor, as with torch.save(torch.as_tensor(array), file)."
        )
    return unreadable(path, "a .pt file")

"""Reading .npy and .pt files, without running anything that they hold."""

import math
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np
import torch
from numpy.lib import format as npy
from numpy.typing import NDArray

from typedflow.aero.data.faults import file_head, unreadable
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted

ARRAY_SUFFIXES = (".npy", ".pt")
# Below this size a plain read is quicker than a mapping and its page faults.
MAP_FROM_BYTES = 1 << 18


def read_array(path: Path, name: str | None) -> object:
    """What a file holds, or its entry `name`, in the stored dtype and shape."""
    head = file_head(path)
    content = _read_npy(path) if path.suffix.lower() == ".npy" else _read_pt(path, head)
    if not isinstance(content, Mapping):
        if name is not None:
            raise DataError(f'{path}: holds one unnamed array, not {quoted(name)}. Remove "array".')
        return content
    if name is None:
        raise DataError(f'{path}: holds the entries {listed(content)}. Choose one with "array".')
    if name not in content:
        raise DataError(
            f"{path}: has no {quoted(name)}, only {listed(content)}.{did_you_mean(name, content)}"
        )
    return content[name]


def _read_npy(path: Path) -> NDArray[np.generic]:
    with path.open("rb") as stream:
        try:
            first_version = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
            shape, column_major, dtype = read_header(stream)
        except (ValueError, SyntaxError, TokenError):
            raise unreadable(path, "a .npy file") from None
        if dtype.hasobject:
            raise DataError(f"{path}: holds pickled objects, which could run code. Save an array of numbers.")
        start, size = stream.tell(), os.fstat(stream.fileno()).st_size
        expected = start + math.prod(shape) * dtype.itemsize
        if size != expected or min(shape, default=0) < 0 or not dtype.itemsize:
            raise DataError(
                f"{path}: has {size:,} bytes, but its array of shape {list(shape)} takes {expected:,}. "
                "It is cut short or was appended to. Write or copy it again."
            )
        if size < MAP_FROM_BYTES:
            content = np.fromfile(stream, np.uint8)
        else:
            # Unlike NumPy's, torch's mapping keeps no file descriptor open. Writes to it stay private.
            content = torch.from_file(str(path), shared=False, size=size, dtype=torch.uint8).numpy()[start:]
    return content.view(dtype).reshape(shape, order="F" if column_major else "C")


def _read_pt(path: Path, head: bytes) -> object:
    # Only the zip format, torch's default, can be mapped.
    mapped = head.startswith(b"PK") and path.stat().st_size >= MAP_FROM_BYTES
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError:
        raise DataError(
            f"{path}: is damaged, or holds pickled objects, which could run code. "
            "Save a plain tensor, as with torch.save(torch.as_tensor(array), file)."
        ) from None
    except Exception as error:  # A damaged file fails with whatever class the unpickler runs into.
        raise unreadable(path, "a .pt file") from error

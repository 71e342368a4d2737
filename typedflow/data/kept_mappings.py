"""Files that stay mapped from one window to the next. Mapping a window costs more than copying it."""

import os
import sys
from io import FileIO

import numpy as np
from numpy.typing import NDArray

from typedflow.data.mapped_rows import MappedFile
from typedflow.data.stamps import file_stamp
from typedflow.support.lru import Lru
from typedflow.support.mapping import map_file
from typedflow.support.memory import machine_memory

# More than the machine's memory would not stay in it, while the page tables grew without end. A process holds
# about 65,000 mappings.
_mappings: Lru[str, tuple[NDArray[np.uint8], MappedFile]] = Lru(machine_memory(), most=4096)


def kept_mapping(path: str) -> tuple[NDArray[np.uint8], MappedFile] | None:
    """The bytes of a file as it is now, which nothing may write to. None if it is to be read otherwise."""
    # On Windows, nobody could replace the file meanwhile.
    if sys.platform != "linux":
        return None
    try:
        known = _mappings.get(path)
        if known and file_stamp(known[1].status) == file_stamp(os.stat(path)):  # noqa: PTH116
            return known
        found = _mapped(path)
    except (OSError, RuntimeError):
        _mappings.drop(path)
        return None
    _mappings.put(path, found, len(found[0]))
    return found


def _mapped(path: str) -> tuple[NDArray[np.uint8], MappedFile]:
    with FileIO(path) as file:
        status = os.fstat(file.fileno())
        content = map_file(file, status.st_size)
    return content, MappedFile(path, status, content, is_shared=True)

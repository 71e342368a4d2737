"""Files that stay mapped from one window to the next. Mapping a window costs more than copying it."""

import os
import sys
from collections import OrderedDict
from io import FileIO

import numpy as np
from numpy.typing import NDArray

from typedflow.data.mapped_rows import MappedFile
from typedflow.data.stamps import file_stamp
from typedflow.support.mapping import map_file
from typedflow.support.memory import machine_memory

# A process holds about 65,000.
_MOST_FILES = 4096

# By path, those that were used last. A lock would not survive a fork.
_mappings: OrderedDict[str, tuple[NDArray[np.uint8], MappedFile]] = OrderedDict()
_sizes: dict[str, int] = {}


def kept_mapping(path: str) -> tuple[NDArray[np.uint8], MappedFile] | None:
    """The bytes of a file as it is now, which nothing may write to. None if it is to be read otherwise."""
    # On Windows, nobody could replace the file meanwhile.
    if sys.platform != "linux":
        return None
    known = _mappings.pop(path, None)
    try:
        if known and file_stamp(known[1].status) == file_stamp(os.stat(path)):  # noqa: PTH116
            _mappings[path] = known
            return known
        found = _mapped(path)
    except (OSError, RuntimeError):
        found = None
    _sizes.pop(path, None)
    # More than the machine's memory would not stay in it, while the page tables grew without end.
    if found and (size := len(found[0])) <= machine_memory():
        _mappings[path], _sizes[path] = found, size
        while _mappings and (len(_mappings) > _MOST_FILES or sum(_sizes.values()) > machine_memory()):
            _sizes.pop(_mappings.popitem(last=False)[0], None)
    return found


def _mapped(path: str) -> tuple[NDArray[np.uint8], MappedFile]:
    with FileIO(path) as file:
        status = os.fstat(file.fileno())
        content = map_file(file, status.st_size)
    return content, MappedFile(path, status, content)

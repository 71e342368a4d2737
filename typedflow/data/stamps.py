"""Stamps, which answer "has it changed?": while a thing's stamp is the same, so is the thing."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Stamp: TypeAlias = str

_PIECE_ROWS = 1 << 16
_PROBE_BYTES = 4096


def stamp_of(*facts: object) -> Stamp:
    """Of anything that JSON can hold, other stamps included. It is the same on every machine."""
    return hashlib.blake2b(json.dumps(facts, sort_keys=True).encode(), digest_size=8).hexdigest()


def file_stamp(status: os.stat_result) -> Stamp:
    """Of a file where it lies now, at no cost but `os.stat` or `os.fstat`. A copy has another."""
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def probe_stamp(path: Path) -> Stamp:
    """Of a file's size and its first and last bytes. A copy has the same."""
    if path.is_dir():
        return stamp_of(0, None)
    with path.open("rb") as stream:
        size, head = os.fstat(stream.fileno()).st_size, stream.read(_PROBE_BYTES)
        stream.seek(max(0, size - _PROBE_BYTES))
        return stamp_of(size, zlib.crc32(head + stream.read(_PROBE_BYTES)))


class StampedValues(NamedTuple):
    """What one pass over a field tells."""

    stamp: Stamp
    bounds: list[list[float]] | None
    """The least and the greatest value of each column; None for integers and for a field without rows."""

    @staticmethod
    def of(values: NDArray[Any] | Iterator[NDArray[Any]]) -> "StampedValues":
        """Of a field, or of its parts in turn."""
        stamper = Stamper()
        for part in values if isinstance(values, Iterator) else [values]:
            stamper.add(part)
        return stamper.result()


class Stamper:
    """Stamps a field that comes in parts. A trajectory has one stamp, however it is cut into runs."""

    def __init__(self) -> None:
        self._checksum = 0
        self._lows: list[NDArray[Any]] = []
        self._highs: list[NDArray[Any]] = []

    def add(self, values: NDArray[Any]) -> None:
        """The next rows, or the next steps as `[rows, steps, width]`."""
        has_bounds = values.ndim > 1 and values.dtype.kind == "f"
        if values.ndim == 3:
            values = values.swapaxes(0, 1).reshape(-1, values.shape[-1])
        for start in range(0, len(values), _PIECE_ROWS):
            piece = np.ascontiguousarray(values[start : start + _PIECE_ROWS], values.dtype.newbyteorder("<"))
            self._checksum = zlib.crc32(piece.data, self._checksum)
            if has_bounds:
                # Along the first axis of narrow rows, NumPy is many times slower.
                columns = np.ascontiguousarray(piece.reshape(-1, piece.shape[-1]).T)
                self._lows.append(columns.min(-1))
                self._highs.append(columns.max(-1))

    def result(self) -> StampedValues:
        bounds = [np.min(self._lows, 0).tolist(), np.max(self._highs, 0).tolist()] if self._lows else None
        # Among thousands of cases on one grid, two checksums alone might agree by chance.
        return StampedValues(stamp_of(self._checksum, bounds), bounds)

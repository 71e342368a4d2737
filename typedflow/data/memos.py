"""What one process has looked up about the cases of a layout, which later samples need again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from typedflow.data.clocks import Clock
from typedflow.data.config.dataset import Association, FieldSource
from typedflow.data.formats.protocol import Floats
from typedflow.data.stamps import Stamp
from typedflow.data.timelines import Timeline


class KnownTimes(NamedTuple):
    times: Floats
    by_source: dict[FieldSource, Timeline]
    stamps: dict[Path, Stamp]
    """Of the files that the times were read from."""


class FileSeries(NamedTuple):
    """The files of a source with "{time}" in its name, and their times, in rising order."""

    times: Floats
    paths: list[Path]


@dataclass
class Memos:
    """A holder is the folder or the file in which a case lies; see `Layout.holder`."""

    files: dict[tuple[str, str], Path] = field(default_factory=dict)
    """By case and key, the file that was found."""
    series: dict[tuple[str, str], FileSeries] = field(default_factory=dict)
    """By holder and the source's `file`."""
    clocks: dict[tuple[str, str | None], Clock | None] = field(default_factory=dict)
    """By holder and the `file` of a series."""
    times: dict[str, KnownTimes] = field(default_factory=dict)
    """By case, or by holder where its cases share their times."""
    first_associations: dict[str, tuple[str, Association]] = field(default_factory=dict)
    """By domain, the first case that was read from a mesh, and whether its rows were points or cells."""
    witnesses: dict[tuple[str, str, int], int] = field(default_factory=dict)
    """By case, key and stride, the time step that last showed rounding to do no harm."""
    fingerprints: dict[tuple[str, str], str] = field(default_factory=dict)
    """By holder and key, the fingerprint that all cases along an axis "case" share."""
    without_positions: set[tuple[str, str]] = field(default_factory=set)
    """Each holder and position key that was seen to be absent, so that the grid is evenly spaced."""

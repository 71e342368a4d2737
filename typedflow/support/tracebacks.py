"""Finding the user's own line among the frames of typedflow and of other libraries."""

import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import NamedTuple

PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (PACKAGE, Path(sysconfig.get_path("stdlib")))
_FOLDERS_OF_PACKAGES = frozenset({"site-packages", "dist-packages"})
_GENERATED = ("<frozen ", "<@beartype")


class Line(NamedTuple):
    file: Path
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def is_installed(file: Path) -> bool:
    """Whether a file belongs to typedflow, to Python or to an installed package."""
    return any(map(file.is_relative_to, _LIBRARIES)) or not _FOLDERS_OF_PACKAGES.isdisjoint(file.parts)


def is_users(frame: FrameType, own_file: Path | None = None) -> bool:
    """`own_file` counts as the user's even where it is installed like a library."""
    name = frame.f_code.co_filename
    in_library = name.startswith(_GENERATED) or is_installed(Path(name))
    return not in_library or Path(name) == own_file


def users_line(innermost_first: Iterable[tuple[FrameType, int]], own_file: Path | None = None) -> Line | None:
    lines = (
        Line(Path(frame.f_code.co_filename), at) for frame, at in innermost_first if is_users(frame, own_file)
    )
    return next(lines, None)

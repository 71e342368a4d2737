"""The files that a source's name or pattern stands for."""

import fnmatch
import glob
import os
import re
from pathlib import Path

from typedflow.data.config.dataset import TIME_IN_NAME
from typedflow.schema.errors import DataError

_TIME = r"(?P<time>[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)"


def matching(folder: Path, pattern: str) -> list[Path]:
    """Unlike Path.glob, this leaves out hidden names, such as macOS's "._boundary.vtp"."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder)]  # noqa: PTH207


def of_case(pattern: str, stem: str) -> str:
    return pattern.replace("{case}", glob.escape(stem))


def files_named(folder: Path | str, name: str, stem: str) -> list[Path]:
    """The file of that very name, or else those that it matches as a pattern."""
    # Each sample looks for its optional keys, and pathlib would take longer than the look itself.
    if os.path.lexists(literal := os.path.join(folder, name.replace("{case}", stem))):  # noqa: PTH118
        return [Path(literal)]
    return matching(Path(folder), of_case(name, stem))


def files_in_time(folder: Path, pattern: str) -> dict[float, Path]:
    """The files that a pattern with "{time}" matches, in the order of their times."""
    mark = "\0"
    first, *others = fnmatch.translate(pattern.replace(TIME_IN_NAME, mark)).split(mark)
    with_time = re.compile(first + _TIME + "(?P=time)".join(others))
    found: dict[float, Path] = {}
    for name in sorted(glob.glob(pattern.replace(TIME_IN_NAME, "*"), root_dir=folder)):  # noqa: PTH207
        match, path = with_time.match(Path(name).as_posix() if "\\" in name else name), folder / name
        if match and (other := found.setdefault(float(match["time"]), path)) is not path:
            raise DataError(
                f'{other} and {path} have the same time. Remove one, or make "file" fit only one.'
            )
    if len(found) > 1 and max(found) <= 0 and re.search(r"[^\W_]$", pattern.partition(TIME_IN_NAME)[0]):
        raise DataError(
            f"{found[min(found)]}: its dash would be a minus sign, and the steps would run backwards. If it "
            f'is none, write "-{TIME_IN_NAME}" in the name.'
        )
    return dict(sorted(found.items()))

"""The files that a source's name or pattern stands for."""

import fnmatch
import glob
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
    return dict(sorted(found.items()))

"""Noticing that files have changed. Not every editor tells its server."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from typedflow.analysis.project import PYTHON
from typedflow.support.files import file_status


class Watch:
    """A folder counts as changed if it gains or loses a module, and not for a log or a swap file."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self.paths: dict[Path, tuple[list[int], set[str] | None]] = {}
        self.add(paths)

    def add(self, paths: Iterable[Path]) -> None:
        self.paths |= {
            each: (file_status(each), _modules_in(each)) for each in paths if each not in self.paths
        }

    def has_changed(self) -> bool:
        return any(
            file_status(path) != stamp and (modules is None or _modules_in(path) != modules)
            for path, (stamp, modules) in self.paths.items()
        )


def _modules_in(folder: Path) -> set[str] | None:
    """None for a file."""
    with suppress(OSError), os.scandir(folder) as entries:
        names = (each.name for each in entries if each.name.endswith(PYTHON) or each.is_dir())
        return {name for name in names if not name.startswith((".", "__pycache__"))}
    return None

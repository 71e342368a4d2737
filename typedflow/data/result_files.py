"""The mark by which a result is known as that of one case, and the places where it may be written."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from posixpath import normpath

from typedflow.data.config.dataset import TIME_IN_NAME, DatasetConfig
from typedflow.data.formats import stem
from typedflow.data.layout import Layout, path_in_case
from typedflow.data.names import CaseNames
from typedflow.data.patterns import of_case
from typedflow.data.stamps import stamp_of
from typedflow.data.store.manifest import folder_id
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.files import first_bytes, require_replaceable

_OPENING = "typedflow result of "
_MARK = re.compile(_OPENING.encode() + rb"([0-9a-f ]+)")


class ResultFiles:
    """The results of one case in one folder."""

    def __init__(self, layout: Layout, case: str, directory: Path) -> None:
        self.case, self.directory, self._holder = case, directory, layout.holder(case)
        self._root, self._section = layout.root, None if layout.store else layout.section
        self._stored_cases: list[str] = []
        self._stored_files: list[Path] = []
        # A store stands for its source, which it knows by an id even after a move.
        ids: list[str] = []
        if layout.store and (manifest := layout.store.manifest).source is not None:
            ids += filter(None, [manifest.source_id])
            if (source := (layout.root / manifest.source).resolve()).is_dir():
                self._root, self._stored_cases = source, list(manifest.cases)
                fields = layout.store.case(case).record.fields.values()
                names = {each.file for field in fields for each in field.inputs.files}
                self._stored_files = [path_in_case(source / case, name) for name in names]
        ids.append(folder_id(self._root))
        # The way from the results to the cases outlasts a move of both. Two drives have none.
        with suppress(ValueError):
            ids.append(os.path.relpath(self._root, directory.resolve()))
        self._ids = list(dict.fromkeys(stamp_of(each, case) for each in ids))

    @property
    def mark(self) -> str:
        return _OPENING + " ".join(self._ids)

    def require_free(self, path: Path, sources: Sequence[Path]) -> None:
        """Refuse a path where a file would be lost, or where the data set would read the result."""
        if path.exists() and any(
            each.exists() and path.samefile(each) for each in (*sources, *self._stored_files)
        ):
            raise DataError(f"{path} is the case's own mesh, which would be lost. Write to another folder.")
        kind = f"a result of the case {quoted(self.case)} of this data set"
        require_replaceable(path, kind, self.is_own, "Give each case a folder of its own", DataError)
        # A case's folder may be a link.
        for place in (Path(os.path.abspath(path)), path.resolve()):  # noqa: PTH100
            if place.is_relative_to(self._root) and (read_as := self._reading(place)):
                raise DataError(
                    f"The result {path} could be read as {read_as}. Write to a folder outside {self._root}."
                )

    def _reading(self, path: Path) -> str | None:
        """How a result at `path` would be read, such as 'the case "out"'; None if it would not."""
        if self._section:
            return _reading_by_patterns(self._section, path, self._holder)
        # A store does not know its source's patterns, so any new file beside the sources may match one.
        for case in self._stored_cases if not path.exists() else ():
            if path.parent == (source := self._root / case) or (
                path.parent == source.parent and source.is_file()
            ):
                return f"a file of the case {quoted(case)}, by the config that the store was converted from"
        return None

    def is_own(self, path: Path) -> bool:
        found = _MARK.search(first_bytes(path))
        return found is not None and not set(self._ids).isdisjoint(found[1].decode().split())


def _reading_by_patterns(section: DatasetConfig, path: Path, case: str) -> str | None:
    root, parts = section.root, path.relative_to(section.root).parts
    patterns = [each for each in section.files or section.cases if _matches(parts, each)]
    above = ("/".join(parts[: each.count("/") + 1]) for each in patterns)
    owners = [name for name in above if not any(map(CaseNames([name]).matching, section.exclude))]
    for owner in owners:
        if (root / owner == path) == bool(section.files) and not (root / owner).is_dir():
            return f"the case {quoted(owner)}"
    for owner in (*owners, case):
        place = PurePosixPath(owner)
        folder, name = (place.parent, stem(Path(owner))) if section.files else (place, place.name)
        for file in (source.file for source in section.fields.values() if source.file):
            pattern = normpath(f"{glob.escape(str(folder))}/{of_case(file, name).replace(TIME_IN_NAME, '*')}")
            if pattern.count("/") + 1 == len(parts) and _matches(parts, pattern):
                return f"{quoted(file)} of the case {quoted(owner)}"
    return None


def _matches(parts: tuple[str, ...], pattern: str) -> bool:
    """Whether a path starts with a match. As in a shell, only a dot matches that of a hidden name."""
    levels = pattern.split("/")
    return len(levels) <= len(parts) and all(
        part == level or (fnmatchcase(part, level) and part.startswith(".") == level.startswith("."))
        for part, level in zip(parts, levels, strict=False)
    )

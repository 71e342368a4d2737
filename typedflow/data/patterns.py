"""Which files a data set would take for its own, if they were there."""

import glob
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from posixpath import normpath
from typing import Self

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.formats import stem
from typedflow.data.names import CaseNames
from typedflow.schema.wording import quoted


@dataclass(frozen=True)
class SourcePatterns:
    cases: tuple[str, ...]
    case_files: bool
    exclude: tuple[str, ...]
    files: tuple[str, ...]
    """The `file` of each source."""

    @classmethod
    def of(cls, dataset: DatasetConfig) -> Self:
        return cls(
            cases=dataset.files or dataset.cases,
            case_files=bool(dataset.files),
            exclude=dataset.exclude,
            files=tuple(dict.fromkeys(source.file for source in dataset.fields.values() if source.file)),
        )

    def reading(self, root: Path, path: Path, case: str) -> str | None:
        """How a result of `case` at `path` would be read, such as 'the case "out"'; None if it would not."""
        if not path.is_relative_to(root):
            return None
        parts = path.relative_to(root).parts
        above = ("/".join(parts[: each.count("/") + 1]) for each in self.cases if _matches(parts, each))
        owners = [name for name in above if not any(map(CaseNames([name]).matching, self.exclude))]
        for owner in owners:
            if (root / owner == path) == self.case_files and not (root / owner).is_dir():
                return f"the case {quoted(owner)}"
        for owner in (*owners, case):
            place = PurePosixPath(owner)
            folder, name = (place.parent, stem(Path(owner))) if self.case_files else (place, place.name)
            for file in self.files:
                pattern = normpath(f"{glob.escape(str(folder))}/{file.replace('{case}', glob.escape(name))}")
                if pattern.count("/") + 1 == len(parts) and _matches(parts, pattern):
                    return f"{quoted(file)} of the case {quoted(owner)}"
        return None


def _matches(parts: tuple[str, ...], pattern: str) -> bool:
    """Whether a path starts with a match. As in a shell, only a dot matches that of a hidden name."""
    steps = pattern.split("/")
    return len(steps) <= len(parts) and all(
        part == step or (fnmatchcase(part, step) and part.startswith(".") == step.startswith("."))
        for part, step in zip(parts, steps, strict=False)
    )

"""How a folder lays out its cases."""

import glob
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from typedflow.aero.data.cases import entries
from typedflow.aero.data.formats import is_known, open_file, stem
from typedflow.aero.data.names import natural_order
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed

_TABLES = (".csv", ".tsv")
# A folder with more files than this is not searched for files that are parts of others.
_MOST_OPENED = 50


@dataclass
class Survey:
    root: Path
    patterns: list[str]
    cases: dict[str, list[str]]
    """The readable files of each case, the most typical case first. A case that is a file has none."""
    tables: list[str] = field(default_factory=list)
    """Those beside the cases, which may have a row for each."""

    @property
    def first(self) -> str:
        return next(iter(self.cases))

    @property
    def cases_are_files(self) -> bool:
        return not self.cases[self.first]

    def pattern_for(self, file: str) -> str:
        """What finds the counterpart of the first case's file in the most cases."""
        name = self.first.rpartition("/")[2]
        forms = [
            glob.escape(file),
            _any_number(file),
            glob.escape(file).replace(name, "*"),
            f"*{_ending(file)}",
        ]
        usable = [form for form in forms if _matches(self.cases[self.first], form) == [file]]
        return min(usable, key=lambda form: len(self.lacking(form)))

    def lacking(self, pattern: str) -> list[str]:
        return [case for case, files in self.cases.items() if len(_matches(files, pattern)) != 1]


def survey(folder: Path) -> Survey:
    if not folder.is_dir():
        raise DataError(f"{folder}: there is no such folder. Name the one that holds the cases.")
    own = _readable(folder)
    parts = _parts(folder, own)
    own = [file for file in own if folder / file not in parts]
    tables = [file for file in own if file.lower().endswith(_TABLES)]
    for depth in ("*", "*/*"):
        below = {
            name: _readable(folder / name) for name in natural_order(entries(folder, depth, files=False))
        }
        below = {
            name: files for name, files in below.items() if files and folder / name / files[0] not in parts
        }
        kinds = Counter(_kind(files) for files in below.values())
        # Beside a mesh, folders are its case's own, unless several are alike.
        if kinds and (own == tables or (depth == "*" and max(kinds.values()) > 1)):
            typical = sorted(below, key=lambda name: -kinds[_kind(below[name])])
            return Survey(
                folder, _patterns(folder, list(below), depth), {n: below[n] for n in typical}, tables
            )
    if not own:
        present = natural_order(entries(folder, "*", files=True))
        raise DataError(
            f"{folder}: neither it nor two levels below it have a mesh or an array file. "
            f"It has {listed(present)}. Name the folder that holds the cases."
        )
    if pattern := _case_files(folder, [file for file in own if file not in tables] or own):
        cases = natural_order(entries(folder, pattern, files=True))
        return Survey(folder, [pattern], {case: [] for case in cases}, [t for t in tables if t not in cases])
    return Survey(folder.parent, [folder.name], {folder.name: own})


def _readable(folder: Path) -> list[str]:
    if is_known(folder):
        return []  # A format that is a folder has no cases inside it.
    files = [name for name in natural_order(entries(folder, "*", files=True)) if is_known(folder / name)]
    if not any(file.endswith(".foam") for file in files) and (folder / "system/controlDict").is_file():
        files.append("system/controlDict")
    return [file for file in files if file != "controlDict"]


def _parts(folder: Path, files: list[str]) -> set[Path]:
    """Such as the pieces of a .pvtu, and the HDF5 file of an .xdmf."""
    parts: set[Path] = set()
    for file in files if len(files) <= _MOST_OPENED else [each for each in files if each.endswith(".pvd")]:
        with suppress(DataError):
            reader = open_file(folder / file, time="last")
            parts.update(reader.files()[1:])
            for time in reader.times()[:-1]:
                parts.update(open_file(folder / file, time=time).files()[1:])
    return parts


def _case_files(folder: Path, files: list[str]) -> str | None:
    """The pattern of the files that are a case each, if they are."""
    pattern, count = Counter(map(_any_number, files)).most_common(1)[0]
    ending, alike = Counter(map(_ending, files)).most_common(1)[0]
    if count > 1:
        return f"*{ending}" if alike == count and pattern.endswith(ending) else pattern
    # The files of one case are named for their part in it, or hold different things.
    named_as_parts = any(re.search("surf|wall|bound|vol|intern|inlet|outlet", file.lower()) for file in files)
    if alike == 1 or named_as_parts:
        return None
    with suppress(DataError):
        readers = [open_file(folder / file, time="last") for file in _matches(files, f"*{ending}")[:2]]
        first, second = ({each.name for each in one.arrays(one.blocks()[:1])} for one in readers)
        return f"*{ending}" if first == second != {""} else None
    return None


def _patterns(folder: Path, cases: list[str], depth: str) -> list[str]:
    forms = list(dict.fromkeys(map(_any_number, cases)))
    for patterns in (forms if len(forms) == 1 else [depth], [depth], forms):
        if {name for each in patterns for name in entries(folder, each, files=False)} == set(cases):
            return patterns
    return cases


def _matches(files: list[str], pattern: str) -> list[str]:
    return [file for file in files if fnmatchcase(file, pattern)]


def _kind(files: list[str]) -> frozenset[str]:
    return frozenset(map(_ending, files))


def _ending(file: str) -> str:
    return Path(file).name.removeprefix(stem(Path(file)))


def _any_number(name: str) -> str:
    ending = _ending(name) if is_known(Path(name)) else ""
    return re.sub("[0-9]+", "*", glob.escape(name.removesuffix(ending))) + ending

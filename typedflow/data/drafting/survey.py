"""How a folder lays out its cases."""

import glob
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import median_high

from typedflow.data.cases import entries
from typedflow.data.config.dataset import TIME_IN_NAME
from typedflow.data.drafting.held_out import split_named
from typedflow.data.formats import is_known, open_file, stem
from typedflow.data.names import natural_order
from typedflow.data.patterns import files_in_time
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed

_TABLES = (".csv", ".tsv")
_LISTS = (".pvd", ".series")
# A folder with more files than this is not searched for files that are parts of others.
_MOST_OPENED = 50
# So many cases show the size of a usual one.
_CASES_COMPARED = 9
_MOST_SPLIT_FILES = 4


@dataclass
class FolderSurvey:
    root: Path
    patterns: list[str]
    cases: dict[str, list[str]]
    """The readable files of each case, the most typical case first. A case that is a file has none."""
    tables: list[str] = field(default_factory=list)
    """The tables beside the cases, which may have a row for each."""
    unsolved: list[str] = field(default_factory=list)
    """OpenFOAM runs that have only their initial state, where others have results."""

    @property
    def first(self) -> str:
        return next(iter(self.cases))

    @property
    def cases_are_files(self) -> bool:
        return not self.cases[self.first]

    def files(self) -> list[str]:
        """The first case's files, less those that a .pvd or .series lists: other runs may have fewer."""
        folder, files = self.folder, self.cases[self.first] or [self.first]
        steps = _parts(folder, [file for file in files if file.endswith(_LISTS)])
        return [file for file in files if folder / file not in steps]

    @property
    def folder(self) -> Path:
        """Where the first case's files lie."""
        return self.root if self.cases_are_files else self.root / self.first

    @property
    def may_be_stacked(self) -> bool:
        """Whether what seems a case may well hold several: there are two at most, or one for each split."""
        if any(TIME_IN_NAME in file for file in self.cases[self.first]):
            return False
        splits = [split_named(case.rpartition("/")[2]) for case in self.cases]
        return len(splits) <= 2 or (all(splits) and len(splits) <= _MOST_SPLIT_FILES)

    def path_of(self, file: str) -> Path:
        """The path of one of the first case's files; for a series, that of its last time step."""
        steps = files_in_time(self.folder, glob.escape(file)) if TIME_IN_NAME in file else {}
        return steps[max(steps)] if steps else self.folder / file

    def pattern_for(self, file: str) -> str:
        """What finds the counterpart of the first case's file in the most cases."""
        name = self.first.rpartition("/")[2]
        forms = [
            glob.escape(file),
            _any_number(file),
            glob.escape(file).replace(name, "*"),
            f"*{_ending(file)}",
        ]
        forms = [form for form in forms if (TIME_IN_NAME in form) == (TIME_IN_NAME in file)]
        usable = [form for form in forms if _matches(self.cases[self.first], form) == [file]]
        return min(usable, key=lambda form: len(self.lacking(form)))

    def lacking(self, pattern: str) -> list[str]:
        return [case for case, files in self.cases.items() if len(_matches(files, pattern)) != 1]


def survey(folder: Path) -> FolderSurvey:
    found = _laid_out(folder)
    paths = {
        case: [found.root / case / file for file in files] or [found.root / case]
        for case, files in found.cases.items()
    }
    unsolved = {case for case in paths if any(map(_is_unsolved, paths[case]))}
    found.unsolved = natural_order(unsolved) if len(unsolved) < len(paths) else []
    solved = [case for case in paths if case not in unsolved] or list(paths)
    alike = [case for case in solved if _kind(found.cases[case]) == _kind(found.cases[solved[0]])]
    sizes = {case: sum(map(size_in_bytes, paths[case])) for case in alike[:_CASES_COMPARED]}
    typical = next(case for case in sizes if 2 * sizes[case] >= median_high(sizes.values()))
    found.cases = {typical: found.cases[typical], **found.cases}
    return found


def size_in_bytes(file: Path) -> int:
    """The size of a file and of those that it refers to; 0 if it cannot be opened."""
    try:
        return sum(part.stat().st_size for part in open_file(file, time="last").files())
    except (DataError, OSError):
        return 0


def is_openfoam(file: str) -> bool:
    return file.lower().endswith((".foam", ".openfoam", "controldict"))


def _is_unsolved(file: Path) -> bool:
    return is_openfoam(file.name) and not any(open_file(file).times())


def _laid_out(folder: Path) -> FolderSurvey:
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
        if depth == "*" and own == tables and _are_splits(list(below)):
            only_tables = all(file.lower().endswith(_TABLES) for files in below.values() for file in files)
            if only_tables and any(_readable(folder / name) for name in entries(folder, "*/*", files=False)):
                continue
            if found := _files_of_splits(folder, below, tables):
                return found
        kinds = Counter(_kind(files) for files in below.values())
        # Beside a mesh, folders are its case's own, unless several are alike.
        if kinds and (own == tables or (depth == "*" and max(kinds.values()) > 1)):
            typical = sorted(below, key=lambda name: -kinds[_kind(below[name])])
            return FolderSurvey(
                folder, folder_patterns(folder, list(below), depth), {n: below[n] for n in typical}, tables
            )
    if not own:
        present = natural_order(entries(folder, "*", files=True))
        raise DataError(
            f"{folder}: neither it nor two levels below it have a mesh or an array file. "
            f"It has {listed(present)}. Name the folder that holds the cases."
        )
    files = [file for file in own if file not in tables] or own
    if pattern := _case_files(folder, files):
        patterns = [pattern, *_other_splits(files, pattern)]
        cases = natural_order({case for each in patterns for case in entries(folder, each, files=True)})
        return FolderSurvey(
            folder, patterns, {case: [] for case in cases}, [t for t in tables if t not in cases]
        )
    return FolderSurvey(folder.parent, [folder.name], {folder.name: own})


def _are_splits(folders: list[str]) -> bool:
    """Whether they are "train" and the like, which hold cases. "train_1" is a case itself."""
    return any(split_named(name) == "train" and not re.search("[0-9]", name) for name in folders)


def _files_of_splits(folder: Path, below: dict[str, list[str]], tables: list[str]) -> FolderSurvey | None:
    """The layout in which each split's folder has a file for each case, if that is so."""
    forms = {}
    for name, files in below.items():
        parts = _parts(folder / name, files)
        files = [file for file in files if folder / name / file not in parts]
        files = [file for file in files if not file.lower().endswith(_TABLES)] or files
        forms[name] = _case_files(folder / name, files)
    usual = forms[max(below, key=lambda name: len(below[name]))]
    if usual is None:
        return None
    patterns = [
        f"{glob.escape(name)}/{usual if _matches(below[name], usual) else form or f'*{_ending(usual)}'}"
        for name, form in forms.items()
    ]
    found = {pattern: names for pattern in patterns if (names := entries(folder, pattern, files=True))}
    cases = natural_order(name for names in found.values() for name in names)
    return FolderSurvey(folder, list(found), {case: [] for case in cases}, tables)


def _readable(folder: Path) -> list[str]:
    if is_known(folder):
        return []  # A format that is a folder has no cases inside it.
    files = [name for name in natural_order(entries(folder, "*", files=True)) if is_known(folder / name)]
    if not any(file.endswith(".foam") for file in files) and (folder / "system/controlDict").is_file():
        files.append("system/controlDict")
    return [file for file in files if file != "controlDict"]


def _parts(folder: Path, files: list[str]) -> set[Path]:
    """The files that others refer to, such as the pieces of a .pvtu and the HDF5 file of an .xdmf."""
    parts: set[Path] = set()
    for file in files if len(files) <= _MOST_OPENED else [each for each in files if each.endswith(_LISTS)]:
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


def _other_splits(files: list[str], pattern: str) -> list[str]:
    """The patterns of files such as "test_1.vtp", where `pattern` is "train_*.vtp" or "run_*.vtp"."""
    taken = _matches(files, pattern)
    forms = dict.fromkeys(
        _any_number(file) for file in files if split_named(file) and not fnmatchcase(file, pattern)
    )

    def without_split(form: str) -> str:
        return re.sub("[_ -]*([A-Za-z]+)[_ -]*", lambda word: "*" if split_named(word[1]) else word[0], form)

    return [form for form in forms if _matches(taken, without_split(form))]


def folder_patterns(folder: Path, cases: list[str], depth: str) -> list[str]:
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
    return with_any_number(name.removesuffix(ending)) + ending


def with_any_number(text: str) -> str:
    return re.sub("[0-9]+", "*", glob.escape(text))

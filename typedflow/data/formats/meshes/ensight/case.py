"""An EnSight case file, which names the files of the geometry and of each variable at each time."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from typedflow.data.faults import damaged, file_head, require_part, unreadable
from typedflow.data.formats.meshes.text_files import numbers
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.specs.base import forward_slashes

_VARIABLE = re.compile(r"(complex )?(scalar|vector|tensor symm|tensor asym) per (node|element|measured node)")
_WIDTHS = {"scalar": 1, "vector": 3, "tensor symm": 6, "tensor asym": 9}
# A line of numbers alone goes on with the line before it.
_LINE = re.compile(r"(?m)^[ \t]*([A-Za-z][\w \t]*):(.*(?:\n[ \t]*(?:[-+.\d].*)?$)*)")


class FileLine(NamedTuple):
    """A line that names a file, where each * is a digit of a time step's number."""

    pattern: str
    time_set: int | None
    file_set: int | None


class CaseVariable(NamedTuple):
    name: str
    width: int
    per: str
    entries: tuple[FileLine, ...]
    """Two for the real and the imaginary part of a complex scalar."""


class StepFile(NamedTuple):
    path: Path
    place: int | None
    """The index of the time step in a file that holds several, or else None."""


@dataclass
class _TimeSet:
    steps: int = 0
    start: int | None = None
    increment: int = 1
    file_numbers: list[float] = field(default_factory=list)
    times: list[float] = field(default_factory=list)


class CaseFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.geometries: dict[str, FileLine] = {}
        """The lines of the geometries, by their keywords "model" and "measured"."""
        self.cells_step: int | None = None
        """The time step that has the cells, if the others need have only coordinates."""
        self.variables: list[CaseVariable] = []
        self.constants: dict[str, tuple[int | None, list[float]]] = {}
        self.time_sets: dict[int, _TimeSet] = {}
        self._file_sets: dict[int, list[tuple[int | None, int]]] = {}
        self._lists: list[Path] = []
        file_head(path)
        text = re.sub(r"(?m)(^|\s)#.*", r"\1", path.read_text(encoding="utf-8-sig", errors="replace"))
        lines = [(" ".join(key.lower().split()), rest) for key, rest in _LINE.findall(text)]
        kind = " ".join(dict(lines).get("type", "").lower().split())
        if not kind:
            raise unreadable(path, "an EnSight case")
        if not kind.startswith("ensight"):
            raise self._unsupported(f"the type {quoted(kind)}")
        self.is_gold = "gold" in kind
        for key, rest in lines:
            try:
                self._take_entry(key, [word.strip('"') for word in re.findall(r'"[^"\n]*"|\S+', rest)])
            except (ValueError, IndexError):
                raise damaged(path, f"its line {quoted(key)} is not complete") from None
        try:
            self._take_sets(iter(lines))
        except (ValueError, IndexError, OverflowError):
            raise damaged(path, "a line of its times or file sets has no number") from None
        if "model" not in self.geometries:
            raise damaged(path, "it names no geometry")

    def files(self) -> list[Path]:
        """The case file, and the existing files that it names for any time."""
        entries = [*self.geometries.values(), *(each for one in self.variables for each in one.entries)]
        folder, found = self.path.parent, set(self._lists)
        for entry in entries:
            # A number may outgrow its stars.
            numbered = re.compile(r"\d+".join(map(re.escape, parts := re.split(r"\*+", entry.pattern))))
            names = glob.glob("*".join(map(glob.escape, parts)), root_dir=folder)  # noqa: PTH207
            found.update(folder / name for name in names if numbered.fullmatch(forward_slashes(name)))
        return [self.path, *sorted(found)]

    def times_of(self, entry: FileLine) -> list[float]:
        """The times of a line's files; none for a file that holds at all times."""
        if "*" not in entry.pattern and entry.file_set is None:
            return []
        if (number := entry.time_set or 1) not in self.time_sets:
            raise damaged(self.path, f"it lacks the time set {number} of {quoted(entry.pattern)}")
        return self.time_sets[number].times

    def step(self, entry: FileLine, place: int) -> StepFile:
        """Where an entry's values are at one of its times."""
        if not self.times_of(entry):
            return StepFile(self._present(entry.pattern), None)
        if entry.file_set is None:
            times = self.time_sets[entry.time_set or 1]
            if times.start is None and place >= len(times.file_numbers):
                raise damaged(self.path, f"it lacks the numbers of the files {quoted(entry.pattern)}")
            number = (
                times.file_numbers[place] if times.start is None else times.start + place * times.increment
            )
            return StepFile(self._present(entry.pattern, int(number)), None)
        for index, steps in self._file_sets.get(entry.file_set, ()):
            if place < steps:
                return StepFile(self._present(entry.pattern, index or 0), place)
            place -= steps
        raise damaged(self.path, f"its file set {entry.file_set} has fewer steps than there are times")

    def _present(self, pattern: str, number: int = 0) -> Path:
        name = re.sub(r"\*+", lambda stars: f"{number:0{len(stars[0])}}", pattern)
        return require_part(self.path, self.path.parent / name)

    def _take_entry(self, key: str, words: list[str]) -> None:
        if key == "rigid_body":
            raise self._unsupported("parts that move as rigid bodies (rigid_body)")
        if key in ("model", "measured"):
            if "changing_geometry_per_part" in words:
                raise self._unsupported("changing_geometry_per_part")
            if "change_coords_only" in words:
                at = words.index("change_coords_only")
                if key == "model":
                    self.cells_step = int(words[at + 1]) if words[at + 1 :] else 0
                words = words[:at]
            sets, rest = _sets(words, 1)
            self.geometries[key] = FileLine(forward_slashes(" ".join(rest)), *sets)
        elif kind := _VARIABLE.fullmatch(key):
            words, parts = (words[:-1], 2) if kind[1] else (words, 1)
            sets, rest = _sets(words, 1 + parts)
            name, width = " ".join(rest[:-parts]), _WIDTHS[kind[2]]
            entries = tuple(FileLine(forward_slashes(each), *sets) for each in rest[-parts:])
            if kind[1] and width > 1:
                for ending, entry in zip(("_r", "_i"), entries, strict=True):
                    self.variables.append(CaseVariable(name + ending, width, kind[3], (entry,)))
            else:
                self.variables.append(CaseVariable(name, width, kind[3], entries))
        elif key in ("constant per case", "constant per case file"):
            time_set = int(words.pop(0)) if words[0].isdigit() and len(words) > 2 else None
            self.constants[words[0]] = time_set, self._numbers(key, " ".join(words[1:]))

    def _take_sets(self, lines: Iterator[tuple[str, str]]) -> None:
        times, files, index = _TimeSet(), None, None
        for key, rest in lines:
            if key == "time set":
                times, files = self.time_sets.setdefault(int(rest.split()[0]), _TimeSet()), None
            elif key == "file set":
                files, index = self._file_sets.setdefault(int(rest.split()[0]), []), None
            elif key == "filename index":
                index = int(rest)
            elif key == "number of steps" and files is not None:
                files.append((index, int(rest)))
            elif key == "number of steps":
                times.steps = int(rest)
            elif key == "filename start number":
                times.start = int(rest)
            elif key == "filename increment":
                times.increment = int(rest)
            elif key.startswith("filename numbers"):
                times.file_numbers = self._numbers(key, rest)
            elif key.startswith("time values"):
                times.times = self._numbers(key, rest)
        for number, each in self.time_sets.items():
            if len(each.times) != each.steps:
                raise damaged(self.path, f"its time set {number} has {len(each.times)} of {each.steps} times")

    def _numbers(self, key: str, rest: str) -> list[float]:
        """The numbers of a line, or of the file that it names."""
        path, text = self.path, rest.encode()
        if key.endswith(" file"):
            self._lists.append(path := self._present(forward_slashes(rest.strip().strip('"'))))
            text = path.read_bytes()
        return [float(each) for each in numbers(path, text)]

    def _unsupported(self, feature: str) -> DataError:
        return DataError(
            f"{self.path}: has {feature}, which is not read. Export one plain EnSight Gold case."
        )


def _sets(words: list[str], needed: int) -> tuple[tuple[int | None, int | None], list[str]]:
    """The time set and the file set, which a line may start with, and the rest of it."""
    if len(words) < needed:
        raise ValueError
    given: list[int | None] = []
    while len(words) > needed and len(given) < 2 and words[0].isdigit():
        given, words = [*given, int(words[0])], words[1:]
    time_set, file_set, *_ = *given, None, None
    return (time_set, file_set), words

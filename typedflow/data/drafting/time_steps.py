"""A guess at whether numbered files or folders, or a mesh's times, are the time steps of a trajectory.

Numbered files are time steps if three or more are named like `step_1` or `time_0.5`, or if their `TimeValue`
rises through numbers that are not all whole. Other numbered files are cases.
"""

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from typedflow.data.clocks import TIME_VALUE
from typedflow.data.config.dataset import TIME_IN_NAME, FieldSource
from typedflow.data.drafting.contents import Candidate
from typedflow.data.drafting.stated_times import follow_their_names
from typedflow.data.drafting.survey import FolderSurvey, folder_patterns
from typedflow.data.formats import is_known, open_file, stem
from typedflow.data.formats.protocol import Reader
from typedflow.data.patterns import files_in_time
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted

_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_SAYS_STEP = re.compile(r"((^|/)step|time|time.?step|frame)[-_ .=]?\{time\}", re.IGNORECASE)
_AVERAGED = re.compile("mean|avg|average", re.IGNORECASE)
# Two times are a run's start and its result.
_FEWEST_GUESSED = 3


def series_among(found: FolderSurvey) -> FolderSurvey | None:
    """The same files, with "{time}" for the number that tells those of a case apart, or else the cases."""
    if not found.cases_are_files and _named_in_time(found.files()):
        cases = {case: _merged(files) for case, files in found.cases.items()}
        return replace(found, cases=cases)
    by_folder: dict[str, list[str]] = {}
    for case in found.cases:
        folder, _, name = case.rpartition("/")
        by_folder.setdefault(folder, []).append(name)
    cases = {}
    for folder, names in by_folder.items():
        forms = _named_in_time(names)
        # Several series in one folder would be several cases, which no pattern tells apart.
        if len(set(forms.values())) == 1:
            name, form = next(iter(forms.items()))
            cases[folder] = [f"{form}/{file}" for file in found.cases[f"{folder}/{name}".lstrip("/")]] or [
                form
            ]
    if "" in cases:
        return FolderSurvey(found.root.parent, [found.root.name], {found.root.name: cases[""]})
    patterns = folder_patterns(found.root, list(cases), "*")
    return FolderSurvey(found.root, patterns, cases, found.tables) if cases else None


def is_named_for_steps(series: FolderSurvey) -> bool:
    names = [file for file in series.cases[series.first] if _SAYS_STEP.search(file)]
    return any(len(files_in_time(series.folder, glob.escape(name))) >= _FEWEST_GUESSED for name in names)


def looks_transient(mesh: Candidate) -> bool:
    """A steady run saves iterations, which are whole numbers. Averages over time are a steady result too."""
    if len(mesh.times) < _FEWEST_GUESSED or all(float(time).is_integer() for time in mesh.times):
        return False
    return not any(_AVERAGED.search(column.name) for column in mesh.columns)


def in_time(domain: Candidate, folder: Path) -> Candidate:
    """The domain with all time steps of its mesh. Only what has a value at each stays an output."""
    if len(domain.times) > 1 or (domain.is_mesh and domain.position.varies):
        domain = _with_all_steps(domain, folder)
    steady = [each for each in domain.columns if not each.varies]
    return replace(
        domain,
        columns=[each for each in domain.columns if each not in steady],
        features=[*domain.features, *steady],
    )


def step_readers(folder: Path, file: str, times: Sequence[float]) -> list[Reader]:
    """An unread reader for each file of a series, or for each of a mesh's `times`."""
    if TIME_IN_NAME in file:
        return [open_file(path) for path in files_in_time(folder, glob.escape(file)).values()]
    return [open_file(folder / file, time, in_trajectory=True) for time in sorted(times)]


def _with_all_steps(mesh: Candidate, folder: Path) -> Candidate:
    source = FieldSource.model_validate(mesh.position.keys)
    steps = step_readers(folder, source.file or "", mesh.times)
    first, time = steps[0], None if source.is_series else "all"
    held = {each.name: each.rows for each in first.arrays(source.block) if each.at == source.at}
    if (rows := next(iter(held.values()), mesh.rows)) != mesh.rows:
        raise DataError(
            f"{mesh.label} has {rows:,} rows at its first step and {mesh.rows:,} at its last, and a "
            "trajectory needs the same at each."
        )
    late = [each for each in mesh.columns if not held.keys() >= set(each.arrays)]
    columns = [each.at_time(time) for each in mesh.columns if each not in late]
    unused = [f"{quoted(each.name)} (not at the first step)" for each in late]
    if not columns:
        raise DataError(f"{mesh.label} lacks {listed(each.name for each in late)} at its first step.")
    start, *later = (each.mesh(source.block) for each in (first, steps[1], steps[-1]))
    stands = all(start and each and np.array_equal(start.points, each.points) for each in later)
    said = (
        'stands still, so its positions have one "time"'
        if stands
        else "moves, so each time step has its positions"
    )
    position, guesses = mesh.position.at_time("last" if stands else time), [f"Its mesh {said}."]
    if source.is_series and not follow_their_names(folder, source.file or ""):
        columns = [each._replace(source={**each.source, "times": TIME_VALUE}) for each in columns]
        guesses.append(
            f"The numbers in its files' names do not follow their {quoted(TIME_VALUE)}, so that counts."
        )
    return replace(
        mesh,
        position=position,
        columns=columns,
        unused=[*mesh.unused, *unused],
        guesses=[*mesh.guesses, *guesses],
    )


def _merged(files: Sequence[str]) -> list[str]:
    forms = _named_in_time(files)
    return list(dict.fromkeys(forms.get(file, file) for file in files))


def _named_in_time(names: Sequence[str]) -> dict[str, str]:
    """For each name that differs from others by one number, the name with "{time}" in its place."""
    counts = Counter(form for name in names for form in _forms(name))
    best = {name: max(_forms(name), key=counts.__getitem__, default="") for name in names}
    return {name: form for name, form in best.items() if counts[form] > 1}


def _forms(name: str) -> Iterator[str]:
    """The name with "{time}" for each of its numbers in turn, the last number first."""
    end = len(stem(Path(name))) if is_known(Path(name)) else len(name)
    for number in reversed(list(_NUMBER.finditer(name, 0, end))):
        yield name[: number.start()] + TIME_IN_NAME + name[number.end() :]

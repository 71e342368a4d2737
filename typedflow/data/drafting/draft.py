"""A config that runs on a folder's files, with notes on what was guessed and what was left."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from typedflow.data.clocks import TIME_VALUE
from typedflow.data.drafting.choices import Choices
from typedflow.data.drafting.contents import Candidate, array_candidates, mesh_candidates
from typedflow.data.drafting.sections import DraftedConfig, draft_config
from typedflow.data.drafting.stacks import stack_candidate
from typedflow.data.drafting.stated_times import have_rising_times
from typedflow.data.drafting.survey import FolderSurvey, survey
from typedflow.data.drafting.time_steps import in_time, is_named_for_steps, looks_transient, series_among
from typedflow.data.drafting.unchanging import with_unchanging_inputs
from typedflow.data.formats import open_file
from typedflow.pictures.labels import printable
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import counted, listed, quoted
from typedflow.specs.yaml_file import write_mapping

# A folder whose first cases cannot be read is drafted from a later one.
_CASES_TRIED = 3


def write_draft(folder: Path, output: Path, choices: Choices) -> str:
    """Write a config for the cases in `folder`, and say what it reads."""
    if os.path.lexists(output):
        raise ConfigError(f"{output} exists, and would be lost. Name another file.")
    draft = _likeliest(survey(folder.resolve()), choices, output.resolve().parent)
    notes = [
        f"Drafted by `typedflow init` from the case {quoted(draft.case)}.",
        "",
        "Guessed:",
        *(f"- {each}" for each in draft.guesses),
        *(["", "Also found:", *(f"- {each}" for each in draft.left)] if draft.left else []),
        "",
        "To normalize, run `typedflow stats` on this file with `-o stats.yaml`, and add",
        "`dataset_statistics: stats.yaml` and `normalize: true`.",
    ]
    # YAML knows more line breaks than "\n".
    write_mapping(output, draft.config, "\n# ".join(map(printable, notes)).replace("# \n", "#\n"))
    return draft.summary


def _likeliest(found: FolderSurvey, choices: Choices, home: Path) -> DraftedConfig:
    """The best draft. Times within files come before numbers in their names, unless those are "step_1"."""
    series, refusals = series_among(found), list[DataError]()
    times_rise = series is not None and choices.time is not False and have_rising_times(series)
    wants_time = choices.time or times_rise
    readings = [found, series] if series and wants_time else [found]
    if series and choices.time is not False and is_named_for_steps(series):
        readings = [series, found]
    for reading in readings:
        try:
            draft = _draft(reading, choices, home)
        except DataError as error:
            refusals.append(error)
            continue
        if "time" in draft.config or (reading is found and not wants_time):
            break
    else:
        if choices.time is not None:
            raise refusals[0] if refusals else _no_steps(found)
        draft = _draft(found, choices._replace(time=False), home)
    draft.left.extend(f"Not drafted in time: {error}" for error in refusals[:1])
    if "time" in draft.config and reading is series and times_rise:
        draft.guesses.append(f"The files are time steps, as their {quoted(TIME_VALUE)} rises.")
    if series and "time" not in draft.config and not refusals:
        draft.left.append(
            "If the numbered files or folders are the time steps of a run, draft with `--time`."
        )
    return draft


def _no_steps(found: FolderSurvey) -> DataError:
    return DataError(
        f"{found.root / found.first}: has no time steps: no numbered files or folders, no mesh with several "
        "times and no axis that could be time. Leave out --time, or name the axes, as in "
        '--axes "case time x".'
    )


def _draft(found: FolderSurvey, choices: Choices, home: Path) -> DraftedConfig:
    found, refusals = replace(found), list[DataError]()
    for case in list(found.cases)[:_CASES_TRIED]:
        found.cases, left = {case: found.cases[case], **found.cases}, list[str]()
        try:
            candidates = _usable_candidates(found, choices, left)
            break
        except DataError as error:
            refusals.append(error)
    else:
        raise refusals[0]
    chosen = domains = _domains(candidates)
    is_transient = choices.time or (choices.time is None and any(map(looks_transient, chosen.values())))
    if is_transient or any(column.varies for each in chosen.values() for column in each.columns):
        timed = {
            name: with_unchanging_inputs(in_time(each, found.folder), found.folder)
            for name, each in chosen.items()
        }
        domains = timed if any(each.columns for each in timed.values()) else chosen
    left += (f"Not drafted from: {error}" for error in refusals)
    left += _left_over(found, [each for each in candidates if each not in chosen.values()], domains)
    draft = draft_config(found, domains, choices, home)
    return draft._replace(left=[*left, *draft.left])


def _usable_candidates(found: FolderSurvey, choices: Choices, left: list[str]) -> list[Candidate]:
    """The first case's candidates. A draft without outputs is refused if some values were unreadable."""
    faults: list[str] = []
    candidates = _candidates(found, choices, left, faults)
    domains, place = _domains(candidates).values(), found.root / found.first
    faults += (fault for each in domains for fault in each.refused)
    left += (f"Unreadable: {fault}" for fault in faults)
    if not domains:
        raise DataError(
            f"{place}: has no mesh, no grid, and no array that is named like positions. "
            f'{" ".join(left)} Write the config by hand: each key names its "file" and "array".'
        )
    if faults and not any(each.columns for each in domains):
        raise DataError(f"{place}: has no values that can be read as outputs. {' '.join(faults)}")
    return candidates


def _candidates(found: FolderSurvey, choices: Choices, left: list[str], faults: list[str]) -> list[Candidate]:
    meshes, loose, parts = list[Candidate](), {}, set[Path]()
    for file in found.files():
        try:
            reader = open_file(found.path_of(file), time="last")
            parts.update(reader.files()[1:])
            if reader.associations:
                meshes += mesh_candidates(reader, file, faults)
            else:
                loose[file] = reader.arrays(), reader
        except DataError as error:
            faults.append(str(error))
    readers = {file: reader for file, (_, reader) in loose.items() if reader.path not in parts}
    placed = list(array_candidates(found.folder, readers))
    is_asked = choices.time or choices.grid or choices.axes
    is_stated = any(each.axes[1:] for file in readers for each in loose[file][0])
    # Arrays beside a mesh are more likely its own than a grid.
    is_open = not (meshes or any(each.columns for each in placed))
    if is_open or ((is_asked or is_stated) and not any(each.columns for each in meshes)):
        stack = stack_candidate(readers, found.may_be_stacked, choices)
        placed = [stack] if stack else placed
    if choices.axes and not any("axes" in column.source for each in placed for column in each.read):
        raise DataError(
            f'{found.root / found.first}: no array fits the axes "{" ".join(choices.axes)}". Name each axis '
            'of the largest. "row" needs an array of positions, and a mesh has no axes.'
        )
    taken = {
        (column.source["file"], name)
        for each in placed
        for column in each.read
        for name in (*column.arrays, column.source.get("times"))
    }
    for file in readers:
        if spare := [each for each in loose[file][0] if (file, each.name) not in taken]:
            shapes = ", ".join(
                f"{quoted(each.name or file)} {list(each.shape or (each.rows, each.width))}"
                for each in spare[:20]
            )
            left.append(f"{quoted(file)} has arrays that were not placed on any positions: {shapes}.")
    return [*meshes, *placed]


def _domains(candidates: list[Candidate]) -> dict[str, Candidate]:
    # Of files that rank alike, such as the time steps of a run, the last is the likeliest.
    candidates = [each for each in candidates if not each.is_opening] or candidates
    usable = [each for each in reversed(candidates) if each.columns] or candidates
    space = max((each.space for each in usable), default=3)
    domains = {}
    for name in ("surface", "volume"):
        found = [
            each
            for each in usable
            if each.position.width >= space and each.fills(space) == (name == "volume")
        ]
        if found:
            domains[name] = max(found, key=lambda each: each.rank(space))
    return domains


def _left_over(found: FolderSurvey, others: list[Candidate], domains: dict[str, Candidate]) -> Iterator[str]:
    for each in others:
        arrays = listed(column.name for column in each.columns)
        yield f"{each.label}: {counted(each.rows, 'row')}, arrays: {arrays}."
    for each in domains.values():
        if each.unused:
            yield f"{each.label} also has {', '.join(each.unused)}."
    if found.tables:
        yield f'Tables beside the cases: {listed(found.tables)}. A field can come from a "table", by a "key".'

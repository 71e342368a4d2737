"""A config that runs on a folder's files, with notes on what was guessed and what was left."""

import os
from collections.abc import Iterator
from pathlib import Path

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.drafting.columns import SourceKeys, named
from typedflow.data.drafting.contents import Candidate, array_candidates, mesh_candidates
from typedflow.data.drafting.counts import guess_count
from typedflow.data.drafting.held_out import guess_splits
from typedflow.data.drafting.survey import Survey, survey
from typedflow.data.formats import open_file
from typedflow.data.layout import Layout
from typedflow.data.names import natural_order
from typedflow.pictures.labels import printable
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import counted, listed, quoted
from typedflow.specs.model import ModelDataSpecs
from typedflow.specs.yaml_file import write_mapping
from typedflow.support.files import path_from

# A folder whose first cases cannot be read is drafted from a later one.
_CASES_TRIED = 3


def write_draft(folder: Path, output: Path) -> str:
    """Write a config for the cases in `folder`, and say what it reads."""
    if os.path.lexists(output):
        raise ConfigError(f"{output} exists, and would be lost. Name another file.")
    found, refusals = survey(folder.resolve()), list[DataError]()
    for case in list(found.cases)[:_CASES_TRIED]:
        found.cases, left = {case: found.cases[case], **found.cases}, list[str]()
        try:
            candidates = _usable_candidates(found, left)
            break
        except DataError as error:
            refusals.append(error)
    else:
        raise refusals[0]
    domains = _domains(candidates)
    left += (f"Not drafted from: {error}" for error in refusals)
    left += _left_over(found, candidates, domains)
    guesses = [
        f"The domain {quoted(name)} is {each.label}, with {counted(each.rows, 'row')}."
        + f" Of its {len(each.times)} times, the last is read." * (len(each.times) > 1)
        for name, each in domains.items()
    ]
    config = _config(found, domains, output.resolve().parent, guesses)
    notes = [
        f"Drafted by `typedflow init` from the case {quoted(found.first)}.",
        "",
        "Guessed:",
        *(f"- {each}" for each in guesses),
        *(["", "Also found:", *(f"- {each}" for each in left)] if left else []),
        "",
        "To normalize, run `typedflow stats` on this file with `-o stats.yaml`, and add",
        "`dataset_statistics: stats.yaml` and `normalize: true`.",
    ]
    # YAML knows more line breaks than "\n".
    write_mapping(output, config, "\n# ".join(map(printable, notes)).replace("# \n", "#\n"))
    bare = "" if any(each.columns for each in domains.values()) else ", but no array that could be an output"
    return f"{counted(len(found.cases), 'case')}, with {' and '.join(domains)}{bare}"


def _usable_candidates(found: Survey, left: list[str]) -> list[Candidate]:
    """Those of the first case. A draft without outputs is of use only if no values were out of reach."""
    faults: list[str] = []
    candidates = list(_candidates(found, left, faults))
    domains, place = _domains(candidates).values(), found.root / found.first
    faults += (fault for each in domains for fault in each.refused)
    left += (f"Unreadable: {fault}" for fault in faults)
    if not domains:
        raise DataError(
            f"{place}: has no mesh, and no array that is named like positions. "
            f'{" ".join(left)} Write the config by hand: each key names its "file" and "array".'
        )
    if faults and not any(each.columns for each in domains):
        raise DataError(f"{place}: has no values that can be read as outputs. {' '.join(faults)}")
    return candidates


def _candidates(found: Survey, left: list[str], faults: list[str]) -> Iterator[Candidate]:
    folder = found.root if found.cases_are_files else found.root / found.first
    loose, parts = {}, set[Path]()
    for file in found.files_in(folder):
        try:
            reader = open_file(folder / file, time="last")
            parts.update(reader.files()[1:])
            if reader.associations:
                yield from mesh_candidates(reader, file, faults)
            else:
                loose[file] = reader.arrays(), reader
        except DataError as error:
            faults.append(str(error))
    readers = {file: reader for file, (_, reader) in loose.items() if folder / file not in parts}
    placed = list(array_candidates(folder, readers))
    yield from placed
    for file in readers:
        taken = {
            (column.source["file"], name)
            for each in placed
            for column in (each.position, *each.columns)
            for name in column.arrays
        }
        if spare := [each for each in loose[file][0] if (file, each.name) not in taken]:
            shapes = ", ".join(
                f"{quoted(each.name or file)} {list(each.shape or (each.rows, each.width))}"
                for each in spare[:20]
            )
            left.append(f"{quoted(file)} has arrays that were not placed on any positions: {shapes}.")


def _domains(candidates: list[Candidate]) -> dict[str, Candidate]:
    # Of files that rank alike, such as the steps of a run, the last is the likeliest.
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


def _left_over(found: Survey, candidates: list[Candidate], domains: dict[str, Candidate]) -> Iterator[str]:
    for each in candidates:
        if not any(each is used for used in domains.values()):
            arrays = listed(column.name for column in each.columns)
            yield f"{each.label}: {counted(each.rows, 'row')}, arrays: {arrays}."
        elif each.unused:
            yield f"{each.label} also has {', '.join(each.unused)}."
    if found.tables:
        yield f'Tables beside the cases: {listed(found.tables)}. A field can come from a "table", by a "key".'


def _config(
    found: Survey, domains: dict[str, Candidate], home: Path, guesses: list[str]
) -> dict[str, object]:
    fields: dict[str, SourceKeys] = {}
    specs: dict[str, object] = {}
    width = max(each.space for each in domains.values())
    for domain, each in domains.items():
        outputs = named(domain, each.columns)
        specs[domain] = {"output_dims": {name: column.width_in(width) for name, column in outputs.items()}}
        for name, column in {"position": each.position, **outputs}.items():
            file = None if found.cases_are_files else found.pattern_for(str(column.source["file"]))
            source = {**column.source, "file": file}
            fields[f"{domain}_{name}"] = {key: value for key, value in source.items() if value or value == 0}
    files = {str(source["file"]) for source in fields.values() if "file" in source}
    lacking = natural_order({case for file in files for case in found.lacking(file)})
    excluded = natural_order({*lacking, *found.unsolved})
    cases = natural_order(found.cases.keys() - excluded)
    guesses.append(
        "Each array of reals that vary is an output. Delete those that the model is not to predict."
    )
    if opposite := [key for key, source in fields.items() if "scale" in source]:
        guesses.append(
            f"{listed(opposite)} is scaled by -1: OpenFOAM's wall shear acts on the fluid, not the body."
        )
    for each in domains.values():
        if apart := [one.name for one in each.columns if one.source["file"] != each.position.source["file"]]:
            guesses.append(
                f"The rows of {listed(apart)} stand in the order of {each.label}. No file shows that, and "
                "FEniCS, for one, may number its values otherwise. Check it with `typedflow preview`."
            )
    if width == 2:
        guesses.append("The case is flat, so positions have two coordinates.")
    if lacking:
        guesses.append(f"Excluded, for want of a file that the others have: {listed(lacking)}.")
    if any(source.get("time") == 0 for source in fields.values()):
        guesses.append(
            "No case has a time after 0, so that is read. Unless it holds results, solve them first."
        )
    if found.unsolved:
        guesses.append(f"Excluded, as they have only their initial state: {listed(found.unsolved)}.")
    dataset = {
        "root": path_from(home, found.root),
        "files" if found.cases_are_files else "cases": found.patterns,
        "exclude": excluded,
        "splits": guess_splits(cases, guesses),
        "fields": fields,
    }
    dataset = {key: value for key, value in dataset.items() if value}
    data_specs = {"position_dim": width, "domains": specs}
    section = DatasetConfig.model_validate({**dataset, "root": found.root})
    layout = Layout.of_section(section, ModelDataSpecs.model_validate(data_specs), cases)
    section.check_fields(layout.fields, width)
    guesses.append("The counts of points, from the cases with the smallest files.")
    counts = {
        f"num_{name}_points": guess_count(layout, cases, name, (found.first, each.rows), guesses)
        for name, each in domains.items()
    }
    return {"data_specs": data_specs, **counts, "dataset": dataset}

"""The sections of a config for the domains that were chosen, with a note for each guess."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.drafting.choices import Choices
from typedflow.data.drafting.columns import Column, SourceKeys, by_key_name
from typedflow.data.drafting.contents import Candidate
from typedflow.data.drafting.counts import guess_count, have_equal_rows
from typedflow.data.drafting.held_out import guess_splits
from typedflow.data.drafting.survey import FolderSurvey
from typedflow.data.layout import Layout
from typedflow.data.names import natural_order
from typedflow.data.reader import CaseReader
from typedflow.data.stacked import cases_in, is_stacked
from typedflow.data.timelines import require_even, shown_time
from typedflow.schema.errors import DataError
from typedflow.schema.wording import counted, listed, quoted
from typedflow.specs.model import ModelDataSpecs
from typedflow.support.files import path_from

_NEAREST = 8


class DraftedConfig(NamedTuple):
    config: dict[str, object]
    summary: str
    case: str
    """The case that was looked at."""
    guesses: list[str]
    left: list[str]
    """Notes on what the files have, and the config does not read."""


def draft_config(
    found: FolderSurvey, domains: dict[str, Candidate], choices: Choices, home: Path
) -> DraftedConfig:
    """A config that will lie in the folder `home`."""
    notes, keys = _Notes(), _keys_of(found, domains)
    notes.guesses += _field_guesses(domains, keys)
    places = {"files" if found.cases_are_files else "cases": found.patterns}
    section = DatasetConfig.model_validate({"root": found.root, **places, "fields": keys.sources})
    cases = _usable_cases(found, section, keys.sources, notes)
    layout = Layout.of_section(section, ModelDataSpecs.model_validate(keys.specs), cases)
    section.check_fields(layout.fields, _space(domains))
    config: dict[str, object] = {"data_specs": keys.specs}
    if any(each.features for each in domains.values()):
        config["use_physics_features"] = True
    if _is_in_time(domains):
        config["time"], cases = _time(found, layout, cases, notes)
    first = f"{found.first}/0" if layout.stacked else found.first
    whole = _graph_or_grid(layout, cases, first, domains, choices, notes)
    drawn = {name: each for name, each in domains.items() if not (whole and name == whole.domain)}
    config |= {whole.kind: {"domain": whole.domain, **whole.settings}} if whole else {}
    notes.guesses += ["The counts of points, from the cases with the smallest files."] * bool(drawn)
    for name, each in drawn.items():
        config[f"num_{name}_points"] = guess_count(layout, cases, name, (first, each.rows), notes.guesses)
    dataset = {
        "root": path_from(home, found.root),
        **places,
        "exclude": natural_order(notes.excluded),
        "splits": guess_splits(cases, notes.guesses),
        "fields": keys.sources,
    }
    config["dataset"] = {key: value for key, value in dataset.items() if value}
    summary = _summary(len(cases if layout.stacked else found.cases), domains, whole)
    return DraftedConfig(config, summary, found.first, notes.guesses, notes.left)


@dataclass
class _Notes:
    guesses: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    excluded: set[str] = field(default_factory=set)

    def exclude(self, cases: list[str], reason: str) -> None:
        if cases:
            self.excluded.update(cases)
            self.guesses.append(f"Excluded, {reason}: {listed(cases)}.")


class _Keys(NamedTuple):
    specs: dict[str, object]
    sources: dict[str, SourceKeys]


class _Whole(NamedTuple):
    """A domain that keeps all its rows."""

    kind: Literal["graph", "grid"]
    domain: str
    settings: dict[str, object]


def _space(domains: dict[str, Candidate]) -> int:
    return max(each.space for each in domains.values())


def _is_in_time(domains: dict[str, Candidate]) -> bool:
    return any(column.varies for each in domains.values() for column in each.columns)


def _summary(cases: int, domains: dict[str, Candidate], whole: _Whole | None) -> str:
    names = (f"{name} (a {whole.kind})" if whole and name == whole.domain else name for name in domains)
    bare = "" if any(each.columns for each in domains.values()) else ", but no array that could be an output"
    return f"{counted(cases, 'case')}{' in time' * _is_in_time(domains)}, with {' and '.join(names)}{bare}"


def _keys_of(found: FolderSurvey, domains: dict[str, Candidate]) -> _Keys:
    space, specs = _space(domains), {}
    read, conditioning = dict[str, Column](), dict[str, Column]()

    def widths(columns: dict[str, Column]) -> dict[str, int]:
        return {name: column.width_in(space) for name, column in columns.items()}

    def source(column: Column) -> SourceKeys:
        file = None if found.cases_are_files else found.pattern_for(str(column.source["file"]))
        return column._replace(source={**column.source, "file": file}).keys

    for domain, each in domains.items():
        columns = by_key_name(domain, [*each.columns, *each.features])
        outputs = {name: one for name, one in columns.items() if one in each.columns}
        features = {f"{domain}_{name}": one for name, one in columns.items() if name not in outputs}
        conditioning |= by_key_name(domain, each.conditioning)
        read |= {f"{domain}_position": each.position} if each.position.source else {}
        read |= {f"{domain}_{name}": column for name, column in outputs.items()} | features | conditioning
        specs[domain] = {"output_dims": widths(outputs)}
        specs[domain] |= {"feature_dim": widths(features)} if features else {}
    of_cases = {"conditioning_dims": widths(conditioning)} if conditioning else {}
    sources = {key: source(column) for key, column in read.items()}
    return _Keys({"position_dim": space, **of_cases, "domains": specs}, sources)


def _field_guesses(domains: dict[str, Candidate], keys: _Keys) -> Iterator[str]:
    for name, each in domains.items():
        said = f"The domain {quoted(name)} is {each.label}, with {counted(each.rows, 'row')}."
        if len(each.times) > 1 and not _is_in_time(domains):
            said += f" Of its {len(each.times)} times, the last is read. `--time` reads all."
        yield said
        yield from each.guesses
    yield "Each other array of reals that vary is an output. Delete those that the model is not to predict."
    if opposite := [key for key, source in keys.sources.items() if "scale" in source]:
        yield f"{listed(opposite)} is scaled by -1: OpenFOAM's wall shear acts on the fluid, not the body."
    for each in domains.values():
        file = each.position.source.get("file")
        if apart := [one.name for one in each.columns if file not in (None, one.source["file"])]:
            yield (
                f"The rows of {listed(apart)} stand in the order of {each.label}. No file shows that, "
                "and FEniCS, for one, may number its values otherwise. Check it with `typedflow preview`."
            )
    if _space(domains) == 2:
        yield "The case is flat, so positions have two coordinates."
    if any(source.get("time") == 0 for source in keys.sources.values()):
        yield "No case has a time after 0, so that is read. Unless it holds results, solve them first."


def _usable_cases(
    found: FolderSurvey, section: DatasetConfig, sources: dict[str, SourceKeys], notes: _Notes
) -> list[str]:
    files = {str(source["file"]) for source in sources.values() if "file" in source}
    lacking = {case for file in files for case in found.lacking(file)}
    notes.exclude(natural_order(lacking), "for want of a file that the others have")
    notes.exclude(found.unsolved, "as they have only their initial state")
    holders = natural_order(found.cases.keys() - notes.excluded)
    if not is_stacked(section):
        return holders
    cases = {found.first: cases_in(section, found.first)}
    for holder in holders:
        with suppress(DataError):
            cases[holder] = cases.get(holder) or cases_in(section, holder)
    notes.exclude([each for each in holders if each not in cases], "as their arrays are not like the others'")
    return [case for holder in holders for case in cases.get(holder, [])]


def _time(
    found: FolderSurvey, layout: Layout, cases: list[str], notes: _Notes
) -> tuple[dict[str, object], list[str]]:
    """The section `time`, and the cases that have two or more time steps."""
    times, faults = {}, list[DataError]()
    for case in cases:
        try:
            times[case] = CaseReader(layout, case).times()
        except DataError as error:
            faults.append(error)
    if not (times := {case: each for case, each in times.items() if len(each) > 1}):
        raise faults[0] if faults else DataError(f"{found.folder}: has only one time step.")
    notes.exclude([case for case in cases if case not in times], "for want of two readable time steps")
    first, steps = next(iter(times.items()))
    notes.guesses.append(
        f"A case is a trajectory: {quoted(first)} has {len(steps):,} time steps, from "
        f"{shown_time(steps[0])} to {shown_time(steps[-1])}. One is given and the next predicted. "
        "`--no-time` drafts steady cases."
    )
    section: dict[str, object] = {"history": 1, "horizon": 1}
    try:
        require_even(times)
    except DataError as error:
        notes.guesses.append(f'"uneven_steps" is set, unless you mend this: {error}')
        section["uneven_steps"] = True
    return section, list(times)


def _graph_or_grid(
    layout: Layout,
    cases: list[str],
    first: str,
    domains: dict[str, Candidate],
    choices: Choices,
    notes: _Notes,
) -> _Whole | None:
    """What the main domain is, unless points are drawn from it. `first` is the case that was looked at."""
    name, main = list(domains.items())[-1]
    if choices.graph:
        has_cells = main.is_mesh and main.cell_dimension
        how = (
            "its mesh's edges" if has_cells else f"edges to each row's {_NEAREST} nearest, for want of cells"
        )
        notes.guesses.append(f"The graph is {quoted(name)}, with {how}.")
        return _Whole("graph", name, {"edges": "mesh" if has_cells else {"nearest": _NEAREST}})
    if choices.grid and not main.grid:
        raise DataError(f"{main.label} is no structured grid. Leave out --grid.")
    against = None
    if choices.grid is None and main.grid:
        if not main.fills(_space(domains)):
            against = "it is a surface in space"
        # Of stacked cases, a held-out file may have another resolution.
        elif not layout.stacked and not have_equal_rows(layout, cases, name, (first, main.rows)):
            against = "its size differs from case to case"
    if against:
        notes.guesses.append(
            f"{quoted(name)} is a grid, but gives points, as {against}. `--grid` keeps its shape."
        )
    if against or not main.grid or choices.grid is False:
        notes.left.append(f"For a graph network, `--graph` gives {quoted(name)} edges in place of a count.")
        return None
    notes.guesses.append(
        f"{quoted(name)} keeps its shape, a grid of {' by '.join(map(str, main.grid))}. `--no-grid` "
        "draws points from it, and `--graph` makes it a graph."
    )
    return _Whole("grid", name, {"layout": "channels_first"})

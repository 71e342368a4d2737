"""The sections of a config for the domains that were chosen, with a note for each guess."""

from contextlib import suppress
from pathlib import Path

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.drafting.choices import Choices
from typedflow.data.drafting.columns import Column, SourceKeys, named
from typedflow.data.drafting.contents import Candidate
from typedflow.data.drafting.counts import guess_count, have_equal_rows
from typedflow.data.drafting.held_out import guess_splits
from typedflow.data.drafting.survey import Survey
from typedflow.data.layout import Layout
from typedflow.data.names import natural_order
from typedflow.data.reader import CaseReader
from typedflow.data.series import require_even
from typedflow.data.stacked import cases_in, is_stacked
from typedflow.schema.errors import DataError
from typedflow.schema.wording import counted, listed, quoted
from typedflow.specs.model import ModelDataSpecs
from typedflow.support.files import path_from

_NEAREST = 8


class Draft:
    """A `config` that will lie in the folder `home`, its `guesses`, and what it has `left` of the files."""

    def __init__(
        self, found: Survey, domains: dict[str, Candidate], choices: Choices, home: Path, left: list[str]
    ) -> None:
        self.found, self.left, self.guesses = found, left, list[str]()
        self._domains, self._choices = domains, choices
        self._width = max(each.space for each in domains.values())
        self._in_time = any(column.varies for each in domains.values() for column in each.columns)
        self._fields: dict[str, SourceKeys] = {}
        self._excluded: set[str] = set()
        specs = self._data_specs()
        self._note_fields()
        dataset = {"files" if found.cases_are_files else "cases": found.patterns, "fields": self._fields}
        section = DatasetConfig.model_validate({**dataset, "root": found.root})
        self._cases = self._usable_cases(section)
        self._layout = Layout.of_section(section, ModelDataSpecs.model_validate(specs), self._cases)
        section.check_fields(self._layout.fields, self._width)
        self.config: dict[str, object] = {"data_specs": specs}
        if any(each.features for each in domains.values()):
            self.config["use_physics_features"] = True
        if self._in_time:
            self.config["time"] = self._time()
        self.config |= self._arrangement()
        fields = dataset.pop("fields")
        dataset |= {
            "exclude": natural_order(self._excluded),
            "splits": guess_splits(self._cases, self.guesses),
        }
        dataset = {"root": path_from(home, found.root), **dataset, "fields": fields}
        self.config["dataset"] = {key: value for key, value in dataset.items() if value}

    @property
    def summary(self) -> str:
        count = len(self._cases if self._layout.stacked else self.found.cases)
        kinds = {name: f" as a {kind}" for kind in ("grid", "graph") for name in self._domain_of(kind)}
        domains = " and ".join(name + kinds.get(name, "") for name in self._domains)
        has_outputs = any(each.columns for each in self._domains.values())
        bare = "" if has_outputs else ", but no array that could be an output"
        return f"{counted(count, 'case')}{' in time' * self._in_time}, with {domains}{bare}"

    def _domain_of(self, kind: str) -> list[str]:
        return [section["domain"]] if isinstance(section := self.config.get(kind), dict) else []

    def _data_specs(self) -> dict[str, object]:
        domains, conditioning = {}, dict[str, int]()
        for domain, each in self._domains.items():
            columns = named(domain, [*each.columns, *each.features])
            outputs = {name: one for name, one in columns.items() if one in each.columns}
            features = {f"{domain}_{name}": one for name, one in columns.items() if name not in outputs}
            self._add({f"{domain}_position": each.position} if each.position.source else {})
            self._add({f"{domain}_{name}": column for name, column in outputs.items()})
            domains[domain] = {"output_dims": self._widths(outputs)}
            domains[domain] |= {"feature_dim": self._add(features)} if features else {}
            conditioning |= self._add(named(domain, each.conditioning))
        of_cases = {"conditioning_dims": conditioning} if conditioning else {}
        return {"position_dim": self._width, **of_cases, "domains": domains}

    def _add(self, columns: dict[str, Column]) -> dict[str, int]:
        for key, column in columns.items():
            file = None if self.found.cases_are_files else self.found.pattern_for(str(column.source["file"]))
            self._fields[key] = column._replace(source={**column.source, "file": file}).keys
        return self._widths(columns)

    def _widths(self, columns: dict[str, Column]) -> dict[str, int]:
        return {name: column.width_in(self._width) for name, column in columns.items()}

    def _note_fields(self) -> None:
        note = self.guesses.append
        for name, each in self._domains.items():
            note(f"The domain {quoted(name)} is {each.label}, with {counted(each.rows, 'row')}.")
            if len(each.times) > 1 and not self._in_time:
                self.guesses[-1] += f" Of its {len(each.times)} times, the last is read. `--time` reads all."
            self.guesses += each.guesses
        note(
            "Each other array of reals that vary is an output. Delete those that the model is not to predict."
        )
        if opposite := [key for key, source in self._fields.items() if "scale" in source]:
            note(
                f"{listed(opposite)} is scaled by -1: OpenFOAM's wall shear acts on the fluid, not the body."
            )
        for each in self._domains.values():
            file = each.position.source.get("file")
            if apart := [one.name for one in each.columns if file not in (None, one.source["file"])]:
                note(
                    f"The rows of {listed(apart)} stand in the order of {each.label}. No file shows that, "
                    "and FEniCS, for one, may number its values otherwise. Check it with `typedflow preview`."
                )
        if self._width == 2:
            note("The case is flat, so positions have two coordinates.")
        if any(source.get("time") == 0 for source in self._fields.values()):
            note("No case has a time after 0, so that is read. Unless it holds results, solve them first.")

    def _usable_cases(self, section: DatasetConfig) -> list[str]:
        found = self.found
        files = {str(source["file"]) for source in self._fields.values() if "file" in source}
        lacking = {case for file in files for case in found.lacking(file)}
        self._exclude(natural_order(lacking), "for want of a file that the others have")
        self._exclude(found.unsolved, "as they have only their initial state")
        holders = natural_order(found.cases.keys() - self._excluded)
        if not is_stacked(section):
            return holders
        cases = {found.first: cases_in(section, found.first)}
        for holder in holders:
            with suppress(DataError):
                cases[holder] = cases.get(holder) or cases_in(section, holder)
        self._exclude(
            [each for each in holders if each not in cases], "as their arrays are not like the others'"
        )
        return [case for holder in holders for case in cases.get(holder, [])]

    def _exclude(self, cases: list[str], reason: str) -> None:
        if cases:
            self._excluded.update(cases)
            self.guesses.append(f"Excluded, {reason}: {listed(cases)}.")

    def _time(self) -> dict[str, object]:
        times, faults = {}, list[DataError]()
        for case in self._cases:
            try:
                times[case] = CaseReader(self._layout, case).times()
            except DataError as error:
                faults.append(error)
        if not (times := {case: each for case, each in times.items() if len(each) > 1}):
            raise faults[0] if faults else DataError(f"{self.found.folder}: has only one step.")
        self._exclude([case for case in self._cases if case not in times], "for want of two readable steps")
        self._cases, steps = list(times), next(iter(times.values()))
        self.guesses.append(
            f"A case is a trajectory: {quoted(self._cases[0])} has {len(steps):,} steps, from "
            f"{steps[0]:.8g} to {steps[-1]:.8g}. One is given and the next predicted. `--no-time` drafts "
            "steady cases."
        )
        try:
            require_even(times)
        except DataError as error:
            self.guesses.append(f'"uneven_steps" is set, unless you mend this: {error}')
            return {"history": 1, "horizon": 1, "uneven_steps": True}
        return {"history": 1, "horizon": 1}

    def _arrangement(self) -> dict[str, object]:
        """`grid` or `graph` for the main domain, and counts for the rest."""
        name, main = list(self._domains.items())[-1]
        sections: dict[str, object] = {}
        if self._choices.graph:
            has_cells = main.is_mesh and main.cell_dimension
            sections["graph"] = {"domain": name, "edges": "mesh" if has_cells else {"nearest": _NEAREST}}
            how = (
                "its mesh's edges"
                if has_cells
                else f"edges to each row's {_NEAREST} nearest, for want of cells"
            )
            self.guesses.append(f"The graph is {quoted(name)}, with {how}.")
        elif self._is_grid(name, main):
            sections["grid"] = {"domain": name, "layout": "channels_first"}
            self.guesses.append(
                f"{quoted(name)} keeps its shape, a grid of {' by '.join(map(str, main.grid))}. `--no-grid` "
                "draws points from it, and `--graph` makes it a graph."
            )
        else:
            self.left.append(
                f"For a graph network, `--graph` gives {quoted(name)} edges in place of a count."
            )
        drawn = [each for each in self._domains if not (sections and each == name)]
        self.guesses += ["The counts of points, from the cases with the smallest files."] * bool(drawn)
        return sections | {
            f"num_{each}_points": guess_count(
                self._layout, self._cases, each, self._known(each), self.guesses
            )
            for each in drawn
        }

    def _is_grid(self, name: str, domain: Candidate) -> bool:
        if self._choices.grid and not domain.grid:
            raise DataError(f"{domain.label} is no structured grid. Leave out --grid.")
        if self._choices.grid is not None or not domain.grid:
            return bool(self._choices.grid)
        # Of stacked cases, a held-out file may have another resolution.
        if not domain.fills(self._width):
            reason = "it is a surface in space"
        elif self._layout.stacked or have_equal_rows(self._layout, self._cases, name, self._known(name)):
            return True
        else:
            reason = "its size differs from case to case"
        self.guesses.append(
            f"{quoted(name)} is a grid, but gives points, as {reason}. `--grid` keeps its shape."
        )
        return False

    def _known(self, domain: str) -> tuple[str, int]:
        """The case that was looked at, and its rows."""
        first = self.found.first
        return f"{first}/0" if self._layout.stacked else first, self._domains[domain].rows

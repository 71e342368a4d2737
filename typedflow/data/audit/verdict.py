"""From the sketches of all cases to each case's telling findings."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import get_args

import numpy as np

from typedflow.data.audit import magnitudes, shapes, structure, trajectories, values
from typedflow.data.audit.circumstances import Circumstances
from typedflow.data.audit.cohort import Cohort
from typedflow.data.audit.duplicates import borrowed, originals, rare_copies
from typedflow.data.audit.findings import Finding, FindingKind
from typedflow.data.audit.outliers import Gap, apart, few, logarithm
from typedflow.data.audit.ranges import out_of_range
from typedflow.data.audit.visit import CaseSketch
from typedflow.data.causes import number
from typedflow.data.config.protocol import DataConfig, required_keys
from typedflow.data.config.structure import TimeConfig
from typedflow.data.copies import may_overlap
from typedflow.data.splits import Splits, held_out_cases
from typedflow.data.statistics.scales import odd_scales
from typedflow.schema.wording import quoted
from typedflow.specs.fields import shape_key

Check = Callable[[Cohort, Circumstances], Iterable[Finding]]

_SHAPES, _FIELDS = ("position",), ("output", "feature")
# A case that one check finds is hidden from the later ones, which would see the same cause again.
_CHECKS: list[tuple[Check, tuple[str, ...]]] = [
    (values.constants, _FIELDS),
    (values.blow_ups, (*_SHAPES, *_FIELDS)),
    (shapes.sizes, _SHAPES),
    (shapes.axes, _SHAPES),
    (shapes.openings, _SHAPES),
    (shapes.swapped_extents, _SHAPES),
    (shapes.tilts, _SHAPES),
    (shapes.shifts, _SHAPES),
    (shapes.holes, _SHAPES),
    (shapes.gaps, _SHAPES),
    (shapes.cuts, _SHAPES),
    (values.fillings, _FIELDS),
    (magnitudes.setting_scales, ("conditioning",)),
    (magnitudes.field_scales, _FIELDS),
    (magnitudes.output_scales, ("global_output",)),
    (magnitudes.output_signs, ("global_output",)),
    (values.signs, _FIELDS),
    (values.levels, _FIELDS),
    (values.mismatches, _FIELDS),
    (shapes.axes_by_fields, _SHAPES),
    (values.signs_by_place, _FIELDS),
    (values.misplacements, ("output",)),
]
_OF_SCALE = (
    shapes.sizes,
    shapes.shifts,
    magnitudes.setting_scales,
    magnitudes.field_scales,
    magnitudes.output_scales,
    values.levels,
)
# All that these need of a case is the values, wherever its points are.
_WITHOUT_GEOMETRY = (values.constants, values.blow_ups, magnitudes.field_scales, values.levels)
# One step of a trajectory shows its scale, but where its values are high depends on the moment.
_OF_ONE_STEP = (
    values.constants,
    shapes.sizes,
    magnitudes.field_scales,
    values.signs,
    values.levels,
    values.mismatches,
)
# A grid or a line has no part that could be missing, and no front.
_OF_BODIES = (shapes.openings, shapes.holes, shapes.gaps, shapes.cuts, shapes.axes_by_fields)
# On a grid these depend on its resolution, and its fields are often random draws, of which few show little.
_OF_TEXTURE = (values.blow_ups, values.fillings, values.mismatches)
_FEWEST_FOR_TEXTURE = 8
_MOST_FINDINGS = 2
# Steady runs stop when they have converged, each at its own time.
_EARLY = Gap(math.log(2), per_range=0.7, doubt=4, family=math.log(10))


class Judgement:
    def __init__(
        self, config: DataConfig, splits: Splits, visits: Mapping[str, CaseSketch], derived: Collection[str]
    ) -> None:
        """The `derived` keys follow from the positions, and are not judged by themselves."""
        self._derived = derived
        self._config, self.visits, self._fields = config, visits, config.case_fields()
        self._splits = splits
        self._training = set(splits["train"])
        self._split_of = held_out_cases(splits)
        self._found: dict[str, list[Finding]] = {}
        self._stamps = {case: each.stamps for case, each in visits.items()}
        self.cohorts = {
            key: Cohort.of(key, field, sketches)
            for key, field in self._fields.items()
            if (
                sketches := {
                    case: each.sketches[key] for case, each in visits.items() if key in each.sketches
                }
            )
        }
        self.courses = {case: each.course for case, each in visits.items() if each.course and not each.faults}
        self._grids = structure.grid_domains(config)
        self._varying = dict.fromkeys(key for each in self.courses.values() for key in each.traces)
        self.originals: dict[str, str] = {}
        """For each duplicate, the case that stays."""
        self.original_steps: dict[str, int] = {}
        """For a trajectory that overlaps its original, the step of that one at which it begins to."""

    def findings(self) -> list[Finding]:
        """In the order of the cases."""
        for each in self.visits.values():
            self._add(each.faults)
        self._add(self._ended_early())
        self._add(self._duplicates())
        self._add(self._of_structure())
        if time := self._config.time:
            self._judge_trajectories(time)
        for check, roles in _CHECKS:
            around = Circumstances({key: self._unsuspected(key, check) for key in self.cohorts})
            for key in self._keys(roles):
                for cohort in self._compared(check, key) if self._applies(check, key) else ():
                    self._add(check(cohort, around))
        for key in self._keys(("output",)):
            positions = self._config.data_specs.position_key(self._fields[key].domain or "")
            self._add(borrowed(self._unsuspected(key), positions, self._stamps))
        self._add(self._absent_keys())
        self._add(self._refused_by_stats())
        for key in (each for each in self._keys(("conditioning", "position")) if each not in self._varying):
            sound = self.cohorts[key].only(~self.cohorts[key].among(self._found))
            self._add(out_of_range(sound, self._training, self._split_of))
        order = get_args(FindingKind)
        return [
            finding
            for case in self.visits
            for finding in sorted(self._found.get(case, ()), key=lambda each: order.index(each.kind))[
                :_MOST_FINDINGS
            ]
        ]

    def _applies(self, check: Check, key: str) -> bool:
        if key in self._derived or (check in _OF_SCALE and key in self._config.uneven_scales):
            return False
        field = self._fields[key]
        if key in self._varying:
            return check in _OF_ONE_STEP and field.role in ("position", "output")
        is_plain = field.domain in self._grids or self._config.data_specs.position_dim == 1
        # One step does not show where a body's values are high.
        return not (check in _OF_BODIES and is_plain) and not (
            check is shapes.axes_by_fields and self.courses
        )

    def _compared(self, check: Check, key: str) -> list[Cohort]:
        cohort = self._unsuspected(key, check)
        if check not in _OF_TEXTURE or cohort.field.domain not in self._grids:
            return [cohort] if cohort else []
        alike = (cohort.only(cohort.rows == rows) for rows in np.unique(cohort.rows))
        return [each for each in alike if len(each) >= _FEWEST_FOR_TEXTURE]

    def _of_structure(self) -> Iterator[Finding]:
        if grid := self._config.grid:
            grids = {case: each.shape for case, each in self.visits.items() if each.shape}
            yield from structure.other_shapes(shape_key(grid.domain), grids, self._split_of)
        graphs = {case: each.isolated for case, each in self.visits.items() if each.isolated}
        yield from structure.without_edges(self._config, graphs)

    def _judge_trajectories(self, time: TimeConfig) -> None:
        courses = {case: each for case, each in self.courses.items() if case not in self.originals}
        self._add(trajectories.times(courses, time, self._training))
        for finding, overlap in trajectories.shared_steps(
            courses, time, self._splits, may_overlap(self._config)
        ):
            self._add([finding])
            self.originals.setdefault(finding.case, overlap.other)
            self.original_steps.setdefault(finding.case, overlap.other_steps[0])
        outputs = [key for key in self._varying if self._fields[key].is_target]
        for key in outputs:
            self._add(trajectories.blow_ups(courses, key, key in self._config.uneven_scales))
        self._add(trajectories.stalls(courses, outputs))

    def _keys(self, roles: tuple[str, ...]) -> list[str]:
        return [key for key in self.cohorts if self._fields[key].role in roles]

    def _add(self, findings: Iterable[Finding]) -> None:
        for finding in list(findings):
            known = self._found.setdefault(finding.case, [])
            if all(each.key != finding.key for each in known):
                known.append(finding)

    def _unsuspected(self, key: str, check: Check | None = None) -> Cohort:
        """The cases in which no finding so far would show in `key` too."""
        cohort, field = self.cohorts[key], self._fields[key]

        def shows(finding: Finding) -> bool:
            if (
                finding.key in (None, key)
                or finding.kind in ("ended-early", "shape")
                or finding.step is not None
            ):
                return True
            role = self._fields[finding.key or ""].role
            if role == "position":
                return not (
                    field.role == "conditioning" or (field.role == "output" and check in _WITHOUT_GEOMETRY)
                )
            return role == "conditioning" or (finding.kind == "constant" and field.role == "global_output")

        hidden = [case for case, found in self._found.items() if any(map(shows, found))]
        return cohort.only(~cohort.among(hidden)) if hidden else cohort

    def _ended_early(self) -> Iterator[Finding]:
        ends = {case: min(each.times.values()) for case, each in self.visits.items() if each.times}
        if not ends:
            return
        times = np.array(list(ends.values()))
        usual = float(np.quantile(times, 0.5, method="higher"))
        is_set = np.isclose(times, usual, rtol=0.01).mean() > 0.6
        is_early = times < 0.9 * usual if is_set else apart(logarithm(times), None, _EARLY)
        for case in np.array(list(ends), object)[is_early]:
            key = min(self.visits[case].times, key=self.visits[case].times.__getitem__)
            fact = f"Its last time is {number(ends[case])}, and the usual one {number(usual)}."
            yield Finding(case, key, "ended-early", f"{fact} Did the run crash, or is it still going?")

    def _duplicates(self) -> Iterator[Finding]:
        """A training case stays in place of a held-out one, since a model may have been trained on it."""
        needed = required_keys(self._config)
        keys = [key for key in needed if key in self.cohorts]
        labels = [key for key in needed if self._fields[key].dtype == "int64"]
        inputs = [key for key in keys if not self._fields[key].is_target]
        cases = sorted(
            (case for case, each in self.visits.items() if each.sketches and case not in self._found),
            key=lambda case: (case not in self._training, case not in self._split_of),
        )

        def among(chosen: list[str]) -> dict[str, str]:
            having = [case for case in cases if self.visits[case].sketches.keys() >= set(chosen)]
            cohorts = [self.cohorts[key] for key in chosen]
            return originals(cohorts, self._stamps, having) if chosen else {}

        self.originals = {
            case: other
            for case, other in among(keys).items()
            if self.visits[case].is_like(self.visits[other])
            if all(self._stamps[case].get(key) == self._stamps[other].get(key) for key in labels)
        }
        if unsolved := {case for case in cases if not self.visits[case].sketches.keys() >= set(keys)}:
            alike = among(inputs)
            # Where cases with other results share their inputs, equal inputs are no sign.
            if alike.keys() <= unsolved | self.originals.keys() and len(cases) - len(alike) > 1:
                self.originals |= {case: alike[case] for case in unsolved & alike.keys()}
        reruns = self._reruns(inputs, [case for case in cases if case not in self.originals])
        self.originals |= reruns
        relabelled = self._relabelled(keys, [case for case in cases if case not in self.originals])
        self.originals |= relabelled
        for case, original in self.originals.items():
            own, other = (
                "train" if each in self._training else self._split_of.get(each) for each in (case, original)
            )
            if may_overlap(self._config) and "train" != other != own:
                continue
            if case in reruns:
                fact = f"It has exactly the inputs of {quoted(original)}, with other results."
            elif case in relabelled:
                fact = f"It has exactly the fields of {quoted(original)}, whose other values differ."
            elif self._stamps[case].items() <= self._stamps[original].items():
                fact = f"It equals {quoted(original)}."
            else:
                fact = f"It equals {quoted(original)}, but for rounding or the order of rows."
            if own and other and own != other:
                fact += f" That is in {quoted(other)}, and this in {quoted(own)}."
            yield Finding(case, None, "duplicate", fact)

    def _reruns(self, inputs: list[str], cases: list[str]) -> dict[str, str]:
        """Held-out cases with a training case's inputs. A trajectory has its history for an input too."""
        alike = rare_copies(inputs, self._stamps, [] if self.courses else cases).items()
        return {case: first for case, first in alike if case in self._split_of and first in self._training}

    def _relabelled(self, keys: list[str], cases: list[str]) -> dict[str, str]:
        """A mesh that was copied, beside its own row of a table."""
        fields = [key for key in keys if self._fields[key].domain]
        if not any(self._fields[key].is_target for key in fields):
            return {}
        return rare_copies(
            fields, self._stamps, [each for each in cases if self._stamps[each].keys() >= set(fields)]
        )

    def _absent_keys(self) -> Iterator[Finding]:
        """Optional keys that nearly all cases have."""
        read = [case for case, each in self.visits.items() if each.sketches and case not in self._found]
        counts = Counter(key for case in read for key in self.visits[case].sketches)
        for case in read:
            lacking = [
                key
                for key in counts
                if key not in self.visits[case].sketches
                and len(read) - counts[key] <= min(few(len(read)), len(read) // 5)
                and not (self._fields[key].is_target and case in self._split_of)
            ]
            for key in lacking[:1]:
                yield Finding(case, key, "missing", f"The case lacks it, and {counts[key]} others have it.")

    def _refused_by_stats(self) -> Iterator[Finding]:
        """These need no majority. But `stats` also refuses operating points that are merely far apart."""
        sound = {
            case: {(key, False): sketch.moments for key, sketch in each.sketches.items()}
            for case, each in self.visits.items()
            if case in self._training and case not in self._found
        }
        # Of two halves, each is odd to the other.
        first = {each[0]: each[1:] for each in reversed(list(odd_scales(self._config, sound)))}
        for key, (cases, fault) in first.items():
            cohort = self.cohorts[key].only(self.cohorts[key].among(sound))
            odd = cohort.among(cases)
            if cohort.field.role != "position":
                odd &= magnitudes.are_beyond_sweeps(cohort, odd, Circumstances(self.cohorts))
            for row in np.flatnonzero(odd):
                yield cohort.finding(row, "scale", f"It {fault}. Is it in another unit?")

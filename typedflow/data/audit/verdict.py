"""From the sketches of all cases to each case's telling findings."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import get_args

import numpy as np

from typedflow.data.audit import magnitudes, shapes, structure, trajectories, values
from typedflow.data.audit.circumstances import Circumstances
from typedflow.data.audit.cohort import Cohort
from typedflow.data.audit.duplicates import find_borrowed_values, find_originals, find_rare_copies
from typedflow.data.audit.findings import CaseFinding, FindingKind
from typedflow.data.audit.outliers import Gap, few, logarithm, stand_apart
from typedflow.data.audit.ranges import find_out_of_range
from typedflow.data.audit.visit import CaseSketch
from typedflow.data.causes import shown_number
from typedflow.data.config.protocol import DataConfig, required_keys
from typedflow.data.config.structure import TimeConfig
from typedflow.data.copies import may_overlap
from typedflow.data.splits import Splits, held_out_cases
from typedflow.data.statistics.scales import odd_scales
from typedflow.schema.wording import quoted
from typedflow.specs.fields import shape_key

Check = Callable[[Cohort, Circumstances], Iterable[CaseFinding]]

_SHAPES, _FIELDS = ("position",), ("output", "feature")
# A case that one check finds is hidden from the later ones, which would see the same cause again.
_CHECKS: list[tuple[Check, tuple[str, ...]]] = [
    (values.find_constants, _FIELDS),
    (values.find_blow_ups, (*_SHAPES, *_FIELDS)),
    (shapes.find_odd_sizes, _SHAPES),
    (shapes.find_swapped_axes, _SHAPES),
    (shapes.find_openings, _SHAPES),
    (shapes.find_swapped_extents, _SHAPES),
    (shapes.find_tilts, _SHAPES),
    (shapes.find_shifts, _SHAPES),
    (shapes.find_holes, _SHAPES),
    (shapes.find_gaps, _SHAPES),
    (shapes.find_cuts, _SHAPES),
    (values.find_filled_parts, _FIELDS),
    (magnitudes.find_conditioning_scales, ("conditioning",)),
    (magnitudes.find_field_scales, _FIELDS),
    (magnitudes.find_output_scales, ("global_output",)),
    (magnitudes.find_output_signs, ("global_output",)),
    (values.find_flipped_signs, _FIELDS),
    (values.find_offsets, _FIELDS),
    (values.find_rough_values, _FIELDS),
    (shapes.find_turns_by_fields, _SHAPES),
    (values.find_flipped_slopes, _FIELDS),
    (values.find_misplaced_values, ("output",)),
]
_OF_SCALE = (
    shapes.find_odd_sizes,
    shapes.find_shifts,
    magnitudes.find_conditioning_scales,
    magnitudes.find_field_scales,
    magnitudes.find_output_scales,
    values.find_offsets,
)
# All that these need of a case is the values, wherever its points are.
_WITHOUT_GEOMETRY = (
    values.find_constants,
    values.find_blow_ups,
    magnitudes.find_field_scales,
    values.find_offsets,
)
# One time step of a trajectory shows its scale, but where its values are high depends on the moment.
_OF_ONE_TIME_STEP = (
    values.find_constants,
    shapes.find_odd_sizes,
    magnitudes.find_field_scales,
    values.find_flipped_signs,
    values.find_offsets,
    values.find_rough_values,
)
# A grid or a line has no part that could be missing, and no front.
_OF_BODIES = (
    shapes.find_openings,
    shapes.find_holes,
    shapes.find_gaps,
    shapes.find_cuts,
    shapes.find_turns_by_fields,
)
# On a grid these depend on its resolution, and its fields are often random draws, of which few show little.
_OF_TEXTURE = (values.find_blow_ups, values.find_filled_parts, values.find_rough_values)
_FEWEST_FOR_TEXTURE = 8
_MOST_PER_CASE = 2
# Steady runs stop when they have converged, each at its own time.
_EARLY = Gap(math.log(2), per_range=0.7, doubt=4, family=math.log(10))


class Judgement:
    """Runs every check on the sketches of all cases."""

    def __init__(
        self, config: DataConfig, splits: Splits, visits: Mapping[str, CaseSketch], derived: Collection[str]
    ) -> None:
        """The `derived` keys follow from the positions, and are not judged by themselves."""
        self._derived = derived
        self._config, self.visits, self._fields = config, visits, config.case_fields()
        self._splits = splits
        self._training = set(splits["train"])
        self._split_of = held_out_cases(splits)
        self._found: dict[str, list[CaseFinding]] = {}
        self._stamps = {case: each.stamps for case, each in visits.items()}
        self.cohorts: dict[str, Cohort] = {}
        for key, field in self._fields.items():
            sketches = {case: each.sketches[key] for case, each in visits.items() if key in each.sketches}
            if sketches:
                self.cohorts[key] = Cohort.of(key, field, sketches)
        self.courses = {case: each.course for case, each in visits.items() if each.course and not each.faults}
        self._grids = structure.grid_domains(config)
        self._varying = dict.fromkeys(key for each in self.courses.values() for key in each.traces)
        self.originals: dict[str, str] = {}
        """For each duplicate, the case that stays."""
        self.original_steps: dict[str, int] = {}
        """For a trajectory that overlaps its original, the original's time step at which that begins."""

    def findings(self) -> list[CaseFinding]:
        """The findings, in the order of the cases."""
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
            self._add(find_borrowed_values(self._unsuspected(key), positions, self._stamps))
        self._add(self._absent_keys())
        self._add(self._refused_by_stats())
        for key in (each for each in self._keys(("conditioning", "position")) if each not in self._varying):
            sound = self.cohorts[key].only(~self.cohorts[key].among(self._found))
            self._add(find_out_of_range(sound, self._training, self._split_of))
        return [finding for case in self.visits for finding in self._most_telling(case)]

    def _most_telling(self, case: str) -> list[CaseFinding]:
        order = get_args(FindingKind)
        return sorted(self._found.get(case, ()), key=lambda each: order.index(each.kind))[:_MOST_PER_CASE]

    def _applies(self, check: Check, key: str) -> bool:
        if key in self._derived or (check in _OF_SCALE and key in self._config.uneven_scales):
            return False
        field = self._fields[key]
        if key in self._varying:
            return check in _OF_ONE_TIME_STEP and field.role in ("position", "output")
        is_plain = field.domain in self._grids or self._config.data_specs.position_dim == 1
        # One time step does not show where a body's values are high.
        return not (check in _OF_BODIES and is_plain) and not (
            check is shapes.find_turns_by_fields and self.courses
        )

    def _compared(self, check: Check, key: str) -> list[Cohort]:
        cohort = self._unsuspected(key, check)
        if check not in _OF_TEXTURE or cohort.field.domain not in self._grids:
            return [cohort] if cohort else []
        alike = (cohort.only(cohort.rows == rows) for rows in np.unique(cohort.rows))
        return [each for each in alike if len(each) >= _FEWEST_FOR_TEXTURE]

    def _of_structure(self) -> Iterator[CaseFinding]:
        if grid := self._config.grid:
            grids = {case: each.shape for case, each in self.visits.items() if each.shape}
            yield from structure.find_other_grids(shape_key(grid.domain), grids, self._split_of)
        graphs = {case: each.isolated for case, each in self.visits.items() if each.isolated}
        yield from structure.find_isolated(self._config, graphs)

    def _judge_trajectories(self, time: TimeConfig) -> None:
        courses = {case: each for case, each in self.courses.items() if case not in self.originals}
        self._add(trajectories.find_time_faults(courses, time, self._training))
        for finding, overlap in trajectories.find_overlaps(
            courses, time, self._splits, may_overlap(self._config)
        ):
            self._add([finding])
            self.originals.setdefault(finding.case, overlap.other)
            self.original_steps.setdefault(finding.case, overlap.other_steps[0])
        outputs = [key for key in self._varying if self._fields[key].is_target]
        for key in outputs:
            self._add(trajectories.find_diverging_runs(courses, key, key in self._config.uneven_scales))
        self._add(trajectories.find_stalls(courses, outputs))

    def _keys(self, roles: tuple[str, ...]) -> list[str]:
        return [key for key in self.cohorts if self._fields[key].role in roles]

    def _add(self, findings: Iterable[CaseFinding]) -> None:
        for finding in list(findings):
            known = self._found.setdefault(finding.case, [])
            if all(each.key != finding.key for each in known):
                known.append(finding)

    def _unsuspected(self, key: str, check: Check | None = None) -> Cohort:
        """The cases in which no finding so far would show in `key` too."""
        cohort, field = self.cohorts[key], self._fields[key]

        def shows(finding: CaseFinding) -> bool:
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

    def _ended_early(self) -> Iterator[CaseFinding]:
        ends = {case: min(each.times.values()) for case, each in self.visits.items() if each.times}
        if not ends:
            return
        times = np.array(list(ends.values()))
        usual = float(np.quantile(times, 0.5, method="higher"))
        is_set = np.isclose(times, usual, rtol=0.01).mean() > 0.6
        is_early = times < 0.9 * usual if is_set else stand_apart(logarithm(times), None, _EARLY)
        for case in np.array(list(ends), object)[is_early]:
            key = min(self.visits[case].times, key=self.visits[case].times.__getitem__)
            fact = f"Its last time is {shown_number(ends[case])}, and the usual one {shown_number(usual)}."
            yield CaseFinding(case, key, "ended-early", f"{fact} Did the run crash, or is it still going?")

    def _duplicates(self) -> Iterator[CaseFinding]:
        """Of two copies the held-out one is blamed, since a model may have been trained on the other."""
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
            return find_originals(cohorts, self._stamps, having) if chosen else {}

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
            yield CaseFinding(case, None, "duplicate", fact)

    def _reruns(self, inputs: list[str], cases: list[str]) -> dict[str, str]:
        """Held-out cases with a training case's inputs. A trajectory has its history for an input too."""
        alike = find_rare_copies(inputs, self._stamps, [] if self.courses else cases).items()
        return {case: first for case, first in alike if case in self._split_of and first in self._training}

    def _relabelled(self, keys: list[str], cases: list[str]) -> dict[str, str]:
        """A mesh that was copied, beside its own row of a table."""
        fields = [key for key in keys if self._fields[key].domain]
        if not any(self._fields[key].is_target for key in fields):
            return {}
        return find_rare_copies(
            fields, self._stamps, [each for each in cases if self._stamps[each].keys() >= set(fields)]
        )

    def _absent_keys(self) -> Iterator[CaseFinding]:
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
                yield CaseFinding(
                    case, key, "missing", f"The case lacks it, and {counts[key]} others have it."
                )

    def _refused_by_stats(self) -> Iterator[CaseFinding]:
        """Scales that `stats` would refuse, which need no majority; but not mere far operating points."""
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

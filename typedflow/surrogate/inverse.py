"""Undoing a planned pipeline on a batch. A config's steps know single cases, so the batch is split."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from typedflow.core.chain import is_row_wise
from typedflow.core.records import AnyRecord
from typedflow.core.stage import Stage
from typedflow.core.tape import TapeEntry, rewind, tape_of
from typedflow.schema.edges import Edge
from typedflow.schema.errors import CheckError
from typedflow.schema.nodes import Array, Record
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted
from typedflow.surrogate.draws import PickRows
from typedflow.surrogate.graph.joining import with_physical_edge_features
from typedflow.surrogate.histories import SplitWindows, WindowParts
from typedflow.surrogate.inverse_checks import faults_on_some_rows, faults_when_turned
from typedflow.surrogate.missing import Missing, bare, call_on_missing
from typedflow.surrogate.plan import BatchPlan
from typedflow.surrogate.point_sets import PointSet, batch_idx_key
from typedflow.surrogate.undeclared import ObservedChanges, leaves_changes_open

_GIVE_IT = "Give it beside the outputs, as the batch has it."


class _Tapes(NamedTuple):
    """A pipeline's tape, in the parts that are undone in different ways."""

    steps: list[TapeEntry]
    """The stages that know a case by the sample's own keys: all up to the draws, or to the last step."""
    late: list[TapeEntry]
    """The stages after those, which are undone on the whole batch."""
    turns: list[TapeEntry]
    """The augmentations among the steps that move the case."""
    passing: set[str]
    """The reasons of values that are `Missing` only while other keys are undone, and are then given back."""


class Inverse:
    """One call of `inverse`. `observed` gives what the stages without a contract or an inverse change."""

    def __init__(
        self, plan: BatchPlan, pipeline: Stage[Any, Any], edge: Edge, observed: Callable[[], ObservedChanges]
    ) -> None:
        self._plan, self._pipeline, self._edge, self._observed = plan, pipeline, edge, observed
        self._domains = plan.steps.keys.domains
        self._windows = WindowParts()

    def of(self, record: AnyRecord) -> dict[str, Any]:
        """`record` in physical units. Beside outputs, other keys that cannot be undone are left out."""
        steps, late, turns, passing = self._tapes(record)
        values = rewind(late, self._under_last_names(record, late), _lose)
        own_names = {new: key for each in self._first_sets for key, new in each.key_map.items()}
        values = {
            key if own_names.get(key, key) in values else own_names[key]: each for key, each in values.items()
        }
        values = self._windows.cut(self._undo_steps(steps, turns, values))
        if graph := self._plan.graph:
            values = with_physical_edge_features(values, graph.domain)
        lost = {key: each for key, each in values.items() if isinstance(each, Missing) and each.reason}
        for key in [
            key for key, each in lost.items() if each.reason in passing and not bare(each).isnan().any()
        ]:
            values[key] = bare(lost.pop(key))
        for key in [key for key in self._plan.outputs if key in values] or values:
            if key in lost:
                raise CheckError(lost[key].reason)
        values = {key: each for key, each in values.items() if key not in lost}
        if shaping := self._plan.shaping:
            on_grid = [key for key, domain in self._domains.items() if domain == shaping.grid.domain]
            return shaping.shaped_again(values, {*on_grid, *shaping.items})
        return values

    def _tapes(self, keys: Collection[str]) -> _Tapes:
        steps = self._plan.placement.steps_by_stage()
        entries = list(tape_of(self._pipeline, self._edge, {*keys, *self._domains}))
        draws = next((at for at, each in enumerate(entries) if isinstance(each.stage, PickRows)), 0)
        last = max([draws - 1, *(at for at, each in enumerate(entries) if id(each.stage) in steps)])
        tapes = _Tapes([], [], [], set())
        for at, entry in enumerate(entries):
            tape, step = tapes.steps if at <= last else tapes.late, steps.get(id(entry.stage))
            if isinstance(entry.stage, SplitWindows):
                tape.append(entry._replace(undo=partial(self._windows.joined, entry.stage)))
            elif entry.undo:
                tape.append(entry._replace(undo=partial(call_on_missing, entry.undo)))
            elif entry.is_augmentation or (step and step.is_augmentation):
                tape.append(self._augmenting(entry, tapes, tape))
            else:
                tape.append(
                    entry._replace(changes=self._changed_by(entry))
                    if leaves_changes_open(entry.use)
                    else entry
                )
        return tapes

    def _augmenting(self, entry: TapeEntry, tapes: _Tapes, tape: list[TapeEntry]) -> TapeEntry:
        """The entry for an augmentation, whose change stays, but is hidden from earlier steps' inverses."""
        changed = entry.use.gives
        if leaves_changes_open(entry.use):
            changed = self._observed().changes.get(entry.path, changed)
        positions = {
            key for each in self._plan.sets for key in (each.position_key, f"{each.domain}_position")
        }
        turns = not positions.isdisjoint(changed)
        if turns and tape is tapes.steps:
            tapes.turns.append(entry)
            return entry._replace(changes=())
        outputs = self._plan.output_keys
        # After the steps, a turn is of other keys than theirs, so their inverses cannot be tested against it.
        spoils = turns and any(each.undo and not _is_frame_free(each) for each in tapes.steps)
        hidden = [key for key in changed if spoils or key not in outputs]
        tapes.passing.update(_hiding(entry, key) for key in hidden if key not in outputs)
        return entry._replace(
            use=KeyUse(changes=tuple(hidden)), undo=partial(_hide, entry, hidden), is_augmentation=True
        )

    def _changed_by(self, entry: TapeEntry) -> tuple[str, ...]:
        if entry.path not in self._observed().changes:
            raise CheckError(
                f"{entry.path} does not declare which keys it changes, and could not be tried on a made-up "
                "case. Write it as a Patch, or give it a method `inverse(record)`, if only `return record`."
            ) from self._observed().error
        return self._observed().changes[entry.path]

    def _under_last_names(self, record: AnyRecord, tape: Sequence[TapeEntry]) -> AnyRecord:
        """A model may give an output under any name that it had on its way to the batch."""
        last_names = {}
        for key in self._plan.outputs:
            names = [key]
            for entry in tape:
                names.append(entry.use.name_after(names[-1]))
            given = [name for name in dict.fromkeys(names) if name in record]
            if twice := [name for name in given[:-1] if not self._may_be_in_batch(name)]:
                raise CheckError(
                    f"`inverse` got {quoted(twice[0])} and {quoted(given[-1])}, which would both come back "
                    f"as {quoted(key)}. For a model's outputs, leave out the batch's {quoted(given[-1])}, "
                    "or give them under that name. Undo the targets in a call of their own."
                )
            if given:
                last_names[given[-1]] = names[-1]
        return {last_names.get(key, key): value for key, value in record.items()}

    def _may_be_in_batch(self, key: str) -> bool:
        """A subclass's stage may put a key back that a rename has taken away."""
        batch = self._edge.output
        is_declared = isinstance(batch, Record) and key in batch.fields
        return is_declared or (self._plan.extended and isinstance(batch, Record) and batch.open)

    @cached_property
    def _sets(self) -> list[list[PointSet]]:
        """The sets of each domain."""
        domains = dict.fromkeys(each.domain for each in self._plan.sets)
        return [[each for each in self._plan.sets if each.domain == domain] for domain in domains]

    @cached_property
    def _first_sets(self) -> list[PointSet]:
        """The first point set of each domain. Its keys come back under the sample's own names."""
        return [sets[0] for sets in self._sets if sets[0].role != "geometry"]

    def _views(self) -> Iterator[dict[str, str]]:
        """Maps from a sample's keys to the batch's, each over one point set of a domain. Targets first."""
        ordered = [sorted(sets, key=lambda each: not each.outputs) for sets in self._sets]
        for at in range(max(map(len, ordered))):
            yield {
                key: key if each in self._first_sets and key in each.key_map else new
                for sets in ordered
                for each in sets[at : at + 1]
                for key, new in each.sample_keys.items()
            }

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of one row of each key, or of a case's one value."""
        fields = self._plan.fields
        return {
            key: tuple(axis.size or 0 for axis in (each.shape or ())[self._domains[key] is not None :])
            for key, each in self._plan.steps.keys.schemas.items()
            if isinstance(each, Array) and not (key in fields and fields[key].describes)
        }

    def _undo_steps(
        self, tape: Sequence[TapeEntry], turns: Sequence[TapeEntry], record: AnyRecord
    ) -> dict[str, Any]:
        """Undo the config's steps for each case and each view, and put the results together as a batch."""
        once = {key: key for key in self._shapes if self._domains[key] is None}
        views = list(self._views())
        planned = {*once, *(key for view in views for key in view.values())}
        # What a subclass has added to the batch.
        others = {
            key: each
            for key, each in record.items()
            if self._plan.extended and key not in planned and isinstance(each, Tensor)
        }
        has_all_rows = self._has_all_rows(tape, record)
        on_cases = [
            entry._replace(undo=partial(self._undo_case, entry, turns, has_all_rows)) if entry.undo else entry
            for entry in tape
        ]
        undone = dict(record)
        for number, view in enumerate(views):
            given = {own: key for own, key in {**view, **once}.items() if key in record}
            changed = [
                own
                for own in {**others, **given}
                if own in view or not number
                if any(own in each.changes or (each.undo and each.use.may_change([own])) for each in tape)
            ]
            if not changed:
                continue
            split = self._split(record, given) or [{}]
            stacked = [key for key, each in others.items() if each.shape[:1] == (len(split),) != (1,)]
            split = [self._with_grid(case, record) for case in split]
            cases = [
                rewind(
                    on_cases, self._filled(others | {key: others[key][at] for key in stacked} | case), _lose
                )
                for at, case in enumerate(split)
            ]
            for own in changed:
                key, first = (given[own], own) if own in given else (own, _first_name(own, tape))
                parts = cases if own in given or own in stacked else cases[:1]
                values = torch.cat([case[first].reshape(-1) for case in parts])
                undone[key if own in given else first] = values.reshape(undone.pop(key).shape)
        return {key: undone[key] for key in (*record, *undone) if key in undone}

    def _has_all_rows(self, tape: Sequence[TapeEntry], record: AnyRecord) -> bool:
        """Whether an inverse gets the rows that its step got. Without their index, graphs come as one."""
        if (graph := self._plan.graph) and batch_idx_key(graph.domain) not in record:
            return False
        is_whole = self._plan.chunked is None and all(each.count == "all" for each in self._plan.sets)
        return is_whole and not any(each.use.picks for each in tape if not isinstance(each.stage, PickRows))

    def _split(self, record: AnyRecord, keys: Mapping[str, str]) -> list[dict[str, Tensor]]:
        """The record's cases, each under the sample's own keys. `keys` leads from those to the record's."""
        parts = {own: self._parts(record, own, key) for own, key in keys.items()}
        counts = {keys[own]: len(each) for own, each in parts.items()}
        if len(set(counts.values())) > 1:
            found = ", ".join(f"{count} in {quoted(key)}" for key, count in counts.items())
            raise CheckError(
                f"The steps are undone case by case, but the keys differ in their cases: {found}. "
                "Give each a batch axis, and joined positions their batch index."
            )
        # Outputs may be on a GPU while the batch is not.
        device = next((each[0].device for each in parts.values() if not each[0].is_cpu), None)
        return [
            {own: part.to(device) for own, part in zip(parts, case, strict=True)}
            for case in zip(*parts.values(), strict=True)
        ]

    def _parts(self, record: AnyRecord, own: str, key: str) -> Sequence[Tensor]:
        value, shape = record[key], self._shapes[own]
        if not isinstance(value, Tensor):
            raise CheckError(f"{quoted(key)} is of class {type(value).__name__}, but must be a tensor.")
        if shape == (1,) and value.shape[-1:] != shape:
            value = value.unsqueeze(-1)
        batch_axes = value.ndim - len(shape) - (self._domains[own] is not None)
        if batch_axes not in (0, 1) or value.shape[value.ndim - len(shape) :] != shape:
            raise CheckError(
                f"{quoted(key)} has the shape {list(value.shape)}, which is no case and no batch."
            )
        if batch_axes:
            return value.unbind()
        for each in self._plan.sets:
            is_joined = key == each.position_key or (each.edges and self._domains[own] == each.domain)
            if each.cloud and is_joined and each.cloud.batch_idx_key in record:
                sizes = record[each.cloud.batch_idx_key].bincount().tolist()
                if len(value) != sum(sizes):
                    raise CheckError(
                        f"{quoted(key)} has {len(value)} rows, but {quoted(each.cloud.batch_idx_key)} has "
                        f"{sum(sizes)}. Give both of one batch."
                    )
                return value.split_with_sizes(sizes)
        return [value]

    def _with_grid(self, case: dict[str, Tensor], record: AnyRecord) -> dict[str, Tensor]:
        """A mirror needs a grid, so a case that has none of its keys gets a small one of unknown points."""
        if (shaping := self._plan.shaping) is None:
            return case
        grid, sizes = shaping.grid, shaping.sizes_in(record)
        if sizes and any(self._domains[key] == grid.domain for key in case):
            return {**case, grid.shape_key: torch.tensor(sizes)}
        sizes, key = [2] * len(grid.axes), grid.position_key
        points = Missing.blank((math.prod(sizes), *self._shapes[key]), key, _GIVE_IT)
        return {**case, grid.shape_key: torch.tensor(sizes), key: points}

    def _filled(self, case: dict[str, Tensor]) -> dict[str, Tensor]:
        """Add each absent key as `Missing`, so that an inverse raises no `KeyError`, and shows its needs."""
        keys = self._plan.steps.keys
        like = next((each for each in case.values() if each.is_floating_point()), None)
        rows = {self._domains[key]: len(value) for key, value in case.items() if self._domains.get(key)}
        for key, shape in self._shapes.items():
            if key not in case:
                fix = _GIVE_IT
                if key in keys.made and key not in keys.lasting:
                    fix = "A later step does not pass that on to the batch. Write that step as a Patch."
                domain = self._domains[key]
                case[key] = Missing.blank(
                    shape if domain is None else (rows.get(domain, 0), *shape), key, fix, like
                )
        return case

    def _undo_case(
        self, entry: TapeEntry, turns: Sequence[TapeEntry], has_all_rows: bool, case: AnyRecord
    ) -> AnyRecord:
        assert entry.undo is not None
        left = entry.edge.output
        # A key that a rename has taken away would stand in the way of its inverse.
        gone = left.gone if isinstance(left, Record) and entry.use.exact else ()
        given = {key: each for key, each in case.items() if key not in entry.use.drops or key not in gone}
        try:
            before = dict(entry.undo(given))
        except KeyError as error:
            raise CheckError(
                f"The inverse of {entry.path} needs {quoted(error.args[0])}, which no batch has. "
                'Let the step add it with a fixed shape, or name it under "auxiliary_dims".'
            ) from error
        later = [] if _is_frame_free(entry) else turns
        faults = [each for turn in later for each in faults_when_turned(entry, turn, given)]
        if not has_all_rows and not is_row_wise(entry.stage):
            faults += faults_on_some_rows(entry, given, [key for key in given if self._domains.get(key)])
        for key, fault in faults:
            before[key] = Missing.of(before[key], key, fault)
        for key, value in before.items():
            if (
                isinstance(value, Missing)
                and value.key != key
                and value.reason
                and not isinstance(case.get(key), Missing)
            ):
                needs = f"`inverse` needs the case's {quoted(value.key)}. {value.reason}"
                before[key] = Missing.of(value, key, f"To undo {entry.path} on {quoted(key)}, {needs}")
        return {**case, **before}


def _first_name(key: str, tape: Sequence[TapeEntry]) -> str:
    for entry in reversed(tape):
        key = entry.name_before(key)
    return key


def _is_frame_free(entry: TapeEntry) -> bool:
    return getattr(entry.stage, "frame_free", False) or entry.is_augmentation


def _hide(entry: TapeEntry, keys: Collection[str], record: AnyRecord) -> AnyRecord:
    hidden = [key for key in keys if type(record.get(key)) is Tensor]
    return {**record, **{key: Missing.of(record[key], key, _hiding(entry, key)) for key in hidden}}


def _hiding(entry: TapeEntry, key: str) -> str:
    return (
        f"{entry.path} has changed {quoted(key)} at random. Undo the batches of `pipeline.for_evaluation()`."
    )


def _lose(key: str, value: Any, reason: str) -> Missing:
    return Missing.of(value, key, reason) if isinstance(value, Tensor) else Missing.blank((), key, reason)

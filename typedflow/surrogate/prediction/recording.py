"""Recording the tape while one case goes through a pipeline, so that a model's values can go back."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import edited, held, peek
from typedflow.core.selection import Select, Selection
from typedflow.core.stage import Undo
from typedflow.core.tape import NO_INVERSE, TapeEntry, rewind
from typedflow.schema.contracts import Edits
from typedflow.schema.uses import UNDECLARED_USE
from typedflow.schema.wording import listed, quoted
from typedflow.surrogate.guard import keeps_values, made_up_values, tells_nothing
from typedflow.surrogate.histories import SplitWindows
from typedflow.surrogate.missing import Missing, has_same_numbers, noting_looks
from typedflow.surrogate.plan import BatchPlan
from typedflow.surrogate.prediction.future import Future
from typedflow.surrogate.prediction.missing_values import Run, run_on_missing, with_hidden_uses
from typedflow.surrogate.prediction.stage_call import (
    OTHER_ROWS,
    StageCall,
    cannot_pass,
    lacking,
    made_of_missing,
)


class Recording:
    """The tape of some stages, which is written as a case goes through them.

    `names` has each output's current key, while `undo` takes the outputs under their keys in the sample. With
    `refreshes`, each guarded stage gets new made-up values for the missing outputs. `planned` are the stages
    that the plan has made, and `after` is the recording of the stages before these.
    """

    def __init__(
        self, plan: BatchPlan, planned: Collection[object], refreshes: bool, after: "Recording | None" = None
    ) -> None:
        self._plan, self._planned, self._refreshes = plan, planned, refreshes
        self.names: dict[str, str] = dict(after.names) if after else {key: key for key in plan.outputs}
        # It becomes None once the windows are split.
        self._future: Future | None = Future(plan, after._future if after else None) if plan.time else None
        self._tape: list[TapeEntry] = []
        self._selections: list[tuple[Selection, list[str]]] = []

    def undo(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return rewind(self._tape, outputs)

    def select(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The outputs at the rows that the stages picked, with their values as they are."""
        picked = dict(outputs)
        for selection, keys in self._selections:
            picked |= {key: picked[key][selection.rows] for key in keys if key in picked}
        return picked

    def put_back(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The reverse of `select`."""
        placed = dict(outputs)
        for selection, keys in reversed(self._selections):
            placed = _put_back(selection, keys, placed)
        return placed

    def through(self, entry: TapeEntry, run: Run, record: AnyRecord, gives_part: bool) -> AnyRecord:
        """Run a stage on a record, and record how to undo it. `gives_part` is true of a collator."""
        stage, use = entry.stage, entry.use
        if entry.is_augmentation and use.new_keys:
            raise cannot_pass(
                entry, f'it augments, and adds {listed(use.new_keys)}. List it under "augmentations".'
            )
        if entry.is_augmentation:
            return record
        if isinstance(stage, Select):
            return self._selected(entry, stage, record)
        if isinstance(stage, SplitWindows) and (future := self._future):
            self._future = None
            return future.hidden(stage, run(record), keeps_values=not self._refreshes)
        names = {key: (name, use.name_after(name)) for key, name in self.names.items() if name in record}
        awaiting = list(self._positions_without_outputs(record).values())
        if picked := [name for name in (*(old for old, _ in names.values()), *awaiting) if name in use.picks]:
            raise cannot_pass(entry, f"it picks rows of {listed(picked)} {OTHER_ROWS}")
        changed = [old for old, _ in names.values() if old in entry.changes]
        if changed and entry.undo is None:
            raise cannot_pass(entry, f"it changes the values of {listed(changed)}, {NO_INVERSE}")
        if isinstance(stage._contract, Edits) and use.exact:
            call = self._by_its_effects(StageCall(entry, record, record, names), run)
        else:
            call = self._guarded(StageCall(entry, record, record, names), run, gives_part)
        if self._future:
            call = self._future.followed(call, run)
        self._require_whole_inputs(call)
        for position in awaiting:
            _require_same_rows(call, position)
        self.names.update({key: new for key, (_, new) in call.names.items()})
        if entry.undo and (changed or not use.exact or call.replaced):
            self._note(entry, self._future.undoing(call) if self._future else call.undo)
        return call.after

    def _note(self, entry: TapeEntry, undo: Undo) -> None:
        self._tape.append(entry._replace(undo=undo, use=UNDECLARED_USE))

    def _selected(self, entry: TapeEntry, stage: Select[Any], record: AnyRecord) -> AnyRecord:
        with noting_looks() as seen:
            selection = stage._selection(record)
        if seen:
            raise cannot_pass(entry, f"its rows depend on {lacking(seen[0])}.")
        if self._future:
            self._future.require_same_rows(entry, stage, record, selection)
        names = {**self.names, **self._positions_without_outputs(record)}
        following = [key for key, name in names.items() if name in selection.axes]
        self._selections.append((selection, following))
        self._note(entry, partial(_put_back, selection, following))
        return stage._applied(selection, record)

    def _positions_without_outputs(self, record: AnyRecord) -> dict[str, str]:
        """An output that a later step makes will have the rows of its domain's positions."""
        domains = {
            key: field.domain for key, field in self._plan.outputs.items() if self.names[key] not in record
        }
        return {key: name for key, domain in domains.items() if (name := f"{domain}_position") in record}

    def _by_its_effects(self, call: StageCall, run: Run) -> StageCall:
        """Key effects are trusted with the keys that they say they change."""
        entry, record, _, names = call
        use = entry.use
        if (
            use.changes
            and use.gives == use.changes
            and all(_is_blank(peek(record, key)) for key in use.changes)
        ):
            return call
        call = call._replace(after=run_on_missing(entry, run, record))
        call._replace(
            names={key: pair for key, pair in names.items() if pair[0] not in entry.changes}
        ).guard()
        return call

    def _guarded(self, call: StageCall, run: Run, gives_part: bool) -> StageCall:
        """Run a stage that declares too little, and compare the outputs before and after it."""
        entry, record, _, names = call
        touched = {key: old for key, (old, _) in names.items() if entry.use.may_change([old])}

        def tried(made_up: Mapping[str, str]) -> StageCall:
            values = {
                name: Missing.of(made_up_values(like.shape, entry.undo is not None, seed).to(like), key)
                for seed, (key, name) in enumerate(made_up.items())
                for like in [record[name]]
            }
            before = edited(record, values) if values else record
            after = with_hidden_uses(entry, run, before, run_on_missing(entry, run, before))
            given = {key: pair for key, pair in names.items() if pair[1] in after or not gives_part}
            (call := StageCall(entry, before, after, given)).guard()
            return call

        missing = {key: name for key, name in touched.items() if isinstance(record[name], Missing)}
        call = tried(missing if self._refreshes else {})
        if flat := {key: name for key, name in touched.items() if tells_nothing(call.before[name])}:
            tried(missing | flat)
        return call

    def _require_whole_inputs(self, call: StageCall) -> None:
        entry, before, after, _ = call
        for key, value in held(after).items():
            if isinstance(value, Missing) and key in self._plan.inputs:
                raise made_of_missing(entry, key, value)
        # In training, anchors have no queries beside them, so a stage may know nothing of those.
        for anchors, queries in () if entry.stage in self._planned else self._plan.beside_anchors.items():
            keys = [key for key in (anchors, queries) if key in before and key in after]
            changed = [key for key in keys if entry.use.may_change([key])]
            if not entry.use.exact:
                changed = [key for key in changed if not has_same_numbers(after[key], before[key])]
            if queries in keys and changed == [anchors]:
                raise cannot_pass(
                    entry,
                    f"it changes {quoted(anchors)}, but not {quoted(queries)}, under which predict gives "
                    'the model its rows. List the stage under the config\'s "transforms".',
                )


def _require_same_rows(call: StageCall, position: str) -> None:
    """With no output to show the order, undeclared new positions could be in any."""
    entry, before, after, _ = call
    if position not in after or not entry.use.may_change([position]) or entry.use.by_key:
        return
    came, left = before[position], after[position]
    if not has_same_numbers(left, came) and (
        not entry.use.exact or len(left) != len(came) or keeps_values(left, came)
    ):
        raise cannot_pass(
            entry,
            f"it may give {quoted(position)} other rows {OTHER_ROWS} If it keeps them, make it a Patch.",
        )


def _is_blank(value: object) -> bool:
    """Whether a key is absent or a `Missing.blank`, so that a stage has nothing to work on."""
    return value is None or (isinstance(value, Missing) and not any(value.stride()))


def _put_back(selection: Selection, keys: list[str], outputs: AnyRecord) -> dict[str, Tensor]:
    """Nothing is known of the rows that a selection left out, so they are NaN."""
    rows, placed = torch.from_numpy(selection.rows), dict(outputs)
    for key in outputs.keys() & keys:
        placed[key] = outputs[key].new_full((selection.total, *outputs[key].shape[1:]), torch.nan)
        placed[key][rows] = outputs[key]
    return placed

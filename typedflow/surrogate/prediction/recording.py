"""Recording the tape while one case goes through a pipeline, so that a model's values can go back that way."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from typedflow.core.collate import DefaultCollator
from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import Node
from typedflow.core.runtime.lazy import edited, held, peek
from typedflow.core.selection import Select, Selection
from typedflow.core.tape import NO_INVERSE, Entry, augments, rewind
from typedflow.schema.contracts import Edits, Gathers
from typedflow.schema.errors import CheckError
from typedflow.schema.uses import UNDECLARED_USE
from typedflow.schema.wording import listed, quoted
from typedflow.surrogate.guard import comes_back, tells_nothing, telltale
from typedflow.surrogate.missing import Missing, call_unknowing, is_same, noting_looks, tainted
from typedflow.surrogate.plan import Plan

OTHER_ROWS = (
    "without saying which. Make it a typedflow.Select, whose rows predict puts back. If it serves training "
    "only, make it an augmentation."
)


class Recording:
    """The tape of some stages. `names` has each output's key by now; the values to undo go by their own keys.

    With `refreshes`, each stage that must be guarded gets new made-up values for the outputs that are missing.
    """

    def __init__(self, plan: Plan, names: Mapping[str, str], refreshes: bool) -> None:
        self._plan, self.names, self._refreshes = plan, dict(names), refreshes
        self.tape: list[Entry] = []

    def rewound(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return rewind(self.tape, outputs)

    def passed(self, entry: Entry, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        """Make one call of a stage that is no composite, and note what it did to the outputs."""
        stage, use = entry.stage, entry.use
        if isinstance(stage._contract, Gathers):
            return _stacked_in_place(stage, node, item[0]) if type(stage) is DefaultCollator else run()
        collates = isinstance(item, list)
        before = item[0] if collates else item
        is_declared = isinstance(stage._contract, Edits) and use.exact
        if augments(stage) and not use.new_keys:
            return [item] if node.fans_out else item
        if isinstance(stage, Select):
            return self._selected(entry, stage, before)
        outputs = {key: name for key, name in self.names.items() if name in before}
        self._require_declared_way_back(entry, outputs)

        if (
            is_declared
            and use.gives == use.changes != ()
            and all(_is_blank(peek(before, key)) for key in use.changes)
        ):
            # It would only make missing values of missing ones.
            if entry.undo:
                self._note(
                    entry,
                    partial(_undone, entry, {key: (name, name) for key, name in outputs.items()}, before),
                )
            return item

        def call(record: AnyRecord) -> AnyRecord:
            given = [record] if collates else record
            return _one_record(entry, node, run() if record is unchanged else node.run(given))

        unchanged, touched = before, [name for name in outputs.values() if use.may_change([name])]
        if not is_declared and self._refreshes:
            before = self._made_up(
                entry, before, [name for name in touched if isinstance(peek(before, name), Missing)]
            )
        after = self._called(entry, call, before)
        moved = {
            key: (name, use.name_after(name))
            for key, name in outputs.items()
            if name in after or not collates
        }
        self._guard(entry, moved, before, after, is_declared)
        if not is_declared and (flat := [name for name in touched if tells_nothing(before[name])]):
            trial = self._made_up(entry, before, flat)
            self._guard(entry, moved, trial, self._called(entry, call, trial, False), False)
        self._require_like_queries(entry, before, after)
        self.names.update({key: new for key, (_, new) in moved.items()})
        if entry.undo and (not use.exact or any(_is_new(*names, before, after) for names in moved.values())):
            self._note(entry, partial(_undone, entry, moved, after))
        return [after] if node.fans_out else after

    def _note(self, entry: Entry, undo: Callable[[AnyRecord], AnyRecord]) -> None:
        self.tape.append(entry._replace(undo=undo, use=UNDECLARED_USE))

    def _selected(self, entry: Entry, stage: Select[Any], before: AnyRecord) -> AnyRecord:
        with noting_looks() as seen:
            selection = stage._selection(before)
        if seen:
            raise refusal(entry, f"its rows depend on {quoted(seen[0].key)}, which the case lacks.")
        self._note(
            entry,
            partial(
                _put_back, selection, [key for key, name in self.names.items() if name in selection.axes]
            ),
        )
        return selection.applied(before)

    def _require_declared_way_back(self, entry: Entry, outputs: Mapping[str, str]) -> None:
        names = outputs.values()
        if picked := [name for name in names if name in entry.use.picks]:
            raise refusal(entry, f"it picks rows of {listed(picked)} {OTHER_ROWS}")
        if entry.undo is None and (changed := [name for name in names if name in entry.changes]):
            raise refusal(entry, f"it changes the values of {listed(changed)}, {NO_INVERSE}")

    def _made_up(self, entry: Entry, record: AnyRecord, names: list[str]) -> AnyRecord:
        values = {
            name: telltale(record[name].shape, entry.undo is not None, at) for at, name in enumerate(names)
        }
        own_keys = {name: key for key, name in self.names.items()}
        made = {name: Missing.of(each.to(record[name]), own_keys[name]) for name, each in values.items()}
        return edited(record, made) if made else record

    def _called(
        self, entry: Entry, call: Callable[[AnyRecord], AnyRecord], before: AnyRecord, is_real: bool = True
    ) -> AnyRecord:
        """What a stage gives. No input of the model may depend on a value that the case lacks."""
        with noting_looks() as seen:
            try:
                after = call(before)
            except Exception as error:
                if not seen:
                    raise
                if not entry.use.exact or entry.use.new_keys:
                    error.add_note(f"The case lacks {quoted(seen[0].key)}, so the stage got made-up values.")
                    raise
                changes = [key for key in entry.use.changes if key in before]
                after = edited(
                    before, {key: Missing.blank(before[key].shape, seen[0].key) for key in changes}
                )
        if seen:
            made = {key: after[key] for key in entry.use.gives if key in after} if entry.use.exact else after
            after = edited(after, tainted(made, {} if entry.use.exact else before, seen[0]))
        for key, value in held(after).items() if is_real else ():
            if isinstance(value, Missing) and key in self._plan.inputs:
                raise refusal(
                    entry,
                    f"what it makes of {quoted(key)} depends on {quoted(value.key)}, which the case lacks.",
                )
        return after

    def _guard(
        self,
        entry: Entry,
        moved: Mapping[str, tuple[str, str]],
        before: AnyRecord,
        after: AnyRecord,
        is_declared: bool,
    ) -> None:
        """The outputs that a stage gives must be those that it got, row for row, or come back as those."""
        suspects = {}
        for key, (old, new) in moved.items():
            if new not in after:
                raise refusal(
                    entry,
                    f"{quoted(key)} goes into something else, so its units and rows cannot be followed. Keep its "
                    "key in the batch beside what is made of it, or rename it with RenameKeys.",
                )
            # Key effects are trusted with the keys that they name.
            if _is_new(old, new, before, after) and not (
                is_declared and old in (*entry.changes, *entry.use.reads)
            ):
                suspects[key] = (before[old], after[new])
        for key, (got, gave) in suspects.items():
            if not isinstance(gave, Tensor) or (
                gave.numel() != got.numel() and gave.shape[-1:] == got.shape[-1:]
            ):
                raise refusal(entry, f"it leaves other rows of {quoted(key)} {OTHER_ROWS}")
        changed = [key for key, (got, gave) in suspects.items() if not is_same(gave, got)]
        if changed and entry.undo is None:
            raise refusal(entry, f"it changes the values or the order of {listed(changed)}, {NO_INVERSE}")
        if changed:
            given = {key: after[new] for key, (_, new) in moved.items()}
            restored = _undone(entry, moved, after, given, strict=False)
            if wrong := [key for key in changed if not comes_back(restored[key], *suspects[key])]:
                raise refusal(
                    entry,
                    f"it changes the values or the order of {listed(wrong)}, and its inverse does not give them "
                    "back. A stage that sorts, crops or filters must be a typedflow.Select.",
                )

    def _require_like_queries(self, entry: Entry, before: AnyRecord, after: AnyRecord) -> None:
        """In training, anchors have no queries beside them, so a stage may know nothing of those."""
        for each in self._plan.sets:
            for field in ("position", "features") if each.role == "anchor" else ():
                keys = anchors, queries = f"{each.prefix}_{field}", f"{each.domain}_query_{field}"
                present = [key for key in keys if key in before and key in after]
                changed = [key for key in present if entry.use.may_change([key])]
                if not entry.use.exact:
                    changed = [key for key in changed if not is_same(after[key], before[key])]
                if present[1:] and changed == [anchors]:
                    raise refusal(
                        entry,
                        f"it changes {quoted(anchors)}, but not {quoted(queries)}, under which predict gives the "
                        'model its rows. List the stage under the config\'s "transforms".',
                    )


def refusal(entry: Entry, cause: str) -> CheckError:
    return CheckError(f"predict cannot go through {entry.edge.path or entry.edge.target}: {cause}")


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, Missing) and not any(value.stride()))


def _is_new(old: str, new: str, before: AnyRecord, after: AnyRecord) -> bool:
    return peek(after, new) is not peek(before, old)


def _one_record(entry: Entry, node: Node, result: Any) -> AnyRecord:
    results = result if node.fans_out else [result]
    if len(results) != 1 or not isinstance(results[0], Mapping):
        raise refusal(entry, "it must make one record of one record.")
    record: AnyRecord = results[0]
    return record


def _stacked_in_place(collator: Any, node: Node, sample: AnyRecord) -> AnyRecord:
    """A batch of one sample, which has views where stacking would copy."""
    tensors = {key: sample[key] for key in collator.items or () if isinstance(peek(sample, key), Tensor)}
    batch = node.run([edited(sample, dict.fromkeys(tensors, 0))])
    return {**batch, **{key: value[None] for key, value in tensors.items()}}


def _undone(
    entry: Entry,
    moved: Mapping[str, tuple[str, str]],
    after: AnyRecord,
    outputs: AnyRecord,
    strict: bool = True,
) -> dict[str, Any]:
    """A stage's inverse, among the case's own values as the stage left them."""
    assert entry.undo is not None
    # The true value of an output that the model does not give must not leak into the others.
    given = {
        new: outputs[key].reshape(like.shape).to(like.device)
        if key in outputs
        else Missing.blank(like.shape, key, "which the model does not give")
        for key, (_, new) in moved.items()
        for like in [after[new]]
    }
    try:
        before = call_unknowing(entry.undo, edited(after, given))
    except KeyError as error:
        raise refusal(entry, f"its inverse needs {quoted(error.args[0])}, which it did not give.") from error
    found = {key: before.get(old, given[new]) for key, (old, new) in moved.items() if key in outputs}
    for key, value in found.items() if strict else ():
        if isinstance(value, Missing):
            cause = value.reason or "which the case lacks"
            raise refusal(entry, f"its inverse of {quoted(key)} depends on {quoted(value.key)}, {cause}.")
        if not isinstance(value, Tensor) or value.numel() != outputs[key].numel():
            raise refusal(entry, f"its inverse does not give {quoted(key)} back in its shape.")
        found[key] = value.to("cpu", torch.float32).reshape(outputs[key].shape)
    return {**outputs, **found}


def _put_back(selection: Selection, keys: list[str], outputs: AnyRecord) -> dict[str, Tensor]:
    """Nothing is known of the rows that a selection left out, so they are NaN."""
    rows, placed = torch.from_numpy(selection.rows), dict(outputs)
    for key in outputs.keys() & keys:
        placed[key] = outputs[key].new_full((selection.total, outputs[key].shape[1]), torch.nan)
        placed[key][rows] = outputs[key]
    return placed

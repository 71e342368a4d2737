"""One call of a stage under `predict`: whether the outputs can go back through it, and their way back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import edited, peek
from typedflow.core.tape import NO_INVERSE, TapeEntry
from typedflow.schema.errors import CheckError
from typedflow.schema.wording import listed, quoted
from typedflow.surrogate.guard import comes_back
from typedflow.surrogate.missing import Missing, call_on_missing, has_same_numbers
from typedflow.surrogate.steps import SELECT_ADVICE

OTHER_ROWS = f"without saying which. {SELECT_ADVICE} If it serves training only, make it an augmentation."


def cannot_pass(entry: TapeEntry, cause: str) -> CheckError:
    return CheckError(f"predict cannot go through {entry.path}: {cause}")


def lacking(value: Missing) -> str:
    return f"{quoted(value.key)}, {value.reason or 'which the case lacks'}"


def made_of_missing(entry: TapeEntry, key: str, value: Missing) -> CheckError:
    return cannot_pass(
        entry,
        f"what it makes of {quoted(key)} depends on {lacking(value)}. "
        "If the stage only takes that out of torch for another key, make two stages of it.",
    )


class StageCall(NamedTuple):
    entry: TapeEntry
    before: AnyRecord
    after: AnyRecord
    names: Mapping[str, tuple[str, str]]
    """Each output's key before the stage, and after it."""

    @property
    def replaced(self) -> dict[str, tuple[Any, Any]]:
        """The outputs that left the stage as other objects, each with what came and what left."""
        before, after = self.before, self.after
        return {
            key: (before[old], after.get(new))
            for key, (old, new) in self.names.items()
            if peek(after, new) is not peek(before, old)
        }

    def guard(self) -> None:
        """Refuse the stage unless it leaves the outputs as they came, or its inverse gives them back."""
        entry, replaced = self.entry, self.replaced
        for key, (came, left) in replaced.items():
            if not isinstance(left, Tensor):
                raise cannot_pass(
                    entry,
                    f"{quoted(key)} goes into something else, so its units and rows cannot be followed. "
                    "Keep its key in the batch beside what is made of it, or rename it with RenameKeys.",
                )
            if left.numel() != came.numel() and left.shape[-1:] == came.shape[-1:]:
                raise cannot_pass(entry, f"it leaves other rows of {quoted(key)} {OTHER_ROWS}")
        changed = [key for key, (came, left) in replaced.items() if not has_same_numbers(left, came)]
        if not changed:
            return
        if entry.undo is None:
            raise cannot_pass(entry, f"it changes the values or the order of {listed(changed)}, {NO_INVERSE}")
        restored = self._inverse({key: self.after[new] for key, (_, new) in self.names.items()})
        if wrong := [key for key in changed if not comes_back(restored[key], *replaced[key])]:
            raise cannot_pass(
                entry,
                f"it changes the values or the order of {listed(wrong)}, and its inverse does not give "
                f"them back. {SELECT_ADVICE}",
            )

    def undo(self, outputs: AnyRecord) -> dict[str, Tensor]:
        """A model's outputs as they would have been before the stage, in the shapes that they have."""
        undone = dict(outputs)
        for key, value in self._inverse(outputs).items():
            if isinstance(value, Missing):
                raise cannot_pass(self.entry, f"its inverse of {quoted(key)} depends on {lacking(value)}.")
            if not isinstance(value, Tensor) or value.numel() != outputs[key].numel():
                raise cannot_pass(self.entry, f"its inverse does not give {quoted(key)} back in its shape.")
            undone[key] = value.to("cpu", torch.float32).reshape(outputs[key].shape)
        return undone

    def _inverse(self, outputs: AnyRecord) -> dict[str, Any]:
        """The stage's inverse on some outputs, among the case's own values as the stage left them."""
        assert self.entry.undo is not None
        given = {}
        for key, (_, new) in self.names.items():
            like = self.after[new]
            # The true values of an output that the model does not give must not leak into the others.
            hidden = (
                None if key in outputs else Missing.blank(like.shape, key, "which the model does not give")
            )
            given[new] = outputs[key].reshape(like.shape).to(like.device) if hidden is None else hidden
        try:
            before = call_on_missing(self.entry.undo, edited(self.after, given))
        except KeyError as error:
            raise cannot_pass(
                self.entry, f"its inverse needs {quoted(error.args[0])}, which it did not give."
            ) from error
        return {key: before.get(old, given[new]) for key, (old, new) in self.names.items() if key in outputs}

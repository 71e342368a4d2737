"""The rows that a config's transforms leave out. A rollout has no states for them, and must need none."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import edited
from typedflow.schema.errors import CheckError
from typedflow.schema.wording import quoted
from typedflow.surrogate.pipeline import PlannedPipeline
from typedflow.surrogate.prediction.future import OFFSETS, reproducibly_differing
from typedflow.surrogate.prediction.missing_values import result_or_empty
from typedflow.surrogate.prediction.route import Route


class LeftOut:
    """In the next history such rows keep their last values, and no transform may use those."""

    def __init__(self, pipeline: PlannedPipeline[Any, Any]) -> None:
        self._twin = pipeline._for_chunks()
        self._picks = any(step.use.picks for step in self._twin._plan.placement.steps)
        self._masks: dict[str, Tensor] = {}
        self._is_guarded = False

    def note(self, window: AnyRecord) -> None:
        """Call it before a window is predicted. It refuses one that needs rows left out of the last."""
        masks = Route(self._twin, window).left_out() if self._picks else {}
        for key, earlier in self._masks.items():
            if key not in masks or (earlier & ~masks[key]).any():
                raise _needed("the transforms now pick rows", key)
        if self._masks and not self._is_guarded:
            self._require_unused(window)
            self._is_guarded = True
        self._masks = {key: mask for key, mask in masks.items() if mask.any()}

    def filled(self, states: Mapping[str, Tensor], window: AnyRecord) -> dict[str, Tensor]:
        """The states that were predicted from a window, with its present in place of their NaN."""
        masks = {key: mask for key, mask in self._masks.items() if key in states and key in window}
        return {**states, **{key: window[key][:, -1:].where(masks[key], states[key]) for key in masks}}

    def _require_unused(self, window: AnyRecord) -> None:
        """A guard: other values in those rows must change nothing that reaches the draws."""

        def prepared(sample: AnyRecord) -> AnyRecord:
            return Route(self._twin, sample).prepared

        for key in self._masks.keys() & window.keys():
            usual = prepared(window)
            for offset in OFFSETS:
                other = result_or_empty(
                    prepared, edited(window, {key: window[key] + offset * self._masks[key]})
                )
                if reproducibly_differing(usual, other, usual, lambda: prepared(window)):
                    raise _needed("the transforms use rows", key)


def _needed(what: str, key: str) -> CheckError:
    return CheckError(
        f"rollout cannot go on: {what} of {quoted(key)} that they left out before, so the model has given no "
        "states for them. Pick the same rows at every time step, before any transform that combines an "
        "output's rows."
    )

"""Keeping a window's future from the model. It is made up, and a guard refuses what is made of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.equality import is_equal
from typedflow.core.runtime.lazy import edited, held, peek
from typedflow.core.selection import Select, Selection
from typedflow.core.stage import Undo
from typedflow.core.tape import TapeEntry
from typedflow.data.config.structure import TimeConfig
from typedflow.schema.errors import CheckError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField
from typedflow.stages.rows import tensor_at
from typedflow.surrogate.guard import made_up_values
from typedflow.surrogate.histories import TIME_AXIS, SplitWindows
from typedflow.surrogate.missing import Missing, bare
from typedflow.surrogate.plan import BatchPlan
from typedflow.surrogate.prediction.missing_values import Run, result_or_empty
from typedflow.surrogate.prediction.stage_call import StageCall, cannot_pass

_UNKNOWN = "whose future no prediction has"
# Values far off on both sides cross any threshold, and those near by suit a stage that refuses the others.
OFFSETS = (1e9, -1e9, 1.0)


def history_of(sample: AnyRecord, key: str, field: SampleField, time: TimeConfig) -> Tensor:
    """An output's history, from a sample that has the whole window or only the history."""
    if key not in sample:
        raise CheckError(f"The sample lacks {quoted(key)}, whose history the model goes on from.")
    window, rows = tensor_at(sample, key), field.domain is not None
    if window.ndim != rows + 2 or window.shape[TIME_AXIS] not in (time.history, time.length):
        raise CheckError(
            f"{quoted(key)} has the shape {list(window.shape)}, but must be [{'rows, ' * rows}steps, "
            f"{field.width}]: the history's {time.history} steps, or a window's {time.length}."
        )
    return window[..., : time.history, :]


def made_up_windows(sample: AnyRecord, plan: BatchPlan, offset: float) -> dict[str, Tensor]:
    """The sample's outputs with a made-up future: their present, plus noise of the size of `offset`."""
    if (time := plan.time) is None:
        return {}
    return {
        key: _continued(history_of(sample, key, field, time), time.horizon, offset)
        for key, field in plan.windows.items()
    }


def require_wrapper_ignores_future(name: str, sample: AnyRecord, plan: BatchPlan, run: Run) -> None:
    """A subclass's code around the stages is not watched, so the batches of two futures are compared."""
    batch, other = run(sample), run(edited(sample, made_up_windows(sample, plan, offset=-1)))
    if differing := reproducibly_differing(batch, other, batch, lambda: run(sample)):
        raise CheckError(
            f"predict cannot go through {name}: what it makes of {quoted(differing[0])} depends on the "
            "future of an output, which no prediction has. Let it use only the history, and train again."
        )


class Future:
    """Follows the windows, whose last time steps are made up, to the stage that splits them."""

    def __init__(self, plan: BatchPlan, earlier: "Future | None") -> None:
        assert plan.time is not None
        self._plan, self._time = plan, plan.time
        outputs = (key for key, field in plan.fields.items() if field.time_steps)
        self.windows: dict[str, None] = dict.fromkeys(
            (*outputs, *plan.histories, *(earlier.windows if earlier else ()))
        )

    def followed(self, call: StageCall, run: Run) -> StageCall:
        """The call, with each result that depends on the future noted as a window, or else `Missing`."""
        entry, before, after, _ = call
        if entry.use.by_key and not entry.use.new_keys:
            return call
        hidden, again = {}, cache(partial(result_or_empty, run, before))
        given = [key for key in (entry.use.gives if entry.use.exact else after) if key in after]
        for source, other_record in self._other_futures(entry, before):
            other = result_or_empty(run, other_record)
            for key in reproducibly_differing(after, other, given, again):
                if self._has_same_history(after[key], other[key]):
                    self.windows[key] = None
                elif (
                    key in self._plan.inputs
                    or key in self._plan.outputs
                    or not isinstance(after[key], Tensor)
                ):
                    what = f"the history of {quoted(key)}" if key in self.windows else quoted(key)
                    raise self._leak(entry, f"what it makes of {what} depends", source)
                else:
                    hidden[key] = Missing.of(after[key], source, _UNKNOWN)
        return call._replace(after=edited(after, hidden))

    def require_same_rows(
        self, entry: TapeEntry, stage: Select[Any], record: AnyRecord, selection: Selection
    ) -> None:
        for source, other_record in self._other_futures(entry, record):
            other = result_or_empty(lambda each: {"rows": stage._selection(each).rows}, other_record)
            if other and not np.array_equal(other["rows"], selection.rows):
                raise self._leak(entry, "its rows depend", source)

    def undoing(self, call: StageCall) -> Undo:
        """The stage's inverse for a model's outputs, which it gets as whole windows, behind their history."""
        return partial(_undo_behind_history, call, self._time.history)

    def hidden(self, split: SplitWindows, record: AnyRecord, keeps_values: bool) -> AnyRecord:
        """The record after the split, with each key that still holds a future as `Missing`."""
        futures = [key for key in self.windows if key in record and key not in split.sources]
        hidden = {
            key: Missing.of(value, key) if keeps_values else Missing.blank(value.shape, key, _UNKNOWN, value)
            for key in futures
            for value in [record[key]]
        }
        return edited(record, hidden)

    def _other_futures(self, entry: TapeEntry, record: AnyRecord) -> Iterator[tuple[str, AnyRecord]]:
        for key in [*self.windows]:
            is_read = key in entry.use.reads or not entry.use.exact
            if is_read and key in record and self._is_window(window := record[key]):
                history = window[..., : self._time.history, :]
                for offset in OFFSETS:
                    yield key, edited(record, {key: _continued(history, self._time.horizon, offset)})

    def _is_window(self, value: object) -> bool:
        return type(value) is Tensor and value.shape[TIME_AXIS:-1] == (self._time.length,)

    def _has_same_history(self, value: Any, other: Any) -> bool:
        known = (..., slice(self._time.history), slice(None))
        return self._is_window(value) and self._is_window(other) and is_equal(value[known], other[known])

    def _leak(self, entry: TapeEntry, what: str, source: str) -> CheckError:
        return cannot_pass(
            entry,
            f"{what} on the future of {quoted(source)}, so the model was trained on what no prediction has. "
            f"Let it use only the history, as in {source}[..., :{self._time.history}, :], and train again.",
        )


def _continued(history: Tensor, horizon: int, offset: float) -> Tensor:
    future = history[..., -1:, :].expand(*history.shape[:TIME_AXIS], horizon, -1)
    if offset:
        future = future + offset * made_up_values(future.shape, fractions=True, seed=0).to(future)
    return torch.cat([history, future], TIME_AXIS)


def reproducibly_differing(
    record: AnyRecord, other: AnyRecord, keys: Iterable[str], again: Callable[[], AnyRecord]
) -> list[str]:
    """The keys in which two records differ, except those that also differ when `record` is made `again`.

    Those come from code that draws random numbers by itself.
    """
    differing = [key for key in keys if key in other and _differs(record, other, key)]
    repeated = again() if differing else {}
    return [key for key in differing if key in repeated and not _differs(record, repeated, key)]


def _differs(record: AnyRecord, other: AnyRecord, key: str) -> bool:
    if peek(record, key) is peek(other, key) or isinstance(held(record)[key], Missing):
        return False
    value = other[key]
    return not is_equal(record[key], bare(value) if isinstance(value, Tensor) else value)


def _undo_behind_history(call: StageCall, history: int, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    windows = {
        key: torch.cat([call.after[new][..., :history, :].to(outputs[key]), outputs[key]], TIME_AXIS)
        for key, (_, new) in call.names.items()
        if key in outputs
    }
    return {**outputs, **{key: each[..., history:, :] for key, each in call.undo(windows).items()}}

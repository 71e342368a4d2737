"""Scoring trajectories: each one's rollout and single time steps, beside persistence."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import groupby, islice
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from typedflow.aero.evaluation.scoring import Comparison, Score, ScoredCase, within_range
from typedflow.aero.evaluation.task import EvaluationTask, for_paraview
from typedflow.aero.evaluation.trajectories import TrueCase, trajectories_of
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.rolling.holding import MaskOrRows
from typedflow.aero.rolling.rollouts import Rollout
from typedflow.core.records import AnyRecord
from typedflow.data.own_dataset import own_fields
from typedflow.data.own_values import has_steps
from typedflow.data.windows import runs
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed
from typedflow.specs.fields import SampleField
from typedflow.support.numbers import whole_number
from typedflow.surrogate.histories import TIME_AXIS
from typedflow.surrogate.prediction.route import Route

HeldRows: TypeAlias = MaskOrRows | Mapping[str, MaskOrRows]
Scores: TypeAlias = Mapping[str, Score]

# How often a time step is in memory: as the truth, the model's states, persistence's, and unjoined parts.
_COPIES = 4
_WINDOWS = 16


class _RolledStates(NamedTuple):
    """Some time steps of a rollout. `kept` masks the rows that the transforms keep, if any are left out."""

    states: Mapping[str, Tensor]
    kept: Mapping[str, Tensor]


class _Pair(NamedTuple):
    model: Scores
    persistence: Scores


class _Truth:
    """The true values at a rollout's time steps, counted from 0. Only the range last read is in memory."""

    def __init__(self, case: TrueCase, number: int, steps: range, fields: Mapping[str, SampleField]) -> None:
        self._case, self._number, self._steps, self._fields = case, number, steps, fields
        self._first, self._values = 0, dict[str, Tensor]()

    def read(self, keys: Sequence[str], start: int, stop: int) -> None:
        self._first, self._values = start, self._case.values(self._number, self._steps[start:stop], keys)

    def __call__(self, key: str, start: int, stop: int) -> Tensor:
        values, part = self._values[key], slice(start - self._first, stop - self._first)
        return values[..., part, :] if has_steps(values, self._fields[key]) else values


class CasesInTime:
    """Scores the trajectories of a data set. The arguments are those of `evaluate`."""

    def __init__(
        self,
        task: EvaluationTask,
        pipeline: AeroMultistagePipeline[Any, Any],
        steps: int | None,
        windows: int | Literal["all"] | None,
        hold: HeldRows | Callable[[Any], HeldRows] | None,
    ) -> None:
        assert pipeline._plan.time is not None
        self._task, self._pipeline, self._hold = task, pipeline, hold
        self._steps = None if steps is None else whole_number("steps", steps, 1)
        windows = _WINDOWS if windows is None else windows
        self._windows = None if windows == "all" else whole_number("windows", windows, 1)
        self._cases = trajectories_of(task.dataset, pipeline._plan.time, own_fields(pipeline.config))
        self.names = [case.name for case in self._cases]

    def scored(self, index: int, dots: int) -> ScoredCase:
        # A case caches what it reads, so work on a copy, which frees that memory afterwards.
        case, extrapolate = copy(self._cases[index]), self._task.extrapolate
        steps = case.later_steps(0)[: self._steps]
        whole, outside = within_range(lambda allowed: self._rolled(case, steps, allowed), extrapolate)
        count = min(self._windows or len(case), len(case))
        single = [
            scores
            for number in np.linspace(0, len(case) - 1, count).round().astype(int).tolist()
            for _, scores in self._compared(
                case, number, case.later_steps(number)[:1], math.ceil(dots / count), extrapolate
            )
        ]
        one_step, one_step_persistence = (
            ScoredCase(case.name, _joined(each), outside) for each in zip(*single, strict=True)
        )
        model, persistence = (
            ScoredCase(case.name, _joined(each), outside, times=case.times(steps))
            for each in zip(*whole, strict=True)
        )
        return model._replace(
            persistence=persistence._replace(one_step=one_step_persistence),
            one_step=one_step._replace(persistence=one_step_persistence),
        )

    def _rolled(self, case: TrueCase, steps: range, extrapolate: bool) -> list[_Pair]:
        """The scores of the whole rollout. Its time steps are written for ParaView as they come."""
        compared, scores = self._compared(case, 0, steps, 0, extrapolate), []

        def step_by_step() -> Iterator[dict[str, Tensor]]:
            for comparison, pair in compared:
                scores.append(pair)
                fields = for_paraview(comparison)
                for step in range(comparison.steps):
                    yield {name: each.select(TIME_AXIS, step) for name, each in fields.items()}

        if write := self._task.writer(case.places[0], case.name):
            write(step_by_step())
        return scores + [pair for _, pair in compared]

    def _compared(
        self, case: TrueCase, number: int, steps: range, dots: int, extrapolate: bool
    ) -> Iterator[tuple[Comparison, _Pair]]:
        """Roll out from the window `number`, and score as many time steps at once as memory allows."""
        task, window = self._task, case.window(number)
        truth = _Truth(case, number, steps, self._pipeline._plan.fields)
        inputs = None if number else case.inputs_ahead
        run = Rollout(self._pipeline, window, len(steps), hold=self._held(window), inputs=inputs, truth=truth)
        present = {key: each[..., -1:, :] for key, each in run.histories.items()}
        keys, horizon, start = list({**present, **task.scorer.needed}), run.time.horizon, 0
        parts = (
            self._part(*each) for each in run.parts(task.model, extrapolate=extrapolate, **task.keywords)
        )
        call_bytes = _COPIES * horizon * sum(each.nbytes for each in present.values())
        for calls in runs(math.ceil(len(steps) / horizon), call_bytes):
            truth.read(keys, start, calls.stop * horizon)
            for predicted, kept in _joined_parts(islice(parts, len(calls))):
                if unknown := [key for key in predicted if key not in present]:
                    raise ConfigError(
                        f"The transforms make {listed(unknown)}, so no file has their later steps."
                    )
                stop = start + next(iter(predicted.values())).shape[TIME_AXIS]
                true = {key: truth(key, start, stop) for key in keys}
                still = {key: present[key].expand_as(each).clone() for key, each in predicted.items()}
                for key in run.held.keys() & still.keys():
                    run.held[key].impose(still[key], start)
                both = [Comparison(each, true, kept, steps[start:stop]) for each in (predicted, still)]
                yield both[0], _Pair(*(task.scorer.scores(case.name, each, true, dots) for each in both))
                start = stop

    def _held(self, window: AnyRecord) -> HeldRows | None:
        hold = self._hold(window) if callable(self._hold) else self._hold
        if any(isinstance(each, tuple) for each in (hold.values() if isinstance(hold, Mapping) else [hold])):
            raise ConfigError(
                "evaluate holds rows to their true values. Give only the rows, as a mask or a list."
            )
        return hold

    def _part(self, window: AnyRecord, states: Mapping[str, Tensor]) -> _RolledStates:
        has_gaps = any(each.isnan().any() for each in states.values())
        left_out = Route(self._pipeline._for_chunks(), window).left_out() if has_gaps else {}
        return _RolledStates(states, {key: ~mask.flatten() for key, mask in left_out.items()})


def _joined_parts(parts: Iterable[_RolledStates]) -> Iterator[_RolledStates]:
    """Join consecutive parts that keep the same rows. A `Select` may leave out more as a rollout goes on."""
    for _, group in groupby(parts, lambda part: [each.numpy().tobytes() for each in part.kept.values()]):
        states, kept = zip(*group, strict=True)
        yield _RolledStates(
            {key: torch.cat([each[key] for each in states], TIME_AXIS) for key in states[0]}, kept[0]
        )


def _joined(runs: Sequence[Scores]) -> Scores:
    return {key: Score.joined([each[key] for each in runs]) for key in runs[0]}

"""One trajectory: its rollout and its single steps, each beside persistence."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor

from typedflow.aero.evaluation.report import ScoredCase
from typedflow.aero.evaluation.scoring import Comparison, Score, Scorer, within_range
from typedflow.aero.evaluation.trajectories import Trajectory
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.rolling.holding import Held, Rows
from typedflow.aero.rolling.rollouts import Rollout
from typedflow.core.records import AnyRecord
from typedflow.data.windows import runs
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed
from typedflow.surrogate.prediction.route import Route
from typedflow.surrogate.windows import STEPS

HeldRows: TypeAlias = Rows | Mapping[str, Rows]
Scores: TypeAlias = Mapping[str, Score]

# A run's steps are held as true values, as the model's, as persistence's, and in pieces.
_COPIES = 4


@dataclass(frozen=True)
class InTime:
    """The arguments are those of `evaluate`. `keywords` go to `predict`."""

    model: Callable[..., Any]
    pipeline: AeroMultistagePipeline[Any, Any]
    scorer: Scorer
    steps: int | None
    windows: int | Literal["all"]
    hold: HeldRows | Callable[[Any], HeldRows] | None
    extrapolate: bool
    keywords: Mapping[str, Any]

    def scored(
        self, case: Trajectory, dots: int, write: Callable[[Iterator[Comparison]], object] | None
    ) -> ScoredCase:
        """`write` takes the rollout's runs of steps as they come."""
        steps = case.later_steps(0)[: self.steps]

        def rolled(extrapolate: bool) -> list[tuple[Scores, Scores]]:
            scores: list[tuple[Scores, Scores]] = []
            compared = self._compared(case, 0, steps, 0, extrapolate, scores)
            if write:
                write(compared)
            _exhaust(compared)
            return scores

        whole, outside = within_range(rolled, self.extrapolate)
        count = len(case) if self.windows == "all" else min(self.windows, len(case))
        single: list[tuple[Scores, Scores]] = []
        for number in np.linspace(0, len(case) - 1, count).round().astype(int).tolist():
            first = case.later_steps(number)[:1]
            _exhaust(self._compared(case, number, first, math.ceil(dots / count), self.extrapolate, single))
        once, once_still = (
            ScoredCase(case.name, _joined(each), outside) for each in zip(*single, strict=True)
        )
        model, still = (
            ScoredCase(case.name, _joined(each), outside, times=case.times(steps))
            for each in zip(*whole, strict=True)
        )
        return model._replace(
            persistence=still._replace(one_step=once_still), one_step=once._replace(persistence=once_still)
        )

    def _compared(
        self,
        case: Trajectory,
        number: int,
        steps: range,
        dots: int,
        extrapolate: bool,
        scores: list[tuple[Scores, Scores]],
    ) -> Iterator[Comparison]:
        """A rollout from a window, run by run. Each adds the scores of the model and of persistence."""
        window = case.window(number)
        inputs = None if number else case.inputs_ahead
        run = Rollout(self.pipeline, window, len(steps), hold=self._held(window), inputs=inputs)
        present = {key: each[..., -1:, :] for key, each in run.histories.items()}
        horizon, parts = run.time.horizon, run.parts(self.model, extrapolate=extrapolate, **self.keywords)
        call_bytes = _COPIES * horizon * sum(each.nbytes for each in present.values())
        left_in = cache(partial(self._left_in, window))
        for calls in runs(math.ceil(len(steps) / horizon), call_bytes):
            start = calls.start * horizon
            numbers = steps[start : calls.stop * horizon]
            true = case.values(number, numbers, dict.fromkeys([*present, *self.scorer.needed]))
            for key, held in run.held.items():
                run.held[key] = Held(held.rows, partial(_steps_of, true[key][held.rows], start))
            made = list(islice(parts, len(calls)))
            if unknown := [key for key in made[0] if key not in present]:
                raise ConfigError(f"The transforms make {listed(unknown)}, so no file has their later steps.")
            predicted = {key: torch.cat([each[key] for each in made], STEPS) for key in made[0]}
            still = {key: present[key].expand_as(each).clone() for key, each in predicted.items()}
            for key in run.held.keys() & still.keys():
                run.held[key].impose(still[key], start)
            has_gaps = any(each.isnan().any() for each in predicted.values())
            comparison = Comparison(predicted, true, left_in() if has_gaps else {}, numbers)
            score = partial(self.scorer.scores, case.name, given=true, dots=dots)
            scores.append((score(comparison), score(comparison._replace(predicted=still))))
            yield comparison

    def _held(self, window: AnyRecord) -> HeldRows | None:
        hold = self.hold(window) if callable(self.hold) else self.hold
        if any(isinstance(each, tuple) for each in (hold.values() if isinstance(hold, Mapping) else [hold])):
            raise ConfigError(
                "evaluate holds rows to their true values. Give only the rows, as a mask or a list."
            )
        return hold

    def _left_in(self, window: AnyRecord) -> dict[str, Tensor]:
        left_out = Route(self.pipeline._for_chunks(), window).left_out()
        return {key: ~mask.flatten() for key, mask in left_out.items()}


def _steps_of(values: Tensor, first: int, start: int, stop: int) -> Tensor:
    return values[:, start - first : stop - first]


def _joined(runs: Sequence[Scores]) -> Scores:
    return {key: Score.joined([each[key] for each in runs]) for key in runs[0]}


def _exhaust(items: Iterator[object]) -> None:
    deque(items, 0)

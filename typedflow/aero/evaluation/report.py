"""What `evaluate` gives: the errors of each case, and what sums them up."""

import csv
import io
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from typedflow.aero.evaluation.metrics import METRICS, Errors, Metric, r_squared
from typedflow.aero.evaluation.scoring import Score, ScoredCase
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import counted, listed, nearest_or_choices, quoted
from typedflow.specs.fields import SampleField
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import first_bytes, require_replaceable, user_path, write_text
from typedflow.support.numbers import whole_number
from typedflow.support.tables import columns

Name = TypeVar("Name", bound=str)

_STEPS_SHOWN = 4
_HEADER = ("case", "key", *METRICS)
_STEP_HEADER = ("case", "key", "step", "time", *METRICS)
# A spreadsheet shows these as they are: a short whole number, or a word that is no truth value or date.
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_STAYS_TEXT = re.compile(
    rf"(0|[1-9][0-9]{{0,10}})\Z|(?!(true|false|({_MONTH})[a-z]*[-/ \d]+)\Z)[^\W\d]", re.I
)


class ErrorRow(Errors):
    case: str
    key: str


class TimeStepRow(ErrorRow):
    step: int
    time: float


class Series(NamedTuple):
    """One component of an output, over all cases."""

    name: str
    predicted: NDArray[np.float64]
    true: NDArray[np.float64]


class Evaluation:
    """A model's errors on a data set, as `evaluate` returns them. It prints as a table, and it pickles.

    Under `time`, `rows`, `means` and `worst` are of whole rollouts: all rows of all time steps.

    Args:
        cases: The scores of each case.
        outputs: The outputs that the pipeline has.
        weights: The keys by which rows were weighted.
    """

    def __init__(
        self, cases: Sequence[ScoredCase], outputs: Mapping[str, SampleField], weights: Sequence[str]
    ) -> None:
        self._cases, self._outputs, self._weights = cases, outputs, weights
        self._keys, self._is_rollout = list(cases[0].scores), cases[0].times is not None
        for case in cases:
            if list(case.scores) != self._keys:
                raise CheckError(
                    f"The model gives {listed(self._keys)} for case {quoted(cases[0].name)}, but "
                    f"{listed(case.scores)} for {quoted(case.name)}, so the means would be over other "
                    "cases. Evaluate each kind of case by itself."
                )

    @property
    def rows(self) -> list[ErrorRow]:
        """A dict for each case and each output or force, in the data set's order.

        Its keys are `case`, `key`, `relative_l2`, `mae`, `rmse` and `max_error`.
        """
        return [
            {"case": case.name, "key": key, **score.errors}
            for case in self._cases
            for key, score in case.scores.items()
        ]

    @property
    def means(self) -> dict[str, dict[Metric, float]]:
        """`means[key][metric]` is the mean over the cases. Every case counts alike, whatever its size."""
        return {
            key: {metric: fmean(each.errors[metric] for each in self._scores(key)) for metric in METRICS}
            for key in self._keys
        }

    @property
    def r2(self) -> dict[str, float]:
        """R² over the cases, for global outputs and the force. A vector has `key[0]`, `key[1]` and so on."""
        once = [key for key in self._keys if not self._is_field(key)]
        return {each.name: r_squared(each.predicted, each.true) for key in once for each in self._series(key)}

    @property
    def left_out(self) -> dict[tuple[str, str], int]:
        """`left_out[case, key]` is the number of rows that a `Select` left out, which are not compared."""
        return {
            (case.name, key): score.left_out
            for case in self._cases
            for key, score in case.scores.items()
            if score.left_out
        }

    @property
    def extrapolated(self) -> dict[str, str]:
        """For each case that lies far outside the training range, why `predict` would refuse it."""
        return {case.name: case.outside for case in self._cases if case.outside}

    @property
    def one_step(self) -> "Evaluation":
        """Under `time`, a report like this one, of single time steps that start from true histories."""
        return self._of([case.one_step for case in self._cases], "one_step")

    @property
    def persistence(self) -> "Evaluation":
        """Under `time`, a report like this one, of the forecast that keeps the last state of its history."""
        return self._of([case.persistence for case in self._cases], "persistence")

    @property
    def diverged(self) -> dict[str, int]:
        """For each case whose rollout blows up, the first time step where it does, counted from 1.

        That is where the `rmse` is not finite, or is over ten times both the first time step's `rmse` and the
        true values' largest root mean square. The case still counts in the means.
        """
        found = {}
        for case in self._cases if self._is_rollout else ():
            steps = [each.sums.divergence() for key, each in case.scores.items() if key in self._outputs]
            if step := min(filter(None, steps), default=None):
                found[case.name] = step
        return found

    @property
    def step_rows(self) -> list[TimeStepRow]:
        """Under `time`, a dict for each case, output and time step: as in `rows`, with `step` and `time`."""
        return list(self._step_rows())

    def by_step(self, key: str, metric: Metric = "relative_l2", case: str | None = None) -> list[float]:
        """Under `time`, an error for each time step of the rollouts.

        Args:
            key: The output, or the force.
            metric: The measure of the error.
            case: A case's name. By default each time step has the mean over the cases that reach it.
        """
        self._require_rollout("by_step")
        curves = [each.sums.by_step()[_chosen(metric, METRICS)] for each in self._scores(key, case)]
        totals, counts = np.zeros((2, max(map(len, curves))))
        for curve in curves:
            totals[: len(curve)] += curve
            counts[: len(curve)] += 1
        return list(map(float, totals / counts))

    def values(self, key: str, case: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The predicted and the true values of the force or a global output, as `[time steps, width]`.

        Args:
            key: The global output, or the force.
            case: A case's name. A steady case has one time step.
        """
        [score] = self._scores(key, case)
        if self._is_field(key):
            raise ConfigError(f"{quoted(key)} is a field, which a report does not keep. Predict that case.")
        return score.predicted.copy(), score.true.copy()

    def worst(self, key: str | None = None, count: int = 3, by: Metric = "relative_l2") -> list[ErrorRow]:
        """The rows with the largest errors, the worst first.

        Args:
            key: The output. By default, each in turn.
            count: How many cases to give for each output.
            by: The metric.
        """
        by, keys = _chosen(by, METRICS), [_chosen(key, self._keys)] if key else self._keys
        count, ranked = whole_number("count", count), sorted(self.rows, key=lambda row: -row[by])
        return [row for each in keys for row in [row for row in ranked if row["key"] == each][:count]]

    def save(self, path: str | os.PathLike[str], *, by_step: bool = False) -> None:
        """Write `rows` as a CSV file in UTF-8.

        A name that a spreadsheet would change or run, such as `007` or `=a`, gets a `'` before it.

        Args:
            path: The file. It replaces only an earlier report.
            by_step: Whether to write `step_rows` instead.
        """
        names, rows = (_STEP_HEADER, self._step_rows()) if by_step else (_HEADER, self.rows)
        target, header, text = user_path(path), ",".join(names), io.StringIO()
        require_replaceable(
            target, "an evaluation's table", lambda file: first_bytes(file).startswith(header.encode())
        )
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
            [_as_text(row["case"]), _as_text(row["key"]), *map(row.get, names[2:])] for row in rows
        )
        write_text(target, f"{header}\n{text.getvalue()}")

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw predicted against true values, with a panel for each component. It needs the `plot` extra.

        About 20,000 rows of each field are shown. A report of rollouts draws the error over the time steps
        instead, with a panel for each output; its `one_step.plot` draws predicted against true values.

        Args:
            path: A `.png`, `.svg`, `.pdf` or `.jpg` file.
        """
        drawing = unseen_by_mypy("typedflow.aero.evaluation.plot")
        if self._is_rollout:
            drawing.write_plot(user_path(path), drawing.draw_growth, [*map(self._growth, self._keys)])
            return
        means, r2, panels = self.means, self.r2, []
        for key in self._keys:
            for each in self._series(key):
                if self._is_field(key):
                    whole = "" if each.name == key else " of all components"
                    score = f"mean relative L2{whole} {means[key]['relative_l2']:.3g}"
                else:
                    score = (
                        "the same in every case" if math.isnan(r2[each.name]) else f"R² {r2[each.name]:.4g}"
                    )
                panels.append((each, score, self._unit(key)))
        drawing.write_plot(user_path(path), drawing.draw_agreement, panels)

    def __repr__(self) -> str:
        weighted = f", with rows weighted by {listed(self._weights)}" if self._weights else ""
        table = [["key", *METRICS, "worst case", "its relative_l2"]]
        for (key, means), worst in zip(self.means.items(), self.worst(count=1), strict=True):
            label = f"{key} [{unit}]" if (unit := self._unit(key)) else key
            figures = (f"{each:.4g}" for each in means.values())
            table.append([label, *figures, quoted(worst["case"]), f"{worst['relative_l2']:.4g}"])
        title = f"Means over {counted(len(self._cases), 'case')}{self._extent()}{weighted}:"
        return "\n".join([title, *columns(table, "<>>>><>"), *self._beside_persistence(), *self._notes()])

    def _extent(self) -> str:
        """For the table's title, how many time steps of each case were scored."""
        if not self._outputs[self._keys[0]].time_steps:
            return ""
        counts = [len(each.sums.weight) for each in self._scores(self._keys[0])]
        span = f"{min(counts):,} to " * (min(counts) < max(counts))
        if self._is_rollout:
            return f", rolled out for {span}{counted(max(counts), 'step')}"
        return f", one step from {span}{counted(max(counts), 'window')} of each"

    def _beside_persistence(self) -> list[str]:
        if not (self._cases[0].persistence and self._is_rollout):
            return []
        last = len(self.by_step(self._keys[0]))
        steps = sorted({max(1, last * part // _STEPS_SHOWN) for part in range(1, _STEPS_SHOWN + 1)})
        table = [["relative_l2", "", "one step", *(f"step {step}" for step in steps), "rollout"]]
        for name, forecast in (("model", self), ("persistence", self.persistence)):
            once, whole = forecast.one_step.means, forecast.means
            for key in self._keys:
                curve = forecast.by_step(key)
                figures = (
                    once[key]["relative_l2"],
                    *(curve[step - 1] for step in steps),
                    whole[key]["relative_l2"],
                )
                table.append([key, name, *(f"{each:.4g}" for each in figures)])
        table[1:] = sorted(table[1:], key=lambda row: self._keys.index(row[0]))
        return ["", *columns(table, "<<" + ">" * (len(steps) + 2))]

    def _notes(self) -> Iterator[str]:
        if r2 := {key: value for key, value in self.r2.items() if not math.isnan(value)}:
            over = "cases and steps" if self._outputs[self._keys[0]].time_steps else "cases"
            yield f"R2 over the {over}: {', '.join(f'{key} {value:.4g}' for key, value in r2.items())}"
        if diverged := self.diverged:
            first = min(diverged, key=diverged.__getitem__)
            yield (
                f"The rollout diverges in {listed(diverged)}, first at step {diverged[first]} of "
                f"{quoted(first)}. That counts in the means, and `diverged` has the steps."
            )
        for key in self._keys:
            scores = {case.name: case.scores[key] for case in self._cases}
            infinite = [name for name, each in scores.items() if math.isinf(each.errors["relative_l2"])]
            if broken := [name for name in infinite if math.isinf(scores[name].errors["mae"])]:
                yield f"The model gives NaN or infinity for {quoted(key)} in {listed(broken)}."
            if zero := [name for name in infinite if math.isfinite(scores[name].errors["mae"])]:
                yield f"The true {quoted(key)} is 0 in {listed(zero)}, so any error is infinite beside it."
            if counts := [each.left_out for each in scores.values() if each.left_out]:
                rows, cases = counted(sum(counts), "row"), counted(len(counts), "case")
                yield f"A Select leaves out {rows} of {quoted(key)} in {cases}. Those are not compared."
        if outside := self.extrapolated:
            yield f"Far outside the training range, and counted: {listed(outside)}. `extrapolated` says why."
        if absent := [key for key in self._outputs if key not in self._keys]:
            yield f"The model does not give {listed(absent)}."

    def _scores(self, key: str, case: str | None = None) -> list[Score]:
        _chosen(key, self._keys)
        if case is not None:
            _chosen(case, [each.name for each in self._cases])
        return [each.scores[key] for each in self._cases if case in (None, each.name)]

    def _of(self, cases: list[ScoredCase | None], name: str) -> "Evaluation":
        if not all(cases):
            raise self._lacking(name)
        return Evaluation(list(filter(None, cases)), self._outputs, self._weights)

    def _require_rollout(self, name: str) -> None:
        if not self._is_rollout:
            raise self._lacking(name)

    def _lacking(self, name: str) -> ConfigError:
        return ConfigError(
            f'This report has no `{name}`. Ask the one that evaluate returns for a config with "time".'
        )

    def _step_rows(self) -> Iterator[TimeStepRow]:
        self._require_rollout("step_rows")
        for case in self._cases:
            assert case.times is not None
            for key, score in case.scores.items():
                figures = (each.tolist() for each in (case.times, *score.sums.by_step().values()))
                for step, row in enumerate(zip(*figures, strict=True), 1):
                    yield cast(
                        TimeStepRow, dict(zip(_STEP_HEADER, (case.name, key, step, *row), strict=True))
                    )

    def _growth(self, key: str) -> tuple[str, dict[str, list[float]], list[NDArray[np.float64]], int]:
        """The arguments of `draw_growth` for one key."""
        means = {"persistence": self.by_step(key)}
        if self._cases[0].persistence:
            means = {"model": means["persistence"], "persistence": self.persistence.by_step(key)}
        return (
            key,
            means,
            [each.sums.by_step()["relative_l2"] for each in self._scores(key)],
            len(self.diverged),
        )

    def _is_field(self, key: str) -> bool:
        return key in self._outputs and self._outputs[key].domain is not None

    def _unit(self, key: str) -> str | None:
        return self._outputs[key].unit if key in self._outputs else None

    def _series(self, key: str) -> list[Series]:
        predicted = np.concatenate([each.predicted for each in self._scores(key)]).T
        true = np.concatenate([each.true for each in self._scores(key)]).T
        names = [key] if len(true) == 1 else [f"{key}[{column}]" for column in range(len(true))]
        return list(map(Series, names, predicted, true))


def _chosen(given: Name, known: Sequence[str]) -> Name:
    if given not in known:
        fix = nearest_or_choices(given, known)
        raise ConfigError(f"The report has no {quoted(given)}.{fix}")
    return given


def _as_text(name: str) -> str:
    return name if _STAYS_TEXT.match(name) else f"'{name}"

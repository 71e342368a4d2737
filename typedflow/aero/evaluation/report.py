"""What `evaluate` gives: the errors of each case, and what sums them up."""

import csv
import io
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.aero.evaluation.metrics import METRICS, Errors, Metric, r_squared
from typedflow.aero.evaluation.scoring import Score
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import counted, did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import first_bytes, require_replaceable, user_path, write_text
from typedflow.support.numbers import whole_number
from typedflow.support.tables import columns

_HEADER = ("case", "key", *METRICS)
# A spreadsheet shows these as they are: a short whole number, or a word that is no truth value or date.
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_STAYS_TEXT = re.compile(
    rf"(0|[1-9][0-9]{{0,10}})\Z|(?!(true|false|({_MONTH})[a-z]*[-/ \d]+)\Z)[^\W\d]", re.I
)


class Row(Errors):
    case: str
    key: str


class ScoredCase(NamedTuple):
    name: str
    scores: Mapping[str, Score]
    outside: str | None
    """What of it lies far outside the training range."""


class Series(NamedTuple):
    """One component of an output, over all cases."""

    name: str
    predicted: NDArray[np.float64]
    true: NDArray[np.float64]


class Evaluation:
    """A model's errors on a data set. `evaluate` makes one. It prints as a table, and it pickles.

    Args:
        cases: The scores of each case.
        outputs: The outputs that the pipeline has.
        weights: The keys by which rows were weighted.
    """

    def __init__(
        self, cases: Sequence[ScoredCase], outputs: Mapping[str, SampleField], weights: Sequence[str]
    ) -> None:
        self._cases, self._outputs, self._weights = cases, outputs, weights
        self._keys = list(cases[0].scores)
        for case in cases:
            if list(case.scores) != self._keys:
                raise CheckError(
                    f"The model gives {listed(self._keys)} for case {quoted(cases[0].name)}, but "
                    f"{listed(case.scores)} for {quoted(case.name)}, so the means would be over other "
                    "cases. Evaluate each kind of case by itself."
                )

    @property
    def rows(self) -> list[Row]:
        """One for each case and each output, in the data set's order."""
        return [
            {"case": case.name, "key": key, **score.errors}
            for case in self._cases
            for key, score in case.scores.items()
        ]

    @property
    def means(self) -> dict[str, dict[Metric, float]]:
        """For each key, the mean of each metric. Every case counts alike, whatever its size."""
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
        """By case and key, how many rows a `Select` has left out. Those are not compared."""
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

    def worst(self, key: str | None = None, count: int = 3, by: Metric = "relative_l2") -> list[Row]:
        """The rows with the largest errors, the worst first.

        Args:
            key: The output. By default, each in turn.
            count: How many cases to give for each output.
            by: The metric.
        """
        for given, known in ((by, METRICS), (key or self._keys[0], self._keys)):
            if given not in known:
                fix = did_you_mean(given, known) or f" Choose from {listed(known)}."
                raise ConfigError(f"The report has no {quoted(given)}.{fix}")
        count, ranked = whole_number("count", count), sorted(self.rows, key=lambda row: -row[by])
        keys = [key] if key else self._keys
        return [row for each in keys for row in [row for row in ranked if row["key"] == each][:count]]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows as CSV. A name that a spreadsheet would not show as it is gets a `'` before it.

        Args:
            path: The file. It replaces only an earlier report.
        """
        target, header, text = user_path(path), ",".join(_HEADER), io.StringIO()
        require_replaceable(
            target, "an evaluation's table", lambda file: first_bytes(file).startswith(header.encode())
        )
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
            [_as_text(row["case"]), _as_text(row["key"]), *(row[metric] for metric in METRICS)]
            for row in self.rows
        )
        write_text(target, f"{header}\n{text.getvalue()}")

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw predicted against true values, with a panel for each component. It needs the `plot` extra.

        Args:
            path: A .png, .svg, .pdf or .jpg file.
        """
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
        unseen_by_mypy("typedflow.aero.evaluation.plot").write_plot(user_path(path), panels)

    def __repr__(self) -> str:
        weighted = f", with rows weighted by {listed(self._weights)}" if self._weights else ""
        table = [["key", *METRICS, "worst case", "its relative_l2"]]
        for (key, means), worst in zip(self.means.items(), self.worst(count=1), strict=True):
            label = f"{key} [{unit}]" if (unit := self._unit(key)) else key
            figures = (f"{each:.4g}" for each in means.values())
            table.append([label, *figures, quoted(worst["case"]), f"{worst['relative_l2']:.4g}"])
        title = f"Means over {counted(len(self._cases), 'case')}{weighted}:"
        return "\n".join([title, *columns(table, "<>>>><>"), *self._notes()])

    def _notes(self) -> Iterator[str]:
        if r2 := {key: value for key, value in self.r2.items() if not math.isnan(value)}:
            yield f"R2 over the cases: {', '.join(f'{key} {value:.4g}' for key, value in r2.items())}"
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

    def _scores(self, key: str) -> list[Score]:
        return [case.scores[key] for case in self._cases]

    def _is_field(self, key: str) -> bool:
        return key in self._outputs and self._outputs[key].domain is not None

    def _unit(self, key: str) -> str | None:
        return self._outputs[key].unit if key in self._outputs else None

    def _series(self, key: str) -> list[Series]:
        predicted = np.concatenate([each.predicted for each in self._scores(key)]).T
        true = np.concatenate([each.true for each in self._scores(key)]).T
        names = [key] if len(true) == 1 else [f"{key}[{column}]" for column in range(len(true))]
        return list(map(Series, names, predicted, true))


def _as_text(name: str) -> str:
    return name if _STAYS_TEXT.match(name) else f"'{name}"

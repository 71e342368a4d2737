"""How an `Evaluation` prints."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from typedflow.aero.evaluation.metrics import METRICS
from typedflow.schema.wording import counted, listed, quoted
from typedflow.support.tables import columns

if TYPE_CHECKING:
    from typedflow.aero.evaluation.report import Evaluation

_STEPS_SHOWN = 4


def described(report: "Evaluation") -> str:
    weighted = f", with rows weighted by {listed(report._weights)}" if report._weights else ""
    table = [["key", *METRICS, "worst case", "its relative_l2"]]
    for (key, means), worst in zip(report.means.items(), report.worst(count=1), strict=True):
        label = f"{key} [{unit}]" if (unit := report._unit(key)) else key
        figures = (f"{each:.4g}" for each in means.values())
        table.append([label, *figures, quoted(worst["case"]), f"{worst['relative_l2']:.4g}"])
    title = f"Means over {counted(len(report._cases), 'case')}{_extent(report)}{weighted}:"
    return "\n".join([title, *columns(table, "<>>>><>"), *_beside_persistence(report), *_notes(report)])


def _extent(report: "Evaluation") -> str:
    if not report._outputs[report._keys[0]].steps:
        return ""
    counts = [len(each.sums.weight) for each in report._scores(report._keys[0])]
    span = f"{min(counts):,} to " * (min(counts) < max(counts))
    if report._is_rollout:
        return f", rolled out for {span}{counted(max(counts), 'step')}"
    return f", one step from {span}{counted(max(counts), 'window')} of each"


def _beside_persistence(report: "Evaluation") -> list[str]:
    if not (report._cases[0].persistence and report._is_rollout):
        return []
    last = len(report.by_step(report._keys[0]))
    steps = sorted({max(1, last * part // _STEPS_SHOWN) for part in range(1, _STEPS_SHOWN + 1)})
    table = [["relative_l2", "", "one step", *(f"step {step}" for step in steps), "rollout"]]
    for name, forecast in (("model", report), ("persistence", report.persistence)):
        once, whole = forecast.one_step.means, forecast.means
        for key in report._keys:
            curve = forecast.by_step(key)
            figures = (
                once[key]["relative_l2"],
                *(curve[step - 1] for step in steps),
                whole[key]["relative_l2"],
            )
            table.append([key, name, *(f"{each:.4g}" for each in figures)])
    table[1:] = sorted(table[1:], key=lambda row: report._keys.index(row[0]))
    return ["", *columns(table, "<<" + ">" * (len(steps) + 2))]


def _notes(report: "Evaluation") -> Iterator[str]:
    if r2 := {key: value for key, value in report.r2.items() if not math.isnan(value)}:
        over = "cases and steps" if report._outputs[report._keys[0]].steps else "cases"
        yield f"R2 over the {over}: {', '.join(f'{key} {value:.4g}' for key, value in r2.items())}"
    if diverged := report.diverged:
        first = min(diverged, key=diverged.__getitem__)
        yield (
            f"The rollout diverges in {listed(diverged)}, first at step {diverged[first]} of "
            f"{quoted(first)}. That counts in the means, and `diverged` has the steps."
        )
    for key in report._keys:
        scores = {case.name: case.scores[key] for case in report._cases}
        infinite = [name for name, each in scores.items() if math.isinf(each.errors["relative_l2"])]
        if broken := [name for name in infinite if math.isinf(scores[name].errors["mae"])]:
            yield f"The model gives NaN or infinity for {quoted(key)} in {listed(broken)}."
        if zero := [name for name in infinite if math.isfinite(scores[name].errors["mae"])]:
            yield f"The true {quoted(key)} is 0 in {listed(zero)}, so any error is infinite beside it."
        if counts := [each.left_out for each in scores.values() if each.left_out]:
            rows, cases = counted(sum(counts), "row"), counted(len(counts), "case")
            yield f"A Select leaves out {rows} of {quoted(key)} in {cases}. Those are not compared."
    if outside := report.extrapolated:
        yield f"Far outside the training range, and counted: {listed(outside)}. `extrapolated` says why."
    if absent := [key for key in report._outputs if key not in report._keys]:
        yield f"The model does not give {listed(absent)}."

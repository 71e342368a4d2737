"""What a data set in time reads at each step, said without naming a file."""

import math
from collections.abc import Mapping
from contextlib import suppress

import torch

from typedflow.data.config.dataset import FieldSource
from typedflow.data.config.structure import TimeConfig
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.data.series import step_length
from typedflow.schema.errors import TypedflowError
from typedflow.specs.base import ConfigModel
from typedflow.specs.fields import SampleField

# Solvers print times with six digits, which leaves a step's length with far fewer.
_SAME_LENGTH = 5e-3


class OutputArray(ConfigModel):
    """Which array of a mesh holds an output."""

    array: tuple[str, ...]
    columns: tuple[int, ...] = ()
    is_rescaled: bool = False


class TrajectorySources(ConfigModel):
    step_length: float | None = None
    """Of the files' steps. None if they are uneven, or are only counted or numbered."""
    varying: tuple[str, ...] = ()
    """The inputs that have a value for each step."""
    still: tuple[str, ...] = ()
    """Those of them that are the positions of a mesh that the first training cases repeat at each step."""
    outputs: Mapping[str, OutputArray] = {}


def trajectory_sources(
    time: TimeConfig, layout: Layout, sources: Layout, needed: Mapping[str, SampleField]
) -> TrajectorySources:
    """For a store, `sources` are those that it was converted from."""
    outputs = {key: sources.source(key) for key, field in needed.items() if field.is_target}
    varying = [
        key
        for key in sorted(needed.keys() - outputs.keys())
        if sources.varies(key) and sources.source(key).varies
    ]
    are_timed = not time.uneven_steps and any(map(_has_times, outputs.values()))
    return TrajectorySources(
        step_length=_step_length(layout) if are_timed else None,
        varying=tuple(varying),
        still=tuple(key for key in varying if needed[key].role == "position" and _stands_still(layout, key)),
        outputs={
            key: OutputArray(
                array=source.arrays, columns=source.columns, is_rescaled=bool(source.scale or source.offset)
            )
            for key, source in sorted(outputs.items())
            if source.arrays and not source.axes and needed[key].domain
        },
    )


def is_same_length(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_SAME_LENGTH)


def _has_times(source: FieldSource) -> bool:
    """The number in a file's name is as often a count as a time."""
    return bool(source.times) or not (source.axes or source.is_series)


def _step_length(layout: Layout) -> float | None:
    for case in layout.examples:
        with suppress(TypedflowError, OSError):
            length = step_length(CaseReader(layout, case).times())
            return length and float(f"{length:.7g}")
    return None


def _stands_still(layout: Layout, key: str) -> bool:
    """A periodic motion may be back in place at the middle and the end, but not at the second step."""

    def is_still(case: str) -> bool:
        last = len(CaseReader(layout, case).times()) - 1
        steps = sorted({0, min(1, last), last // 2, last})
        first, *later = (
            CaseReader(layout, case, [key], range(at, at + 1)).opened()[key].read() for at in steps
        )
        return all(torch.equal(first, each) for each in later)

    with suppress(TypedflowError, OSError):
        return bool(layout.examples) and all(map(is_still, layout.examples))
    return False

"""The ranges that the training cases' positions and conditioning cover."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from typedflow.data.config.measured import PositionRange, Range
from typedflow.data.statistics.moments import Floats, Moments
from typedflow.specs.fields import SampleField


def ranges_of(
    fields: Mapping[str, SampleField],
    cases: Collection[Mapping[tuple[str, bool], Moments]],
    as_read: Collection[Mapping[str, Moments]],
) -> dict[str, PositionRange | Range]:
    """`cases` has each case's moments after the transforms, by key and by whether they are on log scale."""
    ranges: dict[str, PositionRange | Range] = {}
    for key, field in fields.items():
        found = [case[key, False] for case in cases if (key, False) in case]
        if found and field.role == "position":
            after, before = _of_positions(found), [case[key] for case in as_read if key in case]
            read = _of_positions(before) if before else after
            ranges[key] = after if read == after else replace(after, as_read=read)
        elif found and field.role == "conditioning":
            ranges[key] = Range(len(found), *_span(np.array([each.low for each in found])))
    return ranges


def _of_positions(cases: list[Moments]) -> PositionRange:
    lows, highs = np.array([each.low for each in cases]), np.array([each.high for each in cases])
    (low, greatest_low), (least_high, high) = _span(lows), _span(highs)
    rows = min(each.count for each in cases)
    return PositionRange(len(cases), low, high, greatest_low, least_high, *_span(highs - lows), rows)


def _span(values: Floats) -> tuple[list[float], list[float]]:
    return rounded(values.min(axis=0)), rounded(values.max(axis=0))


def rounded(values: Floats) -> list[float]:
    """To the digits that float32 has."""
    return [float(f"{each:.7g}") + 0 for each in values]

"""The ranges that the training cases' positions and conditioning cover."""

from collections.abc import Collection, Mapping

import numpy as np

from typedflow.data.config.measured import PositionRange, Range
from typedflow.data.statistics.moments import Floats, Moments
from typedflow.specs.fields import SampleField


def ranges_of(
    fields: Mapping[str, SampleField], cases: Collection[Mapping[tuple[str, bool], Moments]]
) -> dict[str, PositionRange | Range]:
    """`cases` has each case's moments after the transforms, by key and by whether they are on log scale."""
    ranges: dict[str, PositionRange | Range] = {}
    for key, field in fields.items():
        found = [case[key, False] for case in cases if (key, False) in case]
        if not found or field.role not in ("position", "conditioning"):
            continue
        lows, highs = np.array([each.low for each in found]), np.array([each.high for each in found])
        (low, greatest_low), (least_high, high) = _span(lows), _span(highs)
        if field.role == "position":
            rows = min(each.count for each in found)
            ranges[key] = PositionRange(
                len(found), low, high, greatest_low, least_high, *_span(highs - lows), rows
            )
        else:
            ranges[key] = Range(len(found), low, high)
    return ranges


def _span(values: Floats) -> tuple[list[float], list[float]]:
    least, greatest = ([float(f"{each:.7g}") + 0 for each in end] for end in (values.min(0), values.max(0)))
    return least, greatest

"""The ranges that the training cases' positions, conditioning and outputs in time cover."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from typedflow.data.config.measured import PositionRange, Range
from typedflow.data.formats.protocol import Floats
from typedflow.data.statistics.tally import Boxes, Tallies, Tally
from typedflow.specs.fields import SampleField


def ranges_of(
    fields: Mapping[str, SampleField],
    cases: Collection[Tallies],
    as_read: Collection[Tallies],
) -> dict[str, PositionRange | Range]:
    """`cases` has each case's keys after the transforms."""
    ranges: dict[str, PositionRange | Range] = {}
    for key, field in fields.items():
        found = [case[key] for case in cases if key in case]
        if found and field.role == "position":
            after, before = _of_positions(found), [case[key] for case in as_read if key in case]
            read = _of_positions(before) if before else after
            ranges[key] = after if read == after else replace(after, as_read=read)
        elif found and (field.role == "conditioning" or field.time_steps):
            bounds = np.array([(each.moments["plain"].low, each.moments["plain"].high) for each in found])
            ranges[key] = Range(
                len(found), rounded(bounds.min(axis=(0, 1))), rounded(bounds.max(axis=(0, 1)))
            )
    return ranges


def _of_positions(cases: list[Tally]) -> PositionRange:
    boxes = reduce(Boxes.merged, (each.boxes for each in cases if each.boxes))
    low, least_high, least_size = map(rounded, boxes.least)
    greatest_low, high, greatest_size = map(rounded, boxes.greatest)
    return PositionRange(
        len(cases), low, high, greatest_low, least_high, least_size, greatest_size, boxes.rows
    )


def rounded(values: Floats) -> list[float]:
    """The values with the seven digits that float32 has."""
    return [float(f"{each:.7g}") + 0 for each in values]

"""What a statistics file was measured on."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar

from typedflow.data.config.structure import TimeConfig

Item = TypeVar("Item")

# These keep the file well below the size that a YAML file may have.
_NAMED_CASES = 5000
_NAMED_LEFT_OUT = 2000
_DESCRIBED_FIELDS = 2000
_NAMES_BYTES, _LEFT_OUT_BYTES, _FIELDS_BYTES = 500_000, 150_000, 200_000


class FieldSummary(NamedTuple):
    """One field of one case, before any transform. The numbers are sums over its channels."""

    fingerprint: str
    mean: float
    spread: float


@dataclass(frozen=True)
class Range:
    """The least and greatest value of each channel of a key over the training cases, after the transforms."""

    cases: int | None
    """How many cases have the key; None if that is not known."""
    low: list[float]
    high: list[float]


@dataclass(frozen=True)
class PositionRange(Range):
    """The range of positions, which also says how the cases' bounding boxes vary."""

    greatest_low: list[float]
    least_high: list[float]
    least_size: list[float]
    greatest_size: list[float]
    least_rows: int
    as_read: "PositionRange | None" = None
    """The same before the transforms, if they change it."""


@dataclass(frozen=True)
class Measured:
    cases: dict[str, dict[str, FieldSummary]]
    """Of a large data set, only some cases have their fields, or are named at all."""
    transforms: list[str]
    """Each as `StepConfig.describe` gives it."""
    units: dict[str, str] = field(default_factory=dict)
    """The units that the data spec declared."""
    left_out: list[str] = field(default_factory=list)
    """Cases that were held out or excluded."""
    total: int | None = None
    """The number of cases, if not all are named."""
    ranges: dict[str, PositionRange | Range] | None = None
    """None in statistics of earlier releases."""
    stride: int | None = None
    """The stride of the deltas. None where the cases were no trajectories."""
    together: dict[str, list[int]] | None = None
    """For an entry of `cases` that describes further cases of its file too, their indices."""
    history: int | None = None
    """The history of the windows. The deltas start after the first, and the transforms may scale by it."""

    @classmethod
    def of(
        cls,
        cases: dict[str, dict[str, FieldSummary]],
        transforms: list[str],
        units: dict[str, str],
        left_out: list[str],
        ranges: dict[str, PositionRange | Range] | None = None,
        time: TimeConfig | None = None,
        together: dict[str, list[int]] | None = None,
    ) -> Self:
        further = [len(each) for each in (together or {}).values()]
        named = _fitting(list(cases), _NAMED_CASES * len(cases) // (len(cases) + sum(further)), _NAMES_BYTES)
        most = max(1, _DESCRIBED_FIELDS // max(map(len, cases.values())))
        described = set(_fitting(named, most, _FIELDS_BYTES, cases.get))
        summaries = {case: cases[case] if case in described else {} for case in named}
        total = len(cases) + sum(further) if len(named) < len(cases) else None
        left_out = _fitting(left_out, _NAMED_LEFT_OUT, _LEFT_OUT_BYTES)
        together = {case: each for case, each in (together or {}).items() if case in summaries}
        stride, history = (time.stride, time.history) if time else (None, None)
        return cls(summaries, transforms, units, left_out, total, ranges, stride, together or None, history)

    def group(self, case: str) -> list[str]:
        """The cases that an entry of `cases` stands for."""
        indices = self.together.get(case, ()) if self.together else ()
        return [case, *(f"{case.rpartition('/')[0]}/{index}" for index in indices)]

    def changes_in(self, time: TimeConfig | None) -> Iterator[str]:
        """How a config's `time` differs from the measured one. The stride matters only for deltas."""
        if (time is None) != (self.stride is None):
            yield f'they were measured {"without" if time else "with"} a section "time"'
        elif time and time.target == "delta" and time.stride != self.stride:
            yield f"their deltas are those of a stride of {self.stride}, not {time.stride}"
        elif time and self.history and self.transforms and time.history != self.history:
            yield f"their transforms saw a history of {self.history}, not {time.history}"
        elif time and self.history and time.target == "delta" and time.history < self.history:
            yield f"their deltas start after a history of {self.history}, not {time.history}"

    @property
    def names(self) -> list[str]:
        return [each for case in self.cases for each in self.group(case)]

    @property
    def names_every_case(self) -> bool:
        return self.total is None and len(self.cases) < _NAMED_CASES


def _fitting(cases: list[str], most: int, size: int, written: Callable[[str], object] = str) -> list[str]:
    """At most `most` cases, evenly spread, and no more than take `size` bytes in the file."""
    chosen = evenly(cases, most)
    while len(json.dumps([*map(written, chosen)], ensure_ascii=False).encode(errors="replace")) > size:
        chosen = evenly(cases, len(chosen) * 9 // 10)
    return chosen


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[at * len(items) // count] for at in range(count)]

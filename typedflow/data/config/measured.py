"""What a statistics file was measured on."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

Item = TypeVar("Item")

# These keep the file well below the size that a YAML file may have.
_NAMED_CASES = 5000
_NAMED_LEFT_OUT = 2000
_DESCRIBED_FIELDS = 2000

_HEADING = "Measured on the cases below, each with a fingerprint, a mean and a spread for its fields."
_LINE = re.compile(r"^# (transforms|case): (.*)$", re.MULTILINE)


class FieldSummary(NamedTuple):
    """One field of one case, before any transform. The numbers are sums over its channels."""

    fingerprint: str
    mean: float
    spread: float


_CASE = TypeAdapter(tuple[str, dict[str, FieldSummary]])


@dataclass(frozen=True)
class Measured:
    cases: dict[str, dict[str, FieldSummary]]
    """Of a large data set, only some cases have their fields, or are named at all."""
    transforms: list[str]
    """Each as `StepConfig.describe` gives it."""
    units: dict[str, str] = field(default_factory=dict)
    """Those that the data spec declared."""
    left_out: list[str] = field(default_factory=list)
    """Cases that were held out or excluded."""

    @classmethod
    def of(
        cls,
        cases: dict[str, dict[str, FieldSummary]],
        transforms: list[str],
        units: dict[str, str],
        left_out: list[str],
    ) -> Self:
        named = evenly(list(cases), _NAMED_CASES)
        described = set(evenly(named, max(1, _DESCRIBED_FIELDS // max(map(len, cases.values())))))
        summaries = {case: cases[case] if case in described else {} for case in named}
        return cls(summaries, transforms, units, evenly(left_out, _NAMED_LEFT_OUT))

    @property
    def names_every_case(self) -> bool:
        return len(self.cases) < _NAMED_CASES

    @classmethod
    def in_comments(cls, text: str) -> Self | None:
        """A file of version 1 has it as JSON in its comments."""
        lines = _LINE.findall(text.partition(_HEADING)[2])
        try:
            cases = dict(_CASE.validate_python(json.loads(line)) for kind, line in lines if kind == "case")
            transforms = [json.loads(line) for kind, line in lines if kind == "transforms"]
        except (ValidationError, ValueError):
            raise ValueError(
                "the comments on what was measured are damaged. Delete them, or measure again."
            ) from None
        return cls(cases, [str(each) for each in transforms]) if cases else None


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[at * len(items) // count] for at in range(count)]

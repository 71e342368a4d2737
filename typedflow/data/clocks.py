"""The times that the files of a series hold themselves. The numbers in their names may only count them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from typedflow.data.formats.protocol import Floats, Reader
from typedflow.data.tensors import real_array
from typedflow.data.timelines import is_on_time, shown_time
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# VTK's own name for a file's time, among its field data.
TIME_VALUE = "TimeValue"


def time_in(file: Reader, name: str) -> float:
    values = real_array(file.array(name), f"{quoted(name)} of {file.path}")
    if values.size != 1:
        raise DataError(
            f'{file.path}: {quoted(name)} has {values.size} numbers, but a time is one. Correct "times".'
        )
    return float(values.item())


def time_value(file: Reader) -> float | None:
    """The time that a mesh file states as its own, or None."""
    with suppress(DataError):
        return time_in(file, TIME_VALUE) if file.associations else None
    return None


class Clock(NamedTuple):
    """How the files' own times go with the numbers in their names, by the first and the last file."""

    numbers: Floats
    start: float
    rate: float

    @classmethod
    def of(cls, numbers: Floats, first: float | None, last: float | None) -> "Clock | None":
        if first is None or last is None or not last > first:
            return None
        return cls(numbers, first, (last - first) / float(numbers[-1] - numbers[0]))

    def require_on_time(self, file: Reader, step: int, usual: "Clock") -> None:
        """Refuse a file whose own time is off this clock, or a clock that runs unlike another case's."""
        if (own := time_value(file)) is None:
            return
        elapsed = float(self.numbers[step] - self.numbers[0])
        length = self.rate * float(np.ptp(self.numbers)) / (len(self.numbers) - 1)
        if not is_on_time(own, due := self.start + self.rate * elapsed, length):
            cause = f"is {shown_time(own)}, but by the number in its name it would be {shown_time(due)}"
        elif not is_on_time(self.rate, usual.rate, usual.rate):
            cause = f"grows by {self.rate:.6g} with each number, but by {usual.rate:.6g} in another case"
        else:
            return
        raise DataError(
            f'{file.path}: its {quoted(TIME_VALUE)} {cause}. Add "times: {TIME_VALUE}" to the source, so '
            "that the steps have their true lengths."
        )

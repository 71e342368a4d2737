"""The times of a given history, and which time steps of a file have them."""

from collections.abc import Iterable
from itertools import islice, takewhile

import numpy as np

from typedflow.data.config.structure import TimeConfig
from typedflow.data.formats.protocol import Floats
from typedflow.data.tensors import real_array
from typedflow.data.timelines import (
    checked_times,
    first_uneven_step,
    is_on_time,
    is_same_time,
    nearest_step,
    shown_times,
    step_alike,
    step_length,
)
from typedflow.schema.errors import CheckError, DataError
from typedflow.schema.wording import counted


class GivenTimes:
    """A history's times: the caller's `given` ones, or else the last of the first file that has several.

    Args:
        time: The config's section.
        trained: The length of a time step in the training files, if that is known.
        given: The history's times. With uneven steps, those to predict follow them.
        steps: How many time steps are predicted.
    """

    def __init__(self, time: TimeConfig, trained: float | None, given: object, steps: int) -> None:
        self._time, self._steps = time, steps
        self._length = trained and trained * time.stride
        self.known: Floats = np.zeros(0)
        if given is None and not time.uneven_steps:
            return
        count = time.history + steps * time.uneven_steps
        times = self.known if given is None else np.atleast_1d(real_array(given, "times")).astype(np.float64)
        if times.shape != (count,):
            later = f" and then of the {steps} to predict, since the model takes their lengths"
            got = f" It has {times.size}." * (given is not None)
            if time.uneven_steps and times.size > time.history:
                got += f" For those, pass steps={times.size - time.history}."
            raise CheckError(
                f"Give times=[...] as {counted(count, 'number')}: the times of the history's "
                f"{counted(time.history, 'step')}{later * time.uneven_steps}.{got}"
            )
        self._settle(checked_times(times, "times"), "times")

    @property
    def predicted(self) -> list[float] | None:
        """The times of the predicted time steps; None if nothing tells how long one is."""
        if self._time.uneven_steps:
            return list(map(float, self.known[self._time.history :]))
        if self._length is None:
            return None
        present = self.known[-1] if len(self.known) else 0
        return [float(f"{present + step * self._length:.12g}") for step in range(1, self._steps + 1)]

    def in_file(self, times: Floats, label: object) -> list[float]:
        """A file's times of the history, and then of the predicted steps as far as it has them."""
        history, stride = self._time.history, self._time.stride
        if not len(self.known):
            self._settle(self._last_of(times, label), label)
        found = [float(times[nearest_step(times, each)]) for each in self.known[:history]]
        if not all(map(is_same_time, found, self.known)):
            raise DataError(
                f"{label}: does not have the history's times {shown_times(self.known[:history])}. The "
                f"nearest are {shown_times(np.array(found))}. Choose some that it has, with times=[...]."
            )
        if self._length is None and not self._time.uneven_steps:
            # A history of one step does not show it.
            self._length = (step_length(times) or 0) * stride
        lengths = [self._length or 0] * self._steps
        if self._time.uneven_steps:
            lengths = np.diff(self.known)[history - 1 :].tolist()
        return found + _following(times, found[-1], lengths)

    def in_meshes(self, stated: Iterable[float | None], label: str) -> bool:
        """Check the times that a list of meshes states, and say whether they bear out the caller's."""
        usable = islice(stated, self._time.history + self._steps)
        found = list(takewhile(lambda time: time is not None, usable))
        # Some writers give every file one time, which then says nothing.
        is_constant = len(set(found)) == 1 and (len(found) > 1 or len(self.known) > 0)
        if len(found) < self._time.history or is_constant:
            return False
        times = checked_times(np.array(found), label)
        if not (were_given := bool(len(self.known))) and self._length is None:
            return False
        if not were_given:
            self._settle(times[: self._time.history], label)
        length = self._length or step_length(times) or 0
        if not all(is_on_time(time, due, length) for time, due in zip(times, self.known, strict=False)):
            raise DataError(
                f"{label}: the times are {shown_times(times)}, but those given are "
                f"{shown_times(self.known)}. Start the list with the meshes of those times. If that array "
                "is no time, read the meshes with PyVista and remove it from their field data."
            )
        self._require_even(times, label)
        return were_given

    def _last_of(self, times: Floats, label: object) -> Floats:
        history, stride = self._time.history, self._time.stride
        if self._length is None:
            found = times[::-stride][:history].tolist()
        else:
            found = [times[-1], *_following(times, times[-1], [-self._length] * (history - 1))]
        if len(found) < history:
            apart = f"{self._length:.6g}" if self._length else counted(stride, "step")
            raise DataError(
                f"{label}: the model takes a history of {history} steps that are {apart} apart, as in "
                f"training, but the file's last times are {shown_times(times[-history * stride - 1 :])}."
            )
        return np.array(found[::-1])

    def _settle(self, times: Floats, label: object) -> None:
        self._require_even(times, label)
        self.known = times
        if not self._time.uneven_steps:
            self._length = self._length or step_length(times)

    def _require_even(self, times: Floats, label: object) -> None:
        if self._time.uneven_steps:
            return
        is_other = self._length and not step_alike(times, np.array([0, self._length]))
        if is_other or first_uneven_step(times) is not None:
            trained = f"{self._length:.6g} apart" if self._length else "even"
            raise DataError(
                f"{label}: the history has the times {shown_times(times)}, but training's were {trained}."
            )


def _following(times: Floats, start: float, lengths: list[float]) -> list[float]:
    """The times that steps of these lengths lead to, up to the first that is not there."""
    found = [start]
    for length in lengths:
        time = float(times[nearest_step(times, found[-1] + length)])
        if time == found[-1] or not step_alike(np.sort([found[-1], time]), np.array([0, abs(length)])):
            break
        found.append(time)
    return found[1:]

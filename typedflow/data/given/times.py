"""The times of a given history, and which time steps of a file have them."""

import os
from collections.abc import Sequence

import numpy as np

from typedflow.data.clocks import TIME_VALUE, time_value
from typedflow.data.config.structure import TimeConfig
from typedflow.data.formats import open_file
from typedflow.data.formats.protocol import Floats
from typedflow.data.tensors import real_array
from typedflow.data.timelines import (
    checked_times,
    first_uneven_step,
    is_same_time,
    nearest_step,
    shown_times,
    step_alike,
    step_length,
)
from typedflow.schema.errors import CheckError, DataError
from typedflow.schema.wording import counted, listed, quoted
from typedflow.support.files import user_path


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

    def in_files(self, files: Sequence[str | os.PathLike[str]]) -> None:
        """Where the history's files state their times, hold those to the caller's and to training's."""
        if self._length is None or len(files) != self._time.history:
            return
        paths = [user_path(each) for each in files]
        found = [time_value(open_file(path)) if path.exists() else None for path in paths]
        if None in found:
            return
        stated, label = np.array(found), f"{quoted(TIME_VALUE)} of {listed(path.name for path in paths)}"
        if not len(self.known):
            self._settle(checked_times(stated, label), label)
        elif (np.diff(stated) > 0).all() and not all(map(is_same_time, stated, self.known)):
            raise DataError(
                f"{label}: the times are {shown_times(stated)}, but the history's are "
                f"{shown_times(self.known[: len(stated)])}. Start the list with the files of those times."
            )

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
        self.known = times
        if self._time.uneven_steps:
            return
        is_other = self._length and not step_alike(times, np.array([0, self._length]))
        if is_other or first_uneven_step(times) is not None:
            trained = f"{self._length:.6g} apart" if self._length else "even"
            raise DataError(
                f"{label}: the history has the times {shown_times(times)}, but training's were {trained}."
            )
        self._length = self._length or step_length(times)


def _following(times: Floats, start: float, lengths: list[float]) -> list[float]:
    """The times that steps of these lengths lead to, up to the first that is not there."""
    found = [start]
    for length in lengths:
        time = float(times[nearest_step(times, found[-1] + length)])
        if time == found[-1] or not step_alike(np.sort([found[-1], time]), np.array([0, abs(length)])):
            break
        found.append(time)
    return found[1:]

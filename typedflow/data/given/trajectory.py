"""From a caller's history, and the inputs that change in time, to a window and those that follow it."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from typedflow.data.clocks import TIME_VALUE, time_value
from typedflow.data.config.structure import TimeConfig
from typedflow.data.faults import naming
from typedflow.data.formats import open_file
from typedflow.data.given.arguments import Training
from typedflow.data.given.case import GivenCase
from typedflow.data.given.grids import GivenGrid
from typedflow.data.given.opening import FileAt, is_mesh, open_given
from typedflow.data.given.times import GivenTimes
from typedflow.data.places import check_same_places
from typedflow.data.tensors import real_array
from typedflow.data.timelines import checked_times
from typedflow.data.trajectory_sources import TrajectorySources
from typedflow.schema.errors import CheckError, DataError
from typedflow.schema.wording import counted, quoted
from typedflow.specs.fields import TIME_STEP, SampleField, shape_key
from typedflow.support.files import user_path


class _TimeSteps(NamedTuple):
    """An argument's values by time step, of which so many are `earlier` than the present."""

    values: Sequence[object]
    earlier: int = 0
    has_open_start: bool = False
    """Whether they are a list of meshes, and no times show that its history is the one meant."""

    @property
    def later(self) -> int:
        return len(self.values) - 1 - self.earlier

    def at(self, step: int) -> object:
        """The value at a time step, counted from the present. Beyond those given, the nearest one."""
        return self.values[max(0, self.earlier + min(step, self.later))]


class GivenTrajectory:
    """Each time step is a `GivenCase`. `times` and `steps` are those of `Predictor.predict`."""

    def __init__(
        self, training: Training, time: TimeConfig, given: Mapping[str, object], times: object, steps: int
    ) -> None:
        self._training, self._time, self._fields, self._steps = training, time, training.wanted, steps
        self._sources = training.geometry.trajectory or TrajectorySources()
        self._outputs = [key for key, field in self._fields.items() if field.is_target]
        self._positions = training.positions
        self.times = GivenTimes(time, self._sources.step_length, times, steps)
        self._given: dict[str, _TimeSteps] = {}
        for name, value in given.items():
            if value is not None:
                with naming("given", name):
                    self._given[name] = self._by_step(name, value)
        self.present = self._case(0)
        self._require_histories()

    def read(self, added_rows: Mapping[str, int], allow_rounding: bool) -> dict[str, Tensor]:
        """The first sample, whose outputs have the history's steps."""
        sample = self.present.read(added_rows, allow_rounding)
        keys = [*self._outputs, *self._positions.values()]
        past = [
            self._case(step).read(added_rows, allow_rounding, keys)
            for step in range(1 - self._time.history, 0)
        ]
        for each in past:
            self._require_same_rows(each, sample)
        return sample | {
            key: torch.stack([each[key] for each in (*past, sample)], -2) for key in self._outputs
        }

    def inputs(
        self, sample: Mapping[str, Tensor], added_rows: Mapping[str, int], allow_rounding: bool
    ) -> Callable[[int], dict[str, Tensor]]:
        """What `rollout` takes as `inputs`. It is refused now if the last call would lack any."""
        last = (self._steps - 1) // self._time.horizon * self._time.horizon
        for name, steps in self._given.items():
            if steps.later < last and self.changes(name):
                raise self._too_few(name, last)
        names = [name for name in self._given if self._may_change(name)]
        reach = max((self._given[name].later for name in names), default=0)
        derived = [key for key, each in self._training.geometry.derived.items() if each.derive != "block"]
        keys = [*(self._positions.get(name, name) for name in names), *derived]
        latest = {0: dict[str, Tensor]()}

        def at(start: int) -> dict[str, Tensor]:
            if (step := min(start, reach)) not in latest:
                values = self._case(step).read(added_rows, allow_rounding, keys)
                self._require_same_rows(values, sample)
                latest.clear()
                latest[step] = values
            return latest[step] | self._step_lengths(start)

        return at

    def moving_positions(self, step: int) -> dict[str, Tensor]:
        """The positions at a predicted time step, counted from 1, of the domains that move."""
        moving = {name: key for name, key in self._positions.items() if name in self._moving}
        for name in moving:
            if self._given[name].later < step:
                raise self._too_few(name, self._steps, ", only to write the result,")
        return self._case(step).read({}, True, list(moving.values())) if moving else {}

    def changes(self, name: str) -> bool:
        """Whether an argument changes in time, as training or its own time steps show."""
        if name in self._positions:
            return name in self._moving
        steps = self._given[name]
        return self._changed_in_training(name) or (steps.later > 0 and not is_mesh(steps.values[0]))

    @cached_property
    def _moving(self) -> set[str]:
        def moves(domain: str, key: str) -> bool:
            steps = self._given[domain]
            if self._changed_in_training(domain) or len(steps.values) < 2 or not self._may_change(domain):
                return self._changed_in_training(domain)
            now = self.present.read({}, True, [key])[key]
            others = (step for step in range(-steps.earlier, steps.later + 1) if step)
            return not all(torch.equal(now, self._case(step).read({}, True, [key])[key]) for step in others)

        return {
            domain for domain, key in self._positions.items() if domain in self._given and moves(domain, key)
        }

    def _changed_in_training(self, name: str) -> bool:
        derived, varying = self._training.geometry.derived, self._sources.varying
        if name in self._positions:
            return self._positions[name] in varying and self._positions[name] not in self._sources.still
        if name not in self._fields:
            # It is the body, from which some keys are derived.
            return any(
                key in varying and key not in self._given
                for key in derived
                if isinstance(derived[key].mesh, int)
            )
        if name not in derived or derived[name].derive == "block":
            return name in varying
        mesh = derived[name].mesh
        moves = self._changed_in_training(mesh) if isinstance(mesh, str) else name in varying
        return moves or self._changed_in_training(self._fields[name].domain or "")

    def _may_change(self, name: str) -> bool:
        """Whether an input may vary in time. Any may, if the state was made without a `dataset` section."""
        key = self._positions.get(name, name)
        is_free = self._training.geometry.trajectory is None or key in self._sources.varying
        is_input = key not in self._fields or not (
            self._fields[key].is_target or self._fields[key].is_structure
        )
        return is_input and (is_free or self._changed_in_training(name))

    def _case(self, step: int) -> GivenCase:
        training, given = self._training, {name: each.at(step) for name, each in self._given.items()}
        if step > 0:
            inputs = {key: field for key, field in self._fields.items() if not field.is_target}
            training = training._replace(wanted=inputs)
            given = {name: each for name, each in given.items() if name not in self._outputs}
            # The histories may be all that showed it.
            if grid := self.present.grid:
                given[shape_key(grid.domain)] = grid.shape
        return GivenCase(training, given)

    def _by_step(self, name: str, value: object) -> _TimeSteps:
        history, field = self._time.history, self._fields.get(self._positions.get(name, name))
        is_known = field or any(self._training.geometry.derived)
        if not is_known or (
            field and (field.is_structure or (field.domain is None and isinstance(value, str)))
        ):
            return _TimeSteps([value])
        if isinstance(value, str | os.PathLike) and (path := user_path(value)).exists():
            if not (file := open_file(path)).associations:
                value = open_given(path, path, None).array(None)
            elif len(times := np.unique(file.times())) > 1:
                chosen = self.times.in_file(checked_times(times, path), path)
                return _TimeSteps([FileAt(path, each) for each in chosen], history - 1)
        if isinstance(value, list | tuple) and value and all(map(is_mesh, value)):
            if len(value) < history or (len(value) > history and not self._may_change(name)):
                raise DataError(
                    f"has {counted(len(value), 'step')}. Give one for each of the history's {history}."
                )
            stated = (time_value(open_given(Path(name), each, None)) for each in value)
            is_dated = self.times.in_meshes(stated, f"{quoted(TIME_VALUE)} of the meshes")
            return _TimeSteps(value, history - 1, has_open_start=not is_dated)
        if field is None or is_mesh(value):
            return _TimeSteps([value])
        return self._of_array(name, field, real_array(value, Path(name)))

    def _of_array(self, name: str, field: SampleField, values: np.ndarray) -> _TimeSteps:
        config, history = self._training.grid, self._time.history
        if grid := GivenGrid(config) if config and config.domain == field.domain else None:
            axis, form = grid.axis_of_steps(values.shape, field.width), grid.form(field.width, history)
        else:
            rank = 1 + bool(field.domain)
            lacks_channel = field.width == 1 and values.ndim == rank and values.shape[-1] != 1
            axis = rank - 1 if values.ndim == rank + 1 or lacks_channel else None
            form = f"[{'rows, ' * bool(field.domain)}{history}, {field.width}]"
        steps = [values] if axis is None else list(np.moveaxis(values, axis, 0))
        if field.is_target and (
            len(steps) != history or (grid and not grid.fits(steps[0].shape, field.width))
        ):
            raise DataError(
                f"has the shape {list(values.shape)}. Give its history of {counted(history, 'step')} "
                f"as {form}, the oldest first."
            )
        if not steps or (len(steps) > 1 and not field.is_target and not self._may_change(name)):
            raise DataError(
                f"has the shape {list(values.shape)}, but had no steps in training. Give it once."
            )
        return _TimeSteps(steps, (history - 1) * field.is_target)

    def _require_histories(self) -> None:
        for key in self._outputs:
            name = key if key in self._given else self._fields[key].domain or key
            if self._given[name].earlier < self._time.history - 1:
                raise CheckError(
                    f"The model takes {self._time.history} steps of {quoted(key)}, but {quoted(name)} is a "
                    "mesh at one time. Give a file with several times, a list of meshes, or the history as "
                    f"an array under {quoted(key)}."
                )
            self._require_clear_start(name)

    def _require_clear_start(self, name: str) -> None:
        """A file ends with its history, so whoever gives a whole run as a list may expect the same."""
        given, history = self._given[name], self._time.history
        if given.has_open_start and given.later > (of_use := self._steps if self.changes(name) else 0):
            raise CheckError(
                f"{quoted(name)} has {len(given.values)} meshes, but only {history + of_use} can be used. "
                f"Give a list that starts with the history's {history}, and goes on only if the mesh moves, "
                "with one for each time step to predict."
            )

    def _require_same_rows(self, other: Mapping[str, Tensor], sample: Mapping[str, Tensor]) -> None:
        for domain, key in self._positions.items():
            if key not in other:
                continue
            first, second = sample[key].numpy(), other[key].numpy()
            with naming(self.present.name, key):
                if len(first) != len(second):
                    raise DataError(
                        f"has {len(first):,} rows at the present, but {len(second):,} at another step. "
                        "Map all steps onto one mesh."
                    )
                check_same_places(first, second, "two of its steps", domain, [domain])
                if not (self._may_change(domain) or np.allclose(first, second, atol=1e-5 * np.ptp(first))):
                    raise DataError("moves from step to step, but stood still in training. Give one mesh.")

    def _step_lengths(self, start: int) -> dict[str, Tensor]:
        if not self._time.uneven_steps:
            return {}
        lengths = np.diff(self.times.known[start : start + self._time.length])
        return {TIME_STEP: torch.tensor(lengths, dtype=torch.float32)}

    def _too_few(self, name: str, needed: int, purpose: str = "") -> CheckError:
        return CheckError(
            f"{quoted(name)} changes in time, and is needed{purpose} for {counted(needed, 'step')} after the "
            f"present, but is given for {self._given[name].later}. Give an array with an axis of steps that "
            "starts at the present, a list of meshes that goes on after the history, or a file and earlier "
            "times=[...]."
        )

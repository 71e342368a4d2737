"""The inputs of a model, other than its own outputs, that change during a rollout."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeAlias

import torch
from torch import Tensor

from typedflow.aero.config import AeroConfig
from typedflow.aero.rolling.holding import GivenValues, as_tensor
from typedflow.core.records import AnyRecord
from typedflow.data.windows import inputs_ahead, varying_inputs
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import nearest_or_choices, quoted
from typedflow.specs.fields import TIME_STEP, SampleField
from typedflow.surrogate.histories import TIME_AXIS

# A function takes a number of time steps, and gives the keys of the window that lies so much later.
GivenInputs: TypeAlias = Mapping[str, GivenValues] | Callable[[int], Mapping[str, Tensor]]


class LaterInputs:
    """Takes an input from the `given` ones, or else from the files. One that varies must be in either."""

    def __init__(self, config: AeroConfig, sample: AnyRecord, given: GivenInputs | None, steps: int) -> None:
        assert config.time is not None
        self._config, self._time, self._sample, self._steps = config, config.time, sample, steps
        self._function = given if callable(given) else None
        fields = {key: each for key, each in config.sample_fields().items() if not each.is_target}
        self._series: dict[str, Tensor] = {}
        if not (given is None or callable(given) or isinstance(given, Mapping)):
            raise ConfigError(f"inputs must be a dict from keys to their values, not {type(given).__name__}.")
        for key, values in given.items() if isinstance(given, Mapping) else ():
            if key not in fields or fields[key].describes:
                choices = [name for name, each in fields.items() if not each.describes]
                fix = nearest_or_choices(key, choices)
                raise ConfigError(f"inputs: {quoted(key)} is no input that the pipeline takes.{fix}")
            tensor = as_tensor(values, f"inputs[{quoted(key)}]")
            self._series[key] = (
                self._lengths(tensor) if key == TIME_STEP else self._by_step(key, tensor, fields[key])
            )

    def at(self, start: int) -> dict[str, Tensor]:
        """The keys in which the window `start` time steps later differs from the sample."""
        given = dict(self._function(start)) if self._function else {}
        for key, series in self._series.items():
            given[key] = (
                series[start:][: self._time.length - 1]
                if key == TIME_STEP
                else series.select(TIME_AXIS, start)
            )
        read = inputs_ahead(self._sample, start) if start else {}
        for key in [key for key in (*read, *self._varying) if key not in given] if start else ():
            if (values := read.get(key)) is None:
                raise self._unknown(key, has_files=key in read)
            given[key] = values
        if self._time.uneven_steps and TIME_STEP in given:
            given[TIME_STEP] = self._padded(given[TIME_STEP], start)
        return given

    @cached_property
    def _varying(self) -> list[str]:
        return [key for key in varying_inputs(self._config) if key in self._sample]

    def _by_step(self, key: str, values: Tensor, field: SampleField) -> Tensor:
        rows = field.domain is not None
        series = values.reshape(1) if not values.ndim else values
        if series.ndim == rows + 1:
            series = series.unsqueeze(TIME_AXIS).expand(*series.shape[:-1], self._steps, -1)
        if (
            series.ndim != rows + 2
            or series.shape[-1] != field.width
            or series.shape[TIME_AXIS] < self._steps
        ):
            raise ConfigError(
                f"inputs[{quoted(key)}] has the shape {list(values.shape)}. Give [{'rows, ' * rows}"
                f"{self._steps}, {field.width}] by step, or [{'rows, ' * rows}{field.width}] for all steps."
            )
        return series.float() if field.dtype == "float32" else series

    def _lengths(self, values: Tensor) -> Tensor:
        """The lengths of the history's time steps, and then of the coming ones."""
        coming = values.float().expand(self._steps) if not values.ndim else values.float()
        if coming.ndim != 1 or len(coming) < self._steps or not (coming > 0).all():
            raise ConfigError(
                f"inputs[{quoted(TIME_STEP)}] must be one positive length, or one for each of the "
                f"{self._steps} steps."
            )
        count = self._time.history - 1
        if count and TIME_STEP not in self._sample:
            raise CheckError(f"The sample lacks {quoted(TIME_STEP)}, the lengths of its history's steps.")
        return torch.cat([self._sample[TIME_STEP][:count], coming]) if count else coming

    def _padded(self, lengths: Tensor, start: int) -> Tensor:
        """The last horizon may reach past the rollout's end. That part is dropped, so any length will do."""
        time = self._time
        if len(lengths) < time.history - 1 + min(time.horizon, self._steps - start):
            raise self._unknown(TIME_STEP, has_files=True)
        return torch.cat([lengths, lengths[-1:].repeat(max(0, time.length - 1 - len(lengths)))])

    def _unknown(self, key: str, has_files: bool) -> CheckError:
        cause = f"the data ends before {self._steps} steps are done. Ask for fewer"
        if not has_files:
            cause = "the sample does not lead to its later values. Pass dataset[k] as it is, and no copy"
        form = "one length, or one for each step" if key == TIME_STEP else "by step, or once to keep it still"
        return CheckError(
            f"{quoted(key)} changes in time, and {cause}, or give it as in "
            f"inputs={{{quoted(key)}: ...}}: {form}."
        )

"""Rolling a model out: each prediction becomes the history of the next."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.rolling.holding import Hold, Truth, held_rows
from typedflow.aero.rolling.inputs import GivenInputs, LaterInputs
from typedflow.aero.rolling.left_out import LeftOut
from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import edited
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import listed
from typedflow.support.numbers import whole_number
from typedflow.surrogate.histories import TIME_AXIS
from typedflow.surrogate.prediction import predict
from typedflow.surrogate.prediction.future import history_of

Batch = TypeVar("Batch")


def rollout(
    model: Callable[[Batch], Mapping[str, object] | Sequence[object]],
    pipeline: AeroMultistagePipeline[Any, Batch],
    sample: Mapping[str, object],
    steps: int,
    *,
    hold: Hold | None = None,
    inputs: GivenInputs | None = None,
    chunk_size: int | None = None,
    device: torch.device | str | None = None,
    names: Mapping[str, str] | None = None,
    extrapolate: bool = False,
) -> dict[str, Tensor]:
    """Run a model on its own predictions, starting from a window's history.

    Each call of `predict` gives one horizon, and the latest states become the next history. Rows that a
    `Select` or a crop leaves out are NaN, and a transform that would need their later states is refused.

    Args:
        model: As for `predict`. It must return every output.
        pipeline: The one that the model was trained with. Its config has `time`.
        sample: A window, with or without its targets, such as `dataset[k]`.
        steps: How many time steps to predict. They are the config's `stride` apart, and may go past the data.
        hold: Rows whose values are known, such as an inlet's, and are set before the model sees them again.
            Rows are a boolean mask or a list of row numbers. `rows` holds every output at its present values,
            `{output: rows}` one output, and `{output: (rows, values)}` holds it at one number, `[width]`,
            `[rows, width]` or `[rows, steps, width]`. Values may be for one row, the held rows or all rows,
            so `dataset.future(k)[output]` holds rows to the truth.
        inputs: The values of inputs that change in time: `[steps, width]`, or on a domain `[rows, steps,
            width]`. Time step i is predicted from entry i. Without the axis of time steps, an input keeps
            that value. `"time_step"` takes one length, or one for each time step. By default such inputs are
            read from the window's files, which is refused past their end, or for a copy such as
            `dict(dataset[k])`.
        chunk_size: As for `predict`.
        device: As for `predict`.
        names: As for `predict`.
        extrapolate: As for `predict`. Only the first window is compared with the training range.

    Returns:
        Each output's physical states as `[rows, steps, width]`, or `[steps, width]` for a global output.
        Entry 0 is the time step after the window's present.

    >>> import torch
    >>> from typedflow.aero import AeroConfig
    >>> specs = {"position_dim": 1, "volume_output_dims": {"u": 1}}
    >>> config = AeroConfig.model_validate({"data_specs": specs, "num_volume_points": "all", "time": {}})
    >>> def doubling(batch):
    ...     return {"volume_u": 2 * batch["volume_u_history"]}
    >>> start = {"volume_position": torch.rand(2, 1), "volume_u": torch.ones(2, 1, 1)}
    >>> rollout(doubling, AeroMultistagePipeline(config), start, steps=3, hold=[0])["volume_u"][..., 0]
    tensor([[1., 1., 1.],
            [2., 4., 8.]])
    """
    run = Rollout(pipeline, sample, steps, hold=hold, inputs=inputs)
    run.require_inputs()
    states: dict[str, Tensor] = {}
    done = 0
    for _, part in run.parts(
        model, chunk_size=chunk_size, device=device, names=names, extrapolate=extrapolate
    ):
        for key, values in part.items():
            if key not in states:
                states[key] = values.new_empty(*values.shape[:TIME_AXIS], run.steps, values.shape[-1])
            states[key][..., done : done + run.time.horizon, :] = values
        done += run.time.horizon
    return states


class Rollout:
    """A rollout that gives its states as they come. The arguments are those of `rollout`."""

    def __init__(
        self,
        pipeline: AeroMultistagePipeline[Any, Any],
        sample: AnyRecord,
        steps: int,
        *,
        hold: Hold | None = None,
        inputs: GivenInputs | None = None,
        truth: Truth | None = None,
    ) -> None:
        if not isinstance(pipeline, AeroMultistagePipeline):
            raise ConfigError(f"rollout takes an AeroMultistagePipeline, not {type(pipeline).__name__}.")
        if not isinstance(sample, Mapping):
            raise CheckError(f"rollout takes one window, such as dataset[0], not {type(sample).__name__}.")
        plan = pipeline._plan
        if plan.time is None:
            raise ConfigError(
                'rollout needs a config with a section "time". For a steady model, use predict.'
            )
        self._pipeline, self._sample, self.time = pipeline, sample, plan.time
        self.steps = whole_number("steps", steps, 1)
        self._starts = range(0, self.steps, plan.time.horizon)
        fields = plan.windows
        self.histories = {key: history_of(sample, key, field, plan.time) for key, field in fields.items()}
        self.held = held_rows(hold, fields, self.histories, self.steps, truth)
        self._inputs = LaterInputs(pipeline.config, sample, inputs, self.steps)

    def require_inputs(self) -> None:
        """Refuse at the start if an input would run out before the last time step."""
        self._inputs.at(self._starts[-1])

    def parts(
        self, model: Callable[..., Any], *, extrapolate: bool = False, **keywords: Any
    ) -> Iterator[tuple[AnyRecord, dict[str, Tensor]]]:
        """The window and the states of each call of `predict`. The last may be short of a horizon."""
        histories, left_out = self.histories, LeftOut(self._pipeline)
        for start in self._starts:
            window = edited(self._sample, {**self._inputs.at(start), **histories})
            if self._starts[1:]:
                left_out.note(window)
            states = predict(model, self._pipeline, window, extrapolate=extrapolate or start > 0, **keywords)
            states = {key: each[..., : self.steps - start, :] for key, each in states.items()}
            for key in self.held.keys() & states.keys():
                self.held[key].impose(states[key], start)
            if start != self._starts[-1]:
                histories = self._advanced(histories, left_out.filled(states, window))
            yield window, states

    def _advanced(self, histories: Mapping[str, Tensor], states: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if lacking := [key for key in histories if key not in states]:
            raise CheckError(
                f"The next time step needs the history of {listed(lacking)}, but the model gives only "
                f"{listed(states)}. Let it return every output, or make the others features."
            )
        return {
            key: torch.cat([each, states[key].to(each)], TIME_AXIS)[..., -self.time.history :, :]
            for key, each in histories.items()
        }

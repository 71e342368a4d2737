"""Rows whose values are known throughout a rollout, such as an inlet's."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.selection import row_numbers
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed, nearest_or_choices, quoted
from typedflow.specs.fields import SampleField

MaskOrRows: TypeAlias = Tensor | NDArray[Any] | Sequence[int]
GivenValues: TypeAlias = Tensor | NDArray[Any] | Sequence[Any] | float
# Given a range of a rollout's time steps as `start` and `stop`, the values `[rows, time steps, width]`.
ByStep: TypeAlias = Callable[[int, int], Tensor]
# Likewise the true values, at all rows, of the output that its first argument names.
Truth: TypeAlias = Callable[[str, int, int], Tensor]
Hold: TypeAlias = (
    MaskOrRows
    | tuple[MaskOrRows, GivenValues | ByStep]
    | Mapping[str, MaskOrRows | tuple[MaskOrRows, GivenValues | ByStep]]
)


class Held(NamedTuple):
    """The rows of one output that are held, and their values."""

    rows: Tensor
    values: ByStep

    def impose(self, states: Tensor, start: int) -> None:
        """Write the values into `[rows, time steps, width]`, which begins at the rollout's `start`."""
        states[self.rows] = self.values(start, start + states.shape[1]).to(states)


def held_rows(
    hold: Hold | None,
    fields: Mapping[str, SampleField],
    histories: Mapping[str, Tensor],
    steps: int,
    truth: Truth | None = None,
) -> dict[str, Held]:
    """`rollout`'s argument `hold`, by output. Rows without values keep their present ones, or the `truth`."""
    if hold is None:
        return {}
    outputs = [key for key, field in fields.items() if field.domain]
    if not isinstance(hold, Mapping):
        if len(outputs if isinstance(hold, tuple) else {fields[key].domain for key in outputs}) != 1:
            raise ConfigError(
                f"hold must say which of {listed(outputs)} it is for, as in {{<output>: rows}}."
            )
        hold = dict.fromkeys(outputs, hold)
    for key in hold:
        if key not in outputs:
            fix = nearest_or_choices(key, outputs)
            raise ConfigError(f"hold: {quoted(key)} is no output on a domain.{fix}")
    return {key: _held(key, given, histories[key], steps, truth) for key, given in hold.items()}


def as_tensor(given: object, argument: str) -> Tensor:
    try:
        return given.detach().cpu() if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
    except (TypeError, ValueError):
        raise ConfigError(f"{argument} must be a tensor or numbers, not {type(given).__name__}.") from None


def _held(key: str, given: Any, history: Tensor, steps: int, truth: Truth | None) -> Held:
    argument = f"hold[{quoted(key)}]"
    if isinstance(given, tuple) and (len(given) != 2 or not as_tensor(given[0], argument).ndim):
        raise ConfigError(f"{argument}: a tuple is (rows, values). Write row numbers as a list.")
    picked, values = given if isinstance(given, tuple) else (given, None)
    total, _, width = history.shape
    picked = as_tensor(picked, argument)
    try:
        rows = torch.from_numpy(row_numbers(picked, total))
    except ValueError as fault:
        fix = " A grid's mask becomes that by `.ravel()`." * (picked.ndim > 1 and picked.numel() == total)
        raise ConfigError(f"{argument} got {fault}.{fix}") from None
    if len(rows) == total > len(np.unique(rows.numpy())):
        raise ConfigError(
            f"{argument} has an integer for each row, so it is no list of row numbers. For a mask, give "
            "booleans, as in `types == 1`."
        )

    def shaped(values: object, count: int) -> Tensor:
        x = as_tensor(values, argument)
        full = x[:, None] if x.ndim == 2 else x.reshape(1, 1, -1) if x.ndim < 2 else x
        full = full[rows] if len(full) == total != len(rows) else full
        fits = full.ndim == 3 and len(full) in (1, len(rows)) and full.shape[2] == (width if x.ndim else 1)
        if not fits or (x.ndim == 3 and full.shape[1] < count):
            raise ConfigError(
                f"{argument} has values of the shape {list(x.shape)}. Give one number, [{width}], "
                f"[rows, {width}], or by step [rows, {count}, {width}], for 1 row, the {len(rows)} that are "
                f"held or all {total}."
            )
        return full[:, :count].expand(-1, count, -1)

    if truth and values is None:
        return Held(rows, lambda start, stop: truth(key, start, stop)[rows])
    if callable(values):
        return Held(rows, lambda start, stop: shaped(values(start, stop), stop - start))
    return Held(rows, partial(_part, shaped(history[rows, -1] if values is None else values, steps)))


def _part(values: Tensor, start: int, stop: int) -> Tensor:
    return values[:, start:stop]

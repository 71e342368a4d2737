"""The numbers with which a stage changes a whole case: its arguments, and the case's own values."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import failure
from typedflow.schema.errors import ConfigError
from typedflow.schema.marks import KindName
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField
from typedflow.specs.grid import Grid
from typedflow.stages.rows import tensor_at


class CaseSpec(NamedTuple):
    """What a config declares of a case, for a step's method `for_spec`."""

    fields: Mapping[str, SampleField]
    kinds: Mapping[str, KindName]
    copies: Mapping[str, str]
    """The keys that keep another's earlier values, and so are of its kind."""
    used: Collection[str]
    """The keys that the batch or a step needs."""
    keys: Collection[str]
    """The keys of the data spec, and those that earlier steps add."""
    is_complete: bool
    """Whether `keys` are all that there are: no earlier step may have added undeclared ones."""
    grid: Grid | None = None

    @property
    def dimensions(self) -> int:
        return next(field.width for field in self.fields.values() if field.role == "position")

    def require_keys(self, stage: str, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self.keys:
                fix = did_you_mean(key, self.keys) or f" The keys are {listed(sorted(self.keys))}."
                raise ConfigError(
                    f"{stage}: {quoted(key)} is no key of the data spec or of an earlier step.{fix}"
                )._at(word=key, among=self.keys)


def checked_number(argument: str, given: object, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(given, bool) or not isinstance(given, numbers.Real) or not math.isfinite(given):
        raise ConfigError(f"{argument} must be a finite number, not {given!r}.")._at(argument)
    if not least <= float(given) <= most:
        allowed = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise ConfigError(f"{argument} must be {allowed}, not {given!r}.")._at(argument)
    return float(given)


def floats_at(record: AnyRecord, key: str) -> Tensor:
    x = tensor_at(record, key)
    if not x.is_floating_point():
        raise failure(f"{quoted(key)} is {x.dtype}, but must hold floats.")
    return x


def case_values(record: AnyRecord, key: str, stage: str, item: str, x: Tensor) -> Tensor:
    """`record[key]`, which holds one vector for each case, shaped to go with the rows of `x`."""
    if key not in record:
        raise failure(
            f"To undo {stage} on {quoted(item)}, the record needs the case's {quoted(key)}. "
            "Give it beside the values, as the batch has it."
        )
    values = tensor_at(record, key).to(x.device)
    cases = values.shape[:-1]
    if cases.numel() == 1:
        return values.reshape(-1)
    if x.shape[: len(cases)] != cases:
        raise failure(
            f"{stage} cannot tell which rows of {quoted(item)} {list(x.shape)} go with which case of "
            f"{quoted(key)} {list(values.shape)}. Give both a batch axis."
        )
    return values.reshape(*cases, *[1] * (x.ndim - values.ndim), -1)

"""Dividing a case's fields by its own reference value."""

import math
from collections.abc import Collection
from typing import Any, Literal, Self

import numpy as np

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.core.stage import RowWise
from typedflow.schema.effects import Default, OnTensors
from typedflow.schema.effects.frames import Divides
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.stages.case_values import CaseSpec, case_values, checked_number, floats_at
from typedflow.stages.rows import checked_keys, tensor_at


class Nondimensionalize(
    KeyStage[Divides[Literal["items"], Literal["by"], Default[Literal["missing_ok"], Literal[False]]]],
    RowWise,
    OnTensors,
):
    """Divides keys by a reference value that each case has, such as its inflow speed.

    The result is `x / (factor * by ** power)`, and has the unit `"1"`.

    Args:
        items: The keys of the float tensors to divide.
        by: The key of the reference value, a tensor of shape `[1]`.
        power: The exponent of `by`.
        factor: What that power is multiplied by.
        missing_ok: Whether a sample may lack some of the items.
        name: The stage's name.

    >>> import torch
    >>> cp = Nondimensionalize(["p"], by="u_inf", power=2, factor=0.5)
    >>> cp({"p": torch.tensor([[100.0]]), "u_inf": torch.tensor([10.0])})["p"].tolist()
    [[2.0]]
    """

    frame_free = True

    def __init__(
        self,
        items: Collection[str],
        by: str,
        power: float = 1,
        factor: float = 1,
        *,
        missing_ok: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.items, (self.by,) = checked_keys(items, "items"), checked_keys([by], "by")
        self.power, self.factor = checked_number("power", power), checked_number("factor", factor)
        self.missing_ok = missing_ok
        if not self.factor:
            raise ConfigError("factor must not be 0.")._at("factor")
        if by in self.items:
            raise ConfigError(f"{quoted(by)} cannot be divided by itself, as nothing could undo that.")._at(
                "items", word=by
            )

    def __call__(self, sample: AnyRecord, /) -> Any:
        by = tensor_at(sample, self.by)
        if by.numel() != 1:
            raise failure(f"{quoted(self.by)} has the shape {list(by.shape)}, but must be one value.")
        with np.errstate(all="ignore"):
            divisor = float(self.factor * np.float64(by.item()) ** self.power)
        if not divisor or not math.isfinite(divisor):
            raise failure(
                f"{quoted(self.by)} is {by.item():g}, so the items would be divided by {divisor:g}."
            )
        keys = [key for key in self.items if key in sample or not self.missing_ok]
        return edited(sample, {key: floats_at(sample, key) / divisor for key in keys})

    def for_spec(self, spec: CaseSpec) -> Self:
        """The stage as a step of a config, which must know its items."""
        spec.require_keys(self.name, self.items if spec.is_complete else ())
        return self

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """The items that are there, multiplied again. It needs the record's `by`."""
        restored = edited(record, {})
        for key in self.items:
            if key in record:
                by = case_values(record, self.by, self.name, key, floats_at(record, key))
                restored[key] = record[key] * (self.factor * by**self.power)
        return restored

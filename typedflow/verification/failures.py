"""What went wrong in a trial, as far as classes, codes and the operation at work tell."""

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from typedflow.schema.errors import CheckError, InvalidTransformOutputException, TypedflowError, WiringError
from typedflow.support.tracebacks import Line
from typedflow.verification.claims import BrokenInverse, BrokenRowWise
from typedflow.verification.operations import Operation
from typedflow.verification.places import Place
from typedflow.verification.seedings import Seeding


class FaultKind(enum.Enum):
    CRASH = enum.auto()
    # Debug mode finds these four: in the input, in the output, in the input afterwards, and in either.
    REFUSED_INPUT = enum.auto()
    BROKEN_PROMISE = enum.auto()
    WRITE = enum.auto()
    NONFINITE = enum.auto()
    BROKEN_INVERSE = enum.auto()
    BROKEN_ROW_WISE = enum.auto()
    # The types rule it out, whatever the values and the sizes.
    MISWIRED = enum.auto()


_BY_CLASS: dict[type, FaultKind] = {
    InvalidTransformOutputException: FaultKind.BROKEN_PROMISE,
    BrokenInverse: FaultKind.BROKEN_INVERSE,
    BrokenRowWise: FaultKind.BROKEN_ROW_WISE,
}
_BY_CODE = {"typedflow-write": FaultKind.WRITE, "typedflow-nonfinite": FaultKind.NONFINITE}


@dataclass
class ArrayReads:
    """What a stage's own code has taken out of its arrays, and so may have branched on."""

    values: bool = False
    sizes: bool = False


@dataclass
class StageFailure:
    """The innermost stage that an error has left, and what that stage was given."""

    place: Place
    item: Any
    error: Exception
    line: Line | None
    # The operation of torch or NumPy that raised the error, if one did.
    operation: Operation | None
    reads: ArrayReads
    seeding: Seeding

    def __str__(self) -> str:
        text = str(self.error)
        if isinstance(self.error, TypedflowError) and self.place.edge.target in text.partition(":")[0]:
            return text
        return f"{self.place.name}: {type(self.error).__name__}: {text}".removesuffix(": ")

    @cached_property
    def kind(self) -> FaultKind:
        if isinstance(self.error, WiringError):
            return FaultKind.MISWIRED
        if kind := _BY_CODE.get(self.code) or _BY_CLASS.get(type(self.error)):
            return kind
        return FaultKind.REFUSED_INPUT if self.code else FaultKind.CRASH

    @property
    def code(self) -> str:
        """What debug mode has found, if the error is one of its own."""
        return (self.error.code or "") if isinstance(self.error, CheckError) else ""

    @property
    def replayable(self) -> Exception | None:
        """The error, unless a replay would draw other numbers and so might pass."""
        return None if self.seeding.ends else self.error

    @property
    def misfits_in_size(self) -> bool:
        return self.code in ("typedflow-shape", "typedflow-rows")

    @property
    def is_mistake_in_code(self) -> bool:
        """Whether it is of a class that no size causes."""
        return isinstance(self.error, NameError | AttributeError | TypeError | ImportError | KeyError)

    def is_like(self, other: "StageFailure | None") -> bool:
        """Whether the same stage has failed in the same way on the same line."""
        return other is not None and self._symptoms == other._symptoms

    @property
    def _symptoms(self) -> tuple[object, ...]:
        return self.place, self.line, self.kind, type(self.error)

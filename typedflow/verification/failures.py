"""What went wrong in a trial, and whether the made-up input may be to blame for it."""

import dis
import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from typedflow.core.runtime.snapshots import Snapshot
from typedflow.schema.axes import Origin
from typedflow.schema.contracts import Edits
from typedflow.schema.effects import Filters
from typedflow.schema.errors import CheckError, InvalidTransformOutputException, TypedflowError
from typedflow.schema.nodes import Array, Instance, Record, axes_in
from typedflow.support.tracebacks import Line, is_users
from typedflow.verification.claims import BrokenInverse, BrokenRowWise
from typedflow.verification.examples import is_exact, parts_of
from typedflow.verification.places import Place
from typedflow.verification.sizes import Sizes

# Sizes do not cause these.
_MISTAKES_IN_CODE = (NameError, AttributeError, TypeError, ImportError, KeyError)
# torch and NumPy tell the kinds of their errors apart by words alone.
_ON_SHAPES = re.compile(r"shape|size|dimension|broadcast", re.IGNORECASE)
_ON_RANGES = re.compile(r"out of (bounds|range)")
_ON_ODD_VALUES = re.compile(
    r"zero[- ]size|numel\(\) == 0|\bempty|singular|positive[- ]definite|converge|by zero|beartype:",
    re.IGNORECASE,
)
_ON_MACHINE = re.compile(r"CUDA|NVIDIA|\bMPS\b|\bmps\b|allocate")
_TEXTS = ("builtins.str", "builtins.bytes")


class FaultKind(enum.Enum):
    CRASH = enum.auto()
    # The user's code has raised on purpose.
    ASSERTION = enum.auto()
    # Debug mode finds these four: in the input, in the output, in the input afterwards, and in either.
    REFUSED_INPUT = enum.auto()
    BROKEN_PROMISE = enum.auto()
    WRITE = enum.auto()
    NONFINITE = enum.auto()
    BROKEN_INVERSE = enum.auto()
    BROKEN_ROW_WISE = enum.auto()


_BY_CLASS: dict[type, FaultKind] = {
    InvalidTransformOutputException: FaultKind.BROKEN_PROMISE,
    BrokenInverse: FaultKind.BROKEN_INVERSE,
    BrokenRowWise: FaultKind.BROKEN_ROW_WISE,
}
_BY_CODE = {"typedflow-write": FaultKind.WRITE, "typedflow-nonfinite": FaultKind.NONFINITE}


@dataclass
class Failure:
    """The innermost stage that an error has left, and what that stage was given."""

    place: Place
    item: Any
    error: Exception
    line: Line | None

    def __str__(self) -> str:
        text = str(self.error)
        if isinstance(self.error, TypedflowError) and self.place.edge.target in text.partition(":")[0]:
            return text
        return f"{self.place.name}: {type(self.error).__name__}: {text}".removesuffix(": ")

    @cached_property
    def kind(self) -> FaultKind:
        if kind := _BY_CODE.get(self._code) or _BY_CLASS.get(type(self.error)):
            return kind
        if self._code:
            return FaultKind.REFUSED_INPUT
        return FaultKind.ASSERTION if self._is_raised_by_user() else FaultKind.CRASH

    @property
    def misfits_in_size(self) -> bool:
        return self._code in ("typedflow-shape", "typedflow-rows")

    @property
    def may_pass_on_mild_values(self) -> bool:
        if self.kind is FaultKind.CRASH and not isinstance(self.error, TypedflowError):
            text = str(self.error)
            return not _ON_SHAPES.search(text) or bool(_ON_RANGES.search(text) or _ON_ODD_VALUES.search(text))
        if self.kind is FaultKind.BROKEN_PROMISE:
            return self._code == "typedflow-index" or bool(_ON_ODD_VALUES.search(str(self.error)))
        return self.kind not in (FaultKind.WRITE, FaultKind.BROKEN_ROW_WISE) and not self.misfits_in_size

    @property
    def may_come_from_gaps(self) -> bool:
        """For an input that was made from a type with gaps, such as a record whose other keys are unknown."""
        takes = self.place.takes
        if self.kind in (FaultKind.WRITE, FaultKind.BROKEN_INVERSE, FaultKind.BROKEN_ROW_WISE):
            return False
        if is_exact(takes):
            return self.kind is FaultKind.REFUSED_INPUT
        arrays = [each for each in parts_of(takes) if isinstance(each, Array)]
        has_dtypes = bool(arrays) and all(each.dtypes for each in arrays)
        return not (self.kind is FaultKind.BROKEN_PROMISE and has_dtypes and not self.misfits_in_size)

    def may_come_from_values(self, sizes: Sizes) -> bool:
        if self.kind in (FaultKind.NONFINITE, FaultKind.ASSERTION) or _ON_ODD_VALUES.search(str(self.error)):
            return True
        contract, arriving = self.place.contract, axes_in(self.place.edge.produced)
        filtered = any(axis.size is None and axis.origin in (Origin.DRAWN, Origin.MADE) for axis in arriving)
        if (
            filtered
            and (self.kind is FaultKind.CRASH or self._lacks_rows)
            and self._meets_uncertain_size(sizes)
        ):
            return not sizes.guessed
        return self.kind is FaultKind.CRASH and (
            (isinstance(contract, Edits) and any(isinstance(each, Filters) for each in contract.effects))
            or any(each.validators for each in parts_of(self.place.takes))
            or (isinstance(self.error, LookupError | ValueError) and self._reads_plain_data())
        )

    def may_come_from_guesses(self, sizes: Sizes) -> bool:
        return (
            bool(sizes.guessed)
            and (self.kind is FaultKind.CRASH or self.misfits_in_size)
            and self._meets_uncertain_size(sizes)
        )

    @property
    def comes_from_machine(self) -> bool:
        """Whether it needs a GPU, more memory or a file."""
        lacking = isinstance(self.error, OSError | MemoryError) or _ON_MACHINE.search(str(self.error))
        return self.kind is FaultKind.CRASH and bool(lacking)

    @property
    def may_be_guarded_against(self) -> bool:
        """Whether a filter or a condition might keep such an input away."""
        return (
            self.kind is FaultKind.CRASH and not isinstance(self.error, _MISTAKES_IN_CODE)
        ) or self.misfits_in_size

    @property
    def _code(self) -> str:
        """What debug mode has found, if the error is one of its own."""
        return (getattr(self.error, "code", None) or "") if isinstance(self.error, CheckError) else ""

    @property
    def _lacks_rows(self) -> bool:
        """Whether its rows do not fit the declaration, though they may line up among themselves."""
        return (
            self.kind is FaultKind.REFUSED_INPUT and self.misfits_in_size and "line up" not in str(self.error)
        )

    def _meets_uncertain_size(self, sizes: Sizes) -> bool:
        takes, read = self.place.takes, self.item
        if isinstance(takes, Record) and not takes.open and isinstance(read, Mapping):
            read = {key: read[key] for key in takes.fields if key in read}
        lengths = (size for _, array in Snapshot(read).arrays for size in array.shape)
        return not isinstance(self.error, _MISTAKES_IN_CODE) and not all(map(sizes.is_certain, lengths))

    def _reads_plain_data(self) -> bool:
        """Text, lists and dicts are made with no regard to what they mean."""
        takes = self.place.takes
        read = self.place.item_of(takes if is_exact(takes) else self.place.edge.produced)
        return any(
            isinstance(each, Instance) and (each.args or each.cls.name in _TEXTS) for each in parts_of(read)
        )

    def _is_raised_by_user(self) -> bool:
        """By `raise` or `assert`, or through a function such as `assert_close` or `torch._check`."""
        last, inner = None, self.error.__traceback__
        while inner:
            last = inner if is_users(inner.tb_frame, self.place.file) else last
            inner = inner.tb_next
        if last is None:
            return False
        if last.tb_next:
            return last.tb_next.tb_frame.f_code.co_name.lstrip("_").startswith(("assert", "check"))
        return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"

"""Whether made-up values or guessed sizes are to blame for a failure. Reruns decide, and no error's words."""

import math
import sys
import traceback
from collections.abc import Iterator, Mapping
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from typedflow.core.runtime.snapshots import Snapshot
from typedflow.schema.axes import BATCH, filter_among
from typedflow.schema.contracts import Edits, Gathers
from typedflow.schema.effects import Filters, Stacks
from typedflow.schema.nodes import Array, Instance, Record, Schema, axes_in
from typedflow.verification import operand_probes
from typedflow.verification.attempts import Attempt
from typedflow.verification.examples import ValueKind
from typedflow.verification.failures import FaultKind, StageFailure
from typedflow.verification.places import Place
from typedflow.verification.reruns import result_of
from typedflow.verification.schema_parts import is_exact, parts_of
from typedflow.verification.sizes import MOST_CHANNELS, fixed_sizes, show_sizes, without_batch
from typedflow.verification.value_probes import ignores_plain_values, miscounts_axes, misses_constant_key

GIVE_EXAMPLE = "Give verify an example to have it judged"
UNEQUAL = (
    "The samples entered with equal sizes. Pad them, join them, or bring them to one size. "
    "For batches of one, state the size batch=1."
)

_PLAIN = ("builtins.str", "builtins.bytes", "builtins.int", "builtins.float", "builtins.bool")
_MOST_RESIZINGS = 24
_MOST_VALUES = 2**19


class Cause(NamedTuple):
    """Why a failure is no fault of the stage."""

    # What to list as unverified. It is empty if the stage passes on values that are as good.
    excuse: str
    # An attempt in which the stage passes, from which the later stages can be judged.
    cure: Attempt | None = None


def differs_by_sample(failure: StageFailure) -> bool:
    """Whether a collator fails on samples that earlier stages have made unequal in size."""
    place, samples = failure.place, failure.item
    if not (place.collates and failure.kind is FaultKind.CRASH and isinstance(samples, list)):
        return False
    if len({tuple(array.shape for _, array in Snapshot(each).arrays) for each in samples}) < 2:
        return False
    return result_of(place, samples[:1] * len(samples)) is not None


class Inquiry:
    """The search for what explains one failure, by running the stage again on other values and sizes."""

    def __init__(self, attempt: Attempt, failure: StageFailure, root: Place) -> None:
        self._attempt, self._failure, self._root = attempt, failure, root
        self._place, self._sizes = failure.place, attempt.sizes
        self._guessed = without_batch(attempt.sizes.guessed)

    def cure_by_choice(self) -> Cause | None:
        """Try other choices that the types leave open: a batch of one, a model's dtype, positive values."""
        failure, attempt = self._failure, self._attempt
        if self._is_for_batches_of_one and differs_by_sample(failure):
            return Cause("", attempt.varied(thorough=True, resized={BATCH.name: 1}))
        if failure.kind is FaultKind.CRASH and not attempt.recipe.dtype:
            for dtype in attempt.subject.surroundings.dtypes_of_models():
                other = attempt.varied(thorough=True, dtype=dtype) if dtype != "float32" else None
                if other and not failure.is_like(other.failure):
                    return Cause("", other)
        if attempt.recipe.values is ValueKind.MILD or not self._may_depend_on_values:
            return None
        mild = attempt.varied(thorough=True, values=ValueKind.MILD)
        if mild is None or self._place not in mild.trial.reached or failure.is_like(mild.failure):
            return None
        if not mild.passes(self._place):
            # What fails on mild values may be judged, unlike NaN or a stage's own check of its input.
            is_clearer = failure.kind is FaultKind.NONFINITE or not failure.operation
            return Cause("", mild) if is_clearer and failure.kind is not FaultKind.BROKEN_PROMISE else None
        if differs_by_sample(failure) or self._is_caused_by_a_mask:
            return None
        is_inverse = failure.kind is FaultKind.BROKEN_INVERSE
        return Cause(
            f"its inverse undoes it for small positive values only. {GIVE_EXAMPLE}" if is_inverse else "",
            mild,
        )

    def cause(self) -> Cause | None:
        """None if nothing but the stage explains the failure."""
        if self._comes_from_machine:
            return Cause("it needs a file, a device or memory that it does not get here")
        if differs_by_sample(self._failure):
            return None
        return self._cause_in_values() or self._cause_in_sizes() or self._cause_in_guard()

    @property
    def may_come_from_gaps(self) -> bool:
        """Whether gaps in the input's type may explain the failure, such as a record's undeclared keys."""
        failure, takes = self._failure, self._place.takes
        if failure.kind in (FaultKind.WRITE, FaultKind.BROKEN_INVERSE, FaultKind.BROKEN_ROW_WISE):
            return False
        if is_exact(takes):
            return failure.kind is FaultKind.REFUSED_INPUT
        arrays = [each for each in parts_of(takes) if isinstance(each, Array)]
        has_dtypes = bool(arrays) and all(each.dtypes for each in arrays)
        return not (failure.kind is FaultKind.BROKEN_PROMISE and has_dtypes and not failure.misfits_in_size)

    @property
    def _is_for_batches_of_one(self) -> bool:
        """Whether a collator is told to stack rows that a filter has picked, and no batch size is stated."""
        contract = self._place.contract
        effects = contract.effects if isinstance(contract, Gathers) else ()
        is_told = any(isinstance(each, Stacks) and each.equal_rows for each in effects)
        is_filtered = bool(filter_among(axes_in(self._place.edge.produced)))
        return is_told and is_filtered and BATCH.name not in self._attempt.subject.stated

    @property
    def _may_depend_on_values(self) -> bool:
        failure = self._failure
        if failure.kind is FaultKind.BROKEN_PROMISE:
            return failure.code == "typedflow-index" or self._breaks_validator
        is_certain = failure.kind in (FaultKind.WRITE, FaultKind.BROKEN_ROW_WISE, FaultKind.MISWIRED)
        return not (is_certain or failure.misfits_in_size)

    @property
    def _breaks_validator(self) -> bool:
        failure = self._failure
        side = self._place.edge.output if failure.kind is FaultKind.BROKEN_PROMISE else self._place.takes
        return failure.code == "typedflow-type" and any(each.validators for each in parts_of(side))

    @property
    def _is_caused_by_a_mask(self) -> bool:
        """Whether values pick rows that then clash with others. Mild values pass only as all are picked."""
        operation = self._failure.operation
        return not self._is_numerical and operation is not None and operand_probes.shapes_clash(operation)

    @property
    def _is_numerical(self) -> bool:
        torch = sys.modules.get("torch")
        singular = (np.linalg.LinAlgError, *([torch.linalg.LinAlgError] if torch else []))
        return isinstance(self._failure.error, singular)

    @property
    def _comes_from_machine(self) -> bool:
        failure, torch = self._failure, sys.modules.get("torch")
        if failure.kind is not FaultKind.CRASH:
            return False
        if isinstance(failure.error, (OSError, MemoryError, *([torch.OutOfMemoryError] if torch else []))):
            return True
        frames = traceback.walk_tb(failure.error.__traceback__)
        if any(str(frame.f_globals.get("__name__")).startswith("torch.cuda") for frame, _ in frames):
            return True
        return failure.operation is not None and operand_probes.needs_other_machine(failure.operation)

    def _cause_in_values(self) -> Cause | None:
        failure = self._failure
        what = "lead to NaN or infinity" if failure.kind is FaultKind.NONFINITE else "make it fail"
        if isinstance(failure.error, AssertionError) or (failure.reads.values and not failure.operation):
            what = "fail its own assertion" if failure.kind is FaultKind.CRASH else what
        excuse = f"made-up values {what}. {GIVE_EXAMPLE}"
        if failure.kind in (FaultKind.CRASH, FaultKind.NONFINITE) and not self._is_caused_by_a_mask:
            for values in (ValueKind.LARGE, ValueKind.NEAR_ZERO):
                other = self._attempt.varied(thorough=True, values=values)
                if other and other.passes(self._place):
                    return Cause(excuse, other)
        return Cause(excuse) if self._needs_values_not_tried else None

    @property
    def _needs_values_not_tried(self) -> bool:
        failure, contract = self._failure, self._place.contract
        if failure.kind is FaultKind.NONFINITE or self._breaks_validator:
            return True
        if failure.kind is not FaultKind.CRASH:
            return False
        if self._is_numerical or any(each.validators for each in parts_of(self._place.takes)):
            return True
        if isinstance(contract, Edits) and any(isinstance(each, Filters) for each in contract.effects):
            return True
        if failure.operation:
            return (
                operand_probes.has_empty_operand(failure.operation)
                and failure.operation.name != "__getitem__"
            )
        if isinstance(failure.error, KeyError):
            is_named = any(isinstance(key, str) for key in failure.error.args)
            return (failure.reads.values and not is_named) or self._may_come_from_plain_values
        is_open = self._place.is_users and not failure.is_mistake_in_code
        return is_open and (failure.reads.values or self._may_come_from_plain_values)

    @property
    def _may_come_from_plain_values(self) -> bool:
        """Text, numbers, lists and dicts are made with no regard to what they mean."""
        failure = self._failure
        read = [each for each in parts_of(self._read_type) if isinstance(each, Instance)]
        if not any(each.args or each.cls.name in _PLAIN for each in read):
            return False
        # A dict that was made up lacks the keys that a real one always has.
        has_dict = any(len(each.args) == 2 for each in read)
        if isinstance(failure.error, KeyError) and not has_dict and misses_constant_key(failure):
            return False
        return not ignores_plain_values(failure, self._read_type)

    @property
    def _read_type(self) -> Schema:
        takes = self._place.takes
        return self._place.item_of(takes if is_exact(takes) else self._place.edge.produced)

    def _cause_in_sizes(self) -> Cause | None:
        failure = self._failure
        if not (failure.kind is FaultKind.CRASH or failure.misfits_in_size) or failure.is_mistake_in_code:
            return None
        if not self._meets_uncertain_size:
            return None
        if not self._guessed:
            # Rows that do not line up have the code of too few rows, which only a key stage asks for.
            is_short = failure.code == "typedflow-shape" or isinstance(self._place.contract, Edits)
            lacks_rows = failure.kind is FaultKind.REFUSED_INPUT and is_short
            is_excused = self._place.may_follow_filter and (lacks_rows or self._may_pass_at_other_sizes())
            return Cause(f"made-up values make it fail. {GIVE_EXAMPLE}") if is_excused else None
        excuse = (
            f"it fails at the guessed sizes {show_sizes(self._sizes.guessed)}. "
            "State them, with --size or sizes=, to have it judged"
        )
        if failure.kind is FaultKind.BROKEN_PROMISE:
            # A crop keeps its promise only on a large enough input.
            larger = self._attempt.varied(thorough=True, resized=self._larger(self._largest_promised + 1))
            if larger and failure.is_like(larger.failure):
                return None
            return Cause(excuse, larger if larger and larger.passes(self._place) else None)
        if not self._may_pass_at_other_sizes():
            return None
        others = (self._attempt.varied(thorough=True, resized=each) for each in self._resizings())
        return Cause(excuse, next((each for each in others if each and each.passes(self._place)), None))

    def _may_pass_at_other_sizes(self) -> bool:
        failure = self._failure
        if failure.kind is not FaultKind.CRASH:
            return failure.kind is FaultKind.REFUSED_INPUT and bool(self._guessed)
        if not failure.operation:
            if not (self._place.is_users and failure.reads.sizes):
                return not self._place.is_users
            has_open_rank = any(axis.variadic for axis in axes_in(self._attempt.subject.schema))
            return has_open_rank or not miscounts_axes(failure)
        if not self._guessed:
            return True
        resized = self._larger(max(self._guessed.values()) + 1, channels=True)
        other = self._attempt.varied(thorough=True, resized=resized)
        again = other and other.failure
        if not (again and again.operation and failure.is_like(again)):
            return True
        return operand_probes.sizes_may_explain(failure.operation, again.operation)

    @property
    def _largest_promised(self) -> int:
        return max([*fixed_sizes([self._place.edge.output]), *self._guessed.values()])

    def _larger(self, least: int, channels: bool = False) -> dict[str, int]:
        """Guesses from `least` on, which are round and distinct still."""
        gap = 16 if least > 32 else 2
        first = -(-least // gap) * gap
        long = {name: first + at * gap for at, name in enumerate(self._long_guesses)}
        return {**({name: size + 1 for name, size in self._guessed.items()} if channels else {}), **long}

    @property
    def _long_guesses(self) -> list[str]:
        return [name for name, size in self._guessed.items() if size > MOST_CHANNELS]

    def _resizings(self) -> Iterator[dict[str, int]]:
        operation, long = self._failure.operation, self._long_guesses
        hints = [*(operand_probes.sizes_in(operation) if operation else ()), self._largest_promised]
        hints = [size for size in hints if size not in self._guessed.values()]
        tries = [self._larger(max([*hints, *self._guessed.values()]) + 1), self._larger(8)]
        tries += [{name: size} for size in hints for name in self._guessed]
        tries += [dict.fromkeys(long, size) for size in hints]
        affordable = (each for each in tries if math.prod({**self._guessed, **each}.values()) <= _MOST_VALUES)
        return islice(affordable, _MOST_RESIZINGS)

    @property
    def _meets_uncertain_size(self) -> bool:
        takes, read = self._place.takes, self._failure.item
        if isinstance(takes, Record) and not takes.open and isinstance(read, Mapping):
            read = {key: read[key] for key in takes.fields if key in read}
        lengths = (size for _, array in Snapshot(read).arrays for size in array.shape)
        return not all(map(self._sizes.is_certain, lengths))

    def _cause_in_guard(self) -> Cause | None:
        """A filter or a condition might keep such an input away."""
        failure, place = self._failure, self._attempt.subject.place
        if not (
            failure.misfits_in_size or (failure.kind is FaultKind.CRASH and not failure.is_mistake_in_code)
        ):
            return None
        earlier = takewhile(lambda each: each is not place, self._root.walk())
        if any(each.selects and (not each.children or place in each.walk()) for each in earlier):
            return Cause(f"it fails on made-up values, which an earlier stage held back. {GIVE_EXAMPLE}")
        return None

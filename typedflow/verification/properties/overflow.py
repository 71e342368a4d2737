"""Integer arithmetic does not wrap around."""

import re
import traceback
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from typedflow.core.translate.values import is_array
from typedflow.support.tracebacks import Line, users_line
from typedflow.verification.arrays import array_like, dtype_name, first_difference, is_integer, numbers_of
from typedflow.verification.breaches import Breach
from typedflow.verification.operations import Operation, torch_operations, with_watched_arrays
from typedflow.verification.reruns import Visit

# Integers of 64 bits wrap only in a hash.
WIDTHS = (8, 16, 32)

_ARITHMETIC = re.compile(
    r"_*[ri]?(add|sub(tract)?|mul(tiply)?|neg(ative)?|abs(olute)?|pow(er)?|square|matmul|dot|diff)_*"
)
_CASTS = frozenset({"to", "type", "type_as", "byte", "char", "short", "int", "astype"})


def overflows(visit: Visit, widths: Collection[int] = WIDTHS) -> Iterator[Breach]:
    """A wrapped value counts only if it reaches the result, which then changes when it is held in range.

    Only integers of those `widths` in bits are watched.
    """
    for seeding in visit.seedings():
        wrapping, holding = _Limiter(visit, widths, holds=False), _Limiter(visit, widths, holds=True)
        with torch_operations(wrapping):
            wrapped = visit.result(with_watched_arrays(visit.item, wrapping), seeding)
        if wrapping.first is None:
            continue
        with torch_operations(holding):
            held = visit.result(with_watched_arrays(visit.item, holding), seeding)
        if first_difference(wrapped, held):
            line, what = wrapping.first
            text = f"wraps around: {what}. Compute in a wider dtype, and clamp before casting back."
            yield Breach(visit.place, "overflow", text, line=line)
            return


class _Limiter:
    def __init__(self, visit: Visit, widths: Collection[int], holds: bool) -> None:
        self.first: tuple[Line | None, str] | None = None
        self._place, self._widths, self._holds = visit.place, widths, holds

    def __call__(self, operation: Operation) -> Any:
        if operation.name == "numpy":
            return with_watched_arrays(operation.run(), self)
        if operation.name == "__setitem__" and is_array(operation.args[2]) and is_integer(operation.args[0]):
            target, part, value = operation.args
            cast = Operation("astype", lambda each: array_like(target, numbers_of(each)), (value,), {})
            return operation._replace(args=(target, part, self(cast))).run()
        is_cast = operation.name in _CASTS
        if not (
            is_cast or (_ARITHMETIC.fullmatch(operation.name) and all(map(_is_whole, operation.operands)))
        ):
            return operation.run()
        exact = None if is_cast else _exactly(operation)
        result = operation.run()
        if (
            not (is_array(result) and is_integer(result))
            or np.iinfo(dtype_name(result)).bits not in self._widths
        ):
            return result
        exact = np.trunc(numbers_of(operation.operands[0]).real) if is_cast else exact
        limits = np.iinfo(dtype_name(result))
        if exact is None or not (beyond := (exact < limits.min) | (exact > limits.max)).any():
            return result
        if self.first is None:
            line = users_line(traceback.walk_stack(None), self._place.file)
            came = numbers_of(result)[beyond][0]
            self.first = line, f"{exact[beyond][0]:.0f} becomes {came:.0f} in {dtype_name(result)}"
        if self._holds:
            result[...] = array_like(result, exact.clip(limits.min, limits.max))
        return result


def _is_whole(array: Any) -> bool:
    return is_integer(array) or dtype_name(array) == "bool"


def _exactly(operation: Operation) -> Any:
    """The result in double precision, or None if the operation takes no floats."""

    def widened(array: Any) -> Any:
        return array.astype(np.float64) if isinstance(array, np.ndarray) else array.double()

    try:
        return numbers_of(operation.with_operands(widened).run())
    except Exception:
        return None

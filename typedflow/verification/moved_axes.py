"""One reshape that a stage has made, and the axes that it has moved."""

import itertools
import math
import operator
from typing import Any, NamedTuple

from typedflow.core.translate.values import is_array
from typedflow.support.tracebacks import Line
from typedflow.verification.operations import Operation
from typedflow.verification.places import Place


class Reshape(NamedTuple):
    place: Place
    line: Line | None
    before: tuple[int, ...]
    after: tuple[int, ...]

    def moved_sizes(self) -> set[int]:
        """The sizes that stand in both shapes, with other numbers of values in front of them."""
        before, after = _starts(self.before), _starts(self.after)
        cuts = [{start for start, _ in each} for each in (before, after)]
        # Between two cuts that both shapes have, axes are merged or one is split, unless both cut there.
        bounds = [*sorted(cuts[0] & cuts[1]), math.prod(self.before)]
        if not any(
            all(any(low < cut < high for cut in each) for each in cuts)
            for low, high in itertools.pairwise(bounds)
        ):
            return set()
        shared = {size for _, size in before} & {size for _, size in after}
        return shared - {size for _, size in before & after}


def _starts(shape: tuple[int, ...]) -> set[tuple[int, int]]:
    starts = itertools.accumulate(shape, operator.mul, initial=1)
    return {(start, size) for start, size in zip(starts, shape, strict=False) if size > 1}


def is_reshape(operation: Operation, result: Any) -> bool:
    is_one = operation.name in ("view", "reshape", "view_as", "reshape_as") and is_array(result)
    # In Fortran's order, a reshape does move axes.
    return is_one and "F" not in (each for each in operation.arguments if isinstance(each, str))

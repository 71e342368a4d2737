"""The random numbers that a stage is tried with: ordinary ones, and those at the ends of their ranges."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from typedflow.core.runtime.call import Call

# A branch that is taken once in a million calls is still reached, and a logarithm stays finite.
_NEAR_END = 2.0**-21
# More values at once are noise or a mask, and no choice of a branch.
_MOST_VALUES = 4


class Seeding(NamedTuple):
    """The random numbers of one run: those of a seed, of which the first may be set to an end of their range.

    `ends` says for each of a stage's first draws whether it gives its highest value or its lowest.
    """

    seed: int = 0
    ends: tuple[bool, ...] = ()


# The later draws are ordinary, so a loop that draws until it is content comes to an end.
AT_ENDS = tuple(Seeding(0, (*first, *first[-1:] * 5)) for first in itertools.product((False, True), repeat=3))
ORDINARY = tuple(map(Seeding, range(12)))


def steer(call: Call, seeding: Seeding) -> None:
    """Let `rng()` give the stage at work a generator that begins at those ends."""
    frame = call.frames[-1]
    call.scratch.generators[id(frame)] = (frame, _Steered(seeding))


class _Steered(np.random.Generator):
    def __init__(self, seeding: Seeding) -> None:
        super().__init__(np.random.PCG64(seeding.seed))
        self._ends = iter(seeding.ends)

    def random(self, *args: Any, **kwargs: Any) -> Any:
        return self._at_end(super().random(*args, **kwargs), _NEAR_END, 1 - _NEAR_END, _MOST_VALUES)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        margin = np.subtract(high, low) * _NEAR_END
        return self._at_end(super().uniform(low, high, size), low + margin, high - margin)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Any:
        drawn = super().integers(low, high, size, dtype, endpoint)
        low, high = (0, low) if high is None else (low, high)
        return self._at_end(drawn, low, high if endpoint or np.ndim(high) else high - 1)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        drawn = super().binomial(n, p, size)
        return self._at_end(drawn, 0, 1) if np.ndim(p) == np.ndim(n) == 0 and n == 1 and 0 < p < 1 else drawn

    def _at_end(self, drawn: Any, lowest: Any, highest: Any, most: int = 1) -> Any:
        if math.prod(np.shape(drawn)) > most or np.ndim(lowest) or np.ndim(highest):
            return drawn
        if (is_high := next(self._ends, None)) is None:
            return drawn
        end = highest if is_high else lowest
        return np.full_like(drawn, end) if isinstance(drawn, np.ndarray) else type(drawn)(end)

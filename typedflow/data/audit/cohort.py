"""One key's sketches of many cases, side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from typedflow.data.audit.findings import CaseFinding, FindingKind
from typedflow.data.audit.outliers import Mask, centred, logarithm
from typedflow.data.audit.sketch import FieldSketch
from typedflow.data.formats.protocol import Floats
from typedflow.specs.fields import SampleField


@dataclass(frozen=True)
class Cohort:
    """Each array has a row for each of `cases`. Most are those of `Moments` and `FieldSketch`."""

    key: str
    field: SampleField
    cases: NDArray[np.str_]
    rows: Floats
    mean: Floats
    std: Floats
    low: Floats
    high: Floats
    quantiles: Floats
    slopes: Floats
    roughness: Floats
    repeated: Floats
    occupancy: Floats
    gaps: Floats

    @classmethod
    def of(cls, key: str, field: SampleField, sketches: Mapping[str, FieldSketch]) -> Self:
        moments, *others = zip(*sketches.values(), strict=True)
        of_moments = zip(*((m.count, m.mean, m.std, m.low, m.high) for m in moments), strict=True)
        arrays = (np.array(each, np.float64) for each in (*of_moments, *others))
        return cls(key, field, np.array(list(sketches), object), *arrays)

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def spread(self) -> Floats:
        """The standard deviation of all channels together."""
        return lengths(self.std)

    @property
    def body(self) -> Floats:
        """The range of most of the values, which a few wild ones do not widen."""
        return lengths(self.quantiles[..., -3] - self.quantiles[..., 2])

    @property
    def relative_slopes(self) -> Floats:
        """The slopes as shares of the spread."""
        return np.asarray(self.slopes / np.where(self.spread > 0, self.spread, 1)[:, None, None])

    @property
    def extents(self) -> Floats:
        return self.high - self.low

    @property
    def size(self) -> Floats:
        return np.asarray(self.extents.max(axis=1))

    def is_shared_out(self, magnitudes: Floats) -> Mask:
        """Whether an input is as much smaller as the case has more rows, as the areas of a finer mesh are."""
        of_sum, of_row = (np.abs(centred(logarithm(each))) for each in (magnitudes * self.rows, magnitudes))
        return np.asarray((of_sum < of_row / 3) & (not self.field.is_target))

    def only(self, chosen: Mask) -> Self:
        if chosen.all():
            return self
        arrays: dict[str, Any] = {
            name: each[chosen] for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, **arrays)

    def among(self, cases: Iterable[str]) -> Mask:
        wanted = set(cases)
        return np.array([case in wanted for case in self.cases], bool)

    def rows_of(self, cases: Iterable[str]) -> list[int]:
        """The row of each case in the arrays, or -1 if it has none."""
        row_of = {case: row for row, case in enumerate(self.cases)}
        return [row_of.get(case, -1) for case in cases]

    def beside(self, other: "Cohort", values: Floats) -> Floats:
        """`values`, which has a row for each case of `other`, for these cases. NaN where it has none."""
        padded = np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])
        return padded[other.rows_of(self.cases)]

    def channel(self, channel: int) -> str:
        """How a message names a channel."""
        is_spatial = self.field.width <= 3 and self.field.width == self.slopes.shape[2]
        return "xyz"[channel] if is_spatial else f"channel {channel}"

    def in_channel(self, channel: int) -> str:
        """Such as " in y". A scalar has no channels to tell apart."""
        return f" in {self.channel(channel)}" if self.field.width > 1 else ""

    def finding(self, row: int | np.integer, kind: FindingKind, message: str) -> CaseFinding:
        return CaseFinding(self.cases[row], self.key, kind, message)


def lengths(vectors: Floats) -> Floats:
    return np.asarray(np.linalg.norm(vectors, axis=-1))

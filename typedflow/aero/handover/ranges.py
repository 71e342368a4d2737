"""The ranges that a model was trained on, and refusing a case that lies far outside them."""

from collections.abc import Mapping, Sequence

import numpy as np

from typedflow.aero.config import AeroConfig
from typedflow.aero.handover.bounds import Motions, fault_before_centring, position_fault, shown
from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import peek
from typedflow.data.config.measured import PositionRange, Range
from typedflow.data.statistics.moments import Floats
from typedflow.schema.errors import ExtrapolationError
from typedflow.schema.wording import quoted
from typedflow.stages.frames import Center
from typedflow.stages.rows import array_at, bounds, form_at
from typedflow.surrogate.missing import Missing
from typedflow.surrogate.step_keys import ConfigStep

# So many standard deviations stand for the range of statistics that have none.
_DEVIATIONS = 3
# How far a value may lie beyond the range, as a share of the range or of the value at its end.
_MARGIN = 0.6
# By what a value is multiplied and then increased, if it is given in another unit.
_UNITS = {
    "km/h, where training had m/s": (3.6, 0),
    "m/s, where training had km/h": (1 / 3.6, 0),
    "degrees, where training had radians": (180 / np.pi, 0),
    "radians, where training had degrees": (np.pi / 180, 0),
    "a unit that is 1,000 times smaller, such as millimetres": (1000, 0),
    "a unit that is 1,000 times larger": (1e-3, 0),
    "degrees Celsius, where training had kelvin": (1, -273.15),
    "kelvin, where training had degrees Celsius": (1, 273.15),
    "a direction with the other sign": (-1, 0),
}


def training_ranges(config: AeroConfig) -> dict[str, PositionRange | Range]:
    """By sample key, as far as the statistics tell them."""
    statistics = config.dataset_statistics
    # A user's own data set may normalize for itself, and then gives other values than were measured.
    is_raw = config.normalize or config.dataset is not None
    if statistics is None or not is_raw or any(config._changes_since_measuring()):
        return {}
    fields = config._drawn_fields()
    if statistics.measured and (measured := statistics.measured.ranges) is not None:
        return {key: measured[key] for key in fields if key in measured}
    ranges: dict[str, PositionRange | Range] = {}
    for key, field in fields.items() if config.normalize else ():
        if key in config.unnormalized:
            continue
        if field.role == "position" and (box := statistics.position_bounds()):
            low, high = (np.resize(each, field.width) for each in box)
            # The bounds are those of all domains together.
            is_own = len(config.data_specs.domains) == 1
            ranges[key] = _of_one_domain(low, high) if is_own else Range(None, *_lists(low, high))
        elif field.role == "conditioning" and (moments := statistics.moments(key)):
            mean, std = (np.resize(each, field.width) for each in moments)
            ranges[key] = Range(None, *_lists(mean - _DEVIATIONS * std, mean + _DEVIATIONS * std))
    return ranges


def _of_one_domain(low: Floats, high: Floats) -> PositionRange:
    """Cases that fill at least half of the bounds on each axis."""
    side = high - low
    low_end, high_end, greatest_low, least_high, least, greatest = _lists(
        low, high, low + side / 4, high - side / 4, side / 2, side
    )
    return PositionRange(None, low_end, high_end, greatest_low, least_high, least, greatest, 0)


def _lists(*arrays: Floats) -> list[list[float]]:
    return [[float(f"{each:.7g}") for each in array] for array in arrays]


class RangeCheck:
    """`steps` include the augmentations, which widen the `ranges`."""

    def __init__(self, config: AeroConfig, ranges: Mapping[str, Range], steps: Sequence[ConfigStep]) -> None:
        self._fields, self._logscale = config._drawn_fields(), config.logscale
        self.ranges = {key: each for key, each in ranges.items() if key in self._fields}
        self._motions = {key: Motions.of(steps, key, config.data_specs.position_dim) for key in self.ranges}
        self._moved_by = {
            key: [step.stage for step in steps if not step.is_augmentation and step.use.may_change([key])]
            for key in self.ranges
        }

    def require(self, sample: AnyRecord, transformed: AnyRecord) -> None:
        for key in self.ranges:
            if key not in transformed or isinstance(peek(transformed, key), Missing):
                continue
            if fault := self._fault(transformed, key):
                fault = f"{', after the transforms,' * bool(self._moved_by[key])} {fault}"
            elif fault := self._fault_as_given(sample, key):
                fault = f" {fault}"
            if fault:
                raise ExtrapolationError(
                    f"{quoted(key)}{fault} Correct it, or pass extrapolate=True to allow it."
                )

    def _fault_as_given(self, sample: AnyRecord, key: str) -> str | None:
        trained = self.ranges[key]
        # Another step may turn each case into place.
        is_only_centred = all(type(stage) is Center for stage in self._moved_by[key])
        if (
            isinstance(trained, PositionRange)
            and trained.as_read
            and is_only_centred
            and form_at(sample, key).shape[0]
        ):
            return fault_before_centring(*bounds(sample, key), trained.as_read, self._motions[key])
        return None

    def _fault(self, case: AnyRecord, key: str) -> str | None:
        trained, motions, domain = self.ranges[key], self._motions[key], self._fields[key].domain
        if domain is None:
            return _value_fault(
                array_at(case, key).astype(np.float64).ravel(), trained, motions, key in self._logscale
            )
        if rows := form_at(case, key).shape[0]:
            return position_fault(*bounds(case, key), rows, trained, motions, domain == "surface")
        return None


def _value_fault(values: Floats, trained: Range, motions: Motions, logscale: bool) -> str | None:
    low, high = np.array(trained.low), np.array(trained.high)
    if motions.turns:
        high = np.full_like(high, np.linalg.norm(np.maximum(-low, high)))
        low = -high
    # The fewer the cases, the less of the true range they show.
    widening = _MARGIN + (6 / trained.cases if trained.cases else 0)
    below, above = (np.maximum(widening * (high - low), _MARGIN * abs(end)) for end in (low, high))
    if len(low) == 1 and low[0] > 0 and (trained.cases or 0) > 2:
        # However few the cases, twice the greatest speed is far.
        above = np.minimum(above, high)
    # A channel that was always 0 has no scale but that of the others.
    usual = _MARGIN * np.abs([low, high]).max() or np.inf
    below, above = (
        np.where(each, each, usual) * motions.slack + motions.shift.max() for each in (below, above)
    )
    outside = (values < low - below) | (values > high + above)
    if logscale:
        given, least, most = (np.copysign(np.log1p(abs(each)), each) for each in (values, low, high))
        outside &= np.maximum(least - given, given - most) > _MARGIN * (most - least)
    if not outside.any():
        return None
    cause = "Is it in another unit?"
    for unit, (factor, offset) in _UNITS.items():
        meant = (values - offset) / factor
        if ((low - below / 3 <= meant) & (meant <= high + above / 3) & (meant * values != 0))[outside].all():
            cause = f"Is it in {unit}?" if factor > 0 else f"Is it {unit}?"
            break
    about = "about " * (trained.cases is None)
    then = shown(low) if (low == high).all() else f"{about}{shown(low)} to {shown(high)}"
    return f"is {shown(values)}, far outside the training range of {then}. {cause}"

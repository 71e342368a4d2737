"""The ranges that a model was trained on, and refusing a case that lies far outside them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from torch import Tensor

from typedflow.aero.config import AeroConfig
from typedflow.aero.handover.bounds import Motions, fault_before_centring, position_fault
from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import peek
from typedflow.data.causes import as_multiple, conditioning_units, shown_vector
from typedflow.data.config.measured import PositionRange, Range
from typedflow.data.dataset import open_dataset
from typedflow.data.formats.protocol import Floats
from typedflow.data.statistics.ranges import rounded
from typedflow.schema.errors import ExtrapolationError, TypedflowError
from typedflow.schema.wording import quoted
from typedflow.stages.frames import Center
from typedflow.stages.rows import array_at, bounds, form_at
from typedflow.surrogate.missing import Missing
from typedflow.surrogate.step_keys import ConfigStep

# So many standard deviations stand for the range of statistics that have none.
_DEVIATIONS = 3
# How far a value may lie beyond the range, as a share of the range or of the value at its end.
_MARGIN = 0.6
_TIMES_FINER = 4
_HISTORY_ROWS = 4096


def training_ranges(config: AeroConfig) -> dict[str, PositionRange | Range]:
    """The training range of each sample key, as far as the statistics tell it."""
    statistics = config.dataset_statistics
    # A user's own data set may normalize for itself, and then gives other values than were measured.
    is_raw = config.normalize or config.dataset is not None
    if statistics is None or not is_raw or any(config._changes_since_measuring()):
        return {}
    fields = config._drawn_fields()
    if statistics.measured and (measured := statistics.measured.ranges) is not None:
        # A steady config may use statistics that were measured in time.
        given = [key for key, field in fields.items() if field.time_steps or not field.is_target]
        return {key: measured[key] for key in given if key in measured}
    ranges: dict[str, PositionRange | Range] = {}
    for key, field in fields.items() if config.normalize else ():
        if key in config.unnormalized:
            continue
        if field.role == "position" and (box := statistics.position_bounds()):
            low, high = (np.resize(each, field.width) for each in box)
            if len(config.data_specs.domains) == 1:
                ranges[key] = _of_one_domain(low, high, statistics.measured is not None)
            else:
                # The bounds are those of all domains together.
                ranges[key] = Range(None, rounded(low), rounded(high))
        elif field.role == "conditioning" and (moments := statistics.moments(key)):
            mean, std = (np.resize(each, field.width) for each in moments)
            known = [mean - _DEVIATIONS * std, mean + _DEVIATIONS * std]
            if statistics.measured and field.width == 1:
                # A rare value, such as a flag's, lies many deviations out.
                known += [[case[key].mean] for case in statistics.measured.cases.values() if key in case]
            ranges[key] = Range(None, rounded(np.min(known, axis=0)), rounded(np.max(known, axis=0)))
    return ranges


def first_case_bounds(config: AeroConfig) -> dict[str, PositionRange | Range]:
    """Where nothing was measured, one training case still tells the unit of length."""
    if config.dataset is not None:
        with suppress(TypedflowError, OSError):
            case = config._transformed(open_dataset(config, "train")[0])
            keys = [key for key, field in config._drawn_fields().items() if field.role == "position"]
            boxes = {key: bounds(case, key) for key in keys if len(case[key])}
            return {key: Range(1, *map(rounded, box)) for key, box in boxes.items() if np.isfinite(box).all()}
    return {}


def _of_one_domain(low: Floats, high: Floats, is_measured: bool) -> PositionRange:
    """Assumes that each case fills half of the bounds on each axis, unless they were typed by hand."""
    side = high - low
    arrays = low, high, low + side / 4, high - side / 4, side / 2 * is_measured, side
    low_end, high_end, greatest_low, least_high, least, greatest = map(rounded, arrays)
    return PositionRange(None, low_end, high_end, greatest_low, least_high, least, greatest, 0)


class RangeCheck:
    """Refuses a case far outside the `ranges`, which the augmentations among the config's `steps` widen."""

    def __init__(self, config: AeroConfig, ranges: Mapping[str, Range], steps: Sequence[ConfigStep]) -> None:
        self._fields, self._logscale = config._drawn_fields(), config.logscale
        self._history = config.time.history if config.time else 0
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
        # Any other transform than `Center` may turn each case into place.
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
        if self._fields[key].time_steps:
            return self._history_fault(case, key)
        if domain is None:
            return _value_fault(
                array_at(case, key).astype(np.float64).ravel(), trained, motions, key in self._logscale
            )
        if rows := form_at(case, key).shape[0]:
            return position_fault(*bounds(case, key), rows, trained, motions, domain == "surface")
        return None

    def _history_fault(self, case: AnyRecord, key: str) -> str | None:
        """Judges a history by its quartiles, since a new case may well have a higher peak."""
        history = array_at(case, key)[..., : self._history, :]
        values = history[:: len(history) // _HISTORY_ROWS + 1].reshape(-1, history.shape[-1])
        for quartile in np.quantile(values.astype(np.float64), [0.75, 0.25], axis=0) if values.size else ():
            if fault := _value_fault(quartile, self.ranges[key], self._motions[key], key in self._logscale):
                return f"has a history whose quartile {fault}"
        return None


def refuse_finer_mesh(config: AeroConfig, steps: Sequence[ConfigStep], key: str, areas: Tensor) -> None:
    """A model that takes each row's area has learnt the fineness of its training meshes."""
    moments = config.dataset_statistics.moments(key) if config.dataset_statistics else None
    if moments is None or any(step.use.may_change([key]) for step in steps if not step.is_augmentation):
        return
    # That mean is over all rows, so it lies near the mean of the finest meshes.
    if (ratio := areas.double().mean().item() / np.mean(moments[0]).item()) < 1 / _TIMES_FINER:
        raise ExtrapolationError(
            f"{quoted(key)} is on average {as_multiple(ratio)} that of the training meshes, and the model "
            "takes it. Give a coarser mesh, or pass extrapolate=True to allow it."
        )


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
    given, least, most = (each[outside] for each in (values, low - below / 3, high + above / 3))
    cause = "Is it in another unit?"
    if units := conditioning_units(given, least, most):
        cause = "Is it in {}, where training had {}?".format(*units)
    elif ((least <= -given) & (-given <= most) & (given != 0)).all():
        cause = "Is it a direction with the other sign?"
    about = "about " * (trained.cases is None)
    then = shown_vector(low) if (low == high).all() else f"{about}{shown_vector(low)} to {shown_vector(high)}"
    return f"is {shown_vector(values)}, far outside the training range of {then}. {cause}"

"""Refusing turns that would take normalized values far out of their range."""

from collections.abc import Iterable, Sequence

import numpy as np

from typedflow.aero.config import AeroConfig
from typedflow.data.config.statistics import DatasetStatistics
from typedflow.data.formats.protocol import Floats
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import spec_fields
from typedflow.stages import MomentNormalization
from typedflow.stages.frames import Turning

# Of a normalized channel after the turns, where it is 1 without them.
_LARGEST_RMS = 3
# How far the turns may move a body, in lengths of its longest side.
_LARGEST_SWING = 3


def require_turnable_values(
    config: AeroConfig, turns: Sequence[Turning], normalizers: Iterable[MomentNormalization]
) -> None:
    """A turn moves one channel's values into another, whose own spread may be tiny."""
    if not turns:
        return
    fields, large = spec_fields(config.data_specs), {}
    for each in normalizers:
        if each.item not in (*config.by_magnitude, *config.per_channel):
            given = (each.logmean, each.logstd) if each.logscale else (each.mean, each.std)
            mean, spread = (np.resize(np.array(values), fields[each.item].width) for values in given)
            deviation = _deviation_after(config, turns, each.item, mean, spread)
            if (rms := (deviation / np.where(spread, spread, 1)).max()) > _LARGEST_RMS:
                large[each.item] = f"{rms:,.1f}"
    if large:
        raise ConfigError(
            f"{listed(large)} would be turned and then normalized channel by channel, which gives an RMS of "
            f'about {" and ".join(large.values())} in place of 1. Under "by_magnitude", a key is divided by '
            "its RMS length, and cannot be on log scale. For a model that was trained this way, list the key "
            'under "per_channel".'
        )._at("augmentations")


def require_turnable_positions(
    config: AeroConfig, turns: Sequence[Turning], statistics: DatasetStatistics
) -> None:
    """A body far from the origin is swung out of the bounds that scale it."""
    keys = [key for key, field in config._drawn_fields().items() if field.role == "position"]
    bounds, turns = statistics.position_bounds(), [turn for turn in turns if turn.about_origin]
    if not turns or bounds is None or {*keys} <= {*config.unnormalized} or {*keys} & {*config.per_channel}:
        return
    low, high = (np.resize(each, config.data_specs.position_dim) for each in bounds)
    swing = np.linalg.norm(_deviation_after(config, turns, keys[0], (low + high) / 2, np.zeros_like(low)))
    if (side := (high - low).max()) and swing > _LARGEST_SWING * side:
        raise ConfigError(
            f"{listed(turn.name for turn in turns)} would move the cases by {swing / side:,.0f} times their "
            'size, as they lie far from the origin. Add {stage: Center} to "transforms", and measure again. '
            f'For a model that was trained this way, list {quoted(keys[0])} under "per_channel".'
        )._at("augmentations")


def _deviation_after(
    config: AeroConfig, turns: Sequence[Turning], key: str, mean: Floats, std: Floats
) -> Floats:
    """Each channel's RMS distance from its mean, once a key with these moments has been turned."""
    moving = [turn for turn in turns if (turn.kinds or {}).get(key, "scalar") != "scalar"]
    if not moving:
        return std
    # The statistics have no covariances, so the channels count as independent.
    moved, squares = mean, np.diag(std**2) + np.outer(mean, mean)
    for turn in moving:
        chances, maps = turn._outcomes_for(key, len(mean), config.data_specs.position_dim)
        moved = np.tensordot(chances, maps @ moved, 1)
        squares = np.tensordot(chances, maps @ squares @ maps.mT, 1)
    return np.sqrt(np.abs(squares.diagonal() - 2 * mean * moved + mean**2))

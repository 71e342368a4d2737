"""The ranges that a model was trained on."""

import numpy as np

from typedflow.aero.config import AeroConfig
from typedflow.data.config.measured import PositionRange, Range

# So many standard deviations stand for the range of statistics that have none.
_DEVIATIONS = 3


def training_ranges(config: AeroConfig) -> dict[str, PositionRange | Range]:
    """By sample key, as far as the statistics tell them."""
    statistics = config.dataset_statistics
    if statistics is None or any(config._changes_since_measuring()):
        return {}
    fields = {
        key: each for key, each in config._drawn_fields().items() if each.role in ("position", "conditioning")
    }
    if statistics.measured and (measured := statistics.measured.ranges) is not None:
        return {key: measured[key] for key in fields if key in measured}
    ranges: dict[str, PositionRange | Range] = {}
    # A data set that normalizes for itself gives other values than the statistics are of.
    for key, field in fields.items() if config.normalize else ():
        if key in config.unnormalized:
            continue
        if field.role == "position" and (bounds := statistics.position_bounds()):
            low, high = (np.resize(each, field.width) for each in bounds)
        elif field.role == "conditioning" and (moments := statistics.moments(key)):
            mean, std = (np.resize(each, field.width) for each in moments)
            low, high = mean - _DEVIATIONS * std, mean + _DEVIATIONS * std
        else:
            continue
        ranges[key] = Range(None, *([float(f"{each:.7g}") for each in end] for end in (low, high)))
    return ranges

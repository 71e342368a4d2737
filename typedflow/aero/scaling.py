"""The normalizers that a config's statistics call for."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from typedflow.data.config.protocol import DataConfig
from typedflow.data.config.statistics import DatasetStatistics, delta_stem, moment_keys
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import spec_fields
from typedflow.stages import MomentNormalization, PositionNormalization

SURFACE_SDF = "surface_sdf"
_VOLUME_SDF = "volume_sdf"
_REMEDY = "`typedflow stats` writes the statistics"


def position_normalizer(config: DataConfig, keys: Sequence[str]) -> PositionNormalization:
    bounds = _statistics(config).position_bounds()
    if bounds is None:
        raise ConfigError(
            f'"normalize" needs "raw_pos_min" and "raw_pos_max" in "dataset_statistics". {_REMEDY}.'
        )._at("dataset_statistics")
    low, high = bounds
    scaling = config.position_scaling or _statistics(config).position_scaling
    if scaling == "isotropic" and (len(low) == len(high) or 1 in (len(low), len(high))):
        # Short axes lie in the middle of the range, which leaves them room to be turned.
        middle, half = np.add(low, high) / 2, np.max(np.subtract(high, low)) / 2
        return PositionNormalization(keys, middle - half, middle + half)
    return PositionNormalization(keys, low, high)


def moment_normalizer(config: DataConfig, field: str, key: str, required: bool) -> MomentNormalization | None:
    """The normalizer of the sample's key `field`, which is named `key` by the time that it runs.

    It is None for a key that stays raw. Moments may be absent only if they are not `required`.
    """
    if field in config.unnormalized:
        return None
    _require_pairs(_statistics(config), field)
    moments = _moments(config, field)
    if moments is None:
        if not required and field not in (*config.logscale, *config.by_magnitude):
            return None
        missing = listed(moment_keys(field, field in config.logscale))
        raise ConfigError(
            f'To normalize {quoted(field)}, "dataset_statistics" needs {missing}. {_REMEDY}.'
        )._at("dataset_statistics")
    mean, std, logscale = moments
    name = f"MomentNormalization_{key}"
    if logscale:
        return MomentNormalization(key, logmean=mean, logstd=std, logscale=True, name=name)
    return MomentNormalization(key, mean, std, name=name)


def has_deltas(config: DataConfig) -> bool:
    return config.time is not None and config.time.target == "delta"


def delta_normalizer(config: DataConfig, output: str) -> MomentNormalization | None:
    """For an output whose targets are deltas. Those are never on log scale."""
    if not has_deltas(config) or output in config.unnormalized:
        return None
    if (moments := _statistics(config).moments(stem := delta_stem(output))) is None:
        raise ConfigError(
            f'To normalize the deltas of {quoted(output)}, "dataset_statistics" needs '
            f"{listed(moment_keys(stem))}. {_REMEDY}."
        )._at("dataset_statistics")
    if output in config.by_magnitude:
        moments = (0.0,), (_rms_length(*moments, spec_fields(config.data_specs)[output].width),)
    mean, std = moments
    # The deltas of a channel that never changes only correct the noise, which has the scale of the states.
    if not all(std) and (states := _moments(config, output)) and not states[2]:
        std = tuple(np.where(std, std, states[1]).tolist())
    return MomentNormalization(output, mean, std, name=f"MomentNormalization_{output}")


def made_surface_sdf(config: DataConfig) -> float:
    """The value to fill in, so that the batch ends up with zero as `volume_sdf`'s statistics normalize it."""
    if config.dataset_statistics is None and config.statistics_file is None:
        return 0.0
    volume, own = _moments(config, _VOLUME_SDF), _moments(config, SURFACE_SDF)
    if volume is None or _VOLUME_SDF in config.unnormalized or SURFACE_SDF in config.unnormalized:
        return 0.0
    if config.normalize and own == volume:
        return 0.0
    mean, std, _ = volume
    wanted = -mean[0] / (std[0] or 1.0)
    later = moment_normalizer(config, SURFACE_SDF, SURFACE_SDF, required=False) if config.normalize else None
    if later is None:
        return wanted
    return float(later.inverse({SURFACE_SDF: torch.tensor([wanted], dtype=torch.float64)})[SURFACE_SDF])


def _require_pairs(statistics: DatasetStatistics, field: str) -> None:
    keys = list(statistics.channels)
    for pair in (moment_keys(field), moment_keys(field, logscale=True)):
        for given, absent in (pair, pair[::-1]):
            if given in keys and absent not in keys:
                near = did_you_mean(absent, [key for key in keys if key != given])
                raise ConfigError(
                    f'"dataset_statistics" has {quoted(given)}, but no value for {quoted(absent)}.{near} '
                    f'Add it, or list {quoted(field)} under "unnormalized".'
                )._at("dataset_statistics", given)


def _moments(config: DataConfig, field: str) -> tuple[tuple[float, ...], tuple[float, ...], bool] | None:
    """A key's mean and standard deviation, and whether those are on log scale."""
    statistics = _statistics(config)
    if field in config.by_magnitude:
        found = statistics.moments(field)
        return found and ((0.0,), (_rms_length(*found, spec_fields(config.data_specs)[field].width),), False)
    for logscale in (True,) if field in config.logscale else (False, True):
        if found := statistics.moments(field, logscale):
            return (*found, logscale)
    # The two keys measure the same distance, so they share a scale.
    is_like_volume = field == SURFACE_SDF and _VOLUME_SDF not in config.unnormalized
    return _moments(config, _VOLUME_SDF) if is_like_volume else None


def _rms_length(mean: Sequence[float], std: Sequence[float], width: int) -> float:
    # One value may stand for every channel.
    return math.hypot(*np.resize(mean, width), *np.resize(std, width))


def _statistics(config: DataConfig) -> DatasetStatistics:
    if config.dataset_statistics is not None:
        return config.dataset_statistics
    if config.statistics_file is not None and config.statistics_file.exists():
        raise ConfigError(
            f"{config.statistics_file} was written after the config was read. Load the config again."
        )
    if config.statistics_file is not None:
        raise ConfigError(
            f'"dataset_statistics" names {config.statistics_file}, which does not exist. {_REMEDY}.'
        )._at("dataset_statistics")
    raise ConfigError(f'"normalize" is true, but the config has no "dataset_statistics". {_REMEDY}.')._at(
        "normalize"
    )

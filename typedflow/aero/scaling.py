"""The normalizers that a config's statistics call for."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import numpy as np
import torch

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.statistics import DatasetStatistics, moment_keys
from typedflow.schema.errors import ConfigError, warn
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import spec_fields
from typedflow.stages import MomentNormalization, PositionNormalization

SURFACE_SDF = "surface_sdf"
_VOLUME_SDF = "volume_sdf"
_REMEDY = "`typedflow stats` writes the statistics"


def position_normalizer(config: AeroConfig, keys: Sequence[str]) -> PositionNormalization:
    bounds = _statistics(config).position_bounds()
    if bounds is None:
        raise ConfigError(
            f'"normalize" needs "raw_pos_min" and "raw_pos_max" in "dataset_statistics". {_REMEDY}.'
        )
    low, high = bounds
    if config.position_scaling == "isotropic" and (len(low) == len(high) or 1 in (len(low), len(high))):
        # Short axes lie in the middle of the range, which leaves them room to be turned.
        middle, half = np.add(low, high) / 2, np.max(np.subtract(high, low)) / 2
        return PositionNormalization(keys, middle - half, middle + half)
    return PositionNormalization(keys, low, high)


def moment_normalizer(config: AeroConfig, field: str, key: str, required: bool) -> MomentNormalization | None:
    """For the sample key `field`, found under `key` by now. Without statistics, only outputs are an error."""
    if field in config.unnormalized:
        return None
    _require_pairs(_statistics(config), field)
    moments = _moments(config, field)
    if moments is None:
        if not required and field not in config.logscale:
            _warn_of_namesake(config, field)
            return None
        missing = listed(moment_keys(field, field in config.logscale))
        raise ConfigError(f'To normalize {quoted(field)}, "dataset_statistics" needs {missing}. {_REMEDY}.')
    mean, std, logscale = moments
    name = f"MomentNormalization_{key}"
    if logscale:
        return MomentNormalization(key, logmean=mean, logstd=std, logscale=True, name=name)
    return MomentNormalization(key, mean, std, name=name)


def warn_of_log_moments(config: AeroConfig, fields: Iterable[str]) -> None:
    """Noether's statistics hold log moments for the keys that its data sets put on log scale."""
    statistics = config.dataset_statistics
    if statistics is None or statistics.measured_by_typedflow or "logscale" in config.model_fields_set:
        return
    # Written into a config, measured statistics no longer say so, but they still have both for every key.
    plain = [
        key.removesuffix("_mean")
        for key, _ in statistics
        if key.endswith("_mean") and "_logscale_" not in key
    ]
    if len(plain) > 1 and all(statistics.moments(key, True) for key in plain):
        return
    both = [
        key
        for key in fields
        if key not in config.unnormalized and statistics.moments(key) and statistics.moments(key, True)
    ]
    if both:
        warn(
            f"The statistics have both plain and log moments for {listed(both)}. The plain ones are used, "
            'where a data set of Noether may use the log ones. List such keys under "logscale", '
            'or write "logscale: []".'
        )


def made_surface_sdf(config: AeroConfig) -> float:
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
    keys = [key for key, _ in statistics]
    for pair in (moment_keys(field), moment_keys(field, logscale=True)):
        for given, absent in (pair, pair[::-1]):
            if given in keys and absent not in keys:
                near = did_you_mean(absent, [key for key in keys if key != given])
                raise ConfigError(
                    f'"dataset_statistics" has {quoted(given)}, but no value for {quoted(absent)}.{near} '
                    f'Add it, or list {quoted(field)} under "unnormalized".'
                )


def _warn_of_namesake(config: AeroConfig, field: str) -> None:
    """Moments under a key that the spec lacks, and that is nearly this one, were meant for it."""
    stems = [key.removesuffix("_mean") for key, _ in _statistics(config) if key.endswith("_mean")]
    strays = [stem for stem in stems if stem not in spec_fields(config.data_specs)]
    for stem in get_close_matches(field, strays, 1, 0.9):
        warn(
            f'{quoted(field)} is not normalized, as "dataset_statistics" has no moments for it. It has some '
            f'for {quoted(stem)}. Correct that key, or list {quoted(field)} under "unnormalized".'
        )


def _moments(config: AeroConfig, field: str) -> tuple[tuple[float, ...], tuple[float, ...], bool] | None:
    statistics = _statistics(config)
    for logscale in (True,) if field in config.logscale else (False, True):
        if found := statistics.moments(field, logscale):
            return (*found, logscale)
    return _moments(config, _VOLUME_SDF) if field == SURFACE_SDF else None


def _statistics(config: AeroConfig) -> DatasetStatistics:
    if config.dataset_statistics is not None:
        return config.dataset_statistics
    if config.statistics_file is not None:
        raise ConfigError(
            f'"dataset_statistics" names {config.statistics_file}, which does not exist. {_REMEDY}.'
        )
    raise ConfigError(f'"normalize" is true, but the config has no "dataset_statistics". {_REMEDY}.')

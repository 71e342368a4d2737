"""Refusing a config whose statistics would give the model other values than its author expects."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import numpy as np

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.statistics import DatasetStatistics
from typedflow.aero.scaling import moment_normalizer
from typedflow.aero.steps.transforming import ConfigStep
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import spec_fields
from typedflow.stages import MomentNormalization
from typedflow.stages.frames import Turning

_LARGEST_RMS = 3
# Names of a surface's and a volume's field, such as "surface_normals" and "volume_normals", are less alike.
_NAMESAKE = 0.8


def check_scaling(config: AeroConfig, steps: Sequence[ConfigStep]) -> None:
    """For a config whose normalizers have been built, so that it has its statistics if it needs them."""
    statistics = config.dataset_statistics
    if not config.normalize or statistics is None:
        for section in ("logscale", "by_magnitude"):
            if getattr(config, section):
                raise ConfigError(
                    f'"{section}" does nothing without "normalize: true". Set that, or remove it.'
                )
        return
    if not config.reuse_statistics and (changes := list(config._changes_since_measuring())):
        raise ConfigError(foreign_statistics(config, "this config", changes))
    turns = [step.stage for step in steps if step.augments and isinstance(step.stage, Turning)]
    fields = {
        key: field
        for key, field in config._drawn_fields().items()
        if field.role not in ("position", "auxiliary") and key not in config.unnormalized
    }
    _require_choice_of_moments(config, statistics, [key for key in fields if key not in config.by_magnitude])
    for key, field in fields.items():
        normalizer = moment_normalizer(config, key, key, required=False)
        if normalizer is None:
            if not field.optional:
                _require_raw_on_purpose(config, statistics, key)
        elif key not in (*config.by_magnitude, *config.per_channel):
            _require_turnable(normalizer, field.width, turns, config.data_specs.position_dim)


def foreign_statistics(config: AeroConfig, owner: str, faults: Iterable[str]) -> str:
    return (
        f"{config.statistics_file or 'dataset_statistics'} does not belong to {owner}: {'; '.join(faults)}. "
        'Run `typedflow stats` again. To go on with those of a trained model, set "reuse_statistics: true".'
    )


def _require_choice_of_moments(config: AeroConfig, statistics: DatasetStatistics, keys: list[str]) -> None:
    """Noether's statistics hold log moments for the keys that its data sets put on log scale."""
    if statistics.measured_by_typedflow or "logscale" in config.model_fields_set:
        return
    # Copied into a config, measured statistics may no longer say so, but they still have both for every key.
    plain = [stem for stem in _stems(statistics) if statistics.moments(stem)]
    if len(plain) > 1 and all(statistics.moments(key, True) for key in plain):
        return
    if both := [key for key in keys if statistics.moments(key) and statistics.moments(key, True)]:
        raise ConfigError(
            f"The statistics have both plain and log moments for {listed(both)}, and either may be meant. "
            'List the keys on log scale under "logscale", or write "logscale: []" for none.'
        )


def _require_raw_on_purpose(config: AeroConfig, statistics: DatasetStatistics, key: str) -> None:
    """A file of one's own leaves a key raw by having no moments for it, but not by misspelling them."""
    fields = spec_fields(config.data_specs)
    strays = {stem.casefold(): stem for stem in _stems(statistics) if stem not in fields}
    if near := get_close_matches(key.casefold(), strays, 1, _NAMESAKE):
        fix = f"It has some for {quoted(strays[near[0]])}. Correct that key"
    elif statistics.measured is not None:
        fix = "It was measured without that key. Run `typedflow stats` again"
    else:
        return
    raise ConfigError(
        f'{quoted(key)} would stay raw, as "dataset_statistics" has no moments for it. {fix}, or list '
        f'{quoted(key)} under "unnormalized".'
    )


def _stems(statistics: DatasetStatistics) -> list[str]:
    means = (key.removesuffix("_mean") for key in statistics.channels if key.endswith("_mean"))
    return list(dict.fromkeys(key.removesuffix("_logscale") for key in means))


def _require_turnable(
    normalizer: MomentNormalization, width: int, turns: Sequence[Turning], dimensions: int
) -> None:
    """A turn moves one channel's values into another, whose own spread may be tiny."""
    given = (
        (normalizer.logmean, normalizer.logstd) if normalizer.logscale else (normalizer.mean, normalizer.std)
    )
    shift, spread = (np.resize(np.array(each), width) for each in given)
    # The statistics have no covariances, so the channels count as independent.
    mean, squares = shift, np.diag(spread**2) + np.outer(shift, shift)
    for turn in turns:
        chances, maps = turn._outcomes_for(normalizer.item, width, dimensions)
        mean = np.tensordot(chances, maps @ mean, 1)
        squares = np.tensordot(chances, maps @ squares @ maps.mT, 1)
    deviation = np.sqrt(np.abs(squares.diagonal() - 2 * shift * mean + shift**2))
    if turns and (rms := (deviation / np.where(spread, spread, 1)).max()) > _LARGEST_RMS:
        key = quoted(normalizer.item)
        raise ConfigError(
            f"{key} is turned by {listed(turn.name for turn in turns)} and then normalized channel by "
            f"channel, which gives it an RMS of about {rms:,.1f} in place of 1. List {key} under "
            f'"by_magnitude"{" in place of log scale" * normalizer.logscale}, which divides by its RMS '
            'length. For a model that was trained this way, list it under "per_channel".'
        )

"""Refusing a config whose statistics would give the model other values than its author expects."""

from collections.abc import Sequence
from difflib import get_close_matches

from typedflow.aero.config import AeroConfig
from typedflow.aero.scaling import delta_normalizer, moment_normalizer
from typedflow.aero.turning_checks import require_turnable_positions, require_turnable_values
from typedflow.data.config.statistics import DatasetStatistics, delta_stem
from typedflow.data.statistics.belonging import foreign_statistics
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import scalable_keys, spec_fields
from typedflow.stages.frames import Turning
from typedflow.surrogate.step_keys import ConfigStep

# How alike two names must be for one to be a misspelling. "surface_normals" and "volume_normals" are not.
_NAMESAKE = 0.8


def check_scaling(config: AeroConfig, steps: Sequence[ConfigStep]) -> None:
    """Call it once the normalizers are built, which has already refused statistics that are absent."""
    statistics = config.dataset_statistics
    if not config.normalize or statistics is None:
        for section in ("logscale", "by_magnitude"):
            if getattr(config, section):
                raise ConfigError(
                    f'"{section}" does nothing without "normalize: true". Set that, or remove it.'
                )._at(section)
        return
    if config.statistics_file and statistics._are_replaced_in(config.statistics_file):
        raise ConfigError(
            f"{config.statistics_file} has other statistics than when the config was read, so a model would "
            "be trained with those and later used with these. Load the config again."
        )
    if not config.reuse_statistics and (changes := list(config._changes_since_measuring())):
        raise ConfigError(foreign_statistics(config, "this config", changes))._at("dataset_statistics")
    turns = [step.stage for step in steps if step.is_augmentation and isinstance(step.stage, Turning)]
    drawn = config._drawn_fields()
    fields = {key: drawn[key] for key in scalable_keys(drawn) if key not in config.unnormalized}
    _require_choice_of_moments(config, statistics, [key for key in fields if key not in config.by_magnitude])
    normalizers = {key: moment_normalizer(config, key, key, required=False) for key in fields}
    for key, field in fields.items():
        if normalizers[key] is None and not field.optional:
            _require_raw_on_purpose(config, statistics, key)
    of_deltas = [delta_normalizer(config, key) for key, field in fields.items() if field.is_target]
    require_turnable_values(config, turns, filter(None, [*normalizers.values(), *of_deltas]))
    require_turnable_positions(config, turns, statistics)


def _require_choice_of_moments(config: AeroConfig, statistics: DatasetStatistics, keys: list[str]) -> None:
    """Noether's statistics hold log moments for the keys that its data sets put on log scale."""
    if statistics.measured_by_typedflow or "logscale" in config.model_fields_set:
        return
    # Copied into a config, measured statistics may no longer say so, but they still have both for every key.
    plain = [stem for stem in _stems(config, statistics) if statistics.moments(stem)]
    if len(plain) > 1 and all(statistics.moments(key, True) for key in plain):
        return
    if both := [key for key in keys if statistics.moments(key) and statistics.moments(key, True)]:
        raise ConfigError(
            f"The statistics have both plain and log moments for {listed(both)}, and either may be meant. "
            'List the keys on log scale under "logscale", or write "logscale: []" for none.'
        )._at("dataset_statistics")


def _require_raw_on_purpose(config: AeroConfig, statistics: DatasetStatistics, key: str) -> None:
    """A file of one's own leaves a key raw by having no moments for it, but not by misspelling them."""
    fields = spec_fields(config.data_specs)
    strays = {stem.casefold(): stem for stem in _stems(config, statistics) if stem not in fields}
    if near := get_close_matches(key.casefold(), strays, 1, _NAMESAKE):
        fix = f"It has some for {quoted(strays[near[0]])}. Correct that key"
    elif statistics.measured is not None:
        fix = "It was measured without that key. Run `typedflow stats` again"
    else:
        return
    raise ConfigError(
        f'{quoted(key)} would stay raw, as "dataset_statistics" has no moments for it. {fix}, or list '
        f'{quoted(key)} under "unnormalized".'
    )._at("dataset_statistics", *(f"{strays[each]}_mean" for each in near))


def _stems(config: AeroConfig, statistics: DatasetStatistics) -> list[str]:
    """The keys that have moments, besides the outputs' deltas."""
    deltas = {delta_stem(key) for key, field in config.case_fields().items() if field.time_steps}
    means = (key.removesuffix("_mean") for key in statistics.channels if key.endswith("_mean"))
    return list(dict.fromkeys(key.removesuffix("_logscale") for key in means if key not in deltas))

"""The stages that a config's `time` calls for."""

from collections.abc import Iterator

import numpy as np

from typedflow.aero.config import AeroConfig
from typedflow.aero.scaling import delta_normalizer, moment_normalizer
from typedflow.schema.errors import ConfigError, warn
from typedflow.schema.wording import quoted
from typedflow.surrogate.histories import HistoryNoise, Noise, SplitWindows, TakeDeltas
from typedflow.surrogate.plan import AnyProcessor, BatchPlan
from typedflow.surrogate.point_sets import history_keys_of

_TIMES_THE_DELTAS = 10


def window_stages(config: AeroConfig, plan: BatchPlan) -> Iterator[AnyProcessor]:
    """The stages that split windows, add noise and take deltas, between the draws and the normalizers."""
    if (time := config.time) is None or not plan.outputs:
        return
    names = [name for key in plan.outputs for name in history_keys_of(key)]
    for step in plan.steps.keys.steps:
        if taken := [key for key in step.use.new_keys if key in names]:
            raise ConfigError(
                f"{step.stage.name} adds {quoted(taken[0])}, which is a history's key. Choose another."
            )._at(*step.place)
    # A set with targets has its windows under the outputs' keys, and any other under its histories'.
    sources = plan.histories | {
        new: each.sample_keys[key] for each in plan.sets for key, new in each.history_keys.items()
    }
    yield SplitWindows(sources, tuple(plan.outputs), time.history, time.horizon)
    if plan.augment and any(map(time.noise_of, plan.outputs)):
        yield HistoryNoise([*_noises(config, plan)])
    if time.target == "delta":
        yield TakeDeltas({source: key for key, source in sources.items() if source in plan.outputs})


def _noises(config: AeroConfig, plan: BatchPlan) -> Iterator[Noise]:
    assert config.time is not None
    draws = {key: each.draw for each in plan.sets for key in each.history_keys.values()}
    alike: dict[tuple[str, str | None], list[str]] = {}
    for key, output in plan.histories.items():
        if config.time.noise_of(output):
            alike.setdefault((output, draws.get(key)), []).append(key)
    for (output, _), keys in alike.items():
        scaling = moment_normalizer(config, output, output, required=True) if config.normalize else None
        units = (scaling and (scaling.logstd if scaling.logscale else scaling.std)) or (1.0,)
        spread = tuple(config.time.noise_of(output) * (each or 1.0) for each in units)
        if scaling and not scaling.logscale:
            _warn_of_drowned_deltas(config, output, spread)
        yield Noise(tuple(keys), spread, bool(scaling and scaling.logscale))


def _warn_of_drowned_deltas(config: AeroConfig, output: str, noise: tuple[float, ...]) -> None:
    """A target corrects for the noise, but is scaled by the statistics of deltas without any."""
    deltas, statistics = delta_normalizer(config, output), config.dataset_statistics
    # Statistics from a saved state do not say what was measured, and predicting from one adds no noise.
    if deltas is None or not deltas.std or not (statistics and statistics.measured):
        return
    spread = np.array(deltas.std)
    if (ratio := (np.array(noise) / np.where(spread, spread, np.inf)).max()) > _TIMES_THE_DELTAS:
        warn(
            f"The noise on {quoted(output)} is {ratio:,.0f} times the spread of its deltas, so the targets "
            'are mostly noise, and that many times larger than 1. Lower "noise", or raise "stride".'
        )

"""A pipeline's state: plain data with all that leads from geometry to inputs, and from outputs to values."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final

import numpy as np
from pydantic import JsonValue

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.counts import SURFACE_ONLY_KEYS, count_keys
from typedflow.aero.config.steps import SECTIONS, Offer, Offered
from typedflow.aero.handover.ranges import first_case_bounds, training_ranges
from typedflow.aero.handover.saved_steps import SavedStep
from typedflow.data.config.measured import PositionRange, Range
from typedflow.data.config.statistics import DatasetStatistics, PositionScaling, delta_stem, moment_keys
from typedflow.data.config.structure import GraphConfig, GridConfig, TimeConfig
from typedflow.data.geometry_sources import Derivation, GeometrySources, geometry_sources
from typedflow.data.timelines import is_same_length
from typedflow.data.trajectory_sources import TrajectorySources
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.base import ConfigModel
from typedflow.specs.fields import spec_fields
from typedflow.specs.model import ModelDataSpecs

FORMAT: Final = "typedflow pipeline"
VERSION: Final = 1

_SCALING_LISTS = ("logscale", "by_magnitude", "per_channel", "unnormalized")
_DRAWING = ("sample_query_points", "when_short", "sampling_weights", "seed")

# For each section, the settings that a model has learnt. A horizon is a count, which a schedule may raise.
_STRUCTURES = {
    "time": ("history", "stride", "target", "uneven_steps"),
    "graph": ("domain", "edges"),
    "grid": ("domain", "layout"),
}
# Moments are rounded so many digits below a channel's spread, where the order of rows starts to show.
_NOISE_DIGITS = 11
# As a share of a channel's spread. Measuring on a shuffled store changes a mean by far less.
_TOLERANCE = 1e-6


class Normalizing(ConfigModel):
    normalize: bool
    position_scaling: PositionScaling | None
    logscale: tuple[str, ...]
    by_magnitude: tuple[str, ...]
    per_channel: tuple[str, ...]
    unnormalized: tuple[str, ...]


class PipelineState(ConfigModel):
    """What `state_dict` gives, once it is checked. docs/handover.md describes each key."""

    format: str = FORMAT
    version: int = VERSION
    data_specs: ModelDataSpecs
    features: dict[str, tuple[str, ...]] | None
    """By domain, in the order of their columns, which a writer that sorts keys would lose in the spec."""
    draws: dict[str, JsonValue]
    transforms: tuple[SavedStep, ...]
    augmentations: tuple[SavedStep, ...]
    normalizing: Normalizing
    statistics: dict[str, tuple[float, ...]] | None
    ranges: dict[str, PositionRange | Range]
    geometry: GeometrySources
    additions: tuple[str, ...] = ()
    """The names of what a subclass or an edit has added to the config's stages, or has changed."""
    time: TimeConfig | None = None
    graph: GraphConfig | None = None
    grid: GridConfig | None = None

    @classmethod
    def of(cls, config: AeroConfig) -> "PipelineState":
        specs, statistics = config.data_specs, config.dataset_statistics
        counts = [*(key for domain in specs.domains for key in count_keys(domain)), *SURFACE_ONLY_KEYS]
        features = {domain: tuple(specs.features(domain)) for domain in specs.domains}
        fields = config.case_fields()
        whole = {key: "int64" for key in sorted(spec_fields(specs)) if fields[key].dtype == "int64"}
        return cls(
            data_specs=specs.model_copy(
                update={"kinds": dict(sorted(config.kinds().items())), "dtypes": whole}
            ),
            features=features if config.use_physics_features else None,
            draws={key: count for key in counts if (count := getattr(config, key, 0))}
            | {key: getattr(config, key) for key in _DRAWING},
            transforms=tuple(map(SavedStep.of, config.transforms)),
            augmentations=tuple(map(SavedStep.of, config.augmentations)),
            normalizing=Normalizing(
                normalize=config.normalize,
                position_scaling=(config.position_scaling or statistics.scaling) if statistics else None,
                **{name: tuple(sorted(getattr(config, name))) for name in _SCALING_LISTS},
            ),
            statistics=_rounded(statistics, specs) if statistics else None,
            ranges=training_ranges(config) if statistics else first_case_bounds(config),
            geometry=geometry_sources(config),
            time=config.time,
            graph=config.graph,
            grid=config.grid and config.grid.model_copy(update={"axes": config.grid_axes()}),
        )

    @classmethod
    def read(cls, state: object) -> "PipelineState":
        if not isinstance(state, Mapping) or state.get("format") != FORMAT:
            members = state.items() if isinstance(state, Mapping) else ()
            inner = [
                key for key, each in members if isinstance(each, Mapping) and each.get("format") == FORMAT
            ]
            fix = f"It holds one: give checkpoint[{quoted(inner[0])}]." if inner else ""
            raise ConfigError(
                f"This {type(state).__name__} is not the state of a pipeline. "
                + (fix or "Give what pipeline.state_dict() returned, as torch.load reads it back.")
            )
        if state.get("version") != VERSION:
            raise ConfigError(
                f"The pipeline's state has the version {quoted(state.get('version'))}, but this typedflow "
                f"reads version {VERSION}. Upgrade typedflow."
            )
        return cls.model_validate(state)

    def config(self, stages: Iterable[Offered]) -> AeroConfig:
        """The state as a config without a data set. Only `stages` and built-in steps can run."""
        if self.additions:
            raise ConfigError(
                f"The state is of a pipeline with {listed(self.additions)}, which no config describes, so a "
                "model would get other inputs than in training. Build that pipeline, check it with "
                "pipeline.load_state_dict(state), and call predict(model, pipeline, sample). For a new "
                'model, list such stages under "transforms".'
            )
        offered, specs = Offer(stages).stages, self.data_specs.model_dump()
        for domain, keys in (self.features or {}).items():
            widths = self.data_specs.features(domain)
            specs["domains"][domain]["feature_dim"] = {key: widths[key] for key in keys if key in widths}
        steps = {
            section: [step.built_from(offered) for step in getattr(self, section)] for section in SECTIONS
        }
        draws = {key: value for key, value in self.draws.items() if key in _DRAWING or key.startswith("num_")}
        return AeroConfig.model_validate(
            {
                **draws,
                **steps,
                **dict(self.normalizing),
                **{name: getattr(self, name) for name in _STRUCTURES},
                "data_specs": specs,
                "dataset_statistics": self.statistics,
                "use_physics_features": self.features is not None,
            }
        )

    def differences(self, saved: "PipelineState", keys: Iterable[str]) -> Iterator[str]:
        """Why a model of the `saved` state would get other values of `keys`. Other counts are no reason."""
        then, now = spec_fields(saved.data_specs), spec_fields(self.data_specs)
        yield from self._other_structure(saved)
        for key in (keys := [key for key in keys if key in now]):
            if key not in then:
                yield f"the saved data spec has no {quoted(key)}"
                continue
            for part in ("domain", "width", "role", "unit", "dtype"):
                old, new = getattr(then[key], part), getattr(now[key], part)
                if old is not None and new is not None:
                    yield from _changed(f"the {part} of {quoted(key)}", old, new)
            if self.augmentations and saved.augmentations:
                yield from _changed(f"the kind of {quoted(key)}", then[key].kind, now[key].kind)
            if key in saved.geometry.derived and key in self.geometry.derived:
                yield from _other_derivation(key, saved.geometry.derived[key], self.geometry.derived[key])
        yield from _changed("the list of features", saved.features, self.features)
        for section in SECTIONS:
            yield from _other_steps(section, getattr(saved, section), getattr(self, section))
        yield from _changed("the list of added stages", list(saved.additions), list(self.additions))
        yield from _changed("the origin", saved.geometry.origin, self.geometry.origin)
        yield from _changed('"normalize"', saved.normalizing.normalize, self.normalizing.normalize)
        if self.normalizing.normalize and saved.normalizing.normalize:
            for name in ("position_scaling", "logscale", "by_magnitude", "unnormalized"):
                yield from _changed(
                    quoted(name), *(getattr(each.normalizing, name) for each in (saved, self))
                )
            yield from self._other_statistics(saved, keys)
        elif self.statistics and saved.statistics:
            # A data set that normalizes for itself may use them.
            yield from self._other_statistics(saved, keys)

    def _other_structure(self, saved: "PipelineState") -> Iterator[str]:
        for name, settings in _STRUCTURES.items():
            then, now = (
                section and section.model_dump(include=set(settings), exclude_none=True)
                for section in (getattr(saved, name), getattr(self, name))
            )
            if then and now:
                for each in settings:
                    yield from _changed(quoted(f"{name}.{each}"), then[each], now[each])
            else:
                yield from _changed(f"the section {quoted(name)}", then, now)
        # Other names alone change no value.
        if saved.grid and self.grid and set(saved.grid.axes) & set(self.grid.axes):
            yield from _changed("the list of the grid's axes", saved.grid.axes, self.grid.axes)
        if saved.time and self.time:
            for key in (key for key, field in spec_fields(self.data_specs).items() if field.is_target):
                yield from _changed(
                    f"the noise on {quoted(key)}", saved.time.noise_of(key), self.time.noise_of(key)
                )
        # Node types are an input also as auxiliary keys.
        for key, new in self.geometry.derived.items():
            if (old := saved.geometry.derived.get(key)) and old.derive == new.derive == "block":
                yield from _changed(f"the list of patches that {quoted(key)} numbers", old.block, new.block)
        yield from _other_step_length(saved.geometry.trajectory, self.geometry.trajectory)

    def _other_statistics(self, saved: "PipelineState", keys: list[str]) -> Iterator[str]:
        then, now = saved.statistics or {}, self.statistics or {}
        pairs = [("raw_pos_min", "raw_pos_max")]
        # The distance on a surface is scaled as that in the volume is.
        for key in dict.fromkeys([*keys, *["volume_sdf"] * ("surface_sdf" in keys)]):
            if key not in self.normalizing.unnormalized:
                is_log = key in self.normalizing.logscale or moment_keys(key)[0] not in {*then, *now}
                pairs.append(moment_keys(key, is_log))
                if self.time and self.time.target == "delta":
                    pairs.append(moment_keys(delta_stem(key)))
        for pair in pairs:
            slack = _TOLERANCE * max(map(abs, now.get(pair[1], (0,))))
            for name in pair:
                old, new = then.get(name), now.get(name)
                if not (old and new and len(old) == len(new) and np.allclose(old, new, _TOLERANCE, slack)):
                    yield from _changed(f"the statistics' {quoted(name)}", old, new)


def _other_steps(section: str, then: Sequence[SavedStep], now: Sequence[SavedStep]) -> Iterator[str]:
    old, new = ([step.meaning() for step in steps] for steps in (then, now))
    if old != new:
        yield from _changed(f"the list of {section}", old, new)
        return
    for saved, step in zip(then, now, strict=True):
        if changed := saved.other_numbers(step):
            yield f"the step {quoted(step.stage)} holds other {listed(changed)}"


def _other_step_length(then: TrajectorySources | None, now: TrajectorySources | None) -> Iterator[str]:
    old, new = (each and each.step_length for each in (then, now))
    if old and new and not is_same_length(old, new):
        yield from _changed("the length of a time step", old, new)


def _other_derivation(key: str, then: Derivation, now: Derivation) -> Iterator[str]:
    ways = [each.model_dump(exclude={"block", "fluid_side"}, exclude_defaults=True) for each in (then, now)]
    yield from _changed(f"the way to derive {quoted(key)}", *ways)
    # Walls face their fluid wherever that is, and a plain mesh faces outwards.
    if {then.fluid_side, now.fluid_side} in ({"undeclared", "inside"}, {"undeclared", "unclear"}):
        yield from _changed(f"the fluid's side of the mesh of {quoted(key)}", then.fluid_side, now.fluid_side)


def _changed(what: str, then: object, now: object) -> Iterator[str]:
    def shown(value: Any) -> str:
        return "not given" if value is None else quoted(list(value) if isinstance(value, tuple) else value)

    if then != now:
        yield f"{what} was {shown(then)}, and is {shown(now)}"


def _rounded(statistics: DatasetStatistics, specs: ModelDataSpecs) -> dict[str, tuple[float, ...]]:
    """Moments as the normalizers take them, in float32, and so without what the order of rows changes."""
    channels = statistics.channels
    for key in (stem for name in spec_fields(specs) for stem in (name, delta_stem(name))):
        for logscale in (False, True):
            if moments := statistics.moments(key, logscale):
                spread = min(filter(None, moments[1]), default=None)
                digits = _NOISE_DIGITS - math.floor(math.log10(spread)) if spread else 50
                for name, values in zip(moment_keys(key, logscale), moments, strict=True):
                    channels[name] = tuple(
                        round(float(str(np.float32(each))), digits) + 0.0 for each in values
                    )
    return dict(sorted(channels.items()))

"""What the data layer needs of a config. `AeroConfig` is one."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.config.statistics import DatasetStatistics, PositionScaling
from typedflow.data.config.structure import GraphConfig, GridConfig, TimeConfig
from typedflow.schema.errors import ConfigError
from typedflow.specs.fields import SampleField
from typedflow.specs.model import ModelDataSpecs


class DataConfig(Protocol):
    """The properties are the keys of a config's file that have these names."""

    @property
    def data_specs(self) -> ModelDataSpecs: ...
    @property
    def dataset(self) -> DatasetConfig | None: ...
    @property
    def dataset_statistics(self) -> DatasetStatistics | None: ...
    @property
    def statistics_file(self) -> Path | None: ...
    @property
    def normalize(self) -> bool: ...
    @property
    def reuse_statistics(self) -> bool: ...
    @property
    def position_scaling(self) -> PositionScaling | None: ...
    @property
    def logscale(self) -> tuple[str, ...]: ...
    @property
    def by_magnitude(self) -> tuple[str, ...]: ...
    @property
    def unnormalized(self) -> tuple[str, ...]: ...
    @property
    def uneven_scales(self) -> tuple[str, ...]: ...
    @property
    def draw_blocks(self) -> int: ...

    @property
    def time(self) -> TimeConfig | None: ...

    @property
    def graph(self) -> GraphConfig | None: ...

    @property
    def grid(self) -> GridConfig | None: ...

    def grid_axes(self) -> tuple[str, ...]:
        """The names of the grid's axes, in a batch's order."""

    def case_fields(self) -> dict[str, SampleField]:
        """Every key that a sample can have."""

    def sample_fields(self) -> dict[str, SampleField]:
        """The keys that a sample must have."""

    def describe_transforms(self) -> list[str]:
        """One line for each transform, which statistics keep."""

    def _transforms(self) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        """What gives the fields of a whole case or window after the transforms. Keep it for the next."""

    def _changes_since_measuring(self) -> Iterable[str]:
        """How it differs from the config that its statistics were measured with."""

    def _normalized_defaults(self) -> dict[str, float]:
        """The optional keys that would be filled in with a normalized value, beside raw fields."""

    def _enclosed_domains(self) -> dict[str, str]:
        """For a domain that lies within another, that one."""

    def _stated_keys(self) -> dict[str, object]:
        """What a file must hold to mean the same without the `dataset` section."""


def dataset_section(config: DataConfig) -> DatasetConfig:
    if config.dataset is None:
        raise ConfigError(
            'The config has no "dataset" section. Add one, with the "root" folder of the cases.'
        )
    return config.dataset


def required_keys(config: DataConfig) -> list[str]:
    return [
        key
        for key, field in config.sample_fields().items()
        if not field.optional and field.role != "time_step"
    ]

"""The config of an aero pipeline and of its data set."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationInfo,
    field_validator,
    model_validator,
)

from typedflow.aero.config.counts import Count, DomainCounts, check_counts, count_keys
from typedflow.aero.config.dataset import DatasetConfig
from typedflow.aero.config.statistics import DatasetStatistics
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.base import ConfigModel, Integer, located, one_or_many, refuse_unknown
from typedflow.specs.fields import SampleField, spec_fields
from typedflow.specs.model import ModelDataSpecs
from typedflow.specs.yaml_file import read_mapping


class AeroConfig(ConfigModel):
    """What a pipeline draws and how it normalizes, and optionally where the cases lie."""

    # Domains of other names bring their own `num_<domain>_...` keys.
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Count] = Field(init=False)

    data_specs: ModelDataSpecs
    dataset_statistics: DatasetStatistics | None = None
    normalize: bool = False
    logscale: Annotated[tuple[str, ...], BeforeValidator(one_or_many)] = ()
    use_physics_features: bool = False
    seed: Annotated[Integer, Field(ge=0)] | None = None
    when_short: Literal["error", "all", "repeat"] = "error"
    sample_query_points: bool = True
    num_surface_points: Count = 0
    num_volume_points: Count = 0
    num_surface_queries: Count = 0
    num_volume_queries: Count = 0
    num_supernodes: Count = 0
    num_geometry_points: Count = 0
    num_geometry_supernodes: Count = 0
    num_surface_anchor_points: Count = 0
    num_volume_anchor_points: Count = 0
    dataset: DatasetConfig | None = None

    _foreign_keys = ModelDataSpecs._foreign_keys
    _statistics_file: Path | None = None

    @property
    def statistics_file(self) -> Path | None:
        """The file that `dataset_statistics` names. Until it exists, `dataset_statistics` is None."""
        return self._statistics_file

    def counts(self, domain: str) -> DomainCounts:
        self.data_specs.position_key(domain)  # Refuses an unknown domain.
        points, queries, anchors = (getattr(self, key, 0) for key in count_keys(domain))
        return DomainCounts(points, queries if self.sample_query_points else points, anchors)

    @property
    def used_domains(self) -> tuple[str, ...]:
        return tuple(domain for domain in self.data_specs.domains if any(self.counts(domain)))

    @property
    def mode(self) -> Literal["points", "queries", "anchors"]:
        """Which rows carry the targets."""
        counts = [self.counts(domain) for domain in self.data_specs.domains]
        if any(each.anchors for each in counts):
            return "anchors"
        return "queries" if any(each.queries for each in counts) else "points"

    def sample_fields(self) -> dict[str, SampleField]:
        """The keys that the pipeline needs of a sample. With no counts set, those of every domain."""
        used = self.used_domains or tuple(self.data_specs.domains)
        needed_on: dict[str, list[str | None]] = {
            "position": [*used, "surface"] if self.num_geometry_points else [*used],
            "output": [domain for domain in used if self.mode != "queries" or self.counts(domain).queries],
            "feature": [*used] if self.use_physics_features else [],
            "conditioning": [None],
        }
        fields = spec_fields(self.data_specs)
        return {key: field for key, field in fields.items() if field.domain in needed_on[field.role]}

    def _as_given(self) -> dict[str, object]:
        return {**dict(self), "dataset_statistics": self._statistics_file or self.dataset_statistics}

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        if _is_data_spec(given):
            raise ValueError('this is a data spec. Write a config that names it under "data_specs".')
        given.pop("kind", None)
        # The counts of other domains are judged once the data spec is read.
        refuse_unknown([key for key in given if not key.startswith("num_")], cls.model_fields)
        return given

    @field_validator("data_specs", mode="before")
    @classmethod
    def _load_specs(cls, value: object, info: ValidationInfo) -> object:
        return ModelDataSpecs.load(located(value, info)) if isinstance(value, str | os.PathLike) else value

    @field_validator("dataset_statistics", mode="before")
    @classmethod
    def _load_statistics(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | os.PathLike):
            return value
        # `typedflow stats` reads the config in order to make this file.
        file = located(value, info)
        return DatasetStatistics.load(file) if file.exists() else None

    @model_validator(mode="wrap")
    @classmethod
    def _remember_statistics_file(
        cls, given: object, build: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        config = build(given)
        named = given.get("dataset_statistics") if isinstance(given, Mapping) else None
        if isinstance(named, str | os.PathLike):
            config._statistics_file = located(named, info)
        return config

    @model_validator(mode="after")
    def _check_against_specs(self) -> Self:
        domains = self.data_specs.domains
        known = [*type(self).model_fields, *(key for domain in domains for key in count_keys(domain))]
        refuse_unknown(self.__pydantic_extra__, dict.fromkeys(known))
        counts = {key: count for key, count in self if key.startswith("num_") and count}
        check_counts(counts, domains, self.sample_query_points)
        fields = spec_fields(self.data_specs)
        scalable = [key for key, field in fields.items() if field.role != "position"]
        for key in self.logscale:
            if key not in scalable:
                fix = did_you_mean(key, scalable) or f" Choose from {listed(scalable)}."
                raise ValueError(f"logscale: {quoted(key)} is no output, feature or conditioning key.{fix}")
        if self.dataset:
            self.dataset.check_fields(fields, self.data_specs.position_dim)
        return self


def load_config_or_spec(path: Path) -> AeroConfig | ModelDataSpecs:
    """A pipeline config or a data spec, whichever the file holds."""
    is_spec = _is_data_spec(read_mapping(path, AeroConfig._foreign_keys))
    return ModelDataSpecs.load(path) if is_spec else AeroConfig.load(path)


def _is_data_spec(keys: Mapping[str, object]) -> bool:
    return "data_specs" not in keys and not keys.keys().isdisjoint(ModelDataSpecs.model_fields)

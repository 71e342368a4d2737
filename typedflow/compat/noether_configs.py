"""The aero pipeline and its config, which take what Noether's take."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Self

from pydantic import (
    BaseModel,
    ModelWrapValidatorHandler,
    RootModel,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from typedflow import aero
from typedflow.aero.config.counts import count_keys
from typedflow.aero.config.steps import Offered
from typedflow.aero.pipeline import Batch, Sample
from typedflow.aero.scaling import moment_normalizer
from typedflow.compat.noether_pipeline import MultiStagePipeline
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.lazy import edited
from typedflow.schema.axes import ANY_AXES, fixed
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.effects.draws import EVERY_ROW
from typedflow.schema.errors import ConfigError, warn
from typedflow.schema.nodes import Array, Record, Schema
from typedflow.schema.records import tensors_at
from typedflow.schema.wording import listed, quoted
from typedflow.specs.base import ConfigModel, config_path
from typedflow.specs.yaml_file import read_mapping
from typedflow.stages import SupernodeSampling
from typedflow.stages.rows import tensor_at
from typedflow.support.numbers import as_whole_number
from typedflow.surrogate.draws import PickRows
from typedflow.surrogate.plan import BatchPlan
from typedflow.surrogate.point_sets import PointSet

_STATISTIC_ENDINGS = ("_mean", "_std", "_min", "_max")
_GEOMETRY_COUNTS = ("num_geometry_points", "num_geometry_supernodes")


class AeroConfig(aero.AeroConfig):
    """`typedflow.aero.AeroConfig`, which also reads Noether's stock configs, and its pydantic objects.

    Counts that have no effect in Noether are dropped: those of points, queries and supernodes beside anchors,
    those of the geometry without anchors, and those of queries with `sample_query_points: false`. So are
    statistics under keys of no known form. A count of 1000000000 gives every row, in random order.

    >>> specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    >>> counts = {"num_surface_points": 3586, "num_surface_anchor_points": 256}
    >>> AeroConfig.model_validate({"data_specs": specs, **counts}).counts("surface")
    DomainCounts(points=0, queries=0, anchors=256)
    """

    # The counts that were given as 1000000000, which read as "all".
    _shuffled_counts: frozenset[str] = frozenset()

    @classmethod
    def model_validate(cls, obj: object, *, stages: Iterable[Offered] = (), **options: Any) -> Self:
        """Read a mapping or any pydantic object, whose fields of other names are left aside."""
        if isinstance(obj, BaseModel) and not isinstance(obj, ConfigModel):
            fields = _plain(obj)
            known = {
                key: each for key, each in fields.items() if key in cls.model_fields or key.startswith("num_")
            }
            if ignored := [key for key in fields.keys() - known.keys() - {"kind"} if fields[key]]:
                warn(f"The aero pipeline does not read {listed(sorted(ignored))} of {type(obj).__name__}.")
            obj = known
        return super().model_validate(obj, stages=stages, **options)

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        given = {
            key: _plain(value) if isinstance(value, BaseModel) else value for key, value in given.items()
        }
        counts = [key for key in given if key.startswith("num_")]
        anchors = [key for key in counts if key.endswith("_anchor_points")]
        idle: Iterable[str] = _GEOMETRY_COUNTS
        if any(given[key] is not None and as_whole_number(given[key], written=True) != 0 for key in anchors):
            idle = {*counts} - {*anchors, *_GEOMETRY_COUNTS}
        elif given.get("sample_query_points") is False:
            idle = (*idle, *(key for key in counts if key.endswith("_queries")))
        # Zero, rather than gone, so that a misspelt count is still refused.
        given.update({key: 0 for key in idle if key in given})
        if "dataset_statistics" in given:
            given["dataset_statistics"] = _known_statistics(given["dataset_statistics"], info)
        return super()._standard_form(given, info)

    @model_validator(mode="wrap")
    @classmethod
    def _remember_shuffled_counts(cls, given: object, build: ModelWrapValidatorHandler[Self]) -> Self:
        config = build(given)
        if isinstance(given, Mapping):
            every_row = (key for key, count in config if key.startswith("num_") and count == "all")
            config._shuffled_counts = frozenset(
                key for key in every_row if as_whole_number(given[key], written=True) is not None
            )
        return config

    @model_serializer(mode="wrap")
    def _dump_shuffled_counts(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        return {key: EVERY_ROW if key in self._shuffled_counts else each for key, each in dump(self).items()}

    def _as_given(self) -> dict[str, object]:
        return super()._as_given() | dict.fromkeys(self._shuffled_counts, EVERY_ROW)


def _plain(value: Any) -> Any:
    """Another program's pydantic objects as dicts, without their fields that are None."""
    if isinstance(value, RootModel):
        return _plain(value.root)
    if isinstance(value, BaseModel) and not isinstance(value, ConfigModel):
        return {key: _plain(each) for key, each in value if each is not None}
    return {key: _plain(each) for key, each in value.items()} if isinstance(value, dict) else value


def _known_statistics(given: object, info: ValidationInfo) -> object:
    values = given
    if isinstance(given, str | os.PathLike) and (file := config_path(given, info)).is_file():
        values = read_mapping(file, aero.DatasetStatistics._foreign_keys)
    if not isinstance(values, Mapping):
        return given
    own = aero.DatasetStatistics.model_fields
    known = {key: values[key] for key in values if key in own or str(key).endswith(_STATISTIC_ENDINGS)}
    return given if len(known) == len(values) else known


class AeroMultistagePipeline(
    aero.AeroMultistagePipeline[Sample, Batch], MultiStagePipeline[Sample, Batch], Generic[Sample, Batch]
):
    """`typedflow.aero.AeroMultistagePipeline` for Noether's configs, and for conditioning of shape `[1, k]`.

    Args:
        config: An `AeroConfig`, a mapping such as Hydra's, or a pydantic object.
        sample: The TypedDict of a case.
        batch: The TypedDict of a batch.
        name: Its name in messages.
        pipeline_config: Noether's name for `config`.
    """

    def __init__(
        self,
        config: BaseModel | Mapping[Any, Any] | None = None,
        sample: type[Sample] | None = None,
        batch: type[Batch] | None = None,
        *,
        name: str | None = None,
        pipeline_config: BaseModel | Mapping[Any, Any] | None = None,
    ) -> None:
        if (config is None) == (pipeline_config is None):
            raise ConfigError("The pipeline takes one config, as config= or as pipeline_config=.")
        given = pipeline_config if config is None else config
        read = given if isinstance(given, aero.AeroConfig) else AeroConfig.model_validate(given)
        super().__init__(read, sample, batch, name=name)
        _require_stated_logscale(read)

    def _sample_stages(self, plan: BatchPlan) -> list[Any]:
        stages = super()._sample_stages(plan)
        counts = self.config._shuffled_counts if isinstance(self.config, AeroConfig) else frozenset()
        # `predict` gives the rows of its chunks itself.
        drawn = [each for each in plan.sets if each not in (plan.chunked or ())]
        shuffled = {name for each in drawn for name, count in _count_keys(each).items() if count in counts}
        for stage in stages:
            if isinstance(stage, PickRows):
                stage._shuffles_all = stage.draw.prefix in shuffled
            elif isinstance(stage, SupernodeSampling) and stage.supernode_idx_key in shuffled:
                stage._shuffles_all = True
        return stages

    def _build_sample_processor_pipeline(self) -> list[Any]:
        widths = self._conditioning()
        return [
            *([FlattenConditioning(widths)] if widths else []),
            *super()._build_sample_processor_pipeline(),
        ]

    def _sample_schema(self, declared: type[object] | None) -> Schema:
        sample = super()._sample_schema(declared)
        assert isinstance(sample, Record)
        loose = {
            key: array.changed(shape=(ANY_AXES, fixed(width)))
            for key, width in self._conditioning().items()
            if isinstance(array := sample.fields[key], Array)
        }
        return replace(sample, fields={**sample.fields, **loose}, hint=None) if loose else sample

    def _conditioning(self) -> dict[str, int]:
        fields = self.config.sample_fields()
        return {key: field.width for key, field in fields.items() if field.role == "conditioning"}


def _count_keys(points: PointSet) -> dict[str, str]:
    """The config keys that count a point set and its supernodes, by the set's prefix and the index's key."""
    of_points, of_supernodes = _GEOMETRY_COUNTS
    if points.role != "geometry":
        by_role = dict(zip(("input", "query", "anchor"), count_keys(points.domain), strict=True))
        of_points, of_supernodes = by_role[points.role], "num_supernodes"
    return {points.prefix: of_points} | (
        {points.cloud.supernode_idx_key: of_supernodes} if points.cloud else {}
    )


def _require_stated_logscale(config: aero.AeroConfig) -> None:
    """Noether's statistics may hold log moments that the data set does not use, and no plain ones."""
    statistics = config.dataset_statistics
    if not config.normalize or statistics is None:
        return
    for key, field in config._drawn_fields().items():
        if field.role in ("position", "auxiliary") or key in config.logscale:
            continue
        normalizer = moment_normalizer(config, key, key, required=False)
        if normalizer and normalizer.logscale and statistics.moments(key, True):
            raise ConfigError(
                f"The statistics have only log moments for {quoted(key)}, but not every data set of Noether "
                f'uses those: its wings divide vorticity by a magnitude. List it under "logscale"; '
                f'or give "{key}_mean: [0]" and that magnitude as "{key}_std", and write "logscale: []".'
            )._at("dataset_statistics")


class FlattenConditioning(KeyStage[()]):
    """Makes a case's `[1, k]` the `[k]` that the data spec means."""

    _only_reshapes = True

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.widths = widths

    def __call__(self, sample: AnyRecord, /) -> Any:
        flat = edited(sample, {})
        for key, width in self.widths.items():
            if (value := tensor_at(sample, key)).numel() != width:
                raise failure(
                    f"{quoted(key)} has the shape {list(value.shape)}, but must be [{width}] or [1, {width}]."
                )
            flat[key] = value.reshape(width)
        return flat

    def _declared_contract(self) -> Contract:
        return Edits((_Flattens(self.widths),), on_tensors=True)


@dataclass(frozen=True)
class _Flattens(Effect):
    widths: Mapping[str, int]

    def apply(self, record: Record, edge: Edge) -> Record:
        arrays = tensors_at(record, self.widths, edge)
        return record.edited(
            {key: array.changed(shape=(fixed(self.widths[key]),)) for key, array in arrays.items()}
        )

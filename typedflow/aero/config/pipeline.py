"""The config of an aero pipeline and of its data set."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from typedflow.aero.config.case_fields import case_fields, grid_axes
from typedflow.aero.config.counts import COUNTS_ABOUT, Count, DomainCounts, check_counts, count_keys
from typedflow.aero.config.section_checks import check_sections
from typedflow.aero.config.steps import Offer, Offered, StepConfig, StepList
from typedflow.aero.scaling import SURFACE_SDF, made_surface_sdf
from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.config.statistics import DatasetStatistics, PositionScaling
from typedflow.data.config.structure import GraphConfig, GridConfig, TimeConfig
from typedflow.schema.errors import ConfigError
from typedflow.schema.marks import KindName
from typedflow.schema.wording import nearest_or_choices, quoted
from typedflow.specs.base import (
    ConfigModel,
    Integer,
    Keys,
    config_path,
    fault_at,
    read_from,
    refuse_unknown,
)
from typedflow.specs.fields import SampleField, scalable_keys, spec_fields, weight_keys
from typedflow.specs.forms import (
    EMPTY_IF_NULL,
    NAMES,
    ONE_OR_MANY,
    TEXT,
    Json,
    also,
    completed_as,
)
from typedflow.specs.grid import Grid
from typedflow.specs.model import ModelDataSpecs, Name
from typedflow.specs.yaml_file import read_mapping
from typedflow.support.files import user_path
from typedflow.surrogate.point_sets import SetRole
from typedflow.surrogate.step_keys import StepKeys
from typedflow.surrogate.steps import Steps

_ScalableKeys = Annotated[tuple[Annotated[str, completed_as("scalable key")], ...], ONE_OR_MANY]
_Domain = Annotated[Name, completed_as("domain")]
_Weight = Annotated[Name, completed_as("weight")]


class AeroConfig(ConfigModel):
    """The config of a data set and its pipeline: the fields, their files, the draws and the normalizing.

    Its fields are the keys of the YAML file. `load` reads a file, and `model_validate` takes a dict or a
    Hydra config. A config is frozen, and `model_copy(update={...})` gives a checked copy. Every fault is a
    `ConfigError`, and so is any unknown key but `kind`.

    The keys that start with `num_` are counts of rows. Every domain of the data spec has the counts that
    `surface` and `volume` have here. A count of 0 means unused, and `all`, or Noether's 1000000000, takes
    every row. A config without counts, a `graph` or a `grid` builds no pipeline, but serves `open_dataset`,
    `convert` and `stats`, for every domain.

    >>> specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    >>> config = AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 512})
    >>> config.mode, list(config.sample_fields())
    ('points', ['surface_position', 'surface_pressure'])
    """

    # Domains of other names bring their own `num_<domain>_...` keys.
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Count] = Field(init=False)

    data_specs: Annotated[ModelDataSpecs, also(TEXT)]
    """The data spec, which names the domains and the width of each field. Inline, or the path of a file."""
    dataset_statistics: Annotated[DatasetStatistics | None, also(TEXT)] = None
    """The statistics to normalize with: inline, or the path of the file that `typedflow stats` writes.

    The file need not exist yet, but until it does, no pipeline can normalize.
    """
    normalize: bool = False
    """Whether the pipeline normalizes positions, outputs, features and conditioning.

    Positions go to [0, 1000], and other values become `(x - mean) / std`, channel by channel. A key that has
    only log-scale moments is put on log scale. Outputs need their moments. A feature or a conditioning key
    stays raw if a statistics file of your own has no moments for it, but moments under a name that is nearly
    its own are an error.
    """
    logscale: _ScalableKeys = ()
    """Sample keys that become `sign(x) * log1p(abs(x))` before they are normalized.

    It needs `normalize: true`. If a file that `typedflow stats` did not write has both plain and log moments
    for a key, it must be stated, if only as `logscale: []`.
    """
    use_physics_features: bool = False
    """Whether the data spec's features are read, and packed into `<domain>_features` in the spec's order.

    If the spec names `surface_sdf` and a sample lacks it, the pipeline makes it. Its value is zero as the
    statistics of `volume_sdf` normalize that, whenever they are given and `volume_sdf` is not under
    `unnormalized`, which suits a data set that normalizes for itself. `open_dataset` gives raw values, and so
    refuses this without `normalize: true`. List `surface_sdf` under `unnormalized` for a plain 0.
    """
    seed: Annotated[Integer, Field(ge=0)] | None = None
    """Fixes the random draws. To train, seed the `Loader` instead.

    Under torch's own `DataLoader`, which tells no epoch, a seed here repeats the draws in every epoch.
    """
    when_short: Literal["error", "all", "repeat"] = "error"
    """For a case with fewer rows than a count: refuse it (`error`), take `all` its rows, or `repeat` some.

    Cases that end up with unequal rows cannot be stacked, so `all` may need a batch size of 1.
    """
    sample_query_points: bool = True
    """Whether queries are a draw of their own. With `false`, they are the input points."""
    num_surface_points: Count = 0
    """The input points that are drawn from the surface."""
    num_volume_points: Count = 0
    """The input points that are drawn from the volume."""
    num_surface_queries: Count = 0
    """The query points that are drawn from the surface, and carry its targets."""
    num_volume_queries: Count = 0
    """The query points that are drawn from the volume, and carry its targets."""
    num_supernodes: Count = 0
    """How many of the surface's input points are supernodes, into which UPT pools the others."""
    num_geometry_points: Count = 0
    """The surface points that are drawn for the geometry branch of an anchor model, such as AB-UPT."""
    num_geometry_supernodes: Count = 0
    """The supernodes that are drawn from the geometry points."""
    num_surface_anchor_points: Count = 0
    """The anchors that are drawn from the surface, in place of points and queries."""
    num_volume_anchor_points: Count = 0
    """The anchors that are drawn from the volume, in place of points and queries."""
    dataset: DatasetConfig | None = None
    """Where the cases lie, and which file holds each field."""
    transforms: StepList = ()
    """The steps that always run on a case, each written as `{stage: NAME, argument: value}`.

    The statistics are measured after them. `predict` and `pipeline.inverse` undo them.
    """
    augmentations: StepList = ()
    """The steps that run only in training, after the transforms.

    The statistics are measured without them. `predict` and `pipeline.for_evaluation()` leave them out.
    """
    sampling_weights: Annotated[dict[_Domain, _Weight], EMPTY_IF_NULL] = Field(default_factory=dict)
    """For each domain, a key of width 1 whose values weight the draws from it, such as the area.

    A row comes as often as its share of the total says, so a heavy row may repeat in one draw. A count of
    `all` takes each row once. Points that are drawn by area stand for equal areas, so weight either the draw
    or the loss, and not both.
    """
    position_scaling: PositionScaling | None = None
    """How positions are normalized: `isotropic` keeps shapes, `per_axis` stretches them.

    With `isotropic` the longest axis goes to [0, 1000], and the others lie in the middle of that range, at
    the same scale. With `per_axis` each axis goes to [0, 1000], which stretches a long body and so changes
    every radius graph. By default the statistics decide, and newly measured ones keep shapes.
    """
    unnormalized: Keys = ()
    """Sample keys that keep their physical values under `normalize`."""
    draw_blocks: Annotated[Integer, Field(ge=0)] = 0
    """How many runs of consecutive rows make up a draw from a shuffled store. 0 draws row by row.

    A domain with `sampling_weights` is always drawn row by row.
    """
    by_magnitude: _ScalableKeys = ()
    """Sample keys that are normalized by their RMS length alone, which keeps the directions of vectors.

    Nothing is subtracted. It suits vectors and tensors that an augmentation turns, and needs `normalize:
    true`.
    """
    per_channel: Keys = ()
    """Rotated or mirrored keys to normalize as usual, where that is refused and `by_magnitude` is advised.

    A turn moves a vector's values into channels whose own spread may be tiny. A pipeline is refused if the
    moments predict a normalized RMS above 3, or if turns about the origin would move the cases by over three
    times their size. To go on with a model that was trained so, list that key, or a position, here. The
    prediction takes the channels as independent, and is rough on log scale.
    """
    uneven_scales: Keys = ()
    """Sample keys whose scale truly differs from case to case, which `stats` would otherwise refuse."""
    reuse_statistics: bool = False
    """Whether to accept statistics that were measured on other data or transforms, as for fine-tuning."""
    time: TimeConfig | None = None
    """Makes each case a trajectory, and each sample a window of its time steps."""
    graph: GraphConfig | None = None
    """Makes one domain a graph, whose nodes are its rows. That domain needs no count."""
    grid: GridConfig | None = None
    """Makes one domain a grid, which keeps its shape in a batch. That domain has no count."""

    _foreign_keys = ModelDataSpecs._foreign_keys
    _statistics_file: Path | None = None
    _offer: Offer = PrivateAttr(default_factory=Offer)

    @classmethod
    def load(cls, path: str | os.PathLike[str], stages: Iterable[Offered] = ()) -> Self:
        """Read a YAML file. Paths in it are relative to its folder.

        Args:
            path: The file.
            stages: Your own classes of stages, which its `transforms` and `augmentations` may then name.
        """
        with Offer(stages).made() as offer:
            config = super().load(path)
        config._offer = offer
        return config

    @classmethod
    def model_validate(cls, obj: object, *, stages: Iterable[Offered] = (), **options: Any) -> Self:
        """Read a dict or a Hydra config. Paths in it are relative to the working directory.

        Args:
            obj: The config's keys and their values.
            stages: Your own classes of stages, which its `transforms` and `augmentations` may then name.
            **options: They go to pydantic's method.
        """
        with Offer(stages).made() as offer:
            config = super().model_validate(obj, **options)
        if config is not obj:
            config._offer = offer
        return config

    def model_copy(
        self,
        *,
        update: Mapping[str, object] | None = None,
        deep: bool = False,
        stages: Iterable[Offered] = (),
    ) -> Self:
        """A copy with some keys changed, which is checked like any config.

        Args:
            update: The new values of top-level keys.
            deep: Whether to copy the nested values too.
            stages: Classes of stages that its steps may name, besides those that this config was read with.
        """
        with Offer(self._offer.stages.values()).made(), Offer(stages).made():
            return super().model_copy(update=update, deep=deep)

    @property
    def statistics_file(self) -> Path | None:
        """The file that `dataset_statistics` names. Until it exists, `dataset_statistics` is None."""
        return self._statistics_file

    def counts(self, domain: str) -> DomainCounts:
        """The `points`, `queries` and `anchors` that are drawn from a domain, each a number or "all"."""
        self.data_specs.position_key(domain)  # Refuses an unknown domain.
        points, queries, anchors = (getattr(self, key, 0) for key in count_keys(domain))
        if self._is_structured(domain):
            return DomainCounts(points or "all", 0, 0)
        return DomainCounts(points, queries if self.sample_query_points else points, anchors)

    @property
    def used_domains(self) -> tuple[str, ...]:
        """The domains that a batch has keys of: those with a count, and a graph's or a grid's."""
        return tuple(domain for domain in self.data_specs.domains if any(self.counts(domain)))

    @property
    def mode(self) -> Literal["points", "queries", "anchors"]:
        """Which rows carry the targets."""
        counts = [self.counts(domain) for domain in self.data_specs.domains]
        if any(each.anchors for each in counts):
            return "anchors"
        return "queries" if any(each.queries for each in counts) else "points"

    def grid_axes(self) -> tuple[str, ...]:
        """The names of the grid's axes, in a batch's order; none without a `grid`."""
        return grid_axes(self)

    def case_fields(self) -> dict[str, SampleField]:
        """Every key that a sample can have: the data spec's, as `time`, `graph` and `grid` extend them."""
        return case_fields(self)

    def sample_fields(self) -> dict[str, SampleField]:
        """The keys that the pipeline needs of a sample: those of the batch and of the steps.

        A key that a transform adds is not among them. With no counts set, every domain counts as used.
        """
        steps = self._step_keys()
        needed = {*self._drawn_fields(), *steps.read}.difference(steps.made)
        fields = self.case_fields()
        # Any key on a domain needs that domain's positions, which say how many rows it has.
        needed.update(
            self.data_specs.position_key(field.domain)
            for key, field in fields.items()
            if key in needed and field.domain is not None and field.role != "position"
        )
        fields |= {key: fields[key]._replace(optional=True) for key in steps.filled & fields.keys()}
        return {key: field for key, field in fields.items() if key in needed and key not in steps.made}

    def kinds(self) -> dict[str, KindName]:
        """How each key turns with its case: the data spec's `kinds`, and "vector" for derived normals."""
        sources = self.dataset.fields if self.dataset else {}
        normals: dict[str, KindName] = {
            key: "vector" for key, each in sources.items() if each.derive == "normals"
        }
        return {**normals, **self.data_specs.kinds}

    def describe_transforms(self) -> list[str]:
        """One line of JSON for each transform, with its stage and its arguments. Statistics record these."""
        return [step.describe() for step in self.transforms]

    def _changes_since_measuring(self) -> Iterator[str]:
        """How it differs from the config that its statistics were measured with, as far as they say."""
        measured = self.dataset_statistics.measured if self.dataset_statistics else None
        if measured is None:
            return
        steps, lines = self.transforms, measured.transforms
        if len(steps) != len(lines) or not all(map(StepConfig.is_described_by, steps, lines)):
            yield f"they were measured with other transforms ({', '.join(lines) or 'none'})"
        yield from measured.changes_in(self.time)
        for key, unit in self.data_specs.units.items():
            if measured.units.get(key, unit) != unit:
                yield f"they have {quoted(key)} in {quoted(measured.units[key])}, not {quoted(unit)}"

    def _is_structured(self, domain: str) -> bool:
        return any(section and section.domain == domain for section in (self.graph, self.grid))

    def _carrier(self, domain: str) -> SetRole:
        """The rows of a domain that carry its targets. A graph or a grid has no others than its own."""
        roles: dict[str, SetRole] = {"points": "input", "queries": "query", "anchors": "anchor"}
        return "input" if self._is_structured(domain) else roles[self.mode]

    def _steps(self) -> Steps:
        grid = None
        if self.grid:
            grid = Grid(self.grid.domain, self.grid_axes(), self.grid.layout == "channels_first")
        return Steps(self._step_keys(), self.sample_fields(), self._drawn_fields(), self.kinds(), grid)

    def _transforms(self) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        return partial(self._steps().transformed, seed=self.seed or 0)

    def _transformed(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        return self._transforms()(sample)

    def _normalized_defaults(self) -> dict[str, float]:
        if self.normalize or self.reuse_statistics or self.dataset_statistics is None:
            return {}
        value = made_surface_sdf(self) if SURFACE_SDF in self.sample_fields() else 0
        return {SURFACE_SDF: value} if value else {}

    def _enclosed_domains(self) -> dict[str, str]:
        return {"surface": "volume"} if {"surface", "volume"} <= self.data_specs.domains.keys() else {}

    def _stated_keys(self) -> dict[str, object]:
        # A key may mean something else at its default than where it is left out.
        stated = self.model_dump(mode="json", include=self.model_fields_set - {"dataset"}, exclude_none=True)
        stated |= self.model_dump(mode="json", exclude_defaults=True, exclude={"dataset"})
        # Written inline, statistics may no longer say that they were measured, and then need "logscale".
        inline = None if self.statistics_file else self.dataset_statistics
        if inline and inline.measured_by_typedflow:
            stated.setdefault("logscale", [])
        # Without the section `dataset`, nothing says that derived normals are vectors.
        if kinds := self.kinds():
            stated["data_specs"]["kinds"] = kinds
        fields = self.case_fields()
        if whole := [key for key in spec_fields(self.data_specs) if fields[key].dtype == "int64"]:
            stated["data_specs"]["dtypes"] = dict.fromkeys(whole, "int64")
        if self.grid:
            stated["grid"]["axes"] = " ".join(self.grid_axes())
        return stated

    def _drawn_fields(self) -> dict[str, SampleField]:
        """The keys that the draws and the batch are made of, once the steps have run."""
        used = self.used_domains or tuple(self.data_specs.domains)
        drawn = [*used, "surface"] if self.num_geometry_points else [*used]
        with_targets = [
            domain for domain in used if self._carrier(domain) != "query" or self.counts(domain).queries
        ]
        needed_on: dict[str, Collection[str | None]] = {
            "position": drawn,
            "output": with_targets,
            "auxiliary": with_targets,
            "feature": used if self.use_physics_features else (),
        }
        weights = [key for domain, key in self.sampling_weights.items() if domain in drawn]
        return {
            key: field
            for key, field in self.case_fields().items()
            if field.domain is None or field.domain in needed_on[field.role] or key in weights
        }

    def _step_keys(self) -> StepKeys:
        transforms, augmentations = (
            [step.built for step in each] for each in (self.transforms, self.augmentations)
        )
        return StepKeys(self.case_fields(), transforms, augmentations)

    def _as_given(self) -> dict[str, object]:
        return {**super()._as_given(), "dataset_statistics": self._statistics_file or self.dataset_statistics}

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        if is_data_spec(given):
            raise ValueError('this is a data spec. Write a config that names it under "data_specs".')
        given.pop("kind", None)
        # The counts of other domains are judged once the data spec is read.
        refuse_unknown([key for key in given if not key.startswith("num_")], cls.model_fields)
        return given

    @classmethod
    def _extend_schema(cls, schema: Json) -> None:
        super()._extend_schema(schema)
        settings, count = schema["properties"], schema["additionalProperties"]
        # The keys of the usual domains are fields, but an editor offers those that the data spec has.
        for key in (*count_keys("surface"), *count_keys("volume")):
            del settings[key]
        schema["patternProperties"] = {
            f"^{key}$": {**count, "description": about, "default": 0}
            for key, about in zip(count_keys(".+"), COUNTS_ABOUT, strict=True)
        }
        schema |= {"additionalProperties": False, "propertyNames": {NAMES: "count"}}

    @field_validator("data_specs", mode="before")
    @classmethod
    def _load_specs(cls, value: object, info: ValidationInfo) -> object:
        return (
            ModelDataSpecs.load(config_path(value, info)) if isinstance(value, str | os.PathLike) else value
        )

    @field_validator("dataset_statistics", mode="before")
    @classmethod
    def _load_statistics(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | os.PathLike):
            return value
        # `typedflow stats` reads the config in order to make this file.
        file = config_path(value, info)
        try:
            exists = file.exists()
        except OSError as error:
            raise ConfigError(f"{file} cannot be read ({error.strerror}). Check the path.") from None
        return DatasetStatistics.load(file) if exists else None

    @model_validator(mode="wrap")
    @classmethod
    def _remember_statistics_file(
        cls, given: object, build: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        config = build(given)
        named = given.get("dataset_statistics") if isinstance(given, Mapping) else None
        if isinstance(named, str | os.PathLike):
            config._statistics_file = config_path(named, info)
        return config

    @model_validator(mode="after")
    def _check_against_specs(self) -> Self:
        domains = self.data_specs.domains
        known = [*type(self).model_fields, *(key for domain in domains for key in count_keys(domain))]
        refuse_unknown(self.__pydantic_extra__, dict.fromkeys(known))
        counts = {key: count for key, count in self if key.startswith("num_") and count}
        if self.num_supernodes and self.graph and self.graph.domain == "surface":
            counts.setdefault("num_surface_points", "all")
        check_counts(counts, domains, self.sample_query_points)
        check_sections(self, counts, self.sampling_weights)
        fields = self.case_fields()
        scalable = scalable_keys(fields)
        for section in ("logscale", "by_magnitude"):
            for key in getattr(self, section):
                _require_among((section,), key, scalable, "output, feature or conditioning key")
        for section in ("unnormalized", "per_channel", "uneven_scales"):
            for key in getattr(self, section):
                _require_among((section,), key, fields, "key of the data spec")
        for pair in combinations(("logscale", "by_magnitude", "per_channel", "unnormalized"), 2):
            both = [key for key in getattr(self, pair[0]) if key in getattr(self, pair[1])]
            if both and pair != ("logscale", "per_channel"):
                cause = f'{quoted(both[0])} is under both "{pair[0]}" and "{pair[1]}". Remove one.'
                raise ConfigError(cause)._at(pair[1], word=both[0])
        for domain, key in self.sampling_weights.items():
            _require_among(("sampling_weights",), domain, domains, "domain")
            columns = weight_keys(fields, domain)
            what = f'field of width 1 on {quoted(domain)}, as "auxiliary_dims" would declare one'
            _require_among(("sampling_weights", domain), key, columns, what)
        if self.dataset:
            sourced = {
                key: each for key, each in fields.items() if each.role == "edges" or not each.is_structure
            }
            self.dataset.check_fields(sourced, self.data_specs.position_dim)
        return self


def load_config_or_spec(path: Path, stages: Iterable[Offered] = ()) -> AeroConfig | ModelDataSpecs:
    """A pipeline config or a data spec, whichever the file holds."""
    return config_or_spec(read_document(path), path, stages)


def read_document(path: Path, text: str | None = None) -> dict[str, object]:
    """The keys and values of a config or a data spec, from its file or from an editor's unsaved `text`."""
    return read_mapping(path, AeroConfig._foreign_keys, text)


def config_or_spec(
    document: Mapping[str, object], path: Path, stages: Iterable[Offered] = ()
) -> AeroConfig | ModelDataSpecs:
    """A pipeline config or a data spec, from the keys and values that were read from `path`."""
    context = read_from(user_path(path))
    if is_data_spec(document):
        return ModelDataSpecs.model_validate(document, context=context)
    return AeroConfig.model_validate(document, stages=stages, context=context)


def _require_among(under: tuple[str, ...], key: str, choices: Collection[str], what: str) -> None:
    if key not in choices:
        fix = nearest_or_choices(key, choices)
        raise fault_at(under, f"{quoted(key)} is no {what}.{fix}", key, choices)


def is_data_spec(keys: Mapping[str, object]) -> bool:
    return "data_specs" not in keys and not keys.keys().isdisjoint(ModelDataSpecs.model_fields)

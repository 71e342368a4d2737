"""Samples of a CFD data set to batches for point-based models, UPT and AB-UPT."""

import sys
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any, Generic

from typing_extensions import TypeVar

from typedflow.aero.blame import blame_for_stage, in_statistics_file
from typedflow.aero.config import AeroConfig
from typedflow.aero.handover.ranges import RangeCheck, training_ranges
from typedflow.aero.handover.saved_steps import is_plain
from typedflow.aero.handover.state import PipelineState
from typedflow.aero.recipe import defaults, normalizers, plan_for
from typedflow.aero.scaling_checks import check_scaling
from typedflow.aero.window_stages import window_stages
from typedflow.core.runtime.lazy import edited
from typedflow.core.stage import Stage, configuration, derived
from typedflow.core.translate.to_schema import schema_of
from typedflow.data.config.measured import Range
from typedflow.schema.errors import Blame, ConfigError, TypedflowError, TypeMismatchException, WiringError
from typedflow.schema.fit import fit
from typedflow.schema.nodes import Record, Schema
from typedflow.specs.codegen import VERSION_NAME
from typedflow.specs.fields import sample_record
from typedflow.surrogate.draws import PickRows
from typedflow.surrogate.pipeline import LISTS, PlannedPipeline
from typedflow.surrogate.plan import BatchPlan
from typedflow.surrogate.prediction.route import Route

Sample = TypeVar("Sample", contravariant=True, default=Mapping[str, Any])
# With any other default, a subclass that names no types could not be given `batch=`.
Batch = TypeVar("Batch", covariant=True, default=Any)

_MOST_SHOWN = 4
_REGENERATE = "If the config has changed, run `typedflow generate` again."


class AeroMultistagePipeline(PlannedPipeline[Sample, Batch], Generic[Sample, Batch]):
    """Turns samples into a batch as a config says: it runs the steps, draws rows, normalizes and collates.

    It is a `MultiStagePipeline` of ordinary stages, which `print(pipeline)` shows. To add stages, write a
    subclass that extends `_build_sample_processor_pipeline`, `_build_collator_pipeline` or
    `_build_batch_processor_pipeline`. Each returns a list, which must keep the stages that `super()` gives.
    Do not edit the lists of a built pipeline: `predict` and `for_evaluation` build them again, and refuse one
    that was edited. A subclass's own stages keep their state then.

    Args:
        config: What to draw, and how to normalize.
        sample: The TypedDict of a case, usually the generated `Sample`. It is checked against the config.
        batch: The TypedDict of a batch, usually the generated `Batch`. It is checked likewise.
        name: The pipeline's name in messages.

    >>> import torch
    >>> specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    >>> config = AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 8})
    >>> case = {"surface_position": torch.rand(100, 3), "surface_pressure": torch.rand(100, 1)}
    >>> AeroMultistagePipeline(config)([case, case])["surface_pressure_target"].shape
    torch.Size([2, 8, 1])
    """

    # The training ranges of a saved state, which take the place of those in the config's statistics.
    _saved_ranges: Mapping[str, Range] | None = None

    def __init__(
        self,
        config: AeroConfig,
        sample: type[Sample] | None = None,
        batch: type[Batch] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        if not isinstance(config, AeroConfig):
            raise ConfigError(
                "The pipeline takes an AeroConfig: use AeroConfig.load or AeroConfig.model_validate."
            )
        if not config.used_domains:
            raise ConfigError('Every count of the config is 0. Set one, such as "num_surface_points".')
        self.config = config
        try:
            self._assemble(self._planned(), self._sample_schema(sample), config.seed, name)
            if batch is not None:
                self._require_batch(batch)
            check_scaling(config, self._plan.steps.bound(augment=True))
        except TypedflowError as error:
            # A stage that refuses its own arguments does so before there are lists for it to stand in.
            if isinstance(error, WiringError) and error.wire is not None and hasattr(self, "_built"):
                error.blame = self._blame_at(error.wire, error.blame)
            error.blame = in_statistics_file(config, error.blame)
            raise

    def state_dict(self) -> dict[str, Any]:
        """All that leads from geometry to a model's inputs, and from its outputs to physical values.

        It is plain data that names no file, for a checkpoint. `Predictor` needs nothing else.
        """
        return self._state_now().model_dump(mode="json")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Check that a saved model would get the same values from this pipeline. It changes nothing.

        Args:
            state: What `state_dict` gave when the model was saved.

        Raises:
            ConfigError: If the model was saved with other statistics or steps.
        """
        keys = [key for key, field in self.config._drawn_fields().items() if field.role != "auxiliary"]
        if found := list(self._state_now().differences(PipelineState.read(state), keys)):
            more = f"; and {len(found) - _MOST_SHOWN} more" if len(found) > _MOST_SHOWN else ""
            raise ConfigError(
                "The model would get other values than before it was saved: "
                f"{'; '.join(found[:_MOST_SHOWN])}{more}. Go on with the config and the statistics of that "
                "run (`typedflow stats` keeps earlier ones as stats.1.yaml), or start a new run."
            )

    @derived
    def _config_state(self) -> PipelineState:
        return PipelineState.of(self.config)

    def _state_now(self) -> PipelineState:
        """The config's state, with the seed and the stages as they are now.

        A loader may ask for it after every batch, so it is not validated.
        """
        draws = {**self._config_state.draws, "seed": self.seed}
        return PipelineState.model_construct(
            **{**dict(self._config_state), "draws": draws, "additions": tuple(self._additions())}
        )

    def _additions(self) -> Iterator[str]:
        """The names of the methods and stages that a pipeline built from the config alone would not have."""
        yield from self._overridden_methods()
        for name, expected in zip(LISTS, self._config_stages, strict=True):
            # A stage that only brings a sample into the spec's shapes leaves nothing for a state to say.
            found = [
                _description(each)
                for each in getattr(self, name)
                if not getattr(each, "_only_reshapes", False)
            ]
            if found != expected:
                yield from [each[0] for each in found if each not in expected] or [f"edited {name}"]

    @derived
    def _config_stages(self) -> list[list[tuple[str, type, dict[str, Any]]]]:
        made = AeroMultistagePipeline._sample_stages(self, self._plan), self._plan.collators(), ()
        return [[_description(stage) for stage in stages] for stages in made]

    def _require_in_range(self, sample: Mapping[str, Any], prepared: Mapping[str, Any]) -> None:
        if not self._range_check.ranges:
            return
        # The ranges were measured without the stages that a subclass puts before the draws.
        head = takewhile(lambda stage: not isinstance(stage, PickRows), self.sample_processors)
        if any(stage not in self._made[0] for stage in head):
            flat = {
                key: sample[key].flatten()
                for key in self.config.data_specs.conditioning_dims
                if key in sample
            }
            prepared = edited(sample, flat)
            if self.config.transforms:
                prepared = Route(self._plain._for_chunks(), prepared).prepared
        self._range_check.require(sample, prepared)

    @derived
    def _plain(self) -> "AeroMultistagePipeline":
        return AeroMultistagePipeline(self.config)

    @derived
    def _range_check(self) -> RangeCheck:
        ranges = training_ranges(self.config) if self._saved_ranges is None else self._saved_ranges
        return RangeCheck(self.config, ranges, self._plan.steps.bound(augment=True))

    def _blame_at(self, position: int, known: Blame | None = None) -> Blame:
        """The keys of the config that the stage at a position of the three lists comes from."""
        stages = [stage for each in self._built for stage in each]
        return blame_for_stage(self._plan, stages[: position + 1], known or Blame())

    def _planned(self) -> BatchPlan:
        return plan_for(self.config, extended=type(self) is not AeroMultistagePipeline)

    def _sample_stages(self, plan: BatchPlan) -> list[Any]:
        config = self.config
        values = [*window_stages(config, plan), *normalizers(config, plan)]
        return [*defaults(config, plan), *plan.sampling(), *values, *plan.packing()]

    def _sample_schema(self, declared: type[object] | None) -> Schema:
        stated = sample_record(self.config.sample_fields())
        if declared is None:
            return stated
        given = schema_of(declared)
        unverified = _require_fit(given, stated, f"{declared.__name__} -> {self.name}", "The config")
        if isinstance(given, Record) and not unverified:
            return given
        # Where the declared type says less than the config, the config's word is what samples are held to.
        extra = given if isinstance(given, Record) else Record({})
        optional = extra.optional.difference(stated.fields) | stated.optional
        return Record({**extra.fields, **stated.fields}, optional, name=stated.name)

    def _require_batch(self, declared: type[object]) -> None:
        where = f"{self.name} -> {declared.__name__}"
        unverified = _require_fit(self._edge.output, schema_of(declared), where, declared.__name__)
        generated = hasattr(sys.modules.get(declared.__module__), VERSION_NAME)
        if unverified and generated and not self.unverified_edges():
            # A generated type says exactly what its config gives, so any doubt means another config.
            raise TypeMismatchException(f"{where}: {unverified[0]}. {_REGENERATE}", "typedflow-shape")
        self._edge.unverified += unverified
        self._output_type = declared


def _description(stage: object) -> tuple[str, type, dict[str, Any]]:
    """A stage's name, class and settings, by which two builds of a pipeline are compared."""
    if not isinstance(stage, Stage):
        return getattr(stage, "__name__", type(stage).__name__), type(stage), {}
    # What a user's stage holds may change as it runs.
    if not type(stage).__module__.startswith("typedflow."):
        return stage.name, type(stage), {}
    settings = {key: each for key, each in configuration(stage).items() if key[0] != "_" and is_plain(each)}
    # A normalizer's `again` changes no value, and is set in all that earlier releases have pickled.
    settings.pop("again", None)
    return stage.name, type(stage), settings


def _require_fit(produced: Schema, wanted: Schema, where: str, consumer: str) -> tuple[str, ...]:
    verdict = fit(produced, wanted)
    if verdict.mismatch:
        message = verdict.mismatch.describe(where, f"{consumer} needs")
        raise TypeMismatchException(f"{message}\n{_REGENERATE}", verdict.mismatch.code)
    return verdict.unverified

"""Samples of a CFD data set to batches for point-based models, UPT and AB-UPT."""

import copy
import sys
from collections.abc import Mapping
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from typedflow.aero.config import AeroConfig
from typedflow.aero.point_sets import point_sets
from typedflow.aero.recipe import Recipe
from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.translate.to_schema import schema_of
from typedflow.schema.errors import ConfigError, TypeMismatchException
from typedflow.schema.fit import fit
from typedflow.schema.nodes import Record, Schema
from typedflow.specs.codegen import VERSION_NAME

Sample = TypeVar("Sample", contravariant=True, default=Mapping[str, Any])
Batch = TypeVar("Batch", covariant=True, default=dict[str, Any])

_REGENERATE = "If the config has changed, run `typedflow generate` again."


class AeroMultistagePipeline(MultiStagePipeline[Sample, Batch], Generic[Sample, Batch]):
    """Makes defaults, draws points, and normalizes and names the targets, as the config says.

    `sample` and `batch` are TypedDicts, usually generated ones, and are checked against the config.
    A subclass may extend the three `_build_...` methods.
    """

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
        self._recipe = Recipe(config, point_sets(config))
        self._assemble(self._sample_schema(sample), name)
        if batch is not None:
            self._require_batch(batch)

    def _build_sample_processor_pipeline(self) -> list[Any]:
        return [*self._recipe.defaults(), *self._recipe.sampling(), *self._recipe.targets()]

    def _build_collator_pipeline(self) -> list[Any]:
        return [*self._recipe.collators()]

    def _build_batch_processor_pipeline(self) -> list[Any]:
        return []

    def _assemble(self, sample: Any, name: str | None) -> None:
        self._built = (
            self._build_sample_processor_pipeline(),
            self._build_collator_pipeline(),
            self._build_batch_processor_pipeline(),
        )
        MultiStagePipeline.__init__(self, *self._built, sample, seed=self.config.seed, name=name)

    def _following(self, recipe: Recipe, without: list[str]) -> Self:
        """This pipeline, with a subclass's additions, built by another recipe and `without` some keys."""
        if self._built != (self.sample_processors, self.collators, self.batch_processors):
            raise ConfigError(
                f"The lists of {self.name} were edited, and prediction has to build them again. "
                "Add stages in the _build_... methods of a subclass instead."
            )
        twin = copy.copy(self)
        twin._recipe = recipe
        twin._assemble(self._sample_type.edited({}, dict.fromkeys(without, "not in the sample")), self.name)
        return twin

    def _sample_schema(self, declared: type[object] | None) -> Schema:
        derived = self._recipe.sample()
        if declared is None:
            return derived
        given = schema_of(declared)
        unverified = _require_fit(given, derived, f"{declared.__name__} -> {self.name}", "The config")
        if isinstance(given, Record) and not unverified:
            return given
        # Where the declared type says less than the config, the config's word is what samples are held to.
        extra = given if isinstance(given, Record) else Record({})
        optional = extra.optional.difference(derived.fields) | derived.optional
        return Record({**extra.fields, **derived.fields}, optional, name=derived.name)

    def _require_batch(self, declared: type[object]) -> None:
        where = f"{self.name} -> {declared.__name__}"
        unverified = _require_fit(self._edge.output, schema_of(declared), where, declared.__name__)
        generated = hasattr(sys.modules.get(declared.__module__), VERSION_NAME)
        if unverified and generated and not self.unverified_edges():
            # A generated type says exactly what its config gives, so any doubt means another config.
            raise TypeMismatchException(f"{where}: {unverified[0]}. {_REGENERATE}", "typedflow-shape")
        self._edge.unverified += unverified
        self._output_type = declared


def _require_fit(produced: Schema, wanted: Schema, where: str, consumer: str) -> tuple[str, ...]:
    verdict = fit(produced, wanted)
    if verdict.mismatch:
        message = verdict.mismatch.describe(where, f"{consumer} needs")
        raise TypeMismatchException(f"{message}\n{_REGENERATE}", verdict.mismatch.code)
    return verdict.unverified

"""Samples of a CFD data set to batches for point-based models, UPT and AB-UPT."""

import copy
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from typedflow.aero.config import AeroConfig
from typedflow.aero.point_sets import point_sets
from typedflow.aero.recipe import Recipe
from typedflow.aero.scaling_checks import check_scaling
from typedflow.aero.undoing import undone
from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.stage import Stage
from typedflow.core.translate.to_schema import schema_of
from typedflow.schema.edges import Edge
from typedflow.schema.errors import ConfigError, TypeMismatchException
from typedflow.schema.fit import fit
from typedflow.schema.nodes import Record, Schema
from typedflow.schema.wording import listed
from typedflow.specs.codegen import VERSION_NAME

Sample = TypeVar("Sample", contravariant=True, default=Mapping[str, Any])
# With any other default, a subclass that names no types could not be given `batch=`.
Batch = TypeVar("Batch", covariant=True, default=Any)

_REGENERATE = "If the config has changed, run `typedflow generate` again."


class AeroMultistagePipeline(MultiStagePipeline[Sample, Batch], Generic[Sample, Batch]):
    """Runs the config's steps, draws points, and normalizes and names the targets, as the config says.

    Args:
        config: What to do.
        sample: The TypedDict of a case, usually the generated `Sample`. It is checked against the config.
        batch: Likewise, that of a batch.
        name: Its name in messages.

    A subclass may extend the three `_build_...` methods.

    >>> import torch
    >>> specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    >>> config = AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 8})
    >>> case = {"surface_position": torch.rand(100, 3), "surface_pressure": torch.rand(100, 1)}
    >>> AeroMultistagePipeline(config)([case, case])["surface_pressure_target"].shape
    torch.Size([2, 8, 1])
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
        self._recipe = Recipe(config, point_sets(config), extended=type(self) is not AeroMultistagePipeline)
        self._assemble(self._sample_schema(sample), name)
        if batch is not None:
            self._require_batch(batch)
        check_scaling(config, self._recipe.placed_steps[0])

    @property
    def augments(self) -> bool:
        """Whether it runs any of the config's augmentations."""
        return self._recipe.augment and bool(self.config.augmentations)

    def for_evaluation(self) -> Self:
        """The same pipeline without the config's augmentations."""
        return self._rebuilt(augment=False) if self.augments else self

    def inverse(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A batch, or a model's outputs, in physical units and on their own device.

        It undoes normalizing, renaming, packing and the config's steps, for the keys that are there. A step
        may need a case's own values for that, such as its inflow speed: give those as the batch has them.
        A random rotation, mirror or translation stays, so the values are those of the augmented case.
        """
        return super().inverse(batch)

    def _undo(self, record: Mapping[str, Any], edge: Edge) -> Mapping[str, Any]:
        return undone(self._recipe, list(zip(self._children(), edge.inner, strict=True)), record)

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
        names = {each.name for each in _nested(self)}
        if lost := [step.stage.name for step in self._recipe.placed_steps[0] if step.stage.name not in names]:
            raise ConfigError(
                f"{self.name} leaves out the config's steps {listed(lost)}. "
                "Its _build_sample_processor_pipeline must keep the stages that super() gives."
            )

    def _require_unedited(self) -> None:
        if self._built != (self.sample_processors, self.collators, self.batch_processors):
            raise ConfigError(
                f"The lists of {self.name} were edited, and evaluation has to build them again. "
                "Add stages in the config, or in the _build_... methods of a subclass, instead."
            )

    def _rebuilt(self, **changes: Any) -> Self:
        """This pipeline, with a subclass's additions, built by a changed recipe."""
        self._require_unedited()
        twin = copy.copy(self)
        twin._recipe = replace(self._recipe, **changes)
        twin._assemble(self._sample_type, self.name)
        twin.seed = self.seed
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


def _nested(stage: Stage[Any, Any]) -> Iterator[Stage[Any, Any]]:
    for child in stage._children():
        yield child
        yield from _nested(child)


def _require_fit(produced: Schema, wanted: Schema, where: str, consumer: str) -> tuple[str, ...]:
    verdict = fit(produced, wanted)
    if verdict.mismatch:
        message = verdict.mismatch.describe(where, f"{consumer} needs")
        raise TypeMismatchException(f"{message}\n{_REGENERATE}", verdict.mismatch.code)
    return verdict.unverified

"""Samples of a CFD data set to batches for point-based models, UPT and AB-UPT."""

import sys
from collections.abc import Mapping
from typing import Any, Generic

from typing_extensions import TypeVar

from typedflow.aero.blame import blame_for_stage, in_statistics_file
from typedflow.aero.config import AeroConfig
from typedflow.aero.recipe import defaults, normalizers, plan_for
from typedflow.aero.scaling_checks import check_scaling
from typedflow.core.translate.to_schema import schema_of
from typedflow.schema.errors import Blame, ConfigError, TypedflowError, TypeMismatchException, WiringError
from typedflow.schema.fit import fit
from typedflow.schema.nodes import Record, Schema
from typedflow.specs.codegen import VERSION_NAME
from typedflow.specs.fields import sample_record
from typedflow.surrogate.pipeline import PlannedPipeline
from typedflow.surrogate.plan import Plan

Sample = TypeVar("Sample", contravariant=True, default=Mapping[str, Any])
# With any other default, a subclass that names no types could not be given `batch=`.
Batch = TypeVar("Batch", covariant=True, default=Any)

_REGENERATE = "If the config has changed, run `typedflow generate` again."


class AeroMultistagePipeline(PlannedPipeline[Sample, Batch], Generic[Sample, Batch]):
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

    def _blame_at(self, position: int, known: Blame | None = None) -> Blame:
        """The keys of the config that the stage at a position of the three lists comes from."""
        stages = [stage for each in self._built for stage in each]
        return blame_for_stage(self._plan, stages[: position + 1], known or Blame())

    def _planned(self) -> Plan:
        return plan_for(self.config, extended=type(self) is not AeroMultistagePipeline)

    def _sample_stages(self, plan: Plan) -> list[Any]:
        config = self.config
        return [*defaults(config, plan), *plan.sampling(), *normalizers(config, plan), *plan.packing()]

    def _sample_schema(self, declared: type[object] | None) -> Schema:
        derived = sample_record(self.config.sample_fields())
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

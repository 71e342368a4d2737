"""A pipeline that is built from a plan, and can be built again from another."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.stage import Stage, configuration, derived
from typedflow.migrations import restore
from typedflow.schema.edges import Edge
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed
from typedflow.surrogate.inverse import Inverse
from typedflow.surrogate.plan import Plan

Sample = TypeVar("Sample", contravariant=True)
Batch = TypeVar("Batch", covariant=True)

LISTS = ("sample_processors", "collators", "batch_processors")


class PlannedPipeline(MultiStagePipeline[Sample, Batch], Generic[Sample, Batch]):
    """Its pickle holds its arguments, and of its stages only those that were put in its lists afterwards."""

    _plan: Plan

    @abstractmethod
    def _planned(self) -> Plan: ...

    @abstractmethod
    def _build_sample_processor_pipeline(self) -> list[Any]: ...

    def _build_collator_pipeline(self) -> list[Any]:
        return [*self._plan.collators()]

    def _build_batch_processor_pipeline(self) -> list[Any]:
        return []

    @property
    def augments(self) -> bool:
        """Whether it runs any of the config's augmentations."""
        return self._plan.augment and any(step.augments for step in self._plan.steps.keys.steps)

    def for_evaluation(self) -> Self:
        """The same pipeline without the config's augmentations."""
        return self._rebuilt(replace(self._plan, augment=False)) if self.augments else self

    def inverse(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A batch, or a model's outputs, in physical units and on their own device.

        It undoes normalizing, renaming, packing and the config's steps, for the keys that are there. A step
        may need a case's own values for that, such as its inflow speed: give those as the batch has them.
        A random rotation, mirror or translation stays, so the values are those of the augmented case.
        """
        # Under `predict`, a model's batch has queries beside its anchors.
        is_chunk = self._plan.chunked is None and any(
            key in batch for key in self._plan.beside_anchors.values()
        )
        return (self._for_chunks() if is_chunk else self)._inverse(batch)

    def _rewound(self, record: Mapping[str, Any], edge: Edge) -> dict[str, Any]:
        return Inverse(self._plan, self, edge, self._undeclared).of(record)

    @derived
    def _undeclared(self) -> dict[str, tuple[str, ...]]:
        """The keys that each stage without a contract was seen to change, once `inverse` has had to ask."""
        return {}

    def _for_chunks(self) -> "PlannedPipeline[Any, Any]":
        """The twin that `predict` runs. Building it takes longer than a small case does."""
        self._require_unedited()
        # A subclass may build otherwise each time.
        if self._plan.extended or not self._twins or self._twins[0].seed != self.seed:
            self._twins[:] = [self._rebuilt(self._plan.for_chunks())]
        return self._twins[0]

    @derived
    def _twins(self) -> list["PlannedPipeline[Any, Any]"]:
        return []

    def _assemble(self, plan: Plan, sample: Any, seed: int | None, name: str | None) -> None:
        self._plan = plan
        self._built = (
            self._build_sample_processor_pipeline(),
            self._build_collator_pipeline(),
            self._build_batch_processor_pipeline(),
        )
        MultiStagePipeline.__init__(self, *self._built, sample, seed=seed, name=name)
        names = {each.name for each in _nested(self)}
        steps = (*plan.placement.before, *plan.placement.waiting)
        if lost := [step.stage.name for step in steps if step.stage.name not in names]:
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

    def _rebuilt(self, plan: Plan) -> Self:
        """This pipeline, with a subclass's additions, by another plan."""
        self._require_unedited()
        twin = object.__new__(type(self))
        vars(twin).update(configuration(self))
        twin._assemble(plan, self._sample_type, self.seed, self.name)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["_augment"], state["_lists"] = state.pop("_plan").augment, []
        for name, built in zip(LISTS, state.pop("_built"), strict=True):
            places = {id(stage): at for at, stage in enumerate(built)}
            stages = state.pop(name)
            state["_lists"].append(
                None if stages == built else [places.get(id(each), each) for each in stages]
            )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore(self, state)
        augment, lists = vars(self).pop("_augment"), vars(self).pop("_lists")
        self._assemble(replace(self._planned(), augment=augment), self._sample_type, self.seed, self.name)
        for name, built, stages in zip(LISTS, self._built, lists, strict=True):
            if stages is not None:
                setattr(self, name, _edited(built, stages))


def _edited(built: list[Any], stages: list[Any]) -> list[Any]:
    """Among `stages`, a number or a slice stands for those of `built`."""
    parts = (built[each] if isinstance(each, int | slice) else each for each in stages)
    return [stage for part in parts for stage in (part if isinstance(part, list) else [part])]


def _nested(stage: Stage[Any, Any]) -> Iterator[Stage[Any, Any]]:
    for child in stage._children():
        yield child
        yield from _nested(child)

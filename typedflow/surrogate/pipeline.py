"""A pipeline that is built from a plan, and can be built again from another."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.records import KeyCollator, KeyStage
from typedflow.core.stage import Stage, configuration, derived
from typedflow.core.tape import tape_of
from typedflow.migrations import restore
from typedflow.schema.edges import Edge
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed
from typedflow.surrogate.draws import RowBorrower
from typedflow.surrogate.grid_stages import require_kept_grid
from typedflow.surrogate.inverse import Inverse
from typedflow.surrogate.plan import BatchPlan
from typedflow.surrogate.undeclared import ObservedChanges, observe_changes

Sample = TypeVar("Sample", contravariant=True)
Batch = TypeVar("Batch", covariant=True)

LISTS = ("sample_processors", "collators", "batch_processors")


class PlannedPipeline(MultiStagePipeline[Sample, Batch], RowBorrower, Generic[Sample, Batch]):
    """The base of the aero pipeline. Its pickle holds its arguments, and only the stages that were added."""

    _plan: BatchPlan
    # The three lists as they were built, before any edit.
    _built: tuple[list[Any], ...]

    @abstractmethod
    def _planned(self) -> BatchPlan: ...

    @abstractmethod
    def _sample_stages(self, plan: BatchPlan) -> list[Any]: ...

    @abstractmethod
    def _require_in_range(self, sample: Mapping[str, Any], prepared: Mapping[str, Any]) -> None:
        """Refuse a sample far from the training cases. `prepared` is what reaches the draws."""

    def _build_sample_processor_pipeline(self) -> list[Any]:
        return [*self._made[0]]

    def _build_collator_pipeline(self) -> list[Any]:
        return [*self._made[1]]

    def _build_batch_processor_pipeline(self) -> list[Any]:
        return []

    @derived
    def _made(self) -> tuple[list[Any], list[Any], list[Any]]:
        """The stages that the plan makes for each list."""
        return self._sample_stages(self._plan), [*self._plan.collators()], []

    def _keeps_rows_to_itself(self) -> bool:
        return not self._plan.placement.waiting and (self.sample_processors, self.collators) == self._made[:2]

    @classmethod
    def _overridden_methods(cls) -> list[str]:
        """The methods with which a subclass wraps the stages in code of its own."""
        names = ("__call__", "inverse")
        return [name for name in names if getattr(cls, name) is not getattr(PlannedPipeline, name)]

    @property
    def augments(self) -> bool:
        """Whether it runs any of the config's augmentations, or adds noise to the histories."""
        plan = self._plan
        is_noisy = plan.time is not None and any(map(plan.time.noise_of, plan.outputs))
        return plan.augment and (is_noisy or any(step.is_augmentation for step in plan.steps.keys.steps))

    def for_evaluation(self) -> Self:
        """The same pipeline without the config's augmentations and noise, as a validation `Loader` needs."""
        return self._rebuilt(replace(self._plan, augment=False)) if self.augments else self

    def inverse(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A batch, or a model's outputs, in physical units and on their own device.

        It undoes normalizing, renaming, the packing of features and the config's transforms, for the keys
        that are there. Other keys pass through, but if it knows none of the keys, that is an error. A random
        rotation, mirror or translation stays, so the values are those of the augmented case.

        Steps are undone case by case. Give what they need beside the outputs, as the batch has it: a case's
        own values such as its inflow speed, a graph's `<domain>_batch_idx`, and for deltas their
        `<output>_history`. If a later step changes such a value, the batch has a copy as `<key>_at_<step>`.
        Outputs in time come back as states.

        A key that is no output and cannot be undone is left out, unless no output is given. An untyped step
        without an inverse is tried once on a made-up case, to see which keys it changes.

        Args:
            batch: A whole batch, or outputs under `<output>` or a later name, such as `<output>_target`.

        Raises:
            CheckError: If an output cannot be undone: a step changes it and has no inverse, or an inverse
                needs a value that is absent or was augmented, works on several rows together, or does not
                hold for a turned case. The message names the step and the remedy.
        """
        # Under `predict`, a model's batch has queries beside its anchors.
        is_chunk = self._plan.chunked is None and any(
            key in batch for key in self._plan.beside_anchors.values()
        )
        return (self._for_chunks() if is_chunk else self)._inverse(batch)

    def _rewind(self, record: Mapping[str, Any], edge: Edge) -> dict[str, Any]:
        return Inverse(self._plan, self, edge, lambda: self._observed_changes).of(record)

    @derived
    def _observed_changes(self) -> ObservedChanges:
        return observe_changes(self, self._plan)

    def _for_chunks(self) -> "PlannedPipeline[Any, Any]":
        """The twin pipeline that `predict` runs. It is cached: building it takes longer than a small case."""
        self._require_unedited()
        # A subclass may build otherwise each time.
        if self._plan.extended or not self._twins or self._twins[0].seed != self.seed:
            self._twins[:] = [self._rebuilt(self._plan.for_chunks())]
        return self._twins[0]

    @derived
    def _twins(self) -> list["PlannedPipeline[Any, Any]"]:
        return []

    def _assemble(
        self, plan: BatchPlan, sample: Any, seed: int | None, name: str | None, kept: Sequence[Any] = ()
    ) -> None:
        """The stages in `kept` take the place of those that a subclass has just made again."""
        self._plan = plan
        self._built = (
            self._build_sample_processor_pipeline(),
            self._build_collator_pipeline(),
            self._build_batch_processor_pipeline(),
        )
        if kept and [*map(type, kept)] == [*map(type, again := self._own_stages())]:
            twins = dict(zip(map(id, again), kept, strict=True))
            for stages in self._built:
                stages[:] = [twins.get(id(each), each) for each in stages]
        MultiStagePipeline.__init__(self, *self._built, sample, seed=seed, name=name)
        if plan.shaping:
            require_kept_grid(tape_of(self, self._edge, ()), plan.steps, plan.placement)
        names = {each.name for each in _nested(self)}
        if lost := [step.stage.name for step in plan.placement.steps if step.stage.name not in names]:
            raise ConfigError(
                f"{self.name} leaves out the config's steps {listed(lost)}. "
                "Its _build_sample_processor_pipeline must keep the stages that super() gives."
            )

    def _own_stages(self) -> list[Any]:
        """The stages of a subclass that are reused in a rebuild, as they may hold random weights.

        Key stages and composites of the plan's stages are not, as their keys and parts follow the plan.
        """
        made = {id(each) for stages in self._made for each in stages}
        return [
            each
            for stages in self._built
            for each in stages
            if id(each) not in made
            if not isinstance(each, KeyStage | KeyCollator)
            if not (isinstance(each, Stage) and any(id(inner) in made for inner in _nested(each)))
        ]

    def _require_unedited(self) -> None:
        if self._built != (self.sample_processors, self.collators, self.batch_processors):
            raise ConfigError(
                f"The lists of {self.name} were edited, and evaluation has to build them again. "
                "Add stages in the config, or in the _build_... methods of a subclass, instead."
            )

    def _rebuilt(self, plan: BatchPlan) -> Self:
        """This pipeline, with a subclass's additions, built again from another plan."""
        self._require_unedited()
        twin = object.__new__(type(self))
        vars(twin).update(configuration(self))
        twin._assemble(plan, self._sample_type, self.seed, self.name, self._own_stages())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        def numbered(stages: list[Any], made: list[Any]) -> list[Any]:
            places = {id(stage): at for at, stage in enumerate(made)}
            return [places.get(id(each), each) for each in stages]

        state = super().__getstate__()
        state["_augment"] = state.pop("_plan").augment
        state["_built"] = tuple(map(numbered, self._built, self._made))
        return state | {
            name: numbered(state[name], made) for name, made in zip(LISTS, self._made, strict=True)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        def stages(numbered: list[Any], made: list[Any]) -> list[Any]:
            return [made[each] if isinstance(each, int) else each for each in numbered]

        restore(self, state)
        self._plan = replace(self._planned(), augment=vars(self).pop("_augment"))
        self._built = tuple(map(stages, self._built, self._made))
        vars(self).update(
            {name: stages(vars(self)[name], made) for name, made in zip(LISTS, self._made, strict=True)}
        )


def _nested(stage: Stage[Any, Any]) -> Iterator[Stage[Any, Any]]:
    for child in stage._children():
        yield child
        yield from _nested(child)

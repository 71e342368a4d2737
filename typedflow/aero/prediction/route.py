"""The way of a case through a pipeline that takes chunks where it drew its targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.prediction.chunks import ChunkPicker
from typedflow.aero.prediction.following import Link
from typedflow.core.chain import Source
from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.records import AnyRecord
from typedflow.core.runtime.invoke import run_item
from typedflow.core.stage import Stage, trace_of
from typedflow.schema.edges import Edge
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.nodes import Array, Record
from typedflow.specs.fields import spec_fields
from typedflow.stages.frames import Center
from typedflow.stages.nondimensional import Nondimensionalize


class Route:
    """The stages before the chunks, the `head`, run once for a case. The `tail` runs for its chunks."""

    def __init__(self, pipeline: AeroMultistagePipeline[Any, Any]) -> None:
        recipe, config = pipeline._recipe, pipeline.config
        self.config, self.seed, self.fields = config, pipeline.seed, spec_fields(config.data_specs)
        self.outputs = {key: self.fields[key] for key in recipe.target_keys()}
        if not self.outputs:
            raise ConfigError("The domains that the config draws from have no outputs to predict.")
        # Anchors stay as they are, and the chunks come beside them as queries.
        self.fixed = [
            replace(each, outputs=(), auxiliary=())
            for each in recipe.sets
            if each.role == "anchor" or not each.outputs
        ]
        self.chunked = [
            replace(each, role="input" if each.role == "input" else "query")
            for each in recipe.sets
            if each.outputs
        ]
        self.picker = ChunkPicker(
            {each.domain: (*each.key_map.values(), *recipe.carried_keys(each)) for each in self.chunked}
        )
        twin = pipeline._rebuilt(sets=(*self.fixed, *self.chunked), picker=self.picker, augment=False)
        sets = [
            name
            for each in twin._recipe.sets
            for name in (*each.key_map, *each.key_map.values(), each.packed_key)
        ]
        weights = config.sampling_weights.values() if self.fixed else ()
        clouds = [each.position_key for each in recipe.clouds()]
        # The keys of which a model's inputs are made, under all their names.
        self.inputs = {*sets, *clouds, *weights, *config.data_specs.conditioning_dims}
        # The keys that a case need not have.
        self.dispensable = [
            key
            for key, field in config.sample_fields().items()
            if (field.is_target or field.role == "auxiliary") and key not in weights
        ]
        self.head, self.tail = self._links(twin)
        self.is_watched = not all(link.trusted for link in (*self.head, *self.tail))
        declared: Record = pipeline._sample_type
        wanted = replace(declared, optional=declared.optional.union(self.dispensable), hint=None)
        self._entry = None if _overrides(pipeline, "__call__") else Source(wanted, pipeline.name)

    def admit(self, sample: AnyRecord) -> None:
        """Check a sample as the pipeline would."""
        if self._entry is not None:
            run_item(self._entry, sample, position=0)

    def _is_plain(self, step: Stage[Any, Any]) -> bool:
        """Whether a step has an exact inverse, and works from nothing that a case may lack."""
        return type(step) is Center or (type(step) is Nondimensionalize and step.by not in self.dispensable)

    def _links(self, twin: AeroMultistagePipeline[Any, Any]) -> tuple[list[Link], list[Link]]:
        recipe, seed = twin._recipe, twin.seed or 0
        if _overrides(twin, "__call__") or _overrides(twin, "inverse"):
            # Its own code may do anything to the samples and the batch, so it runs whole for each chunk.
            run = partial(_run_on_one, twin, seed)
            return [], [Link(twin.name, run, twin.inverse, False, True, self.picker.part_of)]
        own = {
            id(each)
            for each in (*recipe.defaults(), *recipe.sampling(), *recipe.targets(), *recipe.collators())
        }
        steps = [step.stage for step in recipe.placed_steps[0]]
        if recipe.extended or not all(map(self._is_plain, steps)):
            own -= {*map(id, steps)}
        placed = list(zip(twin._children(), trace_of(twin).edge.inner, strict=True))
        collating = slice(len(twin.sample_processors), len(placed) - len(twin.batch_processors))
        links = [_link(stage, edge, id(stage) in own, seed) for stage, edge in placed]
        names = ", ".join(link.name for link in links[collating] if not link.trusted)
        collate: Callable[[AnyRecord], AnyRecord] = partial(
            _run_on_one, MultiStagePipeline(collators=twin.collators, name=twin.name), seed
        )
        if not names:
            joined = [cloud.position_key for cloud in recipe.clouds()]
            collate = partial(
                _collated_in_place,
                collate,
                [key for each in self.chunked for key in each.batch_keys if key not in joined],
            )
        links[collating] = [
            Link(names, collate, partial(_undo_all, placed[collating]), not names, bool(names))
        ]
        cut = next((at for at, (stage, _) in enumerate(placed) if stage is self.picker), None)
        if cut is None:
            raise ConfigError(
                f"predict puts its chunks in place of the draws, but {twin.name} does not keep the sample "
                "processors that super() gives as they are."
            )
        return links[:cut], links[cut:]


_routes = WeakKeyDictionary[AeroMultistagePipeline[Any, Any], Route]()


def route_of(pipeline: AeroMultistagePipeline[Any, Any]) -> Route:
    """Building one takes longer than a small case does. A subclass may build otherwise each time."""
    pipeline._require_unedited()
    route = _routes.get(pipeline)
    if route is None or route.seed != pipeline.seed:
        route = Route(pipeline)
        if not pipeline._recipe.extended:
            _routes[pipeline] = route
    return route


def _overrides(pipeline: AeroMultistagePipeline[Any, Any], method: str) -> bool:
    return getattr(type(pipeline), method) is not getattr(AeroMultistagePipeline, method)


def _link(stage: Stage[Any, Any], edge: Edge, trusted: bool, seed: int) -> Link:
    # A stage's draws follow from its name in the pipeline.
    running = stage if stage.name == edge.target else stage.named(edge.target)  # type: ignore[attr-defined]

    def run(record: AnyRecord) -> AnyRecord:
        results: list[AnyRecord] = run_item(running, record, position=0, seed=seed)
        if len(results) != 1 or not isinstance(results[0], Mapping):
            raise CheckError(
                f"predict cannot go through {edge.target}: it must make one record of one record."
            )
        return results[0]

    return Link(edge.target, run, partial(stage._undo, edge=edge), trusted, _may_reorder(edge))


def _may_reorder(edge: Edge) -> bool:
    """Whether a stage fails to promise that every key keeps its rows."""
    before, after = edge.produced, edge.output
    if (
        not isinstance(before, Record)
        or not isinstance(after, Record)
        or not before.fields
        or not after.fields
    ):
        return True
    return any(
        isinstance(old, Array) and isinstance(new := after.fields.get(key), Array) and old.shape != new.shape
        for key, old in before.fields.items()
    )


def _run_on_one(collator: Stage[Any, Any], seed: int, sample: AnyRecord) -> AnyRecord:
    batch: AnyRecord = run_item(collator, [sample], position=0, seed=seed)[0]
    return batch


def _collated_in_place(
    collate: Callable[[AnyRecord], AnyRecord], keys: Sequence[str], sample: AnyRecord
) -> AnyRecord:
    """A batch of one sample, in which `keys` are views where stacking would copy them."""
    large = {key: sample[key] for key in keys if key in sample}
    batch = collate({**sample, **{key: value[:0] for key, value in large.items()}})
    return {**batch, **{key: value[None] for key, value in large.items()}}


def _undo_all(stages: Sequence[tuple[Stage[Any, Any], Edge]], record: AnyRecord) -> AnyRecord:
    for stage, edge in reversed(stages):
        record = stage._undo(record, edge)
    return record

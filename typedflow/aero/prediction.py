"""A model's outputs on whole meshes, chunk by chunk."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from typedflow.aero.chunks import ChunkPicker, Chunks
from typedflow.aero.following import Follower, Link, stand_in
from typedflow.aero.model_calls import ModelCalls
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.point_sets import PointSet
from typedflow.aero.undoing import own_undo
from typedflow.core.chain import Source
from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.records import AnyRecord
from typedflow.core.runtime.invoke import run_item
from typedflow.core.stage import Stage, trace_of
from typedflow.schema.edges import Edge
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.nodes import Array, Record
from typedflow.schema.wording import quoted
from typedflow.specs.fields import spec_fields
from typedflow.stages.rows import shared_rows
from typedflow.support.numbers import whole_number

Batch = TypeVar("Batch")

# So many rows go through the pipeline at once, where its stages do not care how rows are grouped.
_BLOCK_ROWS = 1 << 17


def predict(
    model: Callable[[Batch], Mapping[str, object]],
    pipeline: AeroMultistagePipeline[Any, Batch],
    sample: Mapping[str, object],
    chunk_size: int = 16384,
    *,
    device: torch.device | str | None = None,
    names: Mapping[str, str] | None = None,
) -> dict[str, Tensor]:
    """The outputs that `model` returns, for every row of the sample, in its order and in physical units.

    Augmentations are left out, and each transform is undone with the case's own values. A stage that cannot
    be undone is refused. A global output is the mean over the chunks.

    Args:
        model: Maps a batch of one case to `{<output>: tensor}`. It may take the tensors by keyword.
        pipeline: The one that the model was trained with.
        sample: One case, with or without its targets.
        chunk_size: The most rows of a domain that the model gets at once.
        device: Where the batches go; by default, that of the model's parameters.
        names: The model's name for each batch key or output that it calls otherwise.

    >>> import torch
    >>> from typedflow.aero import AeroConfig
    >>> specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    >>> config = AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 8})
    >>> def height(batch):
    ...     return {"surface_pressure": batch["surface_position"][..., 2:]}
    >>> case = {"surface_position": torch.arange(9.0).reshape(3, 3)}
    >>> predict(height, AeroMultistagePipeline(config), case, chunk_size=2)["surface_pressure"].tolist()
    [[2.0], [5.0], [8.0]]
    """
    chunk_size = whole_number("chunk_size", chunk_size, 1)
    if not isinstance(pipeline, AeroMultistagePipeline):
        raise ConfigError(f"predict takes an AeroMultistagePipeline, not {type(pipeline).__name__}.")
    if not isinstance(sample, Mapping):
        raise CheckError(f"predict takes one sample, such as dataset[0], not {type(sample).__name__}.")
    with _evaluating(model) as own_device:
        prediction = _Prediction(pipeline, sample, chunk_size)
        calls = ModelCalls(model, names or {}, prediction.outputs, device or own_device)
        return prediction.run(calls)


class _Prediction:
    """One case on its way through a pipeline that takes chunks where it drew its targets.

    The stages before the chunks, the head, run once. The others run for each block of chunks.
    """

    def __init__(self, pipeline: AeroMultistagePipeline[Any, Any], sample: AnyRecord, size: int) -> None:
        recipe, self._config = pipeline._recipe, pipeline.config
        self._fields = spec_fields(self._config.data_specs)
        self.outputs = {key: self._fields[key] for key in recipe.target_keys()}
        if not self.outputs:
            raise ConfigError("The domains that the config draws from have no outputs to predict.")
        # Anchors stay as they are, and the chunks come beside them as queries.
        self._fixed = [
            replace(each, outputs=(), auxiliary=())
            for each in recipe.sets
            if each.role == "anchor" or not each.outputs
        ]
        chunked = [
            replace(each, role="input" if each.role == "input" else "query")
            for each in recipe.sets
            if each.outputs
        ]
        self._absent = self._admit(pipeline, sample)
        self._sample = sample
        self._chunks = {each.domain: self._chunks_of(each, size) for each in chunked}
        self._picker = ChunkPicker(
            {
                each: (*each.points.key_map.values(), *recipe.carried_keys(each.points))
                for each in self._chunks.values()
            }
        )
        self._twin = pipeline._rebuilt(sets=(*self._fixed, *chunked), picker=self._picker, augment=False)
        self._head, self._tail = self._links()

    def run(self, calls: ModelCalls) -> dict[str, Tensor]:
        positions = {
            domain: (f"{domain}_position", each.points.position_key) for domain, each in self._chunks.items()
        }
        head = Follower(self.outputs, positions, self._absent, self._input_keys())
        prepared = head.forward(self._head, {**self._sample, **self._stand_ins()})
        results: dict[str, Tensor] = {}
        total = sum(each.rows for each in self._chunks.values())
        for first, stop in self._blocks():
            for chunks in self._chunks.values():
                chunks.select(first, stop)
            tail = head.branch()
            batch = tail.real(tail.forward(self._tail, prepared))
            due = {domain: each for domain, each in self._chunks.items() if first < each.count}
            values = calls.outputs_of(batch, self._chunks, due, stop - first, self._fixed_rows(batch))
            for key, value in tail.backward(values).items():
                if (domain := self.outputs[key].domain) is None:
                    share = sum(each.distinct for each in due.values()) / total if total else 1
                    results[key] = results.get(key, 0) + share * value
                else:
                    if key not in results:
                        results[key] = value.new_empty(due[domain].rows, value.shape[1])
                    due[domain].put(value, results[key])
        return head.backward(results)

    def _admit(self, pipeline: AeroMultistagePipeline[Any, Any], sample: AnyRecord) -> list[str]:
        """Check the sample as the pipeline would, and give the keys that it may lack and does."""
        declared: Record = pipeline._sample_type
        weights = self._config.sampling_weights.values() if self._fixed else ()
        absent = [
            key
            for key, field in self._config.sample_fields().items()
            if key not in sample and (field.is_target or field.role == "auxiliary") and key not in weights
        ]
        if not _overrides(pipeline, "__call__"):
            wanted = replace(declared, optional=declared.optional.union(absent), hint=None)
            run_item(Source(wanted, pipeline.name), sample, position=0)
        return absent

    def _rows_of(self, domain: str) -> int:
        return shared_rows(self._sample, [f"{domain}_position"])

    def _chunks_of(self, points: PointSet, size: int) -> Chunks:
        config, rows = self._config, self._rows_of(points.domain)
        if not rows:
            raise CheckError(f"The domain {quoted(points.domain)} has no rows to predict.")
        size, least = min(size, rows), 0
        if points.prefix == "surface" and config.num_supernodes != "all":
            least = config.num_supernodes
        for count in (
            each.count for each in self._fixed if each.domain == points.domain and each.count != "all"
        ):
            # Some chunk must differ in size from the anchors, or values at those would pass for its own.
            if rows % size == 0 and size == (min(count, rows) if config.when_short == "all" else count):
                size, least = max(size - 1, 1), 2 if size == 1 else 0
        return Chunks(points, rows, size, least)

    def _fixed_rows(self, batch: AnyRecord) -> dict[str, tuple[str, int]]:
        """The role and the rows of each domain's set that stays the same for all chunks."""
        return {
            each.domain: (each.role, positions.shape[-2])
            for each in self._fixed
            if isinstance(positions := batch.get(each.position_key), Tensor) and positions.ndim > 1
        }

    def _input_keys(self) -> set[str]:
        """The keys of which a model's inputs are made, under all their names."""
        recipe = self._twin._recipe
        sets = [
            name for each in recipe.sets for name in (*each.key_map, *each.key_map.values(), each.packed_key)
        ]
        weights = self._config.sampling_weights.values() if self._fixed else ()
        clouds = [each.position_key for each in recipe.clouds()]
        return {*sets, *clouds, *weights, *self._config.data_specs.conditioning_dims}

    def _stand_ins(self) -> dict[str, Tensor]:
        """Only users' stages need values for the absent targets; typedflow's own do with no rows."""
        watched = not all(link.trusted for link in (*self._head, *self._tail))
        self._picker.empty = () if watched else self._absent
        made = {}
        for seed, key in enumerate(self._absent, 2):
            domain, width = self._fields[key].domain, self._fields[key].width
            rows = () if domain is None else (self._rows_of(domain) if watched else 0,)
            made[key] = stand_in((*rows, width), seed).to(self._any_position().device)
        return made

    def _any_position(self) -> Tensor:
        return next(
            self._sample[key]
            for key, field in self._fields.items()
            if field.role == "position" and key in self._sample
        )

    def _blocks(self) -> Iterator[tuple[int, int]]:
        """Runs of chunks, in none of which a domain ends before the last chunk."""
        sets = self._chunks.values()
        grouped = all(link.trusted for link in self._tail) and not any(
            each.least or (each.points.prefix == "surface" and self._config.num_supernodes) for each in sets
        )
        length = max(1, _BLOCK_ROWS // max((each.size for each in sets), default=1)) if grouped else 1
        first = 0
        for end in sorted({each.count for each in sets} or {1}):
            for start in range(first, end, length):
                yield start, min(start + length, end)
            first = end

    def _links(self) -> tuple[list[Link], list[Link]]:
        twin, recipe = self._twin, self._twin._recipe
        seed = twin.seed or 0
        if _overrides(twin, "__call__") or _overrides(twin, "inverse"):
            # Its own code may do anything to the samples and the batch, so it runs whole for each chunk.
            run = partial(_run_on_one, twin, seed)
            return [], [Link(twin.name, run, twin.inverse, False, True, self._current_rows)]
        own = {id(each) for each in (*recipe.defaults, *recipe.sampling, *recipe.targets, *recipe.collators)}
        own -= {id(step.stage) for step in recipe.placed_steps[0] if not step.keeps_spec}
        placed = list(zip(twin._children(), trace_of(twin).edge.inner, strict=True))
        collating = slice(len(twin.sample_processors), len(placed) - len(twin.batch_processors))
        links = [_link(stage, edge, id(stage) in own, seed) for stage, edge in placed]
        names = ", ".join(link.name for link in links[collating] if not link.trusted)
        collate = partial(_run_on_one, MultiStagePipeline(collators=twin.collators, name=twin.name), seed)
        links[collating] = [
            Link(names, collate, partial(_undo_all, placed[collating]), not names, bool(names))
        ]
        cut = next((at for at, (stage, _) in enumerate(placed) if stage is self._picker), None)
        if cut is None:
            raise ConfigError(
                f"predict puts its chunks in place of the draws, but {twin.name} does not keep the sample "
                "processors that super() gives as they are."
            )
        return links[:cut], links[cut:]

    def _current_rows(self, sample: AnyRecord) -> AnyRecord:
        """What a sample has for the current chunks."""
        part = dict(sample)
        for domain, chunks in self._chunks.items():
            keys = [key for key in (f"{domain}_position", *chunks.points.outputs) if key in sample]
            part.update(chunks.taken(sample, keys))
        return part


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

    return Link(edge.target, run, partial(own_undo, stage, edge=edge), trusted, _may_reorder(edge))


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


def _undo_all(stages: Sequence[tuple[Stage[Any, Any], Edge]], record: AnyRecord) -> AnyRecord:
    for stage, edge in reversed(stages):
        record = own_undo(stage, record, edge)
    return record


@contextmanager
def _evaluating(model: object) -> Iterator[torch.device | None]:
    """No gradients, and a module in evaluation mode, for the time being. Yields the model's device."""
    module = model if isinstance(model, torch.nn.Module) else torch.nn.Module()
    modules = {each: each.training for each in module.modules()}
    parameter = next(module.eval().parameters(), None)
    try:
        with torch.no_grad():
            yield None if parameter is None else parameter.device
    finally:
        for module, training in modules.items():
            module.training = training

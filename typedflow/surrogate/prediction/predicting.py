"""A model's outputs on whole meshes, chunk by chunk."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import Lazy, held
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import quoted
from typedflow.stages.rows import shared_rows
from typedflow.support.numbers import whole_number
from typedflow.surrogate.missing import Missing
from typedflow.surrogate.pipeline import PlannedPipeline
from typedflow.surrogate.plan import BatchPlan
from typedflow.surrogate.point_sets import PointSet
from typedflow.surrogate.prediction.chunks import Chunks
from typedflow.surrogate.prediction.model_calls import Block, ModelCalls, memory_of
from typedflow.surrogate.prediction.route import Route

Batch = TypeVar("Batch")

# So many rows go through the pipeline at once, where its stages do not care how rows are grouped.
_BLOCK_ROWS = 1 << 20
_QUERIES = 16384


def predict(
    model: Callable[[Batch], Mapping[str, object] | Sequence[object]],
    pipeline: PlannedPipeline[Any, Batch],
    sample: Mapping[str, object],
    chunk_size: int | None = None,
    *,
    device: torch.device | str | None = None,
    names: Mapping[str, str] | None = None,
    extrapolate: bool = False,
) -> dict[str, Tensor]:
    """Run a model over every row of one case, chunk by chunk, and return its outputs in physical units.

    Each batch holds one case. It has targets only if the sample has them, and never under `time`. Once a
    domain is done, the batches still hold some of its rows. A module runs in evaluation mode and without
    gradients. Memory follows the result, the fields that transforms change, and a block of a million rows.

    Augmentations are left out, and each stage that changes an output is undone with the case's own values,
    whether a config or a subclass added it. A subclass with its own `__call__` or `inverse` is undone by its
    `inverse`, chunk by chunk. A stage is refused, by name, if it:

    - changes an output and has no inverse, or changes its rows and is no `Select`;
    - makes a model's input from a target that the case lacks, or from the future of a window;
    - packs a target into something else, and drops its key;
    - changes the anchors, but not the queries beside them.

    Where a stage does not declare what it changes, the targets that it gives must be those that it got, or
    come back through its `inverse` to within 0.1% of their range. For a case without targets, made-up ones
    serve, with a looser bound. The model never sees those, nor anything that was made of them. They cannot be
    followed outside torch: if a `Patch` takes them to NumPy, all that it gives counts as made of them, so
    give its work on the inputs a stage of its own.

    A model is refused if it returns its values at the anchors or the inputs, and not at the chunk. To tell
    the two apart, some chunk always has another size than those. It is also refused if its annotations take
    deltas for states, or have another order of axes than the batch.

    Args:
        model: Maps a batch to `{<output>: tensor}`, to a named tuple with such fields, or to a tuple or a
            list that holds one such dict. It may take the tensors by keyword. As AB-UPT has it,
            `query_<output>` is read before `<output>`, and `**kwargs` also gets the queries beside anchors as
            `query_<domain>_...`, unless `names` has them.
        pipeline: The one that the model was trained with.
        sample: One case, with or without its targets.
        chunk_size: The rows of a domain that the model gets at once. By default a model with queries or
            anchors gets 16,384 queries, and a point model as many points as it was trained on, with the last
            chunk filled up by other rows. Given another size, a point model gets even chunks of at most that
            size, which changes its result if its points attend to each other. A grid, or a graph without a
            count, is never cut.
        device: Where the batches go; by default, that of the model's parameters.
        names: The model's name for each batch key or output that it calls otherwise. `"queries.surface"`
            fills the entry `surface` of a parameter `queries` that takes a dict, and `""` leaves a key out.
            While such a parameter is unfilled, every input must reach the model or be left out.
        extrapolate: Whether to predict a case whose positions, conditioning or history lie far outside the
            training range. Otherwise that is an `ExtrapolationError`.

    Returns:
        Each output that the model gives, on the CPU, as `[rows, width]` in the sample's order, or under
        `time` as the states `[rows, horizon, width]`. Rows that a `Select` leaves out are NaN. A global
        output has no rows, and is the mean over the chunks, weighted by their sizes.

    >>> import torch
    >>> from typedflow.aero import AeroConfig, AeroMultistagePipeline
    >>> specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    >>> config = AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 8})
    >>> def height(batch):
    ...     return {"surface_pressure": batch["surface_position"][..., 2:]}
    >>> case = {"surface_position": torch.arange(9.0).reshape(3, 3)}
    >>> predict(height, AeroMultistagePipeline(config), case, chunk_size=2)["surface_pressure"].tolist()
    [[2.0], [5.0], [8.0]]
    """
    size = None if chunk_size is None else whole_number("chunk_size", chunk_size, 1)
    if not isinstance(pipeline, PlannedPipeline):
        raise ConfigError(f"predict takes an AeroMultistagePipeline, not {type(pipeline).__name__}.")
    if not isinstance(sample, Mapping):
        raise CheckError(f"predict takes one sample, such as dataset[0], not {type(sample).__name__}.")
    if not pipeline._plan.outputs:
        raise ConfigError("The domains that the config draws from have no outputs to predict.")
    with _evaluating(model) as own_device:
        twin = pipeline._for_chunks()
        calls = ModelCalls(
            model, names or {}, pipeline._plan.outputs, device or own_device, twin._edge.output
        )
        route = Route(twin, sample)
        if not extrapolate:
            pipeline._require_in_range(sample, route.prepared)
        return _ChunkedCase(route, pipeline._plan, size).run(calls)


class _ChunkedCase:
    """The prediction of one case. Its chunks go through the pipeline in blocks, and to the model singly."""

    def __init__(self, route: Route, trained: BatchPlan, size: int | None) -> None:
        self._route, self._plan, self._trained = route, route.plan, trained
        chunked = self._plan.chunked or ()
        self._fixed = [each for each in self._plan.sets if each not in chunked and each.role != "geometry"]
        self._chunks = {each.domain: self._chunks_of(each, size) for each in chunked}
        self._results: dict[str, Tensor] = {}

    def run(self, calls: ModelCalls) -> dict[str, Tensor]:
        for first, stop in self._blocks():
            for chunks in self._chunks.values():
                chunks.select(first, stop)
            whole = self._route.batch_at({each.points.prefix: each.current for each in self._chunks.values()})
            batch = {key: whole[key] for key, each in held(whole).items() if not isinstance(each, Missing)}
            due = {domain: each for domain, each in self._chunks.items() if first < each.count}
            sizes = {domain: self._sizes_in(whole, each) for domain, each in due.items()}
            shapes = {key: whole[self._route.names[key]].shape for key in self._plan.on_grid}
            block = Block(
                batch, stop - first, due, sizes, self._fixed_rows(batch), self._case_memory(), shapes
            )
            with self._route.explaining_gaps():
                outputs = calls.outputs_of(block, self._room)
            self._keep(self._route.undo_block(outputs), due)
        return self._route.undo_case(self._results)

    def _case_memory(self) -> set[int]:
        values = (
            each.tensor if isinstance(each, Lazy) else each for each in held(self._route.prepared).values()
        )
        return {memory_of(each) for each in values if isinstance(each, Tensor) and not each.is_sparse}

    def _sizes_in(self, batch: AnyRecord, chunks: Chunks) -> list[int]:
        """The rows of each chunk. A subclass, which gets one chunk at a time, may have selected some."""
        key = chunks.points.outputs[0]
        target, field = batch.get(self._route.names[key]), self._plan.outputs[key]
        if not self._plan.extended or not isinstance(target, Tensor):
            return chunks.sizes
        return [target.numel() // math.prod(field.row_shape)]

    def _room(self, key: str, rows: int) -> Tensor:
        """The tensor into which the model's values of an output are written, for the current block."""
        field = self._plan.outputs[key]
        chunks = self._chunks[field.domain or ""]
        if key not in self._results:
            self._results[key] = torch.empty(chunks.rows, *field.row_shape, dtype=torch.float32)
        return chunks.space(self._results[key], rows)

    def _keep(self, values: Mapping[str, Tensor], due: Mapping[str, Chunks]) -> None:
        total = sum(each.rows for each in self._chunks.values())
        share = sum(sum(each.fresh) for each in due.values()) / total if total else 1
        for key, value in values.items():
            if (domain := self._plan.outputs[key].domain) is None:
                self._results[key] = self._results.get(key, 0) + share * value
            else:
                due[domain].put(value, self._results[key])

    def _chunks_of(self, points: PointSet, asked: int | None) -> Chunks:
        rows = shared_rows(self._route.prepared, [f"{points.domain}_position"])
        if not rows:
            raise CheckError(f"The domain {quoted(points.domain)} has no rows to predict.")
        if (grid := self._plan.steps.grid) and grid.domain == points.domain:
            return Chunks(points, rows, rows)
        if points.role == "input":
            # The points of such a model may attend to each other, so that their number matters.
            [trained] = [each.count for each in self._trained.sets if each.prefix == points.prefix]
            # A graph that was whole in training would lose edges in any chunk.
            if asked in (None, trained) or (points.edges and trained == "all"):
                size = rows if trained == "all" else trained
                size = size if self._plan.when_short == "repeat" else min(size, rows)
                return Chunks(points, rows, size, size)
            supernodes = points.cloud.supernodes if points.cloud else 0
            return Chunks(
                points, rows, min(asked or rows, rows), 0 if supernodes == "all" else supernodes, even=True
            )
        size, least = min(asked or _QUERIES, rows), 0
        for fixed in self._fixed:
            if fixed.domain != points.domain or fixed.count == "all" or rows % size:
                continue
            # Some chunk must differ in size from the anchors, or values at those would pass for its own.
            if size == (min(fixed.count, rows) if self._plan.when_short == "all" else fixed.count):
                size, least = (size - 1, 0) if size > 1 else (1, 2)
        return Chunks(points, rows, size, least)

    def _fixed_rows(self, batch: AnyRecord) -> dict[str, tuple[str, int]]:
        return {
            each.domain: (each.role, positions.shape[-2])
            for each in self._fixed
            if isinstance(positions := batch.get(each.position_key), Tensor) and positions.ndim > 1
        }

    def _blocks(self) -> Iterator[tuple[int, int]]:
        """The first chunk of each block, and the one after its last. No domain ends inside a block."""
        sets, length = self._chunks.values(), 1
        if not self._plan.extended and not any(each.points.cloud or each.least > each.size for each in sets):
            length = max(1, _BLOCK_ROWS // max((each.size for each in sets), default=1))
        first = 0
        for end in sorted({each.count for each in sets} or {1}):
            for start in range(first, end, length):
                yield start, min(start + length, end)
            first = end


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

"""A model's outputs on whole meshes, chunk by chunk."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.point_sets import PointSet
from typedflow.aero.recipe import Recipe
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure
from typedflow.core.runtime.invoke import run_item
from typedflow.schema.effects import Const, Filters
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.stages.rows import Rows, shared_rows, take
from typedflow.support.numbers import whole_number

Batch = TypeVar("Batch")


class _Chunks(KeyStage[Filters[Literal["items"], Const[None]]]):
    """Picks the rows of one chunk. It belongs to one call of `predict`, which sets `current`."""

    def __init__(self, points: PointSet, rows: int, size: int, least: int) -> None:
        super().__init__(name=f"Chunks_{points.prefix}")
        self.items = (*points.key_map.values(), *points.outputs)
        self.rows, self.size, self.least = rows, size, least
        self.count = math.ceil(rows / size)
        # Neighbours in a file are neighbours in space, but a model's inputs should cover the whole mesh.
        self.stride = _spreading_stride(rows) if points.role == "input" and self.count > 1 else 1
        self.current = self.chunk(0)

    def chunk(self, number: int) -> Rows:
        start = number % self.count * self.size
        return np.arange(start, min(start + self.size, self.rows), dtype=np.int64) * self.stride % self.rows

    def __call__(self, sample: AnyRecord, /) -> Any:
        if (rows := shared_rows(sample, self.items)) != self.rows:
            raise failure(
                f"a stage before this one left {rows} of {self.rows} rows, but all must be predicted."
            )
        # A last chunk that is too small to draw supernodes from is filled up with repeats.
        chosen = np.resize(self.current, max(len(self.current), self.least))
        return {**sample, **{key: take(sample[key], chosen) for key in self.items}}


def _spreading_stride(rows: int) -> int:
    """A step that visits every row once, and spreads any run of visits evenly."""
    stride = round(rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, rows) != 1:
        stride += 1
    return stride


def predict(
    model: Callable[[Batch], Mapping[str, object]],
    pipeline: AeroMultistagePipeline[Any, Batch],
    sample: Mapping[str, object],
    chunk_size: int = 16384,
    *,
    device: torch.device | str | None = None,
) -> dict[str, Tensor]:
    """The outputs that `model` returns, for every row of the sample, in file order and physical units.

    Batches hold one sample, and go to `device`, by default that of the model's parameters.
    """
    chunk_size = whole_number("chunk_size", chunk_size, 1)
    if not isinstance(sample, Mapping):
        raise CheckError(f"predict takes one sample, such as dataset[0], not {type(sample).__name__}.")
    chunked, chunks_of = _chunked(pipeline, sample, chunk_size)
    widths = {key: field.width for key, field in pipeline.config.sample_fields().items()}
    results: dict[str, Tensor] = {}
    with _evaluating(model) as own_device:
        for number in range(max(chunks.count for chunks in chunks_of.values())):
            for chunks in chunks_of.values():
                chunks.current = chunks.chunk(number)
            # The same position and seed give every chunk the same inputs and anchors.
            batch = run_item(chunked, [sample], position=0, seed=0)[0]
            outputs = _outputs(model(_moved(batch, device or own_device)), chunks_of, results)
            # A domain that is done goes round again, since the model still needs its keys.
            due = {key: chunks_of[key] for key in outputs if number < chunks_of[key].count}
            shaped = {key: _one_sample(outputs[key], key, chunks, widths[key]) for key, chunks in due.items()}
            for key, values in pipeline.inverse(shaped).items():
                if key not in results:
                    results[key] = torch.empty(due[key].rows, widths[key], dtype=torch.float32)
                results[key][torch.from_numpy(due[key].current)] = values[0].to("cpu", torch.float32)
    return results


def _chunked(
    pipeline: AeroMultistagePipeline[Any, Any], sample: AnyRecord, size: int
) -> tuple[AeroMultistagePipeline[Any, Any], dict[str, _Chunks]]:
    """The pipeline with chunks where it drew its targets, and the chunks of each output."""
    sets: list[PointSet] = []
    pickers: dict[PointSet, _Chunks] = {}
    chunks_of: dict[str, _Chunks] = {}
    supernodes = pipeline.config.num_supernodes
    for each in pipeline._recipe.sets:
        if each.role == "anchor" or not each.outputs:
            sets.append(replace(each, outputs=()))
        if each.outputs:
            known = tuple(key for key in each.outputs if key in sample)
            points = replace(each, role="input" if each.role == "input" else "query", outputs=known)
            rows = shared_rows(sample, [f"{each.domain}_position"])
            if not rows:
                raise CheckError(f"The domain {quoted(each.domain)} has no rows to predict.")
            least = supernodes if points.prefix == "surface" and isinstance(supernodes, int) else 0
            sets.append(points)
            pickers[points] = _Chunks(points, rows, size, least)
            chunks_of |= dict.fromkeys(each.outputs, pickers[points])
    if not chunks_of:
        raise ConfigError("The domains that the config draws from have no outputs to predict.")
    recipe = Recipe(pipeline.config, tuple(sets), pickers)
    return pipeline._following(recipe, [key for key in chunks_of if key not in sample]), chunks_of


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


def _moved(batch: Any, device: torch.device | str | None) -> Any:
    if device is None:
        return batch
    return {key: value.to(device) if isinstance(value, Tensor) else value for key, value in batch.items()}


def _outputs(
    returned: object, wanted: Mapping[str, object], earlier: Mapping[str, object]
) -> dict[str, object]:
    if not isinstance(returned, Mapping):
        raise CheckError(
            f"The model must return a dict with {listed(wanted)}, not {type(returned).__name__}."
        )
    outputs = {key: returned[name] for key in wanted for name in (f"{key}_target", key) if name in returned}
    if not outputs or (earlier and outputs.keys() != earlier.keys()):
        needed = listed(earlier or wanted)
        hint = did_you_mean(next(iter(returned), ""), wanted)
        raise CheckError(f"The model returned {listed(returned)}, but its outputs are {needed}.{hint}")
    return outputs


def _one_sample(value: object, key: str, chunks: _Chunks, width: int) -> Tensor:
    """A model's output as `[1, rows, width]`; it may leave out the batch axis, and a width of 1."""
    rows = max(len(chunks.current), chunks.least)
    allowed = [(1, rows, width), (rows, width), *[(1, rows), (rows,)] * (width == 1)]
    if not isinstance(value, Tensor) or value.shape not in allowed:
        came = f"the shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise CheckError(
            f"The model returned {came} for {quoted(key)}, but the chunk needs {list(allowed[0])}."
        )
    return value.reshape(1, rows, width)[:, : len(chunks.current)]

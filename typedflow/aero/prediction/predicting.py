"""A model's outputs on whole meshes, chunk by chunk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor

from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.point_sets import PointSet
from typedflow.aero.prediction.chunks import Chunks, picking
from typedflow.aero.prediction.following import SPANS, Follower, Span, stand_in
from typedflow.aero.prediction.model_calls import Block, ModelCalls
from typedflow.aero.prediction.route import Route, route_of
from typedflow.core.records import AnyRecord
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.stages.rows import shared_rows
from typedflow.support.numbers import whole_number

Batch = TypeVar("Batch")

# So many rows go through the pipeline at once, where its stages do not care how rows are grouped.
_BLOCK_ROWS = 1 << 19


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
    route = route_of(pipeline)
    route.admit(sample)
    with _evaluating(model) as own_device:
        calls = ModelCalls(model, names or {}, route.outputs, device or own_device)
        return _Prediction(route, sample, chunk_size).run(calls)


class _Prediction:
    """One case, block by block of chunks."""

    def __init__(self, route: Route, sample: AnyRecord, size: int) -> None:
        self._route, self._sample = route, sample
        self._chunks = {each.domain: self._chunks_of(each, size) for each in route.chunked}
        self._absent = [key for key in route.dispensable if key not in sample]
        # Only users' stages need values for the absent targets; typedflow's own do with no rows.
        self._empty = [] if route.is_watched else self._absent
        self._results: dict[str, Tensor] = {}

    def run(self, calls: ModelCalls) -> dict[str, Tensor]:
        usual, other = SPANS
        try:
            return self._run(calls, usual)
        except Exception as error:
            if calls.has_begun or not self._route.is_watched:
                raise
            # A stage may take only some values, and so fail on the stand-ins alone.
            try:
                return self._run(calls, other)
            except Exception as later:
                if calls.has_begun:
                    raise later from later.__cause__
            if self._absent:
                error.add_note(f"The case lacks {listed(self._absent)}, so the stages got made-up values.")
            raise

    def _run(self, calls: ModelCalls, span: Span) -> dict[str, Tensor]:
        route = self._route
        positions = {each.domain: (f"{each.domain}_position", each.position_key) for each in route.chunked}
        head = Follower(route.outputs, positions, self._absent, route.inputs, span)
        prepared = head.forward(route.head, {**self._sample, **self._stand_ins(span)})
        for first, stop in self._blocks():
            for chunks in self._chunks.values():
                chunks.select(first, stop)
            tail = head.branch()
            with picking(self._chunks, self._empty):
                batch = tail.real(tail.forward(route.tail, prepared))
            due = {domain: each for domain, each in self._chunks.items() if first < each.count}
            block = Block(batch, stop - first, due, self._fixed_rows(batch))
            self._keep(tail.backward(calls.outputs_of(block, self._room)), due)
        return head.backward(self._results)

    def _room(self, key: str) -> Tensor:
        field = self._route.outputs[key]
        chunks = self._chunks[field.domain or ""]
        if key not in self._results:
            self._results[key] = torch.empty(chunks.rows, field.width, dtype=torch.float32)
        return chunks.space(self._results[key])

    def _keep(self, values: Mapping[str, Tensor], due: Mapping[str, Chunks]) -> None:
        total = sum(each.rows for each in self._chunks.values())
        share = sum(each.distinct for each in due.values()) / total if total else 1
        for key, value in values.items():
            if (domain := self._route.outputs[key].domain) is None:
                self._results[key] = self._results.get(key, 0) + share * value
            else:
                due[domain].put(value, self._results[key])

    def _rows_of(self, domain: str) -> int:
        return shared_rows(self._sample, [f"{domain}_position"])

    def _chunks_of(self, points: PointSet, size: int) -> Chunks:
        config, rows = self._route.config, self._rows_of(points.domain)
        if not rows:
            raise CheckError(f"The domain {quoted(points.domain)} has no rows to predict.")
        size, least = min(size, rows), 0
        if points.prefix == "surface" and config.num_supernodes != "all":
            least = config.num_supernodes
        for fixed in self._route.fixed:
            if fixed.domain != points.domain or fixed.count == "all" or rows % size:
                continue
            # Some chunk must differ in size from the anchors, or values at those would pass for its own.
            if size == (min(fixed.count, rows) if config.when_short == "all" else fixed.count):
                size, least = (size - 1, 0) if size > 1 else (1, 2)
        return Chunks(points, rows, size, least)

    def _fixed_rows(self, batch: AnyRecord) -> dict[str, tuple[str, int]]:
        return {
            each.domain: (each.role, positions.shape[-2])
            for each in self._route.fixed
            if isinstance(positions := batch.get(each.position_key), Tensor) and positions.ndim > 1
        }

    def _stand_ins(self, span: Span) -> dict[str, Tensor]:
        device = next((each.device for each in self._sample.values() if isinstance(each, Tensor)), None)
        made = {}
        for seed, key in enumerate(self._absent, 2):
            field = self._route.fields[key]
            rows = () if field.domain is None else (0 if self._empty else self._rows_of(field.domain),)
            made[key] = stand_in((*rows, field.width), span, seed).to(device)
        return made

    def _blocks(self) -> Iterator[tuple[int, int]]:
        """Runs of chunks, in none of which a domain ends before the last chunk."""
        sets, length = self._chunks.values(), 1
        has_supernodes = self._route.config.num_supernodes and self._route.config.mode == "points"
        if (
            all(link.trusted for link in self._route.tail)
            and not has_supernodes
            and not any(each.least for each in sets)
        ):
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

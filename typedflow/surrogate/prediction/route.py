"""A case's way through a pipeline: once up to the draws, and from there for each block of rows."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from typedflow.core.collate import DefaultCollator
from typedflow.core.records import AnyRecord
from typedflow.core.runtime.call import Call, Node
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.lazy import edited, held, peek
from typedflow.core.stage import Stage
from typedflow.core.tape import NO_INVERSE, TapeEntry, entry_for
from typedflow.schema.contracts import Gathers
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import listed
from typedflow.stages.rows import Rows, gather, shared_rows
from typedflow.surrogate.draws import Picked, PickRows, ReadRows
from typedflow.surrogate.guard import comes_back, made_up_values
from typedflow.surrogate.missing import Missing, noting_looks
from typedflow.surrogate.pipeline import PlannedPipeline
from typedflow.surrogate.prediction.future import made_up_windows, require_wrapper_ignores_future
from typedflow.surrogate.prediction.recording import Recording
from typedflow.surrogate.prediction.stage_call import cannot_pass, made_of_missing


class _AtTheDraws(Exception):
    """Ends the run that prepares a case."""


class _PickedOnce(Picked):
    """The rows of a set that stays the same for all chunks, and so is read for the first only."""

    _values: dict[str, Tensor] | None = None

    def read(self, sample: AnyRecord, keys: Iterable[str]) -> dict[str, Tensor]:
        self._values = self._values or super().read(sample, keys)
        return self._values


class Route:
    """One case in `predict`. It watches the pipeline's own calls, so stages draw and fail as in training."""

    def __init__(self, pipeline: PlannedPipeline[Any, Any], sample: AnyRecord) -> None:
        self._pipeline, self.plan = pipeline, pipeline._plan
        # Code of a subclass around the stages may do anything to the samples and the batch.
        self._is_wrapped = bool(pipeline._overridden_methods())
        self._start(self._with_stand_ins(sample))

    def _start(self, sample: AnyRecord) -> None:
        self._sample = sample
        self._entries: dict[str, TapeEntry] = {}
        self._drawn: dict[str, Picked] = {}
        self._recording = self._head = Recording(self.plan, self._pipeline._made[0], not self._is_wrapped)
        self._rows: Mapping[str, Rows | slice] | None = None
        self._in_stage = self._skips = False
        try:
            self._run()
        except _AtTheDraws as reached:
            self.prepared: AnyRecord = reached.args[0]
        else:
            raise ConfigError(
                f"predict puts its chunks in place of the draws, but {self._pipeline.name} does not keep the "
                "sample processors that super() gives."
            )

    def batch_at(self, rows: Mapping[str, Rows | slice]) -> AnyRecord:
        """The batch for some rows of each chunked set, by its prefix. What the case lacks is `Missing`."""
        self._batch = self._unguarded_batch(rows)
        if self._is_wrapped:
            self._guard_wrapper(rows)
        if self._is_wrapped and self.plan.time:
            require_wrapper_ignores_future(
                self._pipeline.name, self._sample, self.plan, partial(self._twin_batch, rows)
            )
        return self._batch

    @property
    def names(self) -> Mapping[str, str]:
        """The key of each output in the latest batch."""
        return self._recording.names

    @contextmanager
    def explaining_gaps(self) -> Iterator[None]:
        """Turn a model's `KeyError` into an explanation, if that key was made of what the case lacks."""
        try:
            yield
        except KeyError as error:
            key = next(iter(error.args), None)
            makers = [each for each in self._entries.values() if key in each.use.adds]
            if not makers or not isinstance(value := self._batch.get(str(key)), Missing):
                raise
            raise made_of_missing(makers[-1], str(key), value) from error

    def undo_block(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """A model's outputs for the latest batch, as values at its rows of the prepared case."""
        if not self._is_wrapped:
            return self._recording.undo(outputs)
        batch = self._batch
        given = {
            name: outputs[key].reshape(batch[name].shape)
            for key, name in self.names.items()
            if key in outputs
        }
        hidden = {name: Missing.blank(batch[name].shape, key) for key, name in self.names.items()}
        undone = self._inverse({**batch, **hidden, **given})
        return {
            key: undone[key].to("cpu", torch.float32).reshape(each.shape) for key, each in outputs.items()
        }

    def undo_case(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The outputs of the whole prepared case, taken back through the stages before the draws."""
        return self._head.put_back(outputs) if self._is_wrapped else self._head.undo(outputs)

    def left_out(self) -> dict[str, Tensor]:
        """For the sample's outputs on domains, which rows no stage before the draws has kept."""
        given = {
            key: self._sample[key]
            for key, each in self.plan.outputs.items()
            if each.domain and key in self._sample
        }
        marks = {key: torch.zeros(len(each), *[1] * (each.ndim - 1)) for key, each in given.items()}
        return {key: each.isnan() for key, each in self._head.put_back(self._head.select(marks)).items()}

    def _with_stand_ins(self, sample: AnyRecord) -> AnyRecord:
        """The sample with `Missing` for the targets that it lacks, and with a made-up future in time."""
        plan, absent = self.plan, {}
        like = next(
            (each for each in held(sample).values() if isinstance(each, Tensor) and each.is_floating_point()),
            None,
        )
        for seed, key in enumerate(plan.steps.given):
            field = plan.fields[key]
            is_dispensable = (field.is_target or field.role == "auxiliary") and key not in plan.inputs
            positions = [] if field.domain is None else [f"{field.domain}_position"]
            if is_dispensable and key not in sample and all(each in sample for each in positions):
                shape = (*(shared_rows(sample, [each]) for each in positions), field.width)
                blank = Missing.blank(shape, key, like=like).to(getattr(torch, field.dtype))
                absent[key] = (
                    Missing.of(made_up_values(shape, True, seed).to(blank), key)
                    if self._is_wrapped
                    else blank
                )
        # Only the guard of a subclass's own code needs a future that differs from the present.
        windows = made_up_windows(sample, plan, offset=float(self._is_wrapped))
        return edited(
            sample, {**absent, **windows}, [key for key in plan.steps.keys.made if key in plan.fields]
        )

    def _unguarded_batch(self, rows: Mapping[str, Rows | slice]) -> AnyRecord:
        self._rows, self._skips = rows, True
        self._recording = Recording(self.plan, self._pipeline._made[0], not self._is_wrapped, self._head)
        return self._run()

    def _run(self) -> AnyRecord:
        pipeline = self._pipeline
        batch: AnyRecord = run_item(
            pipeline, [self._sample], position=0, seed=pipeline.seed or 0, watcher=self._watch
        )[0]
        return batch

    def _watch(self, call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        stage: Any = node.stage
        if self._in_stage or stage is self._pipeline:
            return run()
        if isinstance(stage, PickRows):
            if self._rows is None:
                raise _AtTheDraws(item)
            self._skips, rows = False, self._rows.get(stage.draw.prefix)
            if rows is not None:
                shared_rows(item, stage.items)
            elif stage.key not in self._drawn:
                self._drawn[stage.key] = _PickedOnce(run()[stage.key].rows)
            return edited(item, {stage.key: self._drawn[stage.key] if rows is None else Picked(rows)})
        if self._skips:
            return [self.prepared] if node.fans_out else self.prepared
        if type(stage) is DefaultCollator:
            return _stacked_in_place(stage, node, item[0])
        # A composite's stages are watched one by one. The other two kinds change no output's values.
        if stage._contract.composite or isinstance(stage._contract, Gathers) or isinstance(stage, ReadRows):
            return run()
        self._in_stage = True
        try:
            return self._recorded(call, node, item, run)
        finally:
            self._in_stage = False

    def _recorded(self, call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        collates = isinstance(item, list)
        came = item[0] if collates else item
        if (path := call.path()) not in self._entries:
            self._entries[path] = entry_for(cast("Stage[Any, Any]", node.stage), call.edge(), came)
        entry = self._entries[path]

        def run_on(record: AnyRecord) -> AnyRecord:
            result = run() if record is came else node.run([record] if collates else record)
            results: list[AnyRecord] = result if node.fans_out else [result]
            if len(results) != 1 or not isinstance(results[0], Mapping):
                raise cannot_pass(entry, "it must make one record of one record.")
            return results[0]

        left = self._recording.through(entry, run_on, came, collates)
        return [left] if node.fans_out else left

    def _twin_batch(self, rows: Mapping[str, Rows | slice], sample: AnyRecord) -> AnyRecord:
        """The batch of another sample, made on a copy so that the latest batch's tape stays as it is."""
        twin = copy.copy(self)
        twin._start(sample)
        return twin._unguarded_batch(rows)

    def _inverse(self, batch: AnyRecord) -> AnyRecord:
        with noting_looks():
            undone = self._pipeline.inverse(batch)
        if shaping := self.plan.shaping:
            return shaping.as_rows(undone, self.plan.on_grid)
        return undone

    def _guard_wrapper(self, rows: Mapping[str, Rows | slice]) -> None:
        """The batch's targets must come back, through the subclass's `inverse`, as the case has them."""
        wanted = self._head.select(
            {key: self._sample[key] for key in self.plan.outputs if key in self._sample}
        )
        for each in self.plan.chunked or ():
            wanted |= gather(wanted, [key for key in each.outputs if key in wanted], rows[each.prefix])
        if time := self.plan.time:
            wanted = {key: each[..., time.history :, :] for key, each in wanted.items()}
        batch = self._batch
        restored = self._inverse(batch) if all(name in batch for name in self.names.values()) else {}
        if wrong := [
            key
            for key in wanted
            if key not in restored or not comes_back(restored[key], wanted[key], batch[self.names[key]])
        ]:
            raise CheckError(
                f"predict cannot go through {self._pipeline.name}: it changes the values, the order or "
                f"the keys of {listed(wrong)} around its stages, {NO_INVERSE}"
            )


def _stacked_in_place(collator: DefaultCollator, node: Node, sample: AnyRecord) -> AnyRecord:
    """A batch of one sample, which has views where stacking would copy."""
    tensors = {key: sample[key] for key in collator.items or () if isinstance(peek(sample, key), Tensor)}
    batch = node.run([edited(sample, dict.fromkeys(tensors, 0))])
    return {**batch, **{key: value[None] for key, value in tensors.items()}}

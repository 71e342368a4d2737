"""Undoing the aero pipeline. A config's steps know single cases, so a batch is taken apart for them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from typedflow.aero.recipe import Recipe
from typedflow.aero.steps.transforming import ConfigStep
from typedflow.core.records import AnyRecord
from typedflow.core.stage import Stage, trace_of
from typedflow.schema.contracts import Edits, Patches
from typedflow.schema.edges import Edge
from typedflow.schema.effects.base import key_tuple
from typedflow.schema.effects.values import Changes, Normalizes, Scales, SetsUnit
from typedflow.schema.errors import CheckError
from typedflow.schema.nodes import Array, Record
from typedflow.schema.wording import listed, quoted

Placed: TypeAlias = tuple[Stage[Any, Any], Edge]


def undone(recipe: Recipe, stages: Sequence[Placed], record: AnyRecord) -> AnyRecord:
    """`record` as it was before a pipeline's stages."""
    steps = {id(step.stage): step for step in recipe.placed_steps[0]}
    placed = [(steps[id(stage)], edge) for stage, edge in stages if id(stage) in steps]
    targets = recipe.target_keys()
    for stage, edge in reversed(stages):
        if placed and stage is placed[-1][0].stage:
            record = _Cases(recipe, placed).undone(record)
        elif stage.name == "RenameKeys_targets":
            record, targets = stage._undo(record, edge), {}
        elif id(stage) not in steps:
            record = _under_either_name(stage, edge, record, targets)
    return record


def _under_either_name(
    stage: Stage[Any, Any], edge: Edge, record: AnyRecord, targets: Mapping[str, str]
) -> AnyRecord:
    """A subclass's stage knows an output as `<output>_target`, while a model's is `<output>`."""
    result = stage._undo(record, edge)
    if result is record:
        return result
    missed = {
        key: target
        for key, target in targets.items()
        if target not in record and isinstance(value := record.get(key), Tensor) and key in result
        if result[key] is value or torch.equal(result[key], value)
    }
    if not missed:
        return result
    own_keys = {target: key for key, target in missed.items()}
    result = stage._undo({missed.get(key, key): value for key, value in record.items()}, edge)
    return {own_keys.get(key, key): value for key, value in result.items()}


class _Cases:
    """Undoes the config's steps for each case, and each group of point sets, under the sample's own keys."""

    def __init__(self, recipe: Recipe, steps: Sequence[tuple[ConfigStep, Edge]]) -> None:
        self._recipe, self._steps = recipe, steps
        keys = recipe.step_keys
        self._domains = keys.domains
        # The shape of one row, or of a case's one value.
        self._shapes = {
            key: tuple(axis.size or 0 for axis in (each.shape or ())[keys.domains[key] is not None :])
            for key, each in keys.schemas.items()
            if isinstance(each, Array)
        }

    def undone(self, record: AnyRecord) -> AnyRecord:
        result = dict(record)
        once = {key: key for key in self._shapes if self._domains[key] is None}
        for number, view in enumerate(self._recipe.views()):
            wanted = {
                own: key for own, key in (view if number else {**view, **once}).items() if key in record
            }
            changed = [own for own in wanted if any(step.use.may_write([own]) for step, _ in self._steps)]
            if changed:
                given = {own: key for own, key in {**view, **once}.items() if key in record}
                cases = [self._case_undone(case, changed) for case in self._split(record, given)]
                for own in changed:
                    values = torch.cat([case[own].reshape(-1) for case in cases])
                    result[wanted[own]] = values.reshape(record[wanted[own]].shape)
        return result

    def _split(self, record: AnyRecord, keys: Mapping[str, str]) -> list[dict[str, Tensor]]:
        parts = {own: self._parts(record, own, key) for own, key in keys.items()}
        counts = {keys[own]: len(each) for own, each in parts.items()}
        if len(set(counts.values())) > 1:
            found = ", ".join(f"{count} in {quoted(key)}" for key, count in counts.items())
            raise CheckError(
                f"The steps are undone case by case, but the keys differ in their cases: {found}. "
                "Give each a batch axis, and joined positions their batch index."
            )
        # Outputs may be on a GPU while the batch is not.
        device = next((each[0].device for each in parts.values() if not each[0].is_cpu), None)
        return [
            {own: part.to(device) for own, part in zip(parts, case, strict=True)}
            for case in zip(*parts.values(), strict=True)
        ]

    def _parts(self, record: AnyRecord, own: str, key: str) -> Sequence[Tensor]:
        value, shape = record[key], self._shapes[own]
        if not isinstance(value, Tensor):
            raise CheckError(f"{quoted(key)} is of class {type(value).__name__}, but must be a tensor.")
        if shape == (1,) and value.shape[-1:] != shape:
            value = value.unsqueeze(-1)
        batch_axes = value.ndim - len(shape) - (self._domains[own] is not None)
        if batch_axes not in (0, 1) or value.shape[value.ndim - len(shape) :] != shape:
            raise CheckError(
                f"{quoted(key)} has the shape {list(value.shape)}, which is no case and no batch."
            )
        if batch_axes:
            return value.unbind()
        for cloud in self._recipe.clouds():
            if cloud.position_key == key and cloud.batch_idx_key in record:
                return value.split_with_sizes(record[cloud.batch_idx_key].bincount().tolist())
        return [value]

    def _case_undone(self, case: dict[str, Tensor], wanted: Sequence[str]) -> AnyRecord:
        # With NaN for each key that is not given, an inverse need not ask, and shows if it needed one.
        like = case[wanted[0]]
        rows = {self._domains[key]: len(value) for key, value in case.items() if self._domains[key]}
        absent = {
            key: like.new_full(shape, torch.nan)
            if (domain := self._domains[key]) is None
            else like.new_full((), torch.nan).expand(rows.get(domain, 0), *shape)
            for key, shape in self._shapes.items()
            if key not in case
        }
        record: AnyRecord = {**absent, **case}
        for step, edge in reversed(self._steps):
            if touched := [key for key in wanted if step.use.may_write([key]) and key not in step.use.adds]:
                self._require_inverse(step, touched)
            elif not step.use.may_write(case):
                continue
            before = {**record, **self._step_undone(step, edge, record)}
            for key in touched:
                if before[key] is not record[key] and before[key].isnan().sum() > record[key].isnan().sum():
                    raise self._lacking(step, edge, key, absent)
            record = before
        return record

    def _lacking(self, step: ConfigStep, edge: Edge, key: str, absent: Collection[str]) -> CheckError:
        declared = [each for each in (*step.use.reads, *step.use.adds) if each in absent]
        needed = [each for each in declared if self._domains[each] is None] or declared or [*absent]
        keys = self._recipe.step_keys
        fix = "Give those keys beside the outputs, as the batch has them."
        if any(each in keys.made and each not in keys.lasting for each in needed):
            fix = "A later step does not pass that on to the batch. Write that step as a Patch."
        return CheckError(
            f"To undo {edge.path} on {quoted(key)}, `inverse` needs the case's {listed(needed)}. {fix}"
        )

    def _step_undone(self, step: ConfigStep, edge: Edge, record: AnyRecord) -> AnyRecord:
        try:
            return step.stage._undo(record, edge)
        except KeyError as error:
            raise CheckError(
                f"The inverse of {edge.path} needs {quoted(error.args[0])}, which no batch has. "
                'Let the step add it with a fixed shape, or name it under "auxiliary_dims".'
            ) from error

    def _require_inverse(self, step: ConfigStep, keys: Sequence[str]) -> None:
        for stage in () if step.augments else _leaves(step.stage):
            outputs = [key for key in _rewritten(stage) if key in keys and key in self._recipe.target_keys()]
            if outputs and stage._own_inverse() is None:
                raise CheckError(
                    f"{stage.name} changes {listed(outputs)}, but has no method `inverse(record)` that would "
                    "give physical units again. Add one."
                )


def _leaves(stage: Stage[Any, Any]) -> list[Stage[Any, Any]]:
    return [leaf for child in stage._children() for leaf in _leaves(child)] or [stage]


def _rewritten(stage: Stage[Any, Any]) -> list[str]:
    """The keys to which a stage declares that it gives new values, on the same rows."""
    match trace_of(stage).contract:
        case Patches(adds=Record() as adds, resamples=resampled) if not resampled:
            return [*adds.fields]
        case Edits(effects=effects):
            changing = [
                each for each in effects if isinstance(each, Changes | Normalizes | Scales | SetsUnit)
            ]
            return [key for each in changing for key in key_tuple(each.items)]
    return []

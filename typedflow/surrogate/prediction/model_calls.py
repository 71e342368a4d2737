"""Calling a model on chunks, under its own names, and reading what it returns."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from typedflow.core.adapters import model_caller
from typedflow.core.devices import to_device
from typedflow.core.records import AnyRecord
from typedflow.core.translate.declarations import forward_contract
from typedflow.core.translate.values import check_value
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.messages import Mismatch
from typedflow.schema.models import Forward, query_first, takes_dict
from typedflow.schema.nodes import BOOKKEEPING, Record, Schema
from typedflow.schema.shapes import Match
from typedflow.schema.wording import did_you_mean, listed, nearest_or_choices, quoted
from typedflow.specs.fields import SampleField
from typedflow.surrogate.point_sets import target_key
from typedflow.surrogate.prediction.chunks import Chunks
from typedflow.surrogate.prediction.model_annotations import require_as_annotated

# In `names`, it keeps a key from the model.
_LEFT_OUT = ""


class Block(NamedTuple):
    """One batch that holds several chunks, one after the other."""

    batch: AnyRecord
    chunks: int
    # The domains whose rows are still to be predicted.
    due: Mapping[str, Chunks]
    # The rows that each of their chunks has in the batch.
    sizes: Mapping[str, list[int]]
    # The role and the rows of each domain's set that stays the same for all chunks.
    fixed_rows: Mapping[str, tuple[str, int]]
    # Where the tensors of the case lie, of which the batch may have views.
    case_memory: Collection[int]
    # The shapes that a grid's outputs have in the batch.
    on_grid: Mapping[str, Sequence[int]]

    def mean(self, values: Tensor) -> Tensor:
        """Of one row of values for each chunk, which counts by its new rows."""
        rows = values.new_tensor([each.fresh for each in self.due.values()] or [[1]]).sum(0)
        return (rows / rows.sum() @ values.flatten(1)).reshape(values.shape[1:])


class ModelCalls:
    """The calls of one prediction. `names` leads from batch keys and outputs to the model's names.

    A name such as "queries.surface" is an entry of a parameter that takes a dict.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        names: Mapping[str, str],
        outputs: Mapping[str, SampleField],
        device: torch.device | str | None,
        batch: Schema,
    ) -> None:
        self._batch = batch
        self._model, self._names, self._outputs, self._device = model, names, outputs, device
        forward = forward_contract(model)
        taken = {each.name for each in forward.parameters}
        places = {name: name.partition(".") for key, name in names.items() if key not in outputs}
        # The parameter and the entry that each such name stands for.
        self._entries = {
            name: (parameter, entry)
            for name, (parameter, _, entry) in places.items()
            if entry and (parameter in taken or forward.takes_any_keyword)
        }
        self._forward = _on_keywords(forward) if self._entries else forward
        # For a batch's keys, the model's names and how it is called.
        self._ways: dict[tuple[str, ...], tuple[dict[str, str], Callable[..., Any]]] = {}
        # The model's name for each output that it returns, as its first answer shows.
        self._returned: dict[str, str] = {}
        self._keys_returned: set[str] | None = None

    def outputs_of(self, block: Block, room: Callable[[str, int], Tensor]) -> dict[str, Tensor]:
        """The outputs for a block. `room` gives the tensor that a domain's output is written to."""
        whole = block.batch if self._device is None else to_device(block.batch, self._device)
        names, call = self._calling(whole, block)
        sizes = {
            key: each.sizes
            for each in block.due.values()
            if block.chunks > 1
            for key in each.points.batch_keys
        }
        pieces = {name: whole[key].split(sizes[key], 1) for key, name in names.items() if key in sizes}
        views = {
            name for key, name in names.items() if key in sizes and memory_of(whole[key]) in block.case_memory
        }
        shared = _SharedInputs({name: whole[key] for key, name in names.items() if key not in sizes})
        outputs: dict[str, Tensor] = {}
        parts: dict[str, tuple[Tensor, ...]] = {}
        for number in range(block.chunks):
            # The keys keep the batch's order, as a model may join the values.
            batch = dict.fromkeys(names.values()) | shared.fresh()
            for name, each in pieces.items():
                # A model may write to its batch.
                batch[name] = each[number].clone() if name in views else each[number]
            returned = self._outputs_in(call(batch))
            for key, name in self._output_names(returned).items():
                field = self._outputs[key]
                if field.domain is not None and field.domain not in block.due:
                    continue
                if key not in outputs and field.domain is None:
                    outputs[key] = torch.empty(block.chunks, *field.row_shape, dtype=torch.float32)
                    parts[key] = outputs[key].split_with_sizes([1] * block.chunks)
                elif key not in outputs:
                    outputs[key] = room(key, sum(rows := block.sizes[field.domain or ""]))
                    parts[key] = outputs[key].split_with_sizes(rows)
                part = parts[key][number]
                if key in block.on_grid:
                    # The values keep the batch's order, until the tape makes rows of them.
                    part.copy_(_like_target(returned[name], name, block.on_grid[key]).reshape(part.shape))
                else:
                    part.copy_(_shaped(returned[name], name, part, field, block))
        return {key: each if self._outputs[key].domain else block.mean(each) for key, each in outputs.items()}

    def _calling(self, batch: AnyRecord, block: Block) -> tuple[dict[str, str], Callable[..., Any]]:
        """The model's name for each key of a batch, and the function that calls it with those."""
        if (keys := tuple(batch)) not in self._ways:
            names = self._argument_names(batch)
            if self._forward.by_keyword([*map(self._parameter_of, names.values())]):
                names = self._taken(names, block)
                self._ways[keys] = names, self._keyword_caller(names, batch, block)
            else:
                self._ways[keys] = names, model_caller(self._model, self._forward, [*names.values()])
            require_as_annotated(self._batch, self._forward.given([*names.values()]).takes, names, "takes")
        return self._ways[keys]

    def _argument_names(self, batch: AnyRecord) -> dict[str, str]:
        """The model's name for each key that is not left out."""
        known = [*batch, *self._outputs, *map(target_key, self._outputs)]
        for key in self._names:
            if key not in known:
                fix = nearest_or_choices(key, known)
                raise ConfigError(f"names: {quoted(key)} is neither a key of the batch nor an output.{fix}")
        return {key: name for key in batch if (name := self._names.get(key, key)) != _LEFT_OUT}

    def _parameter_of(self, name: str) -> str:
        return self._entries[name][0] if name in self._entries else name

    def _taken(self, names: dict[str, str], block: Block) -> dict[str, str]:
        """The `names` that the model takes by keyword. It refuses a model whose inputs would go unfilled."""
        forward, given = self._forward, [*dict.fromkeys(map(self._parameter_of, names.values()))]
        sources = forward.sources(given)
        unfed = [each for each in forward.parameters if sources[each.name] not in given]
        taken = {
            key: name
            for key, name in names.items()
            if forward.takes_any_keyword or self._parameter_of(name) in sources.values()
        }
        dicts = [each.name for each in unfed if each.schema and takes_dict(each.schema)]
        no_inputs = {
            *BOOKKEEPING,
            *map(target_key, self._outputs),
            *(key for each in block.due.values() for key in each.points.auxiliary),
        }
        if dicts and (unused := [key for key in names if key not in taken and key not in no_inputs]):
            raise CheckError(
                f"The model takes a dict as {listed(dicts)}, which nothing fills, while {listed(unused)} "
                f'would not reach it. Give each a place, as in names={{{quoted(unused[0])}: "{dicts[0]}.'
                f'<entry>"}}, or leave it out, as in names={{{quoted(unused[0])}: "{_LEFT_OUT}"}}.'
            )
        if missing := [each.name for each in unfed if each.required or not taken]:
            raise CheckError(
                f"The model takes {listed(missing)}, but the batch has {listed(given)}."
                f"{did_you_mean(missing[0], given)} Give `names=`, from the batch's keys to the model's."
            )
        return taken

    def _keyword_caller(self, names: dict[str, str], batch: AnyRecord, block: Block) -> Callable[..., Any]:
        twins = self._query_twins(names, block)

        def arguments(named: AnyRecord) -> dict[str, Any]:
            given: dict[str, Any] = {twin: named[name] for twin, name in twins.items()}
            for name, value in named.items():
                if name in self._entries:
                    parameter, entry = self._entries[name]
                    given.setdefault(parameter, {})[entry] = value
                else:
                    given[name] = value
            return given

        if len(set(names.values())) < len(names) or any(
            parameter in names.values() for parameter, _ in self._entries.values()
        ):
            raise ConfigError(f"names: two keys of the batch go to one place in {dict(self._names)}.")
        example = arguments({name: batch[key] for key, name in names.items()})
        self._require_dicts_fit(example)
        call = model_caller(self._model, self._forward, [*example])
        return (lambda named: call(arguments(named))) if twins or self._entries else call

    def _query_twins(self, names: dict[str, str], block: Block) -> dict[str, str]:
        """AB-UPT's names for the queries beside anchors. `**kwargs` does not say which name it reads."""
        if self._forward.undeclared_rest is None:
            return {}
        beside_anchors = [
            key
            for domain, each in block.due.items()
            if block.fixed_rows.get(domain, ("", 0))[0] == "anchor"
            for key in each.points.input_keys
        ]
        declared = self._forward.sources([*names.values()]).values()
        return {
            query_first(key): key
            for key in beside_anchors
            if key in names and key not in self._names and key not in declared
        }

    def _require_dicts_fit(self, arguments: AnyRecord) -> None:
        """Dicts are made by `names`, so no check of the pipeline has seen them."""
        for each in self._forward.parameters:
            if each.name in arguments and each.schema and takes_dict(each.schema):
                try:
                    check_value(arguments, Record({each.name: each.schema}), Match(), deep=True)
                except Mismatch as mismatch:
                    mismatch.fix += f' In `names=`, "{each.name}.<entry>" is an entry of that dict.'
                    mismatch.fix = mismatch.fix.lstrip()
                    raise CheckError(mismatch.describe("predict", "The model needs")) from None

    def _outputs_in(self, returned: object) -> Mapping[str, Any]:
        """The dict of outputs in a model's result: the result, its named fields, or one of its members."""
        if isinstance(returned, Mapping):
            return returned
        members = [*returned] if isinstance(returned, tuple | list) else []
        members += [returned._asdict()] if hasattr(returned, "_asdict") else []
        holders = [each for each in members if isinstance(each, Mapping) and self._found_in(each)]
        if len(holders) != 1:
            count = f", which holds {len(holders)} such dicts" if members else ""
            raise CheckError(
                f"The model must return a dict with {listed(self._outputs)}, not {type(returned).__name__}"
                f"{count}. A tuple or a list may hold one such dict, and a named tuple may have such fields."
            )
        return holders[0]

    def _found_in(self, returned: Mapping[str, Any]) -> dict[str, str]:
        """The model's name for each output that is there."""
        # AB-UPT returns `<output>` at its anchors, beside `query_<output>`.
        return {
            key: name
            for key in self._outputs
            for name in (
                (self._names[key],) if key in self._names else (target_key(key), key, f"query_{key}")
            )
            if name in returned
        }

    def _output_names(self, returned: Mapping[str, Any]) -> dict[str, str]:
        if type(returned) is dict and returned.keys() == self._keys_returned:
            return self._returned
        found = self._found_in(returned)
        named = [self._names[key] for key in self._outputs if key in self._names and key not in found]
        if named or not found or found != (self._returned or found):
            needed = named or self._returned.values() or self._outputs
            hint = did_you_mean(next(iter(returned), ""), needed)
            raise CheckError(
                f"The model returned {listed(returned)}, but its outputs are {listed(needed)}.{hint}"
            )
        targets = {target_key(key): name for key, name in found.items()}
        require_as_annotated(self._batch, self._forward.gives, targets, "predicts that as")
        self._returned, self._keys_returned = found, set(returned)
        return found


class _SharedInputs:
    """The values that every chunk of a block gets. Each is copied anew once a model has written to it."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._copies = dict(values)
        self._versions = {name: -1 for name, value in values.items() if isinstance(value, Tensor)}

    def fresh(self) -> dict[str, Any]:
        for name, version in self._versions.items():
            copy = self._copies[name]
            if copy.is_inference() or copy._version != version:
                self._copies[name] = copy = self._values[name].clone()
                self._versions[name] = 0 if copy.is_inference() else copy._version
        return dict(self._copies)


def _on_keywords(forward: Forward) -> Forward:
    """The same model, whose first parameter is not given the whole batch."""
    return replace(forward, parameters=tuple(replace(each, positional=False) for each in forward.parameters))


def memory_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _like_target(value: object, name: str, shape: Sequence[int]) -> Tensor:
    """A model's output on a grid. It may leave out axes of size 1, but not move them."""
    if isinstance(value, Tensor):
        wanted = iter(shape)
        if value.numel() == math.prod(shape) and all(size in wanted for size in value.shape):
            return value
    came = f"the shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
    raise CheckError(
        f"The model returned {came} for {quoted(name)}, but the grid needs {list(shape)}, as its target has "
        'in a batch. The order of the axes follows "layout" under "grid".'
    )


def _shaped(value: object, name: str, part: Tensor, field: SampleField, block: Block) -> Tensor:
    """A model's output in the shape of `part`. It may lack the batch axis, and a width or horizon of 1."""
    if isinstance(value, Tensor) and value.shape == (1, *part.shape):
        return value[0]
    starts = [(1,), (), (1, 1)] if field.domain is None else [(1, len(part)), (len(part),)]
    ends = [[(size,), *[()] * (size == 1)] for size in field.row_shape]
    allowed = [sum(axes, ()) for axes in product(starts, *ends)]
    if isinstance(value, Tensor) and value.shape in allowed:
        return value.reshape(part.shape)
    came = f"the shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
    role, count = block.fixed_rows.get(field.domain or "", ("", -1))
    cause = ""
    if isinstance(value, Tensor) and value.numel() == count * part[0].numel():
        cause = (
            f' Those are its values at the {count} {role} points, not at "{field.domain}_query_position". '
            "If the model has other names for the queries or for its outputs at them, give `names=`."
        )
    is_graph = field.domain is not None and block.due[field.domain].points.edges
    needs = f"graph needs {list(part.shape)}" if is_graph else f"chunk needs {list(allowed[0])}"
    raise CheckError(f"The model returned {came} for {quoted(name)}, but the {needs}.{cause}")

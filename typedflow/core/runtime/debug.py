"""Debug mode: one call of a stage, with its input and its outputs checked in full."""

import itertools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from typedflow.core.runtime.call import Call, Node, check_streams, failure, invalid_output, per_thread
from typedflow.core.runtime.copies import private_copy
from typedflow.core.runtime.meanings import check_meanings, remember_meanings
from typedflow.core.runtime.snapshots import Snapshot
from typedflow.core.translate.to_schema import fields_of
from typedflow.core.translate.values import (
    REMEMBERED_LAYOUTS,
    check_index_range,
    check_value,
    layout_decides,
    layout_of,
    observe,
)
from typedflow.schema.composites import Batching, Sequential
from typedflow.schema.contracts import Edits, Gathers, Maps, Patches, samples_of
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Offsets
from typedflow.schema.effects.frames import marked_kinds
from typedflow.schema.errors import CheckError, InvalidTransformOutputException
from typedflow.schema.marks import Kind
from typedflow.schema.messages import Mismatch, Path, Side
from typedflow.schema.models import Forward
from typedflow.schema.nodes import ANYTHING, ARRAYS, Array, Instance, Record, Schema, map_children, marked
from typedflow.schema.shapes import Match
from typedflow.schema.wording import listed

_INPUT = Side("input")
_NONFINITE = "typedflow-nonfinite"


class Promise(NamedTuple):
    output: Schema
    # The keys that are to keep the type that they came with.
    unchanged: frozenset[str] = frozenset()

    def left_to_check(self, item: Any, result: object) -> Schema:
        """The output without those unchanged keys that hold the very value that came in."""
        if not (self.unchanged and isinstance(self.output, Record) and isinstance(result, Mapping)):
            return self.output
        fields = dict(self.output.fields)
        for key in self.unchanged:
            if result.get(key, ...) is item.get(key):
                del fields[key]
        return Record(fields, self.output.optional)


class _Unchecked(NamedTuple):
    """What the check of an input or an output had to leave out."""

    annotations: list[str]
    # What no value could show, such as a mark. Debug mode lists it, and `verify` does not.
    marks: list[str]


class _Accepted(NamedTuple):
    """What the check of an input has found."""

    contract: Contract
    match: Match
    unchecked: _Unchecked
    promise: Promise
    # The effects whose indices must be in range, whatever the layout.
    offsets: list[Offsets[Any, Any, Any]]
    # What could not be checked in each layout of output that has passed. None if values decide too.
    outputs: dict[Hashable, _Unchecked] | None


def run_checked(call: Call, node: Node, item: Any) -> Any:
    # Within a composite the types of the edges answer for the marks. A user's own code lies between these.
    _, entered, _ = call.frames[0]
    if node.alias is None or item is entered:
        contract = node.stage._contract
        if isinstance(contract, Forward):
            contract = contract.given(item if isinstance(item, Mapping) else None)
        try:
            check_meanings(item, contract.takes)
        except Mismatch as mismatch:
            raise refusal(call, mismatch) from None
    result = _run_checked(call, node, item)
    if node.alias is None or len(call.frames) == 1:
        remember_meanings(result, node.stage._edge.output)
    return result


def _run_checked(call: Call, node: Node, item: Any) -> Any:
    stage = node.stage
    contract = stage._contract
    run, may_write = node.run, stage._may_write
    if isinstance(contract, Forward):
        if contract.is_typed:
            # Every model gets a copy here, but in training its writes would reach the batch.
            item, run, may_write = private_copy(item), node.body, False
        keys = item if isinstance(item, Mapping) else None
        _note(call, "input", _Unchecked([], contract.doubts(observe(item), keys, node.name)))
        contract = contract.given(keys)
    scratch = call.scratch
    before, scratch.latest = scratch.latest, None
    # A composite's own stages check the rest, and so get the blame. A chain's first stage checks its input.
    if contract.composite:
        if isinstance(contract, Batching):
            item = _checked_samples(call, node, item, contract)
        elif not isinstance(contract, Sequential):
            _accept(call, node, contract, contract.takes, item, None)
        return run(item)
    # A node without an alias is called by the user's code, which may have changed that result since.
    if before is None or before.value is not item or node.alias is None:
        before = Snapshot(item).scan(scratch.scanned)
    accepted = _accept(call, node, contract, contract.takes, item, before.layout)
    if accepted.offsets:
        _check_offsets(call, accepted.offsets, item)
    if fault := before.nonfinite:
        raise failure(f"in its input, {fault}. Mend the data, or drop those rows first.", _NONFINITE)
    # Only the class that makes the claim answers for it, and not a subclass.
    is_trusted = stage._passes_through or vars(type(stage)).get("writes_through_torch_only")
    if not (may_write or (is_trusted and before.counts_writes)):
        before.note_contents()
    try:
        result = run(item)
    finally:
        if changed := not may_write and before.first_change():
            scratch.wrote = call.frames[-1]
    if changed:
        fix = "A typed stage must leave its input as it is: return new records and new tensors."
        raise failure(f"it changed {changed} in place. {fix}", "typedflow-write")
    if (added := scratch.patched.pop(id(stage), None)) is not None and isinstance(contract, Patches):
        _check_added(call, contract.adds, added)
        _note_casts(call, item, added)
    after = scratch.latest = Snapshot(result).scan(scratch.scanned)
    passed = accepted.outputs if (layout := after.layout) and accepted.outputs is not None else {}
    if (unchecked := passed.get(layout)) is None:
        promised = accepted.promise.left_to_check(item, result)
        unchecked = passed[layout] = _check_result(call, node, result, promised, accepted.match)
        if isinstance(stage._contract, Forward) and (fields := _named_fields(promised)):
            # A model's named tuple is on the axes of its input, as a plain one is.
            _check_result(call, node, result._asdict(), fields, accepted.match)
    if fault := after.nonfinite:
        raise failure(f"in its output, {fault}. Its input had none.", _NONFINITE)
    # What a key stage promises is worked out from the values, and is no annotation of the user's.
    if any(unchecked) and isinstance(contract, Maps | Patches):
        _note(call, "output", unchecked)
    return result


def _named_fields(schema: Schema) -> Record | None:
    cls = schema.cls.handle if isinstance(schema, Instance) else None
    return fields_of(cls) if cls and issubclass(cls, tuple) and hasattr(cls, "_asdict") else None


def _accept(
    call: Call, node: Node, contract: Contract, wanted: Schema, item: Any, layout: Hashable
) -> _Accepted:
    """Check an input. Where its layout decides, the node remembers the verdict."""
    accepted: _Accepted | None = node.verdicts.get(layout)
    if accepted is None or accepted.contract is not contract:
        try:
            check_value(item, wanted, match := Match(), deep=True, marks=(marks := list[str]()))
            promise = _promised(contract, node, item, match)
        except Mismatch as mismatch:
            for path, _ in mismatch.found if mismatch.code == "typedflow-dtype" else ():
                mismatch.fix = mismatch.fix or call.scratch.casts.get(path, "")
            raise refusal(call, mismatch) from None
        is_kept = layout is not None and layout_decides(wanted)
        keeps_outputs = is_kept and not node.fans_out and layout_decides(promise.output)
        effects = contract.effects if isinstance(contract, Gathers) else ()
        offsets = [each for each in effects if isinstance(each, Offsets)]
        unchecked = _Unchecked(match.unverified, marks)
        accepted = _Accepted(contract, match, unchecked, promise, offsets, {} if keeps_outputs else None)
        if is_kept:
            _remember(node, layout, accepted)
    if any(accepted.unchecked):
        _note(call, "input", accepted.unchecked)
    return accepted


def _remember(node: Node, layout: Hashable, verdict: object) -> None:
    if len(node.verdicts) >= REMEMBERED_LAYOUTS:
        node.verdicts.clear()
    node.verdicts[layout] = verdict


def _note(call: Call, side: Literal["input", "output"], unchecked: _Unchecked) -> None:
    place, scratch = f"{call.path()}, in its {side}: ", call.scratch
    for reason in unchecked.annotations:
        scratch.unverified[place + reason] = side
    for reason in unchecked.marks:
        scratch.marks[place + reason] = None


def _checked_samples(call: Call, node: Node, samples: Any, contract: Batching) -> Any:
    """Check the samples of a batch one by one, so that a message can name its sample."""
    if (wanted := contract.sample) is None or isinstance(samples, dict):
        return samples
    samples, batch = list(samples) if isinstance(samples, Iterator) else samples, call.arrival
    try:
        for position, sample in enumerate(samples):
            call.arrival = (sample, position, batch)
            _accept(call, node, contract, wanted, sample, Snapshot(sample).scan(call.scratch.scanned).layout)
    finally:
        call.arrival = batch
    return samples


def _check_offsets(call: Call, offsets: list[Offsets[Any, Any, Any]], samples: Any) -> None:
    try:
        for effect, sample in itertools.product(offsets, samples):
            check_index_range(sample[effect.item], len(sample[effect.rows_of]), (effect.item,))
    except Mismatch as mismatch:
        raise refusal(call, mismatch) from None


def _check_added(call: Call, adds: Schema, added: Mapping[str, object]) -> None:
    if isinstance(adds, Record) and (omitted := sorted(adds.fields.keys() - adds.optional - added.keys())):
        raise invalid_output(
            call, f"it promises {listed(omitted)}, but returned {listed(added)}", "typedflow-key"
        )


def _note_casts(call: Call, item: Mapping[str, object], added: Mapping[str, object]) -> None:
    """A patch from `Float` to `Float` is taken to keep the dtype, so a later refusal has to name it."""
    for key in item.keys() & added.keys():
        before, after = (getattr(record[key], "dtype", None) for record in (item, added))
        if before is not None and after is not None and str(before) != str(after):
            call.scratch.casts[key,] = f"{call.path()} changed it from {before} to {after}."


def refusal(call: Call, mismatch: Mismatch) -> CheckError:
    """The error for an input that the stage at work does not take."""
    return call.annotate(
        CheckError(mismatch.describe(call.where(), f"{call.node.name} needs")), mismatch.code
    )


def _promised(contract: Contract, node: Node, item: Any, match: Match) -> Promise:
    match contract:
        case Maps() | Patches():
            for name in contract.resamples:
                match.axes.pop(name, None)
            return Promise(contract.gives if isinstance(contract, Maps) else contract.adds)
        case Edits():
            return _promise_for(item, contract, node)
        case Gathers():
            # Samples may differ in rows, so only the keys and dtypes of the batch are certain.
            promises = [_promise_for(sample, contract, node) for sample in item]
            return promises[0] if promises else Promise(ANYTHING)
    return Promise(ANYTHING)


def _check_result(call: Call, node: Node, result: Any, promised: Schema, of_input: Match) -> _Unchecked:
    """Raise unless the result is what was promised, and give what could not be checked."""
    if node.fans_out:
        check_streams(call, node if node.alias else Node(node.stage, node.name), result)
    # A message may have to show an input beside the output under the same key.
    axes = {name: bound._replace(path=(_INPUT, *bound.path)) for name, bound in of_input.axes.items()}
    match, marks = Match(axes, dict(of_input.variables)), list[str]()
    try:
        for path, output, schema in _outputs(node, result, promised):
            check_value(output, schema, match.nested(), deep=True, path=path, marks=marks)
    except Mismatch as mismatch:
        if any(path and path[0] is _INPUT for path, _ in mismatch.found):
            mismatch.fix = "A stage that changes an axis gives it a new name, or declares it with Resamples."
        message = mismatch.describe(f"{call.where()}, in its output", f"{node.name} promises")
        raise call.annotate(InvalidTransformOutputException(message), mismatch.code) from None
    return _Unchecked(match.unverified, marks)


def _outputs(node: Node, result: Any, promised: Schema) -> Iterator[tuple[Path, object, Schema]]:
    if not node.fans_out:
        yield (), result, promised
    elif node.ports is None:
        yield from (((at,), output, promised) for at, output in enumerate(result))
    elif isinstance(promised, Record):
        for port, outputs in result.items():
            yield from (((port, at), output, promised.fields[port]) for at, output in enumerate(outputs))


def _promise_for(record: Mapping[str, object], contract: Edits | Gathers, node: Node) -> Promise:
    """The effects of a key stage, applied once to each layout of record that it meets."""
    nested = [observe(each) for each in record.values() if hasattr(each, "keys")]
    layout = (Promise, *record, *layout_of(record.values()), *nested)
    promise: Promise | None = node.verdicts.get(layout)
    if promise is None:
        _remember(node, layout, promise := _effect_on(record, contract, node.name))
    return promise


def _effect_on(record: Mapping[str, object], contract: Edits | Gathers, name: str) -> Promise:
    came = {key: observe(value) for key, value in record.items()}
    # Values carry no marks, and a stage that turns them goes by their kinds.
    kinds = marked_kinds(per_thread.call.edge().produced)
    came |= {key: marked(came[key], [Kind(kind)]) for key, kind in kinds.items() if key in came}
    gathers = isinstance(contract, Gathers)
    produced = samples_of(Record(came)) if gathers else Record(came)
    output = _checkable(contract.apply(produced, Edge("", name, name, produced)), gathers)
    fields = output.fields if isinstance(output, Record) and not gathers else {}
    return Promise(output, frozenset(key for key, each in fields.items() if came.get(key) == each))


def _checkable(schema: Schema, ragged: bool) -> Schema:
    if not isinstance(schema, Array):
        return map_children(schema, lambda child: _checkable(child, ragged))
    # An operation on a subclass, such as a Parameter, gives a plain tensor.
    cls = next((ARRAYS[name] for name in schema.cls.lineage if name in ARRAYS), schema.cls)
    if ragged or schema.shape is None:
        return Array(cls, schema.dtypes)
    # Two draws may share a name, and a check binds by name alone.
    shape = tuple(
        replace(axis, name=f"{axis.name}_{axis.serial}") if axis.name else axis for axis in schema.shape
    )
    return Array(cls, schema.dtypes, shape, schema.index)

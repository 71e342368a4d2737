"""Debug mode: one call of a stage, with its input and its outputs checked in full."""

from collections.abc import Iterator
from typing import Any

from typedflow.core.calls import Call
from typedflow.core.nodes import Node
from typedflow.core.outputs import fault_in_streams, invalid_output
from typedflow.core.promises import Promise
from typedflow.core.snapshots import Snapshot
from typedflow.core.values import check_value
from typedflow.schema.composites import Batches, Sequential
from typedflow.schema.contracts import Edits, Gathers, Maps, Patches
from typedflow.schema.errors import CheckError, InvalidTransformOutputException
from typedflow.schema.misfit import Misfit, Path
from typedflow.schema.nodes import ANYTHING, Record, Schema
from typedflow.schema.shapes import Match

_BUILT_IN = ("typedflow.stages.", "typedflow.core.stacking")


def run_checked(call: Call, node: Node, item: Any) -> Any:
    stage = node.stage
    contract = stage._contract
    match = Match()
    try:
        # These two hand their input on, item by item, to checks that can name the item.
        if not isinstance(contract, Sequential | Batches):
            check_value(item, contract.takes, match, deep=True)
        promised = _promised(node, item, match)
    except Misfit as misfit:
        raise refusal(call, misfit) from None
    # A composite's own stages check the rest, and so get the blame.
    if contract.composite:
        return node.run(item)
    before = Snapshot(item)
    if fault := before.first_nonfinite(call.scratch.finite):
        raise call.located(
            CheckError(f"{call.where()}: in its input, {fault}. Mend the data, or drop those rows first.")
        )
    # The built-in stages write through torch only, if at all, so their inputs need no checksums.
    contents = not type(stage).__module__.startswith(_BUILT_IN) and not stage._passes_through
    before.freeze(contents)
    result = node.run(item)
    if not stage._may_write and (changed := before.first_change(contents)):
        fix = "A typed stage must leave its input as it is: return new records and new tensors."
        raise call.located(CheckError(f"{call.where()}: it changed {changed} in place. {fix}"))
    _check_result(call, node, result, promised.left_to_check(item, result), match)
    return result


def refusal(call: Call, misfit: Misfit) -> CheckError:
    """The error for an input that the stage at work does not take."""
    return call.located(CheckError(misfit.describe(call.where(), f"{call.frames[-1][0].name} needs")))


def _promised(node: Node, item: Any, match: Match) -> Promise:
    contract = node.stage._contract
    match contract:
        case Maps() | Patches():
            for name in contract.resamples:
                match.axes.pop(name, None)
            return Promise(contract.gives if isinstance(contract, Maps) else contract.adds)
        case Edits():
            return node.stage._promises.of(contract, node.name, item)
        case Gathers():
            # Samples may differ in rows, so only the keys and dtypes of the batch are certain.
            promises = [node.stage._promises.of(contract, node.name, sample) for sample in item]
            return promises[0] if promises else Promise(ANYTHING)
    return Promise(ANYTHING)


def _check_result(call: Call, node: Node, result: Any, promised: Schema, match: Match) -> None:
    if node.fans_out and (
        fault := fault_in_streams(node if node.alias else Node(node.stage, node.name), result)
    ):
        raise invalid_output(call, fault)
    try:
        for path, output, schema in _outputs(node, result, promised):
            check_value(output, schema, match.nested(), deep=True, path=path)
    except Misfit as misfit:
        message = misfit.describe(f"{call.where()}, in its output", f"{node.name} promises")
        raise call.located(InvalidTransformOutputException(message)) from None
    if fault := Snapshot(result).first_nonfinite(call.scratch.finite):
        raise call.located(CheckError(f"{call.where()}: in its output, {fault}. Its input had none."))


def _outputs(node: Node, result: Any, promised: Schema) -> Iterator[tuple[Path, object, Schema]]:
    if not node.fans_out:
        yield (), result, promised
    elif node.ports is None:
        yield from (((at,), output, promised) for at, output in enumerate(result))
    elif isinstance(promised, Record):
        for port, outputs in result.items():
            yield from (((port, at), output, promised.fields[port]) for at, output in enumerate(outputs))

"""The checks of a stage's result that run in every mode: its form, its port names and its classes."""

from typing import Any

from typedflow.core.calls import Call
from typedflow.core.nodes import Node
from typedflow.schema.display import show
from typedflow.schema.errors import InvalidTransformOutputException
from typedflow.schema.nodes import Record, Schema
from typedflow.schema.wording import listed, quoted


def fault_in_streams(node: Node, result: Any) -> str | None:
    """What is wrong with the list, or the dict of lists, that a `transform` returned."""
    if node.ports is None:
        return _fault_in_list(result, node.classes, node, None)
    if not isinstance(result, dict):
        return f"it returned {_kind(result)}, not a dict of the outputs {listed(node.ports)}"
    if result.keys() != node.ports.keys():
        return f"it returned the outputs {listed(result)}, but declares {listed(node.ports)}"
    for port, classes in node.ports.items():
        if fault := _fault_in_list(result[port], classes, node, port):
            return fault
    return None


def _fault_in_list(items: object, classes: tuple[type, ...], node: Node, port: str | None) -> str | None:
    if not isinstance(items, list):
        return f"it returned {_kind(items)}{_under(port)}, not a list of outputs"
    for item in items:
        if not isinstance(item, classes):
            return fault_in_item(node, item, port)
    return None


def fault_in_item(node: Node, item: object, port: str | None = None) -> str:
    declared: Schema = node.stage._gives
    if port is not None and isinstance(declared, Record):
        declared = declared.fields[port]
    return f"it returned {_kind(item)}{_under(port)}, but declares {show(declared)}"


def invalid_output(call: Call, fault: str) -> InvalidTransformOutputException:
    return call.located(InvalidTransformOutputException(f"{call.where()}: {fault}."))


def _kind(value: object) -> str:
    return "None" if value is None else f"an object of class {type(value).__name__}"


def _under(port: str | None) -> str:
    return "" if port is None else f" under {quoted(port)}"

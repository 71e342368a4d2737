"""Contracts as text, so that they pass from module to module through mypy's cache."""

import enum
import json
import sys
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import lru_cache
from typing import Any

from typedflow.schema.edges import Step
from typedflow.schema.graph import Graph

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "list": list, "frozenset": frozenset}
_SCALARS = {str, int, bool, type(None)}
_PACKAGES = ("typedflow.schema.", "typedflow.mypy.")


def encode(value: object) -> str:
    return json.dumps(_plain(value, {}), separators=(",", ":"))


@lru_cache(maxsize=256)
def decode(text: str) -> Any:
    return _rebuilt(json.loads(text), [])


def _plain(value: object, steps: dict[Step, int]) -> object:
    """Everything but a scalar becomes a list that starts with its kind."""
    if type(value) in _SCALARS:
        return value
    match value:
        case enum.Enum():
            return ["member", _name_of(type(value)), value.name]
        case type():
            return ["class", _name_of(value)]
        case bytes():
            return ["bytes", value.hex()]
        case Step() if value in steps:
            # A graph tells its steps apart by identity.
            return ["again", steps[value]]
        case Step():
            plain = ["step", value.name, _plain(value.contract, steps)]
            steps[value] = len(steps)
            return plain
        case Graph():
            return ["graph", _plain(value.wires, steps)]
        case Mapping():
            return ["dict", *([_plain(key, steps), _plain(each, steps)] for key, each in value.items())]
        case frozenset():
            return ["frozenset", *(_plain(each, steps) for each in sorted(value, key=repr))]
        case tuple() if type(value) is not tuple:
            return ["named", _name_of(type(value)), *(_plain(each, steps) for each in value)]
        case tuple() | list():
            return [type(value).__name__, *(_plain(each, steps) for each in value)]
        case _ if is_dataclass(value):
            values = ((field, getattr(value, field.name)) for field in fields(value))
            changed = {
                field.name: _plain(each, steps)
                for field, each in values
                if field.default is MISSING or each != field.default
            }
            return ["new", _name_of(type(value)), changed]
    return value


def _rebuilt(plain: Any, steps: list[Step]) -> Any:
    match plain:
        case ["member", cls, name]:
            return _class_named(cls)[name]
        case ["class", cls]:
            return _class_named(cls)
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["again", position]:
            return steps[position]
        case ["step", name, contract]:
            steps.append(Step(name, _rebuilt(contract, steps)))
            return steps[-1]
        case ["graph", wires]:
            return Graph(_rebuilt(wires, steps))
        case ["new", cls, values]:
            # Not by its constructor, whose parameters need not be its fields.
            instance = object.__new__(_class_named(cls))
            vars(instance).update({name: _rebuilt(each, steps) for name, each in values.items()})
            return instance
        case ["named", cls, *items]:
            return _class_named(cls)(*(_rebuilt(each, steps) for each in items))
        case ["dict", *pairs]:
            return {_rebuilt(key, steps): _rebuilt(each, steps) for key, each in pairs}
        case [kind, *items]:
            return _COLLECTIONS[kind](_rebuilt(each, steps) for each in items)
    return plain


def _name_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _class_named(name: str) -> Any:
    """Only typedflow's own classes: nothing in a cache may choose other code to run."""
    module, _, short_name = name.rpartition(".")
    cls = getattr(sys.modules[module], short_name) if module.startswith(_PACKAGES) else None
    if not isinstance(cls, type) or _name_of(cls) != name:
        raise ValueError(f"{name} is no part of a contract")
    return cls

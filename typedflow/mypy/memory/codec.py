"""Contracts as text, so that they pass from module to module through mypy's cache."""

import enum
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from typedflow.schema.axes import Axis
from typedflow.schema.edges import Slot
from typedflow.schema.graph import Graph
from typedflow.schema.nodes import Class

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "list": list, "frozenset": frozenset}
_SCALARS = {str, int, bool, type(None)}
_PACKAGES = ("typedflow.schema.", "typedflow.mypy.")


def encode(value: object) -> str:
    return json.dumps(_Encoder().plain(value), separators=(",", ":"))


@lru_cache(maxsize=256)
def decode(text: str) -> Any:
    return _rebuilt(json.loads(text), [])


class _Encoder:
    def __init__(self) -> None:
        self._slots: dict[Slot, int] = {}
        # Most of a contract is the same few axes, classes and dtypes over again.
        self._leaves: dict[int, object] = {}

    def plain(self, value: Any) -> object:
        """Everything but a scalar becomes a list that starts with its kind."""
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind not in (Axis, Class, frozenset):
            return self._compound(value)
        if id(value) not in self._leaves:
            self._leaves[id(value)] = self._compound(value)
        return self._leaves[id(value)]

    def _compound(self, value: Any) -> object:
        plain = self.plain
        kind: Any = type(value)
        match value:
            case Slot() if value in self._slots:
                # A graph tells its stages apart by identity.
                return ["again", self._slots[value]]
            case Slot():
                slot = ["slot", value.name, plain(value.contract), value.is_unnamed_chain]
                self._slots[value] = len(self._slots)
                return slot
            case Graph():
                return ["graph", plain(value.wires)]
            case _ if (defaults := _defaults_of(kind)) is not None:
                values = ((name, getattr(value, name), default) for name, default in defaults)
                return [
                    "new",
                    _name_of(kind),
                    {
                        name: plain(each)
                        for name, each, default in values
                        if each is not default and each != default
                    },
                ]
            case tuple() if kind is not tuple:
                return ["named", _name_of(kind), *map(plain, value)]
            case tuple() | list():
                return [kind.__name__, *map(plain, value)]
            case frozenset():
                return ["frozenset", *map(plain, sorted(value, key=repr))]
            case Mapping():
                return ["dict", *([plain(key), plain(each)] for key, each in value.items())]
            case enum.Enum():
                return ["member", _name_of(kind), value.name]
            case type():
                return ["class", _name_of(value)]
            case bytes():
                return ["bytes", value.hex()]
        return value


@cache
def _defaults_of(cls: Any) -> list[tuple[str, object]] | None:
    """The fields of a dataclass. One that has its default is left out of the text."""
    return [(field.name, field.default) for field in fields(cls)] if is_dataclass(cls) else None


def _rebuilt(plain: Any, slots: list[Slot]) -> Any:
    match plain:
        case ["member", cls, name]:
            return _class_named(cls)[name]
        case ["class", cls]:
            return _class_named(cls)
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["again", position]:
            return slots[position]
        case ["slot", name, contract, is_unnamed_chain]:
            slots.append(Slot(name, _rebuilt(contract, slots), is_unnamed_chain))
            return slots[-1]
        case ["graph", wires]:
            return Graph(_rebuilt(wires, slots))
        case ["new", cls, values]:
            # Not by its constructor, whose parameters need not be its fields.
            instance = object.__new__(_class_named(cls))
            vars(instance).update({name: _rebuilt(each, slots) for name, each in values.items()})
            return instance
        case ["named", cls, *items]:
            return _class_named(cls)(*(_rebuilt(each, slots) for each in items))
        case ["dict", *pairs]:
            return {_rebuilt(key, slots): _rebuilt(each, slots) for key, each in pairs}
        case [kind, *items]:
            return _COLLECTIONS[kind](_rebuilt(each, slots) for each in items)
    return plain


def _name_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _class_named(name: str) -> Any:
    """Only typedflow's own classes: nothing in a cache may choose other code to run."""
    module, _, short_name = name.rpartition(".")
    cls = getattr(import_module(module), short_name) if module.startswith(_PACKAGES) else None
    if not isinstance(cls, type) or _name_of(cls) != name:
        raise ValueError(f"{name} is no part of a contract")
    return cls

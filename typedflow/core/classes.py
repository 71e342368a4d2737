"""Python's classes and the schema's, each in terms of the other."""

import collections.abc
import importlib
import numbers
import sys
from functools import lru_cache
from types import NoneType

from typedflow.schema import nodes
from typedflow.schema.nodes import Array, Class, Constant, Instance, Record, Schema, Tuple, Union, Variable

_ABSTRACT = (collections.abc.Sequence, collections.abc.Mapping)
# NumPy's scalars stand in for Python's, as an int does for a float.
_NUMBERS: dict[type, tuple[type, ...]] = {
    int: (int, numbers.Integral),
    float: (float, numbers.Real),
    complex: (complex, numbers.Complex),
}


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def class_of(cls: type) -> Class:
    return _class_of(cls)


@lru_cache(maxsize=1024)
def _class_of(cls: type) -> Class:
    name = _full_name(cls)
    bases = [*cls.__mro__, *(base for base in _ABSTRACT if issubclass(cls, base))]
    structural = bool(getattr(cls, "_is_protocol", False))
    return nodes.ARRAYS.get(name) or Class(name, frozenset(map(_full_name, bases)), structural, cls)


def python_class(cls: Class) -> type | None:
    """The class itself; None for a NewType, which has none."""
    if cls.handle is not None or cls.name == nodes.NONE:
        return cls.handle or NoneType
    module, _, name = cls.name.rpartition(".")
    found = getattr(
        importlib.import_module(module) if cls.name in nodes.ARRAYS else sys.modules.get(module), name, None
    )
    return found if isinstance(found, type) else None


def admitted_classes(schema: Schema) -> tuple[type, ...]:
    """Classes for `isinstance`, one of which every value of the schema has."""
    match schema:
        case Record():
            return (dict, collections.abc.Mapping)
        case Tuple():
            return (tuple,)
        case Constant():
            return admitted_classes(schema.fallback)
        case Variable():
            return admitted_classes(schema.bound)
        case Union():
            return tuple(cls for member in schema.members for cls in admitted_classes(member))
        case Instance() | Array() if not schema.cls.structural and (cls := python_class(schema.cls)):
            return _NUMBERS.get(cls, (cls,))
    return (object,)

"""Schemas as annotations again: what a composite reports as its types."""

import copyreg
import functools
import operator
import typing
from collections.abc import Mapping
from types import GenericAlias
from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from typedflow.core.translate.to_schema import python_class
from typedflow.schema import dtypes, nodes
from typedflow.schema.axes import Axis, Shape
from typedflow.schema.nodes import Array, Constant, Instance, Record, Schema, Tuple, Union, Variable


class AxisNames:
    """Writes shapes so that different axes have different names."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str, int], str] = {}

    def of(self, axis: Axis) -> str:
        if axis.identity not in self._names:
            taken = set(self._names.values())
            candidates = (axis.name, *(f"{axis.name}_{number}" for number in range(2, len(taken) + 3)))
            self._names[axis.identity] = next(name for name in candidates if name not in taken)
        return self._names[axis.identity]

    def shape(self, shape: Shape | None) -> str:
        if shape is None:
            return "..."
        return " ".join(map(self._word, shape))

    def _word(self, axis: Axis) -> str:
        name = self.of(axis) if axis.name.isidentifier() else ""
        return str(Axis(name, axis.size, axis.variadic, axis.broadcast))


_typed_dict: Any = TypedDict


class _Derived(type(_typed_dict("_Plain", {}))):  # type: ignore[misc]
    """The metaclass of TypedDicts made at run time, which pickle by their fields as no module holds them."""


def typed_dict(name: str, fields: Mapping[str, object]) -> Any:
    cls = _typed_dict(name, dict(fields))
    cls.__class__ = _Derived
    return cls


copyreg.pickle(_Derived, lambda cls: (typed_dict, (cls.__name__, cls.__annotations__)))


def annotation_of(schema: Schema, names: AxisNames | None = None) -> Any:
    """Outside a record, an array keeps the annotation that it was declared with."""
    match schema:
        case Record() if schema.ports:
            return {key: annotation_of(value) for key, value in schema.fields.items()}
        case Record() if schema.hint is None:
            return _record(schema, names or AxisNames())
        case Array() if schema.hint is None or names is not None:
            return _array(schema, names or AxisNames())
        case Instance() if schema.hint is None or _is_generic(schema.hint):
            cls: Any = python_class(schema.cls) or Any
            if not schema.args:
                return cls
            args = tuple(annotation_of(arg, names) for arg in schema.args)
            return cls[(*args, ...) if cls is tuple else args]
        case Record() | Array() | Instance():
            return schema.hint
        case Tuple():
            items = [annotation_of(item, names) for item in schema.items]
            if schema.repeated is not None:
                any_number: Any = GenericAlias(tuple, (items[schema.repeated], ...))
                # Iterating over it gives what a star before it gives.
                (items[schema.repeated],) = any_number
            return GenericAlias(tuple, tuple(items))
        case Constant():
            return Literal[schema.value]
        case Union():
            members = [annotation_of(member, names) for member in schema.members]
            optional = [type(None) if member is None else member for member in members]
            return functools.reduce(operator.or_, optional) if members else typing.Never
        case Variable():
            return annotation_of(schema.bound, names)
    return Any


def _is_generic(hint: object) -> bool:
    return not isinstance(hint, type) and bool(getattr(hint, "__parameters__", ()))


def _record(record: Record, names: AxisNames) -> Any:
    if record.open and not record.fields:
        return dict[str, Any]
    fields = {key: annotation_of(value, names) for key, value in record.fields.items()}
    marked = {key: NotRequired[hint] if key in record.optional else hint for key, hint in fields.items()}
    return typed_dict(record.name or ("Batch" if record.collated else "Record"), marked)


def _array(array: Array, names: AxisNames) -> Any:
    import jaxtyping

    cls = Any if array.cls.name in (nodes.OBJECT, nodes.SOME_ARRAY.name) else python_class(array.cls)
    hint: Any = cls
    if array.dtypes is not None or array.shape is not None:
        hint = getattr(jaxtyping, dtypes.covering_name(array.dtypes))[cls, names.shape(array.shape)]
    marks = (*array.marks, *array.axis_marks(names.of))
    return Annotated[(hint, *marks)] if marks else hint

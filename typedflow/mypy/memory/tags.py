"""Text that rides on a mypy type without changing what it is compatible with."""

import json
from typing import NamedTuple

from mypy.nodes import SymbolTableNode, TypeAlias
from mypy.types import Instance, LiteralType, Type, TypeAliasType, get_proper_type

from typedflow.mypy.memory import codec

# No attribute can have these names, so user code never meets them.
_ARRAY = "typedflow array"
_MARKS = "typedflow marks"
STAGE_TAG = "typedflow stage"


def tagged(instance: Instance, tag: str, text: str, string: Instance) -> Instance:
    return instance.copy_with_extra_attr(tag, LiteralType(text, string))


def tag_of(instance: Instance, tag: str) -> str | None:
    literal = get_proper_type(instance.extra_attrs.attrs.get(tag)) if instance.extra_attrs else None
    return str(literal.value) if isinstance(literal, LiteralType) else None


def guarded(instance: Instance, copied: SymbolTableNode | None) -> Type:
    """When mypy unites two types, it wipes the tag of one in place. Behind this alias, that one is a copy."""
    if copied and isinstance(copied.node, TypeAlias):
        return TypeAliasType(copied.node, [instance], instance.line, instance.column)
    return instance


class ArrayTag(NamedTuple):
    # jaxtyping's names; there are several where one annotation is put around another.
    dtypes: list[str]
    shape: str | None

    @classmethod
    def of(cls, instance: Instance) -> "ArrayTag | None":
        text = tag_of(instance, _ARRAY)
        return None if text is None else cls(*json.loads(text))

    def on(self, instance: Instance, string: Instance) -> Instance:
        return tagged(instance, _ARRAY, json.dumps(self), string)


def marks_on(instance: Instance) -> tuple[object, ...]:
    text = tag_of(instance, _MARKS)
    marks: tuple[object, ...] = () if text is None else codec.decode(text)
    return marks


def with_marks(instance: Instance, marks: tuple[object, ...], string: Instance) -> Instance:
    return tagged(instance, _MARKS, codec.encode(marks), string)

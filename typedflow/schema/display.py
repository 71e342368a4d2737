"""Schemas as text."""

from typedflow.schema import dtypes
from typedflow.schema.axes import Origin
from typedflow.schema.nodes import (
    TUPLE,
    Anything,
    Array,
    Constant,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Unknown,
    Variable,
)
from typedflow.schema.wording import quoted


def show(schema: Schema) -> str:
    """A schema on one line, close to how it is annotated."""
    match schema:
        case Anything():
            return "Any"
        case Unknown():
            return "unknown"
        case Array(dtypes=None, shape=None):
            return schema.cls.short_name
        case Array():
            shape = "..." if schema.shape is None else " ".join(map(str, schema.shape))
            return f"{dtypes.name_of(schema.dtypes)}[{schema.cls.short_name}, {quoted(shape)}]"
        case Instance(args=()):
            return schema.cls.short_name
        case Instance():
            more = ", ..." if schema.cls.name == TUPLE.name else ""
            return f"{schema.cls.short_name}[{', '.join(map(show, schema.args))}{more}]"
        case Tuple():
            return f"tuple[{', '.join(map(show, schema.items)) or '()'}]"
        case Constant():
            return f"Literal[{quoted(schema.value)}]"
        case Union():
            return " | ".join(map(show, schema.members)) or "Never"
        case Variable():
            return schema.name
        case Record():
            return schema.name or "{" + ", ".join([*map(quoted, schema.fields), *["..."] * schema.open]) + "}"


def provenance(schema: Schema) -> str:
    """Where the rows of an array come from."""
    if not isinstance(schema, Array):
        return ""
    axis = next((axis for axis in schema.shape or () if axis.name and axis.maker), None)
    if axis is not None:
        return f"{axis.origin.value} {axis.maker}"
    return Origin.DECLARED.value if any(axis.name for axis in schema.shape or ()) else ""

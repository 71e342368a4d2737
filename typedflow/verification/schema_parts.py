"""The parts of a schema from which a value is made, the fields of its classes included."""

import inspect
from collections.abc import Iterator

from typedflow.core.translate.to_schema import fields_of, python_class
from typedflow.schema.nodes import Anything, Array, Instance, Record, Schema, Tuple, Union, Unknown, Variable


def is_exact(schema: Schema) -> bool:
    """Whether every value of the type has the keys and the numbers of axes that a made-up one has."""
    return not any(
        isinstance(each, Anything | Unknown)
        or (isinstance(each, Record) and each.open)
        or (isinstance(each, Array) and each.shape is None)
        for each in parts_of(schema)
    )


def parts_of(schema: Schema, within: tuple[object, ...] = ()) -> Iterator[Schema]:
    """A schema and all inside it, the fields of its classes included."""
    yield schema
    children: list[Schema] = []
    match schema:
        case Record():
            children += schema.fields.values()
        case Instance() if schema.cls not in within:
            fields, within = constructor_fields(schema), (*within, schema.cls)
            children += fields.fields.values() if fields else schema.args
        case Tuple(items=parts) | Union(members=parts):
            children += parts
        case Variable():
            children.append(schema.bound)
    for child in children:
        yield from parts_of(child, within)


def constructor_fields(schema: Instance) -> Record | None:
    """The arguments of a class that is made from its annotated fields, as a dataclass is."""
    cls = python_class(schema.cls)
    if cls is None or not (fields := fields_of(cls).fields):
        return None
    try:
        parameters = inspect.signature(cls).parameters
    except (TypeError, ValueError):
        return None
    given = {name: fields[name] for name in parameters if name in fields}
    defaults = frozenset(name for name in given if parameters[name].default is not inspect.Parameter.empty)
    return Record(given, defaults) if given else None

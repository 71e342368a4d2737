"""Annotations that tell a JSON Schema what a value's type does not: its shorthands, and what it names."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Discriminator, GetCoreSchemaHandler, GetJsonSchemaHandler, Tag
from pydantic_core import core_schema

Json: TypeAlias = dict[str, Any]
NameKind: TypeAlias = Literal[
    "key", "scalable key", "output", "weight", "step key", "domain", "count", "moment", "axis"
]

# The keyword of the schema under which a text says what it names.
NAMES = "x-typedflow-names"
NULL: Json = {"type": "null"}
TEXT: Json = {"type": "string"}
# `${...}` stands for a value of any type.
REFERENCE: Json = {"type": "string", "pattern": r"\$\{"}

_ARGUMENT = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Form:
    """What may be written for a value, given the schema of its type, and how that is read."""

    written: Callable[[Json], Json]
    read: Callable[[object], object] | None = None

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        schema = handler(source)
        return core_schema.no_info_before_validator_function(self.read, schema) if self.read else schema

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Json:
        return self.written(handler(schema))


def either(*options: Json) -> Json:
    flat = (each for option in options for each in (option["anyOf"] if [*option] == ["anyOf"] else [option]))
    return {"anyOf": list(flat)}


def also(*others: Json, read: Callable[[object], object] | None = None) -> Form:
    return Form(lambda schema: either(schema, *others), read)


def completed_as(kind: NameKind) -> Form:
    """For text that is a sample key or a domain, which an editor can then complete."""
    return Form(lambda schema: {**schema, NAMES: kind})


def one_or_many(value: object) -> object:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | int | float) else value


def empty_if_null(value: object) -> object:
    return {} if value is None else value


def lone_or_listed(schema: Json) -> Json:
    return either(schema, schema["items"], NULL)


ONE_OR_MANY = Form(lone_or_listed, one_or_many)
EMPTY_IF_NULL = also(NULL, read=empty_if_null)

# For a union of a plain value and a mapping: a fault is then told of the form that was written.
AS_VALUE, AS_MAPPING = Tag("[value]"), Tag("[mapping]")
BY_FORM = Discriminator(
    lambda given: (AS_MAPPING if isinstance(given, Mapping | BaseModel) else AS_VALUE).tag
)
ANY_FORM = Form(lambda schema: either(*schema["oneOf"]))


def summary_of(documented: object) -> str:
    return first_paragraph(inspect.cleandoc(documented.__doc__ or ""))


def first_paragraph(text: str) -> str:
    return " ".join(text.partition("\n\n")[0].split())


def described_arguments(documented: object) -> dict[str, str]:
    """The entries of a docstring's section `Args`."""
    section = inspect.cleandoc(documented.__doc__ or "").partition("Args:\n")[2].partition("\n\n")[0]
    return {name: " ".join(about.split()) for name, about in _ARGUMENT.findall(section)}

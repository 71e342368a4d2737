"""How a config chooses cases: by patterns, by a list in a file, or by a share."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    GetPydanticSchema,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic_core import core_schema

from typedflow.schema.wording import quoted
from typedflow.specs.base import ConfigModel, Integer, forward_slashes, located, refuse_unknown
from typedflow.specs.forms import (
    ONE_OR_MANY,
)
from typedflow.specs.model import Name


def _case_pattern(pattern: str) -> str:
    path = PurePosixPath(forward_slashes(pattern))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(
            f'{quoted(pattern)} does not lie below "root". Set "root" to a folder above the cases.'
        )
    if "**" in path.parts:
        raise ValueError(f'{quoted(pattern)}: write one "*" for each level of folders, as in "*/*".')
    return str(path)


Patterns = Annotated[tuple[Annotated[str, AfterValidator(_case_pattern)], ...], ONE_OR_MANY]


class SplitFile(ConfigModel):
    """The cases that a file lists: under `key` in JSON or YAML, in that column of a table, or by line."""

    file: Annotated[Path, AfterValidator(located)]
    """A file that lists the cases."""
    key: Name | None = None
    """The key in JSON or YAML, or the column of a table, that has the list."""
    partial: bool = False
    """Whether the data set may lack some of them, as after a partial download."""


class SplitShare(ConfigModel):
    """A share of the cases, chosen by their names alone."""

    fraction: float
    """The share of the cases, between 0 and 1."""
    seed: Annotated[Integer, Field(ge=0)] = 0
    """Another seed chooses other cases."""
    by: Literal["case", "folder"] = "case"
    """What is drawn: each case, or each top folder with all its cases."""

    @field_validator("fraction")
    @classmethod
    def _check_fraction(cls, fraction: float) -> float:
        if not 0 < fraction < 1:
            raise ValueError(f"expected a number between 0 and 1, such as 0.1 for a tenth, got {fraction:g}.")
        return fraction


def _split(given: object, as_patterns: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
    if isinstance(given, SplitFile | SplitShare):
        return given
    if not isinstance(given, Mapping):
        return as_patterns(given)
    refuse_unknown([str(key) for key in given], [*SplitFile.model_fields, *SplitShare.model_fields])
    kind = SplitShare if given.keys() & SplitShare.model_fields else SplitFile
    return kind.__pydantic_validator__.validate_python(given, context=info.context)


# Validated by its form, since a union would report the faults of the forms that were not meant.
Split = Annotated[
    tuple[str, ...] | SplitFile | SplitShare,
    GetPydanticSchema(
        lambda _, schema_of: core_schema.with_info_wrap_validator_function(
            _split,
            schema_of(Patterns),
            json_schema_input_schema=schema_of.generate_schema(Patterns | SplitFile | SplitShare),
            serialization=core_schema.simple_ser_schema("any"),
        )
    ),
]

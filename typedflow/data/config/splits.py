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
from typedflow.specs.base import ConfigModel, Integer, config_path, forward_slashes, refuse_unknown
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

    file: Annotated[Path, AfterValidator(config_path)]
    """A text file, a table, JSON or YAML that lists the cases. The path is relative to the config.

    A text file has one entry on each line; empty lines and those that start with `#` are passed over. An
    entry is the name of a case or of a folder of cases, or else the one number in that name.
    """
    key: Name | None = None
    """The column of a table, or the key in JSON or YAML, that has the list.

    The key may be a path, as in `splits/test`. A JSON file that is one list needs none.
    """
    partial: bool = False
    """Allows entries that fit no case, as after a partial download.

    An entry that plainly misspells a training case is refused even then, such as `Run-09` or `rum_9` for
    `run_9`.
    """


class SplitShare(ConfigModel):
    """A share of the cases, chosen by their names alone."""

    fraction: float
    """The share, between 0 and 1, that is drawn from the cases that no other split lists.

    Each case is decided by the seed, the split's name and its own name. So adding cases moves no old one, and
    the share is exact only on average. Several fractions never overlap: they are drawn in alphabetical order,
    with `train` last.
    """
    seed: Annotated[Integer, Field(ge=0)] = 0
    """The seed of the draw. Another seed chooses other cases."""
    by: Literal["case", "folder"] = "case"
    """What is drawn: each case, or each top folder with all its cases.

    With `folder`, no top folder lies in two splits. A held-out list that names some cases of a folder gets
    all of them, and every other held-out fraction needs `by: folder` too.
    """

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

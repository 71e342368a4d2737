"""The `dataset` section of a config: where the cases lie, and which file holds each field."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from typedflow.schema.wording import listed, quoted
from typedflow.specs.base import (
    ConfigModel,
    empty_if_null,
    forward_slashes,
    located,
    one_or_many,
    refuse_unknown,
)
from typedflow.specs.fields import SampleField
from typedflow.specs.model import Name

Association = Literal["point", "cell"]
ASSOCIATIONS: tuple[Association, ...] = get_args(Association)


def _case_pattern(pattern: str) -> str:
    path = PurePosixPath(forward_slashes(pattern))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(
            f'{quoted(pattern)} does not lie below "root". Set "root" to a folder above the cases.'
        )
    if "**" in path.parts:
        raise ValueError(f'{quoted(pattern)}: write one "*" for each level of folders, as in "*/*".')
    return str(path)


def _file_shorthand(value: object) -> object:
    return {"file": value} if isinstance(value, str) else value


Patterns = Annotated[tuple[Annotated[str, AfterValidator(_case_pattern)], ...], BeforeValidator(one_or_many)]


class FieldSource(ConfigModel):
    """Where one field lies in a case's folder."""

    file: Annotated[Name, AfterValidator(forward_slashes)]
    array: Name | None = None
    at: Association | None = None
    derive: Literal["normals", "area", "sdf"] | None = None

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if self.array and self.derive:
            raise ValueError('a field is read from an "array" or made by "derive". Keep one of the two.')
        return self


class DatasetConfig(ConfigModel):
    root: Annotated[Path, AfterValidator(located)]
    cases: Patterns = ("*",)
    splits: Annotated[dict[Name, Patterns], BeforeValidator(empty_if_null)] = Field(default_factory=dict)
    fields: Annotated[
        dict[str, Annotated[FieldSource, BeforeValidator(_file_shorthand)]], BeforeValidator(empty_if_null)
    ] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_cases(self) -> Self:
        if not self.cases:
            raise ValueError('"cases" is empty. Give a pattern for the folders, such as "run_*".')
        return self

    def check_fields(self, known: Mapping[str, SampleField], position_dim: int) -> None:
        """Refuse sources that contradict the data spec or each other."""
        try:
            refuse_unknown(self.fields, known)
        except ValueError as error:
            raise ValueError(f"dataset.fields: {error}") from None
        declared: dict[str | None, tuple[str, Association]] = {}
        for key, source in self.fields.items():
            field = known[key]
            if source.derive:
                _check_derived(key, source.derive, field, position_dim)
            if source.at and field.domain is not None:
                other, at = declared.setdefault(field.domain, (key, source.at))
                if at != source.at:
                    raise ValueError(
                        f'dataset.fields: {listed([other, key])} share their rows, but differ in "at". '
                        "Give point data and cell data a domain each."
                    )


def _check_derived(key: str, derive: str, field: SampleField, position_dim: int) -> None:
    if field.role in ("position", "conditioning"):
        raise ValueError(f'dataset.fields.{key}: only outputs and features can be derived. Remove "derive".')
    width = position_dim if derive == "normals" else 1
    if field.width != width:
        raise ValueError(
            f'dataset.fields.{key}: "derive: {derive}" gives width {width}, '
            f"but the data spec says {field.width}."
        )

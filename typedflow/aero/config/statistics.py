"""The statistics that normalize a data set, and their file."""

import os
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.specs.base import ConfigModel, one_or_many, refuse_unknown
from typedflow.specs.yaml_file import read_text, write_mapping
from typedflow.support.files import user_path

FORMAT_VERSION = 1

# The version stands in a comment, so that the keys are those that Noether reads and no others.
_HEADER = "typedflow statistics, version"
_BOUNDS = ("raw_pos_min", "raw_pos_max")
_SUFFIXES = ("_mean", "_std", "_min", "_max")


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {str(value).lower()}.")
    return value


def _not_empty(values: tuple[float, ...]) -> tuple[float, ...]:
    if not values:
        raise ValueError("expected one number for each channel, got none.")
    return values


_Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_boolean)]
Channels = Annotated[tuple[_Number, ...], BeforeValidator(one_or_many), AfterValidator(_not_empty)]


class DatasetStatistics(ConfigModel):
    """`raw_pos_min`, `raw_pos_max`, and `<key>_mean`, `<key>_std` and their `_logscale` forms."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Channels] = Field(init=False)
    _foreign_keys = ("kind",)

    def position_bounds(self) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        """The least and the greatest position, each one value or one for each axis."""
        return self._pair(*_BOUNDS)

    def moments(self, key: str, logscale: bool = False) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        """The mean and the standard deviation of each channel of a sample key."""
        return self._pair(*moment_keys(key, logscale))

    def _pair(self, first: str, second: str) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        values = self.__pydantic_extra__
        return (values[first], values[second]) if first in values and second in values else None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        file = user_path(path)
        header = re.match(rf"# {_HEADER} (\d+)", read_text(file))
        if header and header[1] != str(FORMAT_VERSION):
            raise ConfigError(
                f"{file}: statistics of version {header[1]}, but this typedflow reads version "
                f"{FORMAT_VERSION}. Upgrade typedflow, or delete the file and run `typedflow stats` again."
            )
        return super().load(file)

    def save(self, path: str | os.PathLike[str]) -> None:
        lists: dict[str, object] = {key: list(values) for key, values in self}
        write_mapping(user_path(path), lists, f"{_HEADER} {FORMAT_VERSION}")

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        given = {key: value for key, value in given.items() if key != "kind" and value is not None}
        for key in given:
            if not key.endswith(_SUFFIXES):
                stem = key.rpartition("_")[0] or key
                refuse_unknown([key], [*_BOUNDS, *moment_keys(stem)])
        return given

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        for key, values in self:
            if key.endswith("_std") and min(values) < 0:
                raise ValueError(f"{quoted(key)} is negative, which no standard deviation is.")
        low, high = self.position_bounds() or ((), ())
        if len(low) == len(high) and any(least > most for least, most in zip(low, high, strict=True)):
            raise ValueError('"raw_pos_min" is above "raw_pos_max". Swap them.')
        return self


def moment_keys(key: str, logscale: bool = False) -> tuple[str, str]:
    """Where a statistics file holds the mean and the standard deviation of a sample key."""
    stem = f"{key}_logscale" if logscale else key
    return f"{stem}_mean", f"{stem}_std"

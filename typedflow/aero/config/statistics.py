"""The statistics that normalize a data set, and their file."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from typedflow.aero.config.measured import Measured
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
    """`raw_pos_min`, `raw_pos_max`, and `<key>_mean`, `<key>_std` and their `_logscale` forms.

    >>> DatasetStatistics(surface_pressure_mean=2.0, surface_pressure_std=4.0).moments("surface_pressure")
    ((2.0,), (4.0,))
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Channels] = Field(init=False)
    _foreign_keys = ("kind",)

    _measured: Measured | None = None
    _has_header: bool = False

    @property
    def measured_by_typedflow(self) -> bool:
        """Whether they come from `measure`, which gives plain and log moments for every key."""
        return self._has_header or self._measured is not None

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        # The first release did not keep where statistics came from, and warned of none.
        self._has_header |= not state.get("__pydantic_private__")

    def __eq__(self, other: object) -> bool:
        return dict(self) == dict(other) if isinstance(other, DatasetStatistics) else NotImplemented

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
        """Read a YAML file, of `typedflow stats` or of Noether."""
        file = user_path(path)
        text = read_text(file)
        header = re.match(rf"# {_HEADER} (\d+)", text)
        if header and header[1] != str(FORMAT_VERSION):
            raise ConfigError(
                f"{file}: statistics of version {header[1]}, but this typedflow reads version "
                f"{FORMAT_VERSION}. Upgrade typedflow, or delete the file and run `typedflow stats` again."
            )
        statistics = super().load(file)
        try:
            statistics._measured, statistics._has_header = Measured.in_comments(text), bool(header)
        except ValueError as error:
            raise ConfigError(f"{file}: {error}") from None
        return statistics

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a YAML file that Noether reads too."""
        lists: dict[str, object] = {key: list(values) for key, values in self}
        comments = [f"{_HEADER} {FORMAT_VERSION}", *(self._measured.comments() if self._measured else ())]
        write_mapping(user_path(path), lists, "\n# ".join(comments))

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        given = {key: value for key, value in given.items() if key != "kind" and value is not None}
        for key in given:
            # Noether's files keep constants under such names as "_zero".
            if not key.endswith(_SUFFIXES) and not key.startswith("_"):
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

"""The statistics that normalize a data set, and their file."""

import os
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from typedflow.data.config.measured import Measured
from typedflow.data.stamps import Stamp, stamp_of
from typedflow.migrations import read_measured_comments
from typedflow.schema.errors import ConfigError, warn
from typedflow.schema.wording import quoted
from typedflow.specs.base import ConfigModel, refuse_unknown
from typedflow.specs.forms import (
    NAMES,
    NULL,
    ONE_OR_MANY,
    Json,
)
from typedflow.specs.yaml_file import read_text, write_mapping
from typedflow.support.files import atomic_path, require_replaceable, user_path

FORMAT_VERSION = 2

PositionScaling = Literal["per_axis", "isotropic"]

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
Channels = Annotated[tuple[_Number, ...], ONE_OR_MANY, AfterValidator(_not_empty)]


class DatasetStatistics(ConfigModel):
    """The bounds of the positions, and the mean and standard deviation of each field, for normalizing.

    The keys are `raw_pos_min` and `raw_pos_max`, `<key>_mean` and `<key>_std`, and for the log scale and
    for changes in time `<key>_logscale_mean`, `<output>_delta_mean` and their `_std`. Each has one number
    for each channel, or one for all. Two statistics are equal if their numbers and their `scaling` are.

    >>> DatasetStatistics(surface_pressure_mean=2.0, surface_pressure_std=4.0).moments("surface_pressure")
    ((2.0,), (4.0,))
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Channels] = Field(init=False)
    _foreign_keys = ("kind",)

    position_scaling: PositionScaling | None = None
    """How positions are normalized: `isotropic` keeps shapes, and `per_axis` stretches each axis to its
    bounds.

    A config's own `position_scaling` overrides it. A new file of `typedflow stats` is `isotropic`, and a file
    that is measured again keeps its scaling. Statistics without this key are `per_axis`, unless one value of
    the bounds stands for all axes.
    """
    measured: Annotated[Measured | None, WithJsonSchema({"type": ["object", "null"]})] = Field(
        default=None, repr=False
    )
    """What the statistics were measured on. `typedflow stats` writes it, so that those of other data are
    refused.

    It has the cases, those that were left out, the transforms, the units, the stride and history in time, and
    the ranges of the training cases. Of a large data set it names 5,000 cases and 2,000 that were left out,
    and describes 2,000 fields, evenly spread; fewer where names are long.
    """

    _has_header: bool = False
    # Whether no config has stated `position_scaling`, so that a file which they replace keeps its own.
    _scaling_is_open: bool = False
    # Of the text that they were loaded from, in this process.
    _text_hash: Stamp | None = None

    @property
    def measured_by_typedflow(self) -> bool:
        """Whether they come from `measure`, which gives plain and log moments for every key."""
        return self._has_header or self.measured is not None

    @property
    def channels(self) -> dict[str, tuple[float, ...]]:
        """The bounds and the moments, by their keys in the file."""
        return dict(self.__pydantic_extra__)

    @property
    def scaling(self) -> PositionScaling:
        """`position_scaling`, or else what the bounds imply: `isotropic` if one value stands for all axes."""
        by_axis = any(len(bound) > 1 for bound in self.position_bounds() or ())
        return self.position_scaling or ("per_axis" if by_axis else "isotropic")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DatasetStatistics):
            return NotImplemented
        return (self.channels, self.scaling) == (other.channels, other.scaling)

    def position_bounds(self) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        """The least and the greatest position, each as one value or one for each axis; None if absent."""
        return self._pair(*_BOUNDS)

    def moments(self, key: str, logscale: bool = False) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        """The mean and the standard deviation of each channel of a sample key; None if they are absent.

        Args:
            key: The sample key, or `<output>_delta` for an output's changes in time.
            logscale: Whether to give those of `sign(x) * log1p(abs(x))`.
        """
        return self._pair(*moment_keys(key, logscale))

    def _pair(self, first: str, second: str) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        values = self.__pydantic_extra__
        return (values[first], values[second]) if first in values and second in values else None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML file: one of `typedflow stats`, one of Noether, or your own."""
        file = user_path(path)
        text = read_text(file)
        header = re.match(rf"# {_HEADER} (\d+)", text)
        if header and not 1 <= int(header[1]) <= FORMAT_VERSION:
            raise ConfigError._in_file(
                file,
                f"statistics of version {header[1]}, but this typedflow reads up to version "
                f"{FORMAT_VERSION}. Upgrade typedflow, or delete the file and run `typedflow stats` again.",
            )
        statistics = super().load(file)
        try:
            if measured := read_measured_comments(text):
                statistics = statistics.model_copy(update={"measured": measured})
        except (ValueError, TypeError, ConfigError):
            raise ConfigError._in_file(
                file, "the comments on what was measured are damaged. Delete them, or measure again."
            ) from None
        if header and int(header[1]) > 1 and statistics.position_scaling is None:
            raise ConfigError._in_file(
                file, '"position_scaling" is missing. Write "isotropic" or "per_axis", as it was measured.'
            )
        statistics._has_header, statistics._text_hash = bool(header), stamp_of(text)
        return statistics

    def _are_replaced_in(self, file: Path) -> bool:
        """Whether the file that they were loaded from has had other statistics saved to it since."""
        if self._text_hash is None or not file.is_file() or stamp_of(read_text(file)) == self._text_hash:
            return False
        return not _differ_by_rounding_at_most(self, self.load(file))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a YAML file. An existing file is replaced only if it holds statistics.

        If those have other values, a trained model may need them. They are first kept as `stats.1.yaml`,
        `stats.2.yaml` and so on, with a warning. The file keeps its earlier `position_scaling`, unless the
        config that was measured states one.
        """
        file = user_path(path)
        written, kept = write_statistics(self, file)
        if kept:
            warn(f"{file} had other statistics, which a trained model may need. They are kept as {kept}.")
        if written != self:
            warn(
                f'{file} keeps its "position_scaling: {written.scaling}", unlike the statistics that were '
                "saved. Train with the file, or state the scaling in the config."
            )

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        given = {key: value for key, value in given.items() if key != "kind" and value is not None}
        for key in given:
            # Noether's files keep constants under such names as "_zero".
            if not key.endswith(_SUFFIXES) and not key.startswith("_"):
                stem = key.rpartition("_")[0] or key
                refuse_unknown([key], [*_BOUNDS, *moment_keys(stem), *cls.model_fields])
        return given

    @classmethod
    def _extend_schema(cls, schema: Json) -> None:
        super()._extend_schema(schema)
        channels = {
            **schema["additionalProperties"],
            "description": "One number for each channel, or one for all.",
        }
        schema["patternProperties"] = {f"^_|({'|'.join(_SUFFIXES)})$": channels}
        schema["properties"] |= dict.fromkeys(_BOUNDS, channels)
        schema |= {"additionalProperties": NULL, "propertyNames": {NAMES: "moment"}}

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        for key, values in self.channels.items():
            if key.endswith("_std") and min(values) < 0:
                raise ConfigError(f"{quoted(key)} is negative, which no standard deviation is.")._at(key)
        low, high = self.position_bounds() or ((), ())
        if len(low) == len(high) and any(least > most for least, most in zip(low, high, strict=True)):
            raise ConfigError('"raw_pos_min" is above "raw_pos_max". Swap them.')._at("raw_pos_min")
        return self


def moment_keys(key: str, logscale: bool = False) -> tuple[str, str]:
    """Where a statistics file holds the mean and the standard deviation of a sample key."""
    stem = f"{key}_logscale" if logscale else key
    return f"{stem}_mean", f"{stem}_std"


def delta_stem(output: str) -> str:
    """What stands for a key where the moments are those of an output's changes in time."""
    return f"{output}_delta"


def replaced_statistics(file: Path) -> DatasetStatistics | None:
    """The statistics that writing to `file` would replace. A file of another kind is refused."""
    earlier = None
    with suppress(ConfigError):
        earlier = DatasetStatistics.load(file)
    require_replaceable(file, "a statistics file that this typedflow reads", lambda _: earlier is not None)
    return earlier


def write_statistics(statistics: DatasetStatistics, file: Path) -> tuple[DatasetStatistics, Path | None]:
    """What the file holds now, and where the other statistics are that it held before."""
    earlier, kept = replaced_statistics(file), None
    if earlier and statistics._scaling_is_open:
        statistics = statistics.model_copy(update={"position_scaling": earlier.scaling})
    if earlier and not _differ_by_rounding_at_most(earlier, statistics):
        names = (file.with_stem(f"{file.stem}.{number}") for number in count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        with atomic_path(kept) as partial:
            shutil.copyfile(file, partial)
    content = {
        "position_scaling": statistics.scaling,
        **statistics.model_dump(mode="json", exclude_none=True),
    }
    # The record of the cases is long, so it goes last.
    mapping = {key: content[key] for key in sorted(content, key=lambda key: key == "measured")}
    write_mapping(file, mapping, f"{_HEADER} {FORMAT_VERSION}")
    return statistics, kept


def _differ_by_rounding_at_most(first: DatasetStatistics, second: DatasetStatistics) -> bool:
    """Summing a shuffled store's rows changes digits that float32 does not have."""
    old, new = first.channels, second.channels
    return (first.scaling, old.keys()) == (second.scaling, new.keys()) and all(
        len(old[key]) == len(new[key]) and np.allclose(old[key], new[key], rtol=1e-10, atol=0) for key in old
    )

"""Axes, and jaxtyping's notation for them."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, TypeAlias

from typedflow.schema.errors import InvalidTypeSignatureError
from typedflow.schema.wording import quoted

MAX_AXIS_LENGTH = 200
# Each of these names means the axis of an array's time steps.
TIME_NAMES = ("time", "history", "horizon", "t")

Identity: TypeAlias = tuple[str, str, int]
Extent: TypeAlias = Literal["whole", "drawn"] | None


class Origin(enum.Enum):
    """Where an axis comes from, which decides what it may be paired with."""

    DECLARED = "from the input"
    MADE = "made by"
    DRAWN = "drawn by"
    JOINED = "joined from the rows of"
    # Collators name their axes independently, so only those of one collator can be told apart.
    BATCHED = "collated by"
    # It stands for an axis that could not be seen, and so may be any other.
    LOOSE = "assumed by"


@dataclass(frozen=True)
class Axis:
    """One axis, or with `variadic` any number of them. `_` has neither name nor size."""

    name: str = ""
    size: int | None = None
    variadic: bool = False
    broadcast: bool = False
    origin: Origin = Origin.DECLARED
    maker: str = ""
    serial: int = 0
    # For an axis that a formula made: its size, as a sum of multiples of other axes' sizes.
    terms: tuple[tuple[Identity, int], ...] = ()
    # The path of the filter whose verdict on each sample's values decides its size.
    filtered_by: str = ""
    # Whether the rows are all of their point set or a random part, as the marks `Whole` and `Drawn` say.
    extent: Extent = None
    # Whether its name holds beyond one stage, as the mark `Named` says.
    keeps_name: bool = False
    # What an annotation calls a last axis with a size. Only `Named` makes a name of it.
    label: str = field(default="", compare=False)

    @property
    def identity(self) -> Identity:
        return (self.name, self.maker, self.serial)

    @property
    def is_formula(self) -> bool:
        return bool(self.name) and not self.name.isidentifier()

    @property
    def is_time(self) -> bool:
        return self.keeps_name and self.name in TIME_NAMES

    def __str__(self) -> str:
        modifiers = "#" * self.broadcast + "*" * self.variadic
        if self.size is None:
            return modifiers + self.name if self.name else "..." if self.variadic else "_"
        labelled = self.keeps_name or (self.name and self.origin is Origin.DECLARED)
        return f"{modifiers}{self.name}={self.size}" if labelled else f"{modifiers}{self.size}"


Shape: TypeAlias = tuple[Axis, ...]

ANY_AXES = Axis(variadic=True)
# How a draw wants the rows of its items.
DRAWN_FROM = Axis("n", origin=Origin.DRAWN)
BATCH = Axis("batch", origin=Origin.BATCHED)


@lru_cache(maxsize=4096)
def fixed(size: int) -> Axis:
    return Axis(size=size)


def named(name: str, size: int | None = None) -> Axis:
    """An axis of a grid or of time, which keeps its name from stage to stage."""
    return Axis(name, size, keeps_name=True)


def all_rows(rows: Axis | None) -> Axis:
    """The rows of all samples, one after another: the same axis whichever collator joins them."""
    if rows is None or not rows.name.isidentifier():
        return Axis()
    return replace(rows, name=f"batch_{rows.name}", size=None, filtered_by="", keeps_name=False)


def padded_rows(rows: Axis) -> Axis:
    """The same rows pad to the same length, whichever collator pads them."""
    return replace(rows, name=f"padded_{rows.name}", filtered_by="", keeps_name=False)


def filter_among(axes: Iterable[Axis]) -> str:
    """The first filter that makes one of these axes differ from sample to sample; empty if there is none."""
    return next((axis.filtered_by for axis in axes if axis.filtered_by and axis.size is None), "")


def extent_of(axes: Iterable[Axis | None]) -> Extent:
    """The extent of all rows of these axes together. The input's count as whole, unless they are marked."""
    extents = {
        axis and (axis.extent or ("whole" if axis.origin is Origin.DECLARED and axis.name else None))
        for axis in axes
    }
    return "drawn" if "drawn" in extents else "whole" if extents == {"whole"} else None


def extent_of_some(axes: Iterable[Axis | None]) -> Extent:
    """The extent of rows that a stage picks by its own rule. A wing's, say, may be all that is meant."""
    return "drawn" if extent_of(axes) == "drawn" else None


def around(axis: Axis, dim: int) -> Shape:
    """Any shape that has this axis at `dim`, which counts from the end if it is negative."""
    between = [Axis()] * (dim if dim >= 0 else -dim - 1)
    return (*between, axis, ANY_AXES) if dim >= 0 else (ANY_AXES, axis, *between)


@lru_cache(maxsize=4096)
def parse_shape(text: str) -> Shape:
    """Read a jaxtyping shape. `rows=128` is the axis `rows`, known to have 128 entries."""
    try:
        axes = [_parse_axis(word) for word in text.split()]
        if sum(axis.variadic for axis in axes) > 1:
            raise ValueError("only one axis may be variadic")
    except ValueError as error:
        raise InvalidTypeSignatureError(f"{quoted(text)} is not a shape: {error}") from None
    if len(axes) > 1 and axes[-1].size is not None:
        # A label on a width, as in "n xyz=3", is documentation and no point set.
        axes[-1] = Axis(size=axes[-1].size, broadcast=axes[-1].broadcast, label=axes[-1].name)
    return tuple(axes)


def _parse_axis(word: str) -> Axis:
    if word == "...":
        return ANY_AXES
    if len(word) > MAX_AXIS_LENGTH:
        raise ValueError(f"an axis may have at most {MAX_AXIS_LENGTH} characters")
    if "..." in word or word.endswith("#") or ("," in word and "(" not in word):
        raise ValueError(f"{quoted(word)} is no axis; separate axes with spaces")
    modifiers, rest = _split_modifiers(word)
    label = ""
    if rest.count("=") == 1 and "(" not in rest.partition("=")[0]:
        label, value = rest.split("=")
        more, rest = _split_modifiers(value)
        modifiers += more
    if len(set(modifiers)) < len(modifiers):
        raise ValueError(f"{quoted(word)} repeats a mark")
    variadic, broadcast = "*" in modifiers, "#" in modifiers
    if not rest or rest.isidentifier():
        # An axis written with "?" differs from leaf to leaf of a tree, so it promises nothing here.
        anonymous = "_" in modifiers or "?" in modifiers
        return Axis("" if anonymous else rest, variadic=variadic, broadcast=broadcast)
    if modifiers.strip("#"):
        raise ValueError(f"{quoted(word)} marks a size as variadic or anonymous")
    try:
        size = int(rest)
    except ValueError:
        return Axis(rest, broadcast=broadcast)
    if size < 0:
        raise ValueError(f'no axis has {size} entries; write "_" for any size')
    return Axis(label if label.isidentifier() else "", size, broadcast=broadcast)


def _split_modifiers(word: str) -> tuple[str, str]:
    rest = word.lstrip("#*_?")
    return word[: len(word) - len(rest)], rest

"""A size for each axis: the stated one, one that the pipeline implies, or a guess."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from typedflow.schema.axes import BATCH, Axis
from typedflow.schema.composites import numbered
from typedflow.schema.contracts import Edits
from typedflow.schema.effects.base import key_tuple
from typedflow.schema.errors import ConfigError
from typedflow.schema.fit import require
from typedflow.schema.formulas import evaluate
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import Array, Schema, axes_in, fields_in
from typedflow.schema.selection import Selects
from typedflow.schema.shapes import Match
from typedflow.schema.trace import Trace
from typedflow.schema.wording import listed, quoted
from typedflow.support.numbers import whole_number

_BATCH_NAMES = (BATCH.name, "b", "batch_size")
_CHANNEL_NAMES = ("c", "channels")
# How collators name the rows of all samples, one after another.
_ALL_ROWS = f"{BATCH.name}_"
# The first guess and the gap to the next, by the number of axes to guess in one array.
# Round numbers survive pooling and patching.
_LADDERS = {0: (32, 16), 1: (32, 16), 2: (32, 16), 3: (16, 8)}
_LADDER_FOR_MORE = (6, 2)
_VARIADIC_RANK = 2
# An axis up to this size holds channels or coordinates, and a longer one rows or pixels.
MOST_CHANNELS = 4


def checked_sizes(sizes: Mapping[str, int] | None) -> dict[str, int]:
    if not isinstance(sizes, Mapping | None):
        raise ConfigError(
            f'sizes must be a dict from axis names to sizes, as in {{"n": 512}}, not {sizes!r}.'
        )
    return {name: whole_number(f"The size of {quoted(name)}", size) for name, size in (sizes or {}).items()}


def show_sizes(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def long_axes(shape: Iterable[int]) -> list[int]:
    """The sizes of the axes that hold rows or pixels."""
    return [size for size in shape if size > MOST_CHANNELS]


def is_batch(axis: Axis) -> bool:
    return axis.name.lower() in _BATCH_NAMES


def counts_samples(axis: Axis, position: int) -> bool:
    """Whether an axis is that of the samples. A `b` counts only in front, as elsewhere it may follow `a`."""
    return is_batch(axis) and (position == 0 or axis.name.lower() != "b")


def joins_samples(axis: Axis) -> bool:
    """Whether an axis counts the rows of all samples of a batch."""
    return axis.name.startswith(_ALL_ROWS) and not is_batch(axis)


def spans_batch(axis: Axis) -> bool:
    return is_batch(axis) or joins_samples(axis)


def without_batch(sizes: Mapping[str, int]) -> dict[str, int]:
    return {name: size for name, size in sizes.items() if not is_batch(Axis(name))}


class Sizes:
    """The sizes of one example. A guess differs from every other size.

    `resized` gives axes other sizes than they would have, by the names that `used` has for them.
    """

    def __init__(
        self, stated: Mapping[str, int], fixed: Iterable[int] = (), resized: Mapping[str, int] | None = None
    ) -> None:
        self._resized = resized or {}
        self.stated = {name: self._resized.get(name, size) for name, size in stated.items()}
        self.guessed: dict[str, int] = {}
        # Those that the example has, whether stated or guessed.
        self.used: dict[str, int] = {}
        self._known = {1, *fixed, *self.stated.values()}
        # The axes that arrays have, unlike one that is only indexed, such as a vocabulary.
        self.carried: set[object] = set()
        self._chosen: dict[object, int] = {}
        self._ladder = _LADDERS[0]

    def choose_for(self, arrays: list[Array]) -> None:
        """Fix the sizes of all the arrays that a value will have."""
        for axis in (axis for array in arrays for axis in axes_in(array) if axis.size is not None):
            self._known.add(axis.size or 0)
            if axis.name:
                self._chosen[axis.identity] = axis.size or 0
        self.carried |= {axis.identity for array in arrays for axis in array.shape or ()}
        grids = [array.spans.axes for array in arrays if array.spans]
        shapes = [*(array.shape or () for array in arrays), *(map(Axis, axes[1:]) for axes in grids)]
        rank = max((sum(map(self._needs_large_guess, shape)) for shape in shapes), default=0)
        self._ladder = _LADDERS.get(rank, _LADDER_FOR_MORE)
        for rows, *axes in grids:
            self._span(rows, axes, arrays)
        # Early guesses are the small ones, and there should be fewer indices than rows to point to.
        for array in sorted(arrays, key=lambda array: not array.index or is_batch(array.index.axis)):
            self.shape(array)

    def _span(self, rows: str, axes: list[str], arrays: list[Array]) -> None:
        """A grid has one row for each of its points."""
        points = math.prod(self.of(Axis(name)) for name in axes)
        if self.stated.get(rows, points) != points:
            raise ConfigError(f"{quoted(rows)} is a grid, whose rows follow from the sizes of {listed(axes)}")
        self._chosen |= {
            axis.identity: points for each in arrays for axis in axes_in(each) if axis.name == rows
        }

    @property
    def batch(self) -> int:
        """The number of samples for a collator. It is no guess, as a collator should take any number."""
        if BATCH.name not in self.stated:
            self.stated[BATCH.name] = self._resized.get(BATCH.name) or self._unused(itertools.count(2))
            self._known.add(self.stated[BATCH.name])
        return self.of(BATCH)

    def shape(self, array: Array) -> tuple[int, ...]:
        sizes: list[int] = []
        for position, axis in enumerate((Axis(variadic=True),) if array.shape is None else array.shape):
            key = axis.identity if axis.name else (array, position)
            if axis.variadic and axis.name not in self.stated:
                sizes += [self._guess((key, at), f"{axis}[{at}]", 2, 1) for at in range(_VARIADIC_RANK)]
            else:
                sizes.append(self.of(axis, key))
        return tuple(sizes)

    def of(self, axis: Axis, key: object = None) -> int:
        key = key or axis.identity
        if (size := self._chosen.get(key) if axis.size is None else axis.size) is not None:
            return size
        if axis.name in self.stated:
            return self.used.setdefault(axis.name, self.stated[axis.name])
        if axis.is_formula:
            return self._computed(axis)
        if is_batch(axis) or axis.name.lower() in _CHANNEL_NAMES:
            return self._guess(key, axis.name, 2 if is_batch(axis) else 3, 1)
        first, gap = self._ladder
        samples = self.of(BATCH) if spans_batch(axis) else 1
        return self._guess(key, str(axis), first * samples, gap * samples)

    def is_certain(self, size: int) -> bool:
        """Whether a size is stated or declared, or is that of so many rows in each sample of the batch."""
        batch = self.stated.get(BATCH.name) or 1
        known = size in self._known or (size % batch == 0 and size // batch in self._known)
        return known and size not in self.guessed.values()

    def _needs_large_guess(self, axis: Axis) -> bool:
        small = axis.variadic or is_batch(axis) or axis.name.lower() in _CHANNEL_NAMES
        return axis.size is None and axis.name not in self.stated and not small

    def _computed(self, axis: Axis) -> int:
        names = re.findall(r"(?<![\w.{])[^\W\d]\w*+(?![(.])", axis.name)
        size = evaluate(axis.name, {name: self.of(Axis(name)) for name in names})
        if size is None or size < 0:
            raise ConfigError(f"the size of the axis {quoted(axis.name)} cannot be worked out")
        return size

    def _guess(self, key: object, label: str, first: int, gap: int) -> int:
        if key not in self._chosen:
            label = numbered([*self.guessed, label])[-1]
            size = self._resized.get(label) or self._unused(itertools.count(first, gap))
            self._chosen[key] = self.guessed[label] = self.used[label] = size
        return self._chosen[key]

    def _unused(self, candidates: Iterable[int]) -> int:
        return next(
            size for size in candidates if size not in self._known and size not in self._chosen.values()
        )


def usual_sizes(axes: Sequence[str]) -> dict[str, int]:
    """What would be guessed for the axes of a grid."""
    return dict(zip(axes, itertools.count(*_LADDERS.get(len(axes), _LADDER_FOR_MORE)), strict=False))


def fixed_sizes(schemas: Iterable[Schema]) -> set[int]:
    return {axis.size for schema in schemas for axis in axes_in(schema) if axis.size is not None}


def implied_sizes(trace: Trace, stated: Mapping[str, int]) -> dict[str, int]:
    """`stated`, and sizes for other axes of the input that follow from the stages which it reaches."""
    sizes = dict(stated)
    for inner in trace.walk():
        for name, size in _wanted_sizes(inner, stated):
            sizes.setdefault(name, size)
    taken = fixed_sizes(inner.edge.output for inner in trace.walk())
    # Room for the rows that a filter drops. A crop along three axes keeps about an eighth.
    room = 16 if any(isinstance(inner.contract, Selects) for inner in trace.walk()) else 2
    for name, count in _largest_draws(trace).items():
        free = (size for size in itertools.count(room * count) if size not in {*taken, *sizes.values()})
        sizes.setdefault(name, next(free))
    return sizes


def _wanted_sizes(inner: Trace, stated: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    """A stage has its own names for the axes that arrive, and may say how long they are."""
    match, wanted = Match(), inner.contract.takes
    try:
        require(inner.edge.produced, wanted, match)
    except Mismatch:
        return
    for axis in axes_in(wanted):
        size = stated.get(axis.name) if axis.size is None else axis.size
        arriving = match.axes[axis.name].axes if axis.name in match.axes else ()
        if size is not None and len(arriving) == 1 and arriving[0].name and not arriving[0].maker:
            yield arriving[0].name, size


def _largest_draws(trace: Trace) -> dict[str, int]:
    """For each axis of the input, the most rows that a sampler draws from it."""
    counts: dict[str, int] = {}
    # The input's axis behind each axis that a stage has made of it.
    sources: dict[object, str] = {}
    for inner in trace.walk():
        before, after = _rows_by_key(inner.edge.produced), _rows_by_key(inner.edge.output)
        names = {
            key: sources.get(rows.identity, rows.name) for key, rows in before.items() if rows.size is None
        }
        sources |= {after[key].identity: name for key, name in names.items() if key in after}
        draws = [(key, rows.size) for key, rows in after.items() if rows.maker == inner.edge.path]
        for effect in inner.contract.effects if isinstance(inner.contract, Edits) else ():
            keys = key_tuple(getattr(effect, "items", None) or getattr(effect, "item", None))
            draws += [(key, getattr(effect, "count", None)) for key in keys]
        for key, count in draws:
            if key in names and isinstance(count, int):
                counts[names[key]] = max(count, counts.get(names[key], 1))
    return counts


def _rows_by_key(schema: Schema) -> dict[str, Axis]:
    fields = fields_in(schema)
    rows = {key: each.rows for key, each in fields.items() if isinstance(each, Array)}
    return {key: axis for key, axis in rows.items() if axis and axis.name}

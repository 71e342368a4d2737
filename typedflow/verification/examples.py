"""Values made from types."""

from __future__ import annotations

import collections
import enum
import importlib
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NewType, TypeVar

from typing_extensions import TypeForm

from typedflow.core.translate.to_schema import (
    python_class,
    require_signature,
    schema_of,
    signature_schema,
)
from typedflow.core.translate.values import is_tensor
from typedflow.schema import nodes
from typedflow.schema.axes import Axis
from typedflow.schema.effects.frames import kinds_among, marked_kinds
from typedflow.schema.errors import ConfigError, LimitError
from typedflow.schema.marks import Spans
from typedflow.schema.messages import show
from typedflow.schema.nodes import (
    BOOKKEEPING,
    Array,
    Constant,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Unknown,
    Variable,
)
from typedflow.support.numbers import whole_number
from typedflow.verification.schema_parts import constructor_fields, parts_of
from typedflow.verification.sizes import MOST_CHANNELS, Sizes, checked_sizes, is_batch, long_axes, spans_batch

if TYPE_CHECKING:
    from numpy.typing import NDArray

Value = TypeVar("Value")

MAX_VALUES = 2**28
# The dtype to make is the first of these that a type admits.
_USUAL_DTYPES = ("float32", "int64", "float64", "int32", "uint8", "bool", "complex64")
_CONTAINERS = (list, tuple, set, frozenset, collections.deque)
_MAPPINGS = (dict, collections.OrderedDict)
_ELEMENTS = 2


def example(type_: TypeForm[Value], /, sizes: Mapping[str, int] | None = None, seed: int = 0) -> Value:
    """Make a value of a type, as for testing a model without a data set. Its tensors are on the CPU.

    - `Float` gives standard normal float32, and `Int` gives 0 or 1 in int64. Bytes and booleans take any
      value.
    - `Indexes("n")` gives rows of `n`, the last one among them.
    - `Spans("volume", "x", "y")` gives the sizes of `x` and `y`. The axis `volume` then has a row for each
      point of that grid, and its positions are evenly spaced.
    - An `int` is 1, a `float` lies between 0.25 and 1, and a `str` is one word.
    - A container has two elements, an optional key is present, and a union gives its first member other than
      `None`.

    Args:
        type_: A TypedDict, a tensor, an array, a dataclass, a named tuple, or a container of them.
        sizes: Sizes by axis name. Each other axis gets a size that no other has. That size is small for
            `batch`, `b`, `channels` and `c`, and `...` becomes two small axes.
        seed: The same seed gives the same value.

    Raises:
        ConfigError: The type does not say how to make a value.
        LimitError: One array would have more than `2**28` values.

    >>> from jaxtyping import Float
    >>> from torch import Tensor
    >>> example(Float[Tensor, "n 3"], sizes={"n": 5}).shape
    torch.Size([5, 3])
    """
    require_signature(type_, "The type of an example")
    schema = signature_schema(type_)
    try:
        value: Value = Maker(Sizes(checked_sizes(sizes)), whole_number("seed", seed)).value_of(schema)
    except Unmakeable as error:
        raise ConfigError(f"There is no example of {show(schema)}: {error}.") from None
    return value


class Unmakeable(Exception):
    """No value of a type can be made. The message is a clause that says why."""


class ValueKind(enum.Enum):
    """Which numbers the arrays of an example hold."""

    USUAL = enum.auto()
    # Small and positive, which few functions refuse.
    MILD = enum.auto()
    LARGE = enum.auto()
    NEAR_ZERO = enum.auto()
    # The usual floats, and no whole number that could be taken for padding.
    NO_ZEROS = enum.auto()
    # Each field has one value throughout, and points lie in a plane.
    CONSTANT = enum.auto()
    # Pictures are black.
    BLANK = enum.auto()
    # Integers of up to 16 bits reach both ends of their range, and floats span 0 to 1.
    ENDS = enum.auto()
    # Wider integers are as large as the ids of a vocabulary.
    WIDE = enum.auto()
    # The usual numbers, and no index points to the last rows.
    LOW_INDICES = enum.auto()


_FLOAT_RANGES = {
    ValueKind.MILD: (0.25, 1),
    ValueKind.LARGE: (400, 1000),
    ValueKind.NEAR_ZERO: (0.001, 0.01),
    ValueKind.ENDS: (0.001, 0.999),
    ValueKind.WIDE: (0.25, 1),
}
_WHOLE_NUMBERS = {ValueKind.MILD: 1, ValueKind.NO_ZEROS: 1, ValueKind.LARGE: 16, ValueKind.NEAR_ZERO: 0}
_NARROW = ("uint8", "int8", "uint16", "int16")


class Maker:
    """Makes the values of one example, which share their sizes.

    With `lean`, optional keys are absent, and a union gives its last member in place of its first.
    An array has the `dtype` if its type admits that.
    """

    def __init__(
        self,
        sizes: Sizes,
        seed: int = 0,
        values: ValueKind = ValueKind.USUAL,
        lean: bool = False,
        dtype: str = "",
    ) -> None:
        import numpy as np

        self.sizes = sizes
        # Whether `lean` would change the value.
        self.had_choice = False
        self._kind, self._lean, self._dtype = values, lean, dtype
        self._rng = np.random.default_rng(seed)
        self._making: list[type] = []

    def value_of(self, schema: Schema) -> Any:
        try:
            self.sizes.choose_for([each for each in parts_of(schema) if isinstance(each, Array)])
        except ConfigError as error:
            raise Unmakeable(error) from None
        return self._make(schema)

    def _make(self, schema: Schema) -> Any:
        match schema:
            case Array():
                return self._array(schema)
            case Record():
                return self._record(schema)
            case Tuple():
                return tuple(map(self._make, schema.items))
            case Constant():
                return schema.value
            case Variable():
                return self._make(schema.bound)
            case Union(members=members) if members:
                return self._member(members)
            case Instance(hint=NewType() as hint):
                return self._make(schema_of(hint.__supertype__))
            case Instance() if cls := python_class(schema.cls):
                return self._instance(cls, schema)
            case Unknown():
                raise Unmakeable(schema.reason)
        raise Unmakeable(f"{show(schema)} says nothing of its values")

    def _record(self, record: Record) -> dict[str, Any]:
        made = {}
        for key, schema in record.fields.items():
            optional = key in record.optional and key not in BOOKKEEPING
            self.had_choice |= optional
            try:
                if not (optional and self._lean):
                    made[key] = self._make(schema)
            except Unmakeable:
                if not optional:
                    raise
        return made | self._lattices(record, made)

    def _lattices(self, record: Record, made: Mapping[str, Any]) -> dict[str, Any]:
        """Evenly spaced positions for each grid, as a mirror or a difference stencil needs them."""
        from typedflow.support.lattices import made_up_points

        arrays = {key: each for key, each in record.fields.items() if isinstance(each, Array) and key in made}
        grids = {each.spans.axes[0]: each.spans for each in arrays.values() if each.spans}
        lattices = {}
        for key, kind in kinds_among(arrays, marked_kinds(record)).items():
            values, rows = made[key], arrays[key].rows
            if kind == "position" and rows and (spans := grids.get(rows.name)) and values.ndim == 2:
                points = made_up_points(spans.axes[1:], self._grid_sizes(spans), values.shape[1])
                lattices[key] = (
                    values.new_tensor(points) if is_tensor(values) else points.astype(values.dtype)
                )
        return lattices

    def _member(self, members: tuple[Schema, ...]) -> Any:
        self.had_choice = True
        by_richness = sorted(members, key=lambda member: show(member) == "None")
        *preferred, last = reversed(by_richness) if self._lean else by_richness
        for member in preferred:
            try:
                return self._make(member)
            except Unmakeable:
                continue
        return self._make(last)

    def _instance(self, cls: type, schema: Instance) -> Any:
        if issubclass(cls, enum.Enum):
            return self._member(tuple(Constant(member, schema) for member in cls))
        if (scalar := self._scalar(cls)) is not NotImplemented:
            return scalar
        if schema.args and not constructor_fields(schema):
            for mapping in (each for each in _MAPPINGS if issubclass(each, cls) and len(schema.args) == 2):
                return mapping(map(self._make, [Tuple(schema.args)] * _ELEMENTS))
            for container in (each for each in _CONTAINERS if issubclass(each, cls)):
                return container(map(self._make, schema.args[:1] * _ELEMENTS))
        if not (fields := constructor_fields(schema)) or cls in self._making:
            raise Unmakeable(f"nothing says how to make a {show(schema)}")
        self._making.append(cls)
        try:
            arguments = self._record(fields)
        finally:
            self._making.pop()
        try:
            return cls(**arguments)
        except Exception as error:
            raise Unmakeable(f"{cls.__name__} refuses made-up fields with {error!r}") from None

    def _scalar(self, cls: type) -> object:
        import numpy as np

        if cls in (float, complex) or issubclass(cls, np.inexact):
            return cls(self._rng.uniform(0.25, 1))
        if cls in (int, bool) or issubclass(cls, np.integer | np.bool_):
            return cls(_WHOLE_NUMBERS.get(self._kind, 1))
        if cls in (str, bytes):
            text = f"example{self._rng.integers(1000)}"
            return text if cls is str else text.encode()
        return None if cls is type(None) else NotImplemented

    def _array(self, array: Array) -> Any:
        import numpy as np

        shape = self.sizes.shape(array)
        if math.prod(shape) > MAX_VALUES:
            raise LimitError(
                f"An example of {show(array)} would have the shape {list(shape)}, "
                f"and the limit is {MAX_VALUES:,} values. State smaller sizes."
            )
        lineage = {array.cls.name, *array.cls.lineage}
        is_numpy = nodes.NDARRAY.name in lineage
        if not (is_numpy or nodes.TENSOR.name in lineage or array.cls.name == nodes.OBJECT):
            raise Unmakeable(f"{show(array)} is neither torch's nor NumPy's")
        library = importlib.import_module("numpy" if is_numpy else "torch")
        admitted = array.dtypes or ({"int64"} if array.index or array.spans else {self._dtype or "float32"})
        names = [
            name
            for name in (self._dtype, *_USUAL_DTYPES, *sorted(admitted))
            if name in admitted and hasattr(library, name)
        ]
        if not names:
            raise Unmakeable(f"{library.__name__} has no dtype for {show(array)}")
        if array.spans:
            values = np.array(self._grid_sizes(array.spans))
        else:
            values = self._indices(array, shape) if array.index else self._values(array, names[0], shape)
        if is_numpy:
            return values.astype(names[0]).view(array.cls.handle or library.ndarray)
        tensor = library.from_numpy(values).to(getattr(library, names[0]))
        return tensor.as_subclass(array.cls.handle) if nodes.TENSOR.name in array.cls.lineage else tensor

    def _grid_sizes(self, spans: Spans) -> list[int]:
        return [self.sizes.of(Axis(name)) for name in spans.axes[1:]]

    def _values(self, array: Array, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
        import numpy as np

        kind, is_float = self._kind, "float" in dtype or "complex" in dtype
        if is_float and kind in _FLOAT_RANGES:
            low, high = _FLOAT_RANGES[kind]
            values = np.asarray(low + (high - low) * self._rng.random(shape, np.float32))
        elif is_float:
            values = self._rng.standard_normal(shape, np.float32)
        elif kind in _WHOLE_NUMBERS and not (kind is ValueKind.NO_ZEROS and dtype == "uint8"):
            return np.full(shape, _WHOLE_NUMBERS[kind])
        elif kind is ValueKind.WIDE and dtype.endswith(("int32", "int64")) and not _has_pixels(array, shape):
            values = np.asarray(self._rng.integers(2**16, 2**17, shape))
        elif kind is ValueKind.ENDS and dtype in _NARROW:
            limits = np.iinfo(dtype)
            between, end = (
                self._rng.integers(limits.min, limits.max, shape),
                self._rng.integers(3, size=shape),
            )
            values = np.where(end == 0, between, np.where(end == 1, limits.min, limits.max))
        else:
            # 0 and 1 are valid as labels, as token ids and as masks. Bytes are usually pixels.
            values = np.asarray(self._rng.integers(256 if dtype == "uint8" else 2, size=shape))
        if kind in (ValueKind.CONSTANT, ValueKind.BLANK) and (is_float or dtype in _NARROW):
            self._level(array, values, is_float)
        return values

    def _level(self, array: Array, values: NDArray[Any], is_float: bool) -> None:
        """Make a field constant, as far as real data is: no cloud lies in a single point."""
        first = 1 if array.rows and is_batch(array.rows) else 0
        long = len(long_axes(values.shape[first:]))
        # Sums of such numbers are exact, so a deviation from their mean is exactly 0.
        level = int(self._rng.integers(4, 16)) / 16 if is_float else 1
        if self._kind is ValueKind.BLANK:
            values[...] = 0 if long > 1 else values
        elif long == 1 and values.ndim - first > 1 and values.shape[-1] <= MOST_CHANNELS:
            values[..., -1] = level
        elif long:
            values[...] = level

    def _indices(self, array: Array, shape: tuple[int, ...]) -> NDArray[Any]:
        import numpy as np

        assert array.index is not None
        axis, count = array.index.axis, math.prod(shape)
        rows = self.sizes.of(axis)
        if count and not rows:
            raise Unmakeable(f"{show(array)} would point into no rows")
        if spans_batch(axis) and shape:
            # In a batch, indices stand sample by sample, and both ends of an edge lie in one sample.
            along = max(range(len(shape)), key=shape.__getitem__)
            spread = np.arange(shape[along]) * rows // max(shape[along], 1)
            spread = spread.reshape([-1 if at == along else 1 for at in range(len(shape))])
            return np.broadcast_to(spread, shape).copy()
        if self._kind is ValueKind.MILD and not (
            self.sizes.is_certain(rows) or axis.identity in self.sizes.carried
        ):
            rows = min(rows, 2)
        if self._kind is ValueKind.LOW_INDICES and axis.identity in self.sizes.carried:
            rows -= rows // 4
        indices = np.asarray(self._rng.integers(max(rows, 1), size=shape))
        # The last row is where an index that is off by one shows.
        indices.flat[count - 1 :] = rows - 1
        return indices


def _has_pixels(array: Array, shape: tuple[int, ...]) -> bool:
    """Whether it has a number for each pixel, which is one of few labels."""
    of_sample = shape[1:] if array.rows and is_batch(array.rows) else shape
    return len(long_axes(of_sample)) > 1

"""Marks: what an array means, written in `Annotated` beside its dtype and shape."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from typedflow.schema.errors import InvalidTypeSignatureError
from typedflow.schema.wording import listed, quoted

KindName: TypeAlias = Literal["scalar", "vector", "pseudovector", "tensor", "symmetric_tensor", "position"]


@dataclass(frozen=True)
class Unit:
    """The values are physical, as in `Annotated[Float[Tensor, "n 1"], Unit("Pa")]`.

    Args:
        name: The unit, which is compared as text: "Pa" is not "N/m^2". Without one, any physical unit.

    >>> Unit("Pa") == Unit("kPa")
    False
    """

    name: str | None = None

    def __post_init__(self) -> None:
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise InvalidTypeSignatureError(f'Unit takes a name, such as "Pa", or none, not {self.name!r}.')

    def __repr__(self) -> str:
        return f"Unit({quoted(self.name) if self.name else ''})"


@dataclass(frozen=True)
class Normalized:
    """The values have been shifted and scaled by statistics, and so have no physical unit.

    Write it as in `Annotated[Float[Tensor, "n 1"], Normalized()]`. The normalizers set it by themselves.
    """


@dataclass(frozen=True)
class Delta:
    """The values are changes from the step before, as in `Annotated[Float[Tensor, "n 1 3"], Delta()]`.

    It stands beside `Normalized()` or a `Unit`. Either of those without it means a state.
    """


@dataclass(frozen=True)
class State:
    """The values are no `Delta()`. `Normalized()` and `Unit` say so too, unless `Delta()` is beside them."""


@dataclass(frozen=True, init=False)
class Columns:
    """The last axis was joined from these keys, in this order. `ConcatTensor` sets it by itself.

    Args:
        *keys: The keys, as they were named when they were joined.

    >>> Columns("pressure", "friction") == Columns("friction", "pressure")
    False
    """

    keys: tuple[str, ...]

    def __init__(self, *keys: str) -> None:
        if not keys or not all(isinstance(key, str) for key in keys):
            raise InvalidTypeSignatureError(
                f'Columns takes keys, as in Columns("pressure", "friction"), not {list(keys)!r}.'
            )
        object.__setattr__(self, "keys", keys)

    def __repr__(self) -> str:
        return f"Columns({', '.join(map(quoted, self.keys))})"


@dataclass(frozen=True)
class Kind:
    """How the values turn and move with their case, as in `Annotated[Float[Tensor, "n 3"], Kind("vector")]`.

    Args:
        name: "position", "vector", "pseudovector", "tensor", "symmetric_tensor", or "scalar" if they stay.
    """

    name: KindName

    def __post_init__(self) -> None:
        if self.name not in get_args(KindName):
            raise InvalidTypeSignatureError(
                f"Kind takes one of {listed(get_args(KindName))}, not {self.name!r}."
            )

    def __repr__(self) -> str:
        return f"Kind({quoted(self.name)})"


@dataclass(frozen=True)
class Indexes:
    """The values are row numbers, as in `Annotated[Int64[Tensor, "k"], Indexes("n")]`.

    Args:
        axis: The name of the axis that they point into. They go stale when it is resampled.
    """

    axis: str


@dataclass(frozen=True)
class Drawn:
    """The rows are a random part of a point set, as in `Annotated[Float[Tensor, "n 3"], Drawn("n")]`.

    Args:
        axis: The name of their axis. The built-in draws mark it by themselves.
    """

    axis: str


@dataclass(frozen=True)
class Whole:
    """The rows are all of a point set, as a sum needs: `Annotated[Float[Tensor, "n 1"], Whole("n")]`.

    Args:
        axis: The name of their axis. Where this is wanted, drawn rows are refused.
    """

    axis: str


@dataclass(frozen=True, init=False)
class Named:
    """These axes keep their names from stage to stage: `Annotated[Float[Tensor, "3 x y"], Named("x", "y")]`.

    Args:
        *axes: Their names. A consumer may call them otherwise, but not use such a name for another axis.

    >>> Named("x", "y")
    Named("x", "y")
    """

    axes: tuple[str, ...]

    def __init__(self, *axes: str) -> None:
        object.__setattr__(self, "axes", _axis_names(axes, least=1, usage='Named("x", "y")'))

    def __repr__(self) -> str:
        return f"Named({', '.join(map(quoted, self.axes))})"


@dataclass(frozen=True, init=False)
class Spans:
    """The values are the sizes of a grid: `Annotated[Int64[Tensor, "2"], Spans("volume", "x", "y")]`.

    Args:
        *axes: The axis of the rows that are its points, and then its own. `example` and `verify` go by them.
    """

    axes: tuple[str, ...]

    def __init__(self, *axes: str) -> None:
        object.__setattr__(self, "axes", _axis_names(axes, least=2, usage='Spans("volume", "x", "y")'))

    def __repr__(self) -> str:
        return f"Spans({', '.join(map(quoted, self.axes))})"


def _axis_names(names: tuple[str, ...], least: int, usage: str) -> tuple[str, ...]:
    if len(names) < least or not all(isinstance(name, str) and name.isidentifier() for name in names):
        raise InvalidTypeSignatureError(f"Expected names of axes, as in {usage}, not {list(names)!r}.")
    return names


ValueMark: TypeAlias = Unit | Normalized | Delta | State | Columns | Kind | Spans
Mark: TypeAlias = ValueMark | Indexes | Drawn | Whole | Named
MARKS = (Unit, Normalized, Delta, State, Columns, Kind, Indexes, Drawn, Whole, Named, Spans)

"""Marks: what an array means, written in `Annotated` beside its dtype and shape."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from typedflow.schema.errors import InvalidTypeSignatureError
from typedflow.schema.wording import listed, quoted

KindName: TypeAlias = Literal["scalar", "vector", "pseudovector", "tensor", "symmetric_tensor", "position"]


@dataclass(frozen=True)
class Unit:
    """A mark for physical values, as in `Annotated[Float[Tensor, "n 1"], Unit("Pa")]`.

    A consumer that wants a unit refuses another unit, and normalized values. Values without a mark are
    unverified, and a consumer without a mark takes anything.

    Values do not carry marks, so a mark on a pipeline's input is your word, and one on a plain number is
    unverified. Marks stay through draws, filters, renames, copies, the built-in collators, `source` and
    `expect`, and on the keys that a `Patch` does not return. What a typed stage returns has only the marks
    that its output declares, since it may have changed the values. An untyped stage loses them all.

    Args:
        name: The unit. It is compared as text, with no arithmetic: `"Pa"` is not `"N/m^2"`. A consumer's
            `Unit()` takes any physical unit. A producer's is unverified where a named unit is wanted.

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
    """A mark for values that statistics have shifted and scaled, and that so have no physical unit.

    Write it as in `Annotated[Float[Tensor, "n 1"], Normalized()]`. The built-in normalizers set it in place
    of the unit, and refuse values that have it already. A consumer that wants it refuses any `Unit`. Values
    without a mark are unverified.
    """


@dataclass(frozen=True)
class Delta:
    """A mark for changes since the time step before: `Annotated[Float[Tensor, "n 1 3"], Delta()]`.

    The targets of a config have it under `target: delta`. It stands beside `Normalized()` or a `Unit`, and
    stays through a normalizer. Either of those marks alone means a state, since a delta has other statistics.
    A delta where a state is wanted, or the reverse, is a mismatch. A type without marks takes both.
    """


@dataclass(frozen=True)
class State:
    """A mark for values that are no `Delta()`.

    `Normalized()` and `Unit` say the same, unless `Delta()` is beside them. So it is needed only where the
    values have neither.
    """


@dataclass(frozen=True, init=False)
class Columns:
    """A mark for a tensor whose last axis was joined from these keys, in this order.

    `ConcatTensor` sets it. A consumer that wants it refuses other keys, and another order. Values without the
    mark are unverified.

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
    """A mark for how values move with their case: `Annotated[Float[Tensor, "n 3"], Kind("vector")]`.

    The kinds are "position", "vector", "pseudovector", "tensor", "symmetric_tensor" and "scalar". The
    manual's page on steps says how each turns, and in which order a tensor has its channels.

    A consumer that wants a kind takes that kind or none, and refuses another. A key keeps its kind through a
    typed stage that leaves its width as it is.

    Args:
        name: One of the kinds above.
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
    """A mark for row numbers, as in `Annotated[Int64[Tensor, "k"], Indexes("n")]`.

    `SupernodeSampling` and `KNearestNeighbors` set it, and debug mode checks the range of the numbers.
    Indices that are stacked or padded still count within their own sample, so they fit stacked or padded
    rows. For joined rows, collate them with `SparseTensorOffsetCollator`.

    An index goes stale when its rows are resampled. That is no mistake until something reads it or hands it
    out. A stale index is refused:

    - where a stage wants it, a collator takes it, a DAG returns it, or a stage does not say what it reads;
    - at the stage that resamples, if a built-in stage drew the index and nothing has used it;
    - when a chain whose result would hold it is called. End the chain with `DropKeys`, or with a stage or an
      `expect` whose type leaves the index out.

    Args:
        axis: The name of the axis that they point into.
    """

    axis: str


@dataclass(frozen=True)
class Drawn:
    """A mark for rows that are a random part of a point set, such as `Drawn("n")`.

    The built-in draws set it, and generated types have it. Rows stay drawn through any stage that keeps,
    picks or joins them. They are refused where `Whole` is wanted.

    Args:
        axis: The name of their axis.
    """

    axis: str


@dataclass(frozen=True)
class Whole:
    """A mark that asks for all rows of a point set: `Annotated[Float[Tensor, "n 1"], Whole("n")]`.

    A sum needs them, since over a draw it is only a part of the total.

    | The rows are | Where `Whole` is wanted |
    |---|---|
    | the input's, also after a sort or a draw of `"all"` | they fit |
    | drawn, or marked `Drawn` | they are refused |
    | made, or picked from whole ones, by a filter or by your own stage | they are unverified |

    Your own stage settles the last case by marking its output `Whole` or `Drawn`. One that scales each drawn
    area, so that the sum is right on average, may say `Whole`.

    Args:
        axis: The name of their axis.
    """

    axis: str


@dataclass(frozen=True, init=False)
class Named:
    """A mark for axes that keep their names between stages, as those of a grid and of time do.

    Write it as in `Annotated[Float[Tensor, "batch 3 x y"], Named("x", "y")]`. A consumer needs no mark, and
    may call these axes anything. But it may not give their names to other axes.

    | Produced | Wanted | Result |
    |---|---|---|
    | `"batch 3 x y"` | `"b c h w"`, `"b 3 *grid"` | fits |
    | `"batch 3 x y"` | `"b 3 y x"`, `"B X Y C"`, `"b nx ny c"` | mismatch: a name has moved |
    | `"batch 3 x y"` | `"b h w 3"`, `"b *grid 3"`, `"b h w channels"` | mismatch: the width has moved |
    | `"batch n history=2 3"` | `"b n t 3"` | fits |
    | `"batch n history=2 3"` | `"b t n 3"` | mismatch: the axis of time has moved |

    `t`, `time`, `steps`, `history` and `horizon` all mean the axis of the time steps. `"b h w c"` does not
    say which axis is which, and so fits either layout. To have the layout checked, write the width as a
    number, or use the grid's own names.

    Args:
        *axes: The names of the axes.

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
    """A mark for the sizes of a grid's axes: `Annotated[Int64[Tensor, "2"], Spans("volume", "x", "y")]`.

    It tells `example` and `verify` to make one row for each of the grid's points. It never causes a mismatch.

    Args:
        *axes: The axis of the rows that are the grid's points, and then the grid's own axes.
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

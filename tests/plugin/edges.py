"""A table of edges, as (produced, wanted, verdict), and the program that wires them."""

FITS, MISMATCH, UNKNOWN = "fits", "mismatch", "unknown"

PRELUDE = """\
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, Optional
from typing import TypedDict, TypeVar

import numpy as np
import torch
from jaxtyping import Bool, Complex64, Float, Float16, Float32, Float64, Inexact, Int, Int32, Int64, Integer
from jaxtyping import Num, Real, Shaped, UInt8
from numpy.typing import NDArray
from torch import Tensor
from typing_extensions import ReadOnly, TypeAliasType

from typedflow import Columns, Delta, Indexes, Normalized, Processor, State, Unit
from typedflow import Named as Kept

T = TypeVar("T")
Array = np.ndarray
Points = Float[Tensor, "n 3"]
Named = TypeAliasType("Named", Float[Tensor, "n 3"])
Several = list[T]
Column = Float[Tensor, "n 1"]
Name = NewType("Name", str)

class Stub:
    def __call__(self, item: Any, /) -> Any: ...
class Mesh: ...
class Surface(Mesh): ...
class Box(Generic[T]): ...
class Colour(Enum):
    RED = 1
class Pair(NamedTuple):
    left: int
    right: int
class Position(TypedDict):
    pos: Points
class Cloud(Position):
    p: Float[Tensor, "n 1"]
class Cloud32(TypedDict):
    pos: Float32[Tensor, "rows 3"]
    p: ReadOnly[Float32[Tensor, "rows 1"]]
class Torn(TypedDict):
    pos: Float[Tensor, "surface 3"]
    p: Float[Tensor, "volume 1"]
class Sized(TypedDict):
    pos: Float[Tensor, "8 3"]
    p: Float[Tensor, "9 1"]
class Maybe(Position):
    p: NotRequired[Float[Tensor, "n 1"]]
class Partial(TypedDict, total=False):
    pos: Points
class Bare(TypedDict):
    pos: Tensor
class Case(TypedDict):
    cloud: Cloud
class TornCase(TypedDict):
    cloud: Torn
class Holds(TypedDict, Generic[T]):
    value: T
class Indexed(Position):
    nodes: Annotated[Int64[Tensor, "k"], Indexes("n")]
class Misindexed(Position):
    other: Float[Tensor, "m 3"]
    nodes: Annotated[Int64[Tensor, "k"], Indexes("m")]
Functional = TypedDict("Functional", {"pos": Float[Tensor, "n 3"], "not a name": int})
"""


def _shapes(*rows):
    return [(f'Float[Tensor, "{have}"]', f'Float[Tensor, "{want}"]', verdict) for have, want, verdict in rows]


def _dtypes(*rows):
    return [(f'{have}[Tensor, "n"]', f'{want}[Tensor, "n"]', verdict) for have, want, verdict in rows]


def _marks(*rows):
    def marked(mark):
        return f"Annotated[Column, {mark}]" if mark else "Column"

    return [(marked(have), marked(want), verdict) for have, want, verdict in rows]


EDGES = [
    *_shapes(
        ("n 3", "n 3", FITS),
        ("n 3", "points 3", FITS),
        ("n 3", "n 2", MISMATCH),
        ("n", "n 1", MISMATCH),
        ("n 1", "n", MISMATCH),
        ("8 3", "n 3", FITS),
        ("n 3", "8 3", UNKNOWN),
        ("rows=8 3", "8 3", FITS),
        ("rows=8 3", "9 3", MISMATCH),
        ("n d", "n 3", UNKNOWN),
        ("n n", "m m", FITS),
        ("n m 3", "k k 3", MISMATCH),
        ("n m", "k k", UNKNOWN),
        ("3 4", "k k", MISMATCH),
        ("", "", FITS),
        ("", "n", MISMATCH),
        ("3", "", MISMATCH),
        ("b n 3", "*batch 3", FITS),
        ("3", "*batch 3", FITS),
        ("b n 2", "*batch 3", MISMATCH),
        ("3", "*batch n 3", MISMATCH),
        ("*batch 3", "*rest 3", FITS),
        ("*batch 3", "n 3", UNKNOWN),
        ("*batch 2", "n 3", MISMATCH),
        ("n 3", "...", FITS),
        ("...", "n 3", UNKNOWN),
        ("n 3", "_ 3", FITS),
        ("_ _", "n 3", UNKNOWN),
        ("1 3", "#8 3", FITS),
        ("2 3", "#8 3", MISMATCH),
        ("4 5", "n n+1", FITS),
        ("4 6", "n n+1", MISMATCH),
        ("T", "T", FITS),
        ("h w 3", "c h w", UNKNOWN),
        ("t t+1", "n n", MISMATCH),
        ("s s+1", "t t+1", FITS),
        ("s s", "t t+1", MISMATCH),
        ("2 3 2", "a b min(a,b)", FITS),
        ("3 8", "n n**2", MISMATCH),
    ),
    *_marks(
        ('Unit("Pa")', 'Unit("Pa")', FITS),
        ('Unit("kPa")', 'Unit("Pa")', MISMATCH),
        ("Normalized()", 'Unit("Pa")', MISMATCH),
        ("", 'Unit("Pa")', UNKNOWN),
        ("Unit()", 'Unit("Pa")', UNKNOWN),
        ('Unit("Pa")', "Unit()", FITS),
        ("Normalized()", "Unit()", MISMATCH),
        ("", "Unit()", UNKNOWN),
        ("Normalized()", "Normalized()", FITS),
        ("Normalized", "Unit", MISMATCH),
        ('Unit("Pa")', "Normalized()", MISMATCH),
        ("", "Normalized()", UNKNOWN),
        ('Columns("a", "b")', 'Columns("a", "b")', FITS),
        ('Columns("b", "a")', 'Columns("a", "b")', MISMATCH),
        ('Columns("a", "c")', 'Columns("a", "b")', MISMATCH),
        ("", 'Columns("a", "b")', UNKNOWN),
        ('Columns("a"), Unit("Pa")', 'Unit("Pa"), Columns("a")', FITS),
        ('Columns("a"), Normalized()', 'Unit("Pa"), Columns("a")', MISMATCH),
        ('Unit("Pa"), Normalized()', "Normalized()", FITS),
        ('Unit("Pa")', "", FITS),
        ("Normalized()", "", FITS),
        ('Columns("a")', "", FITS),
    ),
    ('Annotated[Tensor, Unit("m")]', 'Annotated[Tensor, Unit("mm")]', MISMATCH),
    ('Annotated[Points | None, Unit("m")]', 'Annotated[Points, Unit("m")] | None', FITS),
    ('Annotated[Optional[Points], Unit("m")]', 'Annotated[Points, Unit("mm")] | None', MISMATCH),
    ('Annotated[list[Points], Unit("m")]', 'list[Annotated[Points, Unit("m")]]', FITS),
    ('Annotated[list[Points], Unit("m")]', 'list[Annotated[Points, Unit("mm")]]', MISMATCH),
    ('Annotated[tuple[Points, int], Unit("m")]', 'tuple[Annotated[Points, Unit("m")], int]', FITS),
    ('Annotated[Position, Unit("m")]', 'Annotated[Position, Unit("mm")]', MISMATCH),
    ('Annotated[Annotated[Points, Unit("mm")], Unit("m")]', 'Annotated[Points, Unit("m")]', FITS),
    ('Holds[Annotated[Points, Unit("m")]]', 'Holds[Annotated[Points, Unit("mm")]]', MISMATCH),
    ('Annotated[float, Unit("m")]', 'Annotated[float, Unit("mm")]', UNKNOWN),
    ("Indexed", "Indexed", FITS),
    ("Misindexed", "Indexed", MISMATCH),
    ("tuple[int, str, str]", "tuple[int, *tuple[str, ...]]", FITS),
    ("tuple[int, int]", "tuple[int, *tuple[str, ...]]", MISMATCH),
    ("tuple[int, *tuple[Points, ...]]", 'tuple[int, *tuple[Float[Tensor, "n 2"], ...]]', MISMATCH),
    *_dtypes(
        ("Float32", "Float", FITS),
        ("Float", "Float32", MISMATCH),
        ("Float64", "Float32", MISMATCH),
        ("Float16", "Inexact", FITS),
        ("Int", "Float", MISMATCH),
        ("Int64", "Int", FITS),
        ("Int32", "Int64", MISMATCH),
        ("UInt8", "Int", MISMATCH),
        ("UInt8", "Integer", FITS),
        ("Int", "Real", FITS),
        ("Complex64", "Real", MISMATCH),
        ("Complex64", "Num", FITS),
        ("Bool", "Num", MISMATCH),
        ("Bool", "Bool", FITS),
        ("Bool", "Shaped", FITS),
        ("Shaped", "Float", UNKNOWN),
    ),
    ("Tensor", "Points", UNKNOWN),
    ("Points", "Tensor", FITS),
    ('Float[torch.nn.Parameter, "n 3"]', "Points", FITS),
    ("Points", 'Float[torch.nn.Parameter, "n 3"]', MISMATCH),
    ('Float[Array, "n 3"]', "Points", MISMATCH),
    ("Points", 'Float[Array, "n 3"]', MISMATCH),
    ('Float32[Array, "n 3"]', 'Float[Array, "m 3"]', FITS),
    ('Float[Array, "n 3"]', 'Float[Array, "n 2"]', MISMATCH),
    ("NDArray[np.float32]", 'Float[Array, "..."]', FITS),
    ("NDArray[np.float64]", "NDArray[np.float32]", MISMATCH),
    ("NDArray[np.int64]", 'Float[Array, "..."]', MISMATCH),
    ("NDArray[np.float32]", "NDArray[np.floating[Any]]", FITS),
    ("NDArray[np.bool_]", 'Bool[Array, "..."]', FITS),
    ("NDArray[np.float32]", 'Float[Array, "n 3"]', UNKNOWN),
    ("Points", 'Float[Tensor | Array, "n 3"]', FITS),
    ('Float[Tensor | Array, "n 3"]', "Points", MISMATCH),
    ('Float[Points, "batch"]', 'Float[Tensor, "b n 3"]', FITS),
    ('Float[Points, "batch"]', "Points", MISMATCH),
    ("Named", "Points", FITS),
    ("Named", 'Float[Tensor, "n 2"]', MISMATCH),
    ('Annotated[Points, "metres"]', 'Float[Tensor, "n 2"]', MISMATCH),
    ("Several[Points]", "list[Points]", FITS),
    ("Several[Points]", 'list[Float[Tensor, "n 2"]]', MISMATCH),
    ("Surface", "Mesh", FITS),
    ("Mesh", "Surface", MISMATCH),
    ("Mesh", "object", FITS),
    ("object", "Mesh", MISMATCH),
    ("Mesh", "Any", FITS),
    ("Any", "Mesh", UNKNOWN),
    ("int", "float", FITS),
    ("float", "int", MISMATCH),
    ("bool", "int", FITS),
    ("str", "bytes", MISMATCH),
    ("Name", "str", FITS),
    ("str", "Name", MISMATCH),
    ("Colour", "Enum", FITS),
    ('Literal["a"]', "str", FITS),
    ('Literal["a"]', 'Literal["a", "b"]', FITS),
    ('Literal["c"]', 'Literal["a", "b"]', MISMATCH),
    ("Mesh | None", "Mesh", MISMATCH),
    ("Mesh", "Optional[Mesh]", FITS),
    ("None", "Mesh | None", FITS),
    ("Surface | None", "Mesh | None", FITS),
    ("Points | None", 'Float[Tensor, "n 2"] | None', MISMATCH),
    ("Points", 'Float[Tensor, "n 2"] | Points', FITS),
    ('Float[Tensor, "n 2"] | Points', "Points", MISMATCH),
    ('Float[Tensor, "n 2"] | Points', 'Float[Tensor, "n d"]', FITS),
    ("list[Mesh]", "Mesh", MISMATCH),
    ("Mesh", "list[Mesh]", MISMATCH),
    ("list[Surface]", "list[Mesh]", FITS),
    ("list[Points]", "Sequence[Points]", FITS),
    ("list[Points]", "Iterable[Points]", FITS),
    ("Sequence[Points]", "list[Points]", MISMATCH),
    ("list[Points]", 'Sequence[Int[Tensor, "n 3"]]', MISMATCH),
    ("tuple[Points, ...]", "Sequence[Points]", FITS),
    ("tuple[Points, Points]", "tuple[Points, ...]", FITS),
    ("tuple[Points, ...]", "tuple[Points, Points]", UNKNOWN),
    ("tuple[Points, int]", "tuple[Points, int, int]", MISMATCH),
    ('tuple[Points, Float[Tensor, "m 3"]]', "tuple[Points, Points]", MISMATCH),
    ("dict[str, Points]", "Mapping[str, Points]", FITS),
    ("dict[str, Points]", 'dict[str, Float[Tensor, "n 2"]]', MISMATCH),
    ("dict[int, Mesh]", "dict[str, Mesh]", MISMATCH),
    ("set[int]", "list[int]", MISMATCH),
    ("Box[Points]", "Box[Points]", FITS),
    ("Box[Points]", 'Box[Float[Tensor, "n"]]', MISMATCH),
    ("Pair", "Pair", FITS),
    ("Pair", "Mesh", MISMATCH),
    ("Callable[[int], int]", "Callable[[int], int]", FITS),
    ("Cloud", "Position", FITS),
    ("Position", "Cloud", MISMATCH),
    ("Cloud32", "Cloud", FITS),
    ("Cloud", "Cloud32", MISMATCH),
    ("Torn", "Cloud", MISMATCH),
    ("Cloud", "Torn", FITS),
    ("Sized", "Cloud", MISMATCH),
    ("Maybe", "Cloud", MISMATCH),
    ("Cloud", "Maybe", FITS),
    ("Position", "Maybe", FITS),
    ("Torn", "Maybe", MISMATCH),
    ("Partial", "Position", MISMATCH),
    ("Bare", "Position", UNKNOWN),
    ("Case", "Case", FITS),
    ("TornCase", "Case", MISMATCH),
    ("list[Torn]", "Sequence[Cloud]", MISMATCH),
    ("Holds[Points]", "Holds[Points]", FITS),
    ("Holds[Points]", 'Holds[Float[Tensor, "n 2"]]', MISMATCH),
    ("Functional", "Position", FITS),
    ("Position", "Functional", MISMATCH),
    ("Cloud", "Mapping[str, Tensor]", FITS),
    ("Cloud", "Mapping[str, int]", MISMATCH),
    ("dict[str, Any]", "Cloud", UNKNOWN),
    ("Cloud", "Points", MISMATCH),
]


def _tensor(shape, marks=""):
    plain = f'Float[Tensor, "{shape}"]'
    return f"Annotated[{plain}, {marks}]" if marks else plain


EDGES += [
    (_tensor("n 3", produced), _tensor("n 3", wanted), verdict)
    for produced, wanted, verdict in [
        ("Delta()", "Delta", FITS),
        ("Delta(), Normalized()", "Normalized(), Delta()", FITS),
        ("Delta(), Normalized()", "Delta()", FITS),
        ("Delta(), Normalized()", "", FITS),
        ("Delta(), Normalized()", "Normalized()", MISMATCH),
        ("Delta(), Normalized()", "Delta(), Unit()", MISMATCH),
        ('Delta(), Unit("Pa")', 'Delta(), Unit("Pa")', FITS),
        ('Delta(), Unit("Pa")', 'Unit("Pa")', MISMATCH),
        ("Delta()", "State()", MISMATCH),
        ("Delta()", "Normalized()", MISMATCH),
        ("Normalized()", "Normalized(), Delta()", MISMATCH),
        ('Unit("Pa")', "Delta()", MISMATCH),
        ("State()", "Delta()", MISMATCH),
        ("Normalized()", "State()", FITS),
        ("State(), Normalized()", "Normalized()", FITS),
        ("", "Delta()", UNKNOWN),
        ("", "State()", UNKNOWN),
    ]
]
_XY, _TXY, _STEPS = 'Kept("x", "y")', 'Kept("history", "x", "y")', 'Kept("history")'
EDGES += [
    (_tensor(produced, marks), _tensor(wanted), verdict)
    for produced, marks, wanted, verdict in [
        ("batch 3 x y", _XY, "b 3 x y", FITS),
        ("batch 3 x y", _XY, "b c h w", FITS),
        ("batch 3 x y", _XY, "b 3 *grid", FITS),
        ("batch 3 x y", _XY, "b x y 3", MISMATCH),
        ("batch 3 x y", _XY, "b x y c", MISMATCH),
        ("batch 3 x y", _XY, "b 3 y x", MISMATCH),
        ("batch 3 x y", _XY, "B C X Y", FITS),
        ("batch 3 x y", _XY, "B X Y C", MISMATCH),
        ("batch 3 x y", _XY, "b c nx ny", FITS),
        ("batch 3 x y", _XY, "b nx ny c", MISMATCH),
        ("batch 3 x y", _XY, "batch channels height width", FITS),
        ("batch 3 x y", _XY, "batch height width channels", MISMATCH),
        ("batch x y 3", _XY, "batch height width channels", FITS),
        ("batch x y 3", _XY, "batch channels height width", MISMATCH),
        ("batch 3 x X", 'Kept("x", "X")', "b 3 x X", FITS),
        ("batch 3 x y", _XY, "b h w 3", MISMATCH),
        ("batch 3 x y", _XY, "b *grid 3", MISMATCH),
        ("batch 3 x y", _XY, "b 3 64 64", UNKNOWN),
        ("batch 3 x y", _XY, "b c 3 3", UNKNOWN),
        ("batch 3 x y", _XY, "b 3 s s", UNKNOWN),
        ("batch 3 x y", "", "b x y 3", UNKNOWN),
        ("batch 1 x y", _XY, "b x y 1", MISMATCH),
        ("batch x y 1", _XY, "b 1 x y", MISMATCH),
        ("batch x y 1", _XY, "b 1 h w", MISMATCH),
        ("batch x y 1", _XY, "b *grid 1", FITS),
        ("batch 3 x=3 y=3", _XY, "b x y 3", MISMATCH),
        ("batch 3 x=3 y=3", _XY, "b h w 3", MISMATCH),
        ("batch 3 x=3 y=3", _XY, "b 3 y=3 x=3", MISMATCH),
        ("batch 3 x=3 y=3", _XY, "b 3 x=3 y=3", FITS),
        ("batch 3 x=8 y=8", _XY, "b 3 x x", FITS),
        ("batch 3 x=8 y=4", _XY, "b 3 x x", MISMATCH),
        ("batch 3 x y", 'Kept("x", "z")', "b 3 x y", UNKNOWN),
        ("batch 3 history=3 x y", _TXY, "b 3 t x y", FITS),
        ("batch 3 history=3 x y", _TXY, "b c 3 h w", FITS),
        ("batch 3 history=3 x y", _TXY, "b t 3 x y", MISMATCH),
        ("batch 3 history=3 x y", _TXY, "b c x y t", MISMATCH),
        ("batch history=1 x y 1", _TXY, "b 1 h w c", FITS),
        ("batch history=1 x y 1", _TXY, "b c time h w", MISMATCH),
        ("batch n history=2 3", _STEPS, "b n t 3", FITS),
        ("batch n history=2 3", _STEPS, "b points horizon 3", FITS),
        ("batch n history=2 3", _STEPS, "b t n 3", MISMATCH),
        ("batch n history=2 3", _STEPS, "B N T 3", FITS),
        ("batch n history=2 3", _STEPS, "B T N 3", MISMATCH),
        ("batch n history=2 3", _STEPS, "b nodes steps 3", FITS),
        ("batch n history=2 3", _STEPS, "b steps nodes 3", MISMATCH),
        ("batch n=2 history=2 3", _STEPS, "b history n 3", MISMATCH),
        ("batch n history=1 1", _STEPS, "b n 1 w", FITS),
    ]
]
EDGES += [
    (_tensor("b y x 3"), _tensor("batch x y 3", _XY), MISMATCH),
    (_tensor("b h w 3"), _tensor("batch x y 3", _XY), FITS),
]


def program():
    """Row `n` is wired by `case_n`, on one line."""
    rows = (
        f"class Gives{n}(Stub, Processor[None, {produced}]): ...\n"
        f"class Takes{n}(Stub, Processor[{wanted}, None]): ...\n"
        f"def case_{n}() -> object: return Gives{n}() >> Takes{n}()\n"
        for n, (produced, wanted, _) in enumerate(EDGES)
    )
    return '# mypy: disable-error-code="type-arg"\n' + PRELUDE + "".join(rows)

"""The fit rule as tables of (produced, wanted, verdict). Nothing here needs torch."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Annotated, Any, Generic, Literal, NewType, NotRequired, Protocol, TypeVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jaxtyping import Bool, Float, Float32, Float64, Int, Int64, Num, Shaped
from numpy import ndarray
from numpy.typing import NDArray
from typing_extensions import ReadOnly, TypeAliasType, TypedDict

from typedflow import Indexes, LimitError
from typedflow.core.translate.to_schema import schema_of
from typedflow.core.translate.values import check_value
from typedflow.schema.fit import fit
from typedflow.schema.messages import Mismatch
from typedflow.schema.shapes import Match

T = TypeVar("T")
UserId = NewType("UserId", int)
Points = TypeAliasType("Points", Float32[ndarray, "n 3"])
Many = TypeAliasType("Many", list[T], type_params=(T,))


class Base: ...


class Derived(Base): ...


class Flies(Protocol):
    def fly(self) -> None: ...


class Box(TypedDict, Generic[T]):
    content: T


class Tree(TypedDict):
    children: "list[Tree]"


def f(shape):
    return Float[ndarray, shape]


def record(**fields):
    return TypedDict("Record", fields)


def into(axis):
    return Annotated[Int64[ndarray, "k"], Indexes(axis)]


def outcome(produced, wanted):
    return fit(schema_of(produced), schema_of(wanted)).outcome


FITS = [
    (Derived, Base),
    (bool, float),
    (UserId, int),
    (Literal["a"], str),
    (Literal["a"], Literal["a", "b"]),
    (int, int | None),
    (Base | Derived, Base),
    (int, Any),
    (Any, object),
    (list[Derived], Sequence[Base]),
    (list[int], Sized),
    (dict[str, int], Mapping[str, float]),
    (tuple[int, bool], tuple[int, ...]),
    (tuple[int, int], Iterable[int]),
    (Many[Derived], list[Base]),
    (Box[Derived], Box[Base]),
    (record(a=int), Mapping[str, int]),
    (record(a=int, b=str), record(a=int)),
    (record(a=ReadOnly[bool]), record(a=int)),
    (record(), record(a=NotRequired[int])),
    (Float32[ndarray, "n 3"], f("points 3")),
    (Points, f("n 3")),
    (Int[ndarray, "n"], Num[ndarray, "n"]),
    (f("n 3"), ndarray),
    (f("n 3"), f("_ _")),
    (f("a b 3"), f("*batch 3")),
    (f("3"), f("... 3")),
    (f("*b n 3"), f("*batch 3")),
    (f("n n"), f("k k")),
    (f("1 3"), f("#5 3")),
    (f("rows=8 3"), f("8 3")),
    (f("4 5"), f("n n+1")),
    (ndarray, Shaped[ndarray, "..."]),
    (NDArray[np.float32], Float[ndarray, "..."]),
    (record(a=f("s 3"), b=f("s 1")), record(a=f("n 3"), b=f("n 1"))),
    (record(a=f("s 3"), b=f("1 3")), record(a=f("n 3"), b=f("#n 3"))),
    (record(a=f("s 3"), b=f("s 3")), record(a=f("n 3"), b=f("m 3"))),
    (record(a=f("s xyz=3"), b=f("s uvw=3")), record(a=f("n d"), b=f("n d"))),
    (record(a=list[f("s 3")], b=list[f("v 3")]), record(a=list[f("n 3")], b=list[f("n 3")])),
    (record(p=f("s 3"), i=into("s")), record(p=f("n 3"), i=into("n"))),
]
MISMATCHES = [
    (Base, Derived),
    (float, int),
    (int, UserId),
    (str, Literal["a"]),
    (Literal["a", "c"], Literal["a", "b"]),
    (int | None, int),
    (object, int),
    (list[int], int),
    (list[Base], Sequence[Derived]),
    (Sequence[int], list[int]),
    (tuple[int, int], tuple[int, int, int]),
    (Many[Base], list[Derived]),
    (Box[Base], Box[Derived]),
    (record(a=str), Mapping[str, int]),
    (record(a=int), record(a=int, b=str)),
    (record(a=NotRequired[int]), record(a=int)),
    (record(a=str), record(a=NotRequired[int])),
    (f("n 3"), Float32[ndarray, "n 3"]),
    (Int[ndarray, "n"], f("n")),
    (Bool[ndarray, "n"], Num[ndarray, "n"]),
    (NDArray[np.float32], Float64[ndarray, "..."]),
    (Points, f("n 2")),
    (f("n"), f("n 1")),
    (f("a b 2"), f("*batch 3")),
    (f("3"), f("... n 3")),
    (f("*b n 3"), f("3")),
    (f("a b"), f("n n")),
    (f("2 3"), f("#5 3")),
    (f("rows=8 3"), f("9 3")),
    (f("4 6"), f("n n+1")),
    (record(a=f("s 3"), b=f("v 1")), record(a=f("n 3"), b=f("n 1"))),
    (record(a=f("s=8 3"), b=f("v=8 1")), record(a=f("n 3"), b=f("n 1"))),
    (record(a=f("a b 3"), b=f("a 3")), record(a=f("*n 3"), b=f("*n 3"))),
    (record(a=list[f("s 3")], b=f("v 3")), record(a=list[f("n 3")], b=f("n 3"))),
    (record(p=f("s 3"), i=into("v")), record(p=f("n 3"), i=into("n"))),
]
UNKNOWN = [
    (Any, int),
    (Base, Flies),
    (list, list[int]),
    (dict[str, Any], record(a=int)),
    (tuple[int, ...], tuple[int, int]),
    (ndarray, f("n 3")),
    (f("n d"), f("n 3")),
    (f("_ 3"), f("8 3")),
    (f("#3"), f("3")),
    (f("... 3"), f("n 3")),
    (f("a b"), f("n n+1")),
    (Tree, Tree),
    (record(a="Undefined"), record(a=int)),
    (record(a=f("s 3"), b=f("8 1")), record(a=f("n 3"), b=f("n 1"))),
    (record(p=f("s 3"), i=Int64[ndarray, "k"]), record(p=f("n 3"), i=into("n"))),
]


@pytest.mark.parametrize(
    ("produced", "wanted", "verdict"),
    [
        (*edge, verdict)
        for verdict, edges in [("fits", FITS), ("mismatch", MISMATCHES), ("unknown", UNKNOWN)]
        for edge in edges
    ],
)
def test_verdict(produced, wanted, verdict):
    assert outcome(produced, wanted) == verdict


def test_a_mismatch_has_its_path_and_reason():
    verdict = fit(
        schema_of(record(mesh=record(p=list[f("n 2")]))), schema_of(record(mesh=record(p=list[f("n 3")])))
    )
    assert verdict.mismatch.describe("A -> B", "B needs").splitlines()[:2] == [
        "A -> B: the shape does not fit",
        '  "mesh"["p"][*]  Float[ndarray, "n 2"]  from the input',
    ]


def test_nesting_has_a_limit():
    hint = int
    for _ in range(32):
        hint = list[hint]
    assert outcome(hint, hint) == "fits"
    with pytest.raises(LimitError, match="nest 32 deep"):
        schema_of(list[hint])


def test_a_type_that_doubles_at_each_level_is_refused():
    hint = int
    for _ in range(30):
        hint = record(left=hint, right=hint)
    with pytest.raises(LimitError, match="100,000 parts"):
        schema_of(hint)


produced_shapes = st.lists(st.sampled_from(["a", "b", "1", "2", "3"]), max_size=3)
wanted_axes = st.lists(st.sampled_from(["n", "m", "#n", "_", "1", "2", "3"]), max_size=3)
wanted_shapes = st.builds(
    lambda axes, star, at: [*axes[:at], *star, *axes[at:]],
    wanted_axes,
    st.sampled_from([[], ["..."], ["*rest"]]),
    st.integers(0, 3),
)


def records_of(shapes):
    return record(**{key: f(" ".join(shape)) for key, shape in zip("xy", shapes, strict=True)})


def jaxtyping_accepts(arrays, shapes):
    from jaxtyping import jaxtyped

    with jaxtyped("context"):
        return all(isinstance(array, f(" ".join(shape))) for array, shape in zip(arrays, shapes, strict=True))


@given(st.tuples(produced_shapes, produced_shapes), st.tuples(wanted_shapes, wanted_shapes))
def test_verdicts_and_value_checks_agree_with_jaxtyping(produced, wanted):
    accepted = []
    for a, b in [(2, 3), (3, 2), (5, 7), (1, 1), (2, 2)]:
        arrays = [np.zeros([{"a": a, "b": b}.get(axis) or int(axis) for axis in shape]) for shape in produced]
        accepted.append(jaxtyping_accepts(arrays, wanted))
        try:
            check_value(
                dict(zip("xy", arrays, strict=True)), schema_of(records_of(wanted)), Match(), deep=True
            )
            assert accepted[-1]
        except Mismatch:
            assert not accepted[-1]
    verdict = outcome(records_of(produced), records_of(wanted))
    assert all(accepted) if verdict == "fits" else not all(accepted)


@given(st.tuples(produced_shapes, produced_shapes))
def test_a_record_fits_itself_and_any_part_of_itself(shapes):
    whole = records_of(shapes)
    assert outcome(whole, whole) == outcome(whole, record(x=f(" ".join(shapes[0])))) == "fits"

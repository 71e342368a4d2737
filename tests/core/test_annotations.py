"""Debug mode checks every annotation, or lists it as unverified."""

import random
import re
import sys
from collections.abc import Callable, ItemsView, Iterator
from dataclasses import InitVar, dataclass, field, make_dataclass
from enum import Enum
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
)

import numpy as np
import pydantic
import pytest
import torch
import typing_extensions
from beartype.vale import Is
from jaxtyping import AbstractDtype, AnnotationError, Float, Int64, Shaped, jaxtyped
from numpy.typing import NDArray
from torch import Tensor

from tests.clouds import between
from typedflow import CheckError, Columns, Indexes, Processor, Unit, debug, source
from typedflow.stages import PointSampling, SupernodeSampling

T = TypeVar("T")
Points = Float[Tensor, "n 3"]
Values = Float[Tensor, "n 1"]
Rows = Annotated[Int64[Tensor, "k"], Indexes("n")]


def z(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype)


@dataclass
class Data:
    points: Points
    values: Values
    label: str = None
    scale: InitVar[float] = 1
    count: ClassVar[int] = "not an attribute"


class Named(NamedTuple):
    points: Points
    values: Values


class Plain:
    points: Points

    def __init__(self, points, values):
        self.points, self.values = points, values


class Derived(Plain):
    values: "Values"


class Validated(pydantic.BaseModel, arbitrary_types_allowed=True):
    points: Points
    values: Values


class HasPoints(Protocol):
    points: Points
    values: Values


@dataclass
class Box(Generic[T]):
    content: T


class PointBox(Box[Points]):
    pass


@dataclass
class Link:
    points: Points
    others: list["Link"] = field(default_factory=list)


class Base(TypedDict, Generic[T]):
    value: T
    values: list[T]


class Child(Base[int]):
    more: str


class Grandchild(Child):
    pass


class Range(TypedDict):
    low: int
    high: int


class Side(Enum):
    left: int = 1


class Clouds(list[Points]):
    pass


class Bag(list[T], Generic[T]):
    pass


class Closed(typing_extensions.TypedDict, closed=True):
    a: int


class Wide(AbstractDtype):
    dtypes = re.compile("float(32|64)")


def ring(points):
    first = Link(z(2, 3))
    first.others += [Link(points, [first, first]), first]
    return first


def record(**fields):
    return TypedDict("Fields", fields)


def unverified(hint, value):
    with debug() as report:
        between(hint, object, lambda _: 0)(value)
    return report.unverified


Made = make_dataclass("Made", [("points", Points), ("values", Values)])
positive = Is[lambda value: value is None or value > 0]
rising = Is[lambda pair: pair[0] < pair[1]]
ordered = Is[lambda span: span["low"] < span["high"]]
batched = Float[Tensor, "*#batch"]
pair = {"a": Float[Tensor, "a"], "b": Float[Tensor, "b"]}


@pytest.mark.parametrize(
    ("hint", "good", "bad", "message"),
    [
        *[
            (cls, cls(z(2, 3), z(2, 1)), cls(z(2, 3), z(5, 1)), "rows do not line up")
            for cls in (Data, Named, Derived, Made)
        ],
        (Plain, Derived(z(2, 3), z(2, 1)), Derived(z(2, 3), z(5, 1)), "rows do not line up"),
        (
            Validated,
            Validated(points=z(2, 3), values=z(2, 1)),
            Validated(points=z(2, 3), values=z(5, 1)),
            "rows do not line up",
        ),
        (Data, Data(z(2, 3), z(2, 1), "car"), Data(z(2, 3), z(2, 1), 7), '"label"'),
        (Plain, Plain(z(2, 3), 0), Plain(z(2, 3) / 0, 0), "NaN"),
        (
            record(points=Points, inner=Data),
            {"points": z(9, 3), "inner": Data(z(2, 3), z(2, 1))},
            {"points": z(9, 3), "inner": Data(z(2, 3), z(9, 1))},
            r'"inner"\["values"\]',
        ),
        (Box[Points], Box(z(2, 3)), Box(z(2, 2)), "shape"),
        (PointBox, PointBox(z(2, 3)), PointBox(z(2, 2)), "shape"),
        (Box[int] | Box[str], Box("a"), Box(1.5), "type"),
        (Side, Side.left, 1, "type"),
        (Clouds, Clouds([z(2, 3), z(4, 3)]), Clouds([z(2, 3), z(2, 2)]), r"value\[1\]"),
        (Bag[Points], Bag([z(2, 3)]), Bag([*[z(2, 3)] * 99, z(2, 2)]), r"value\[99\]"),
        (ItemsView[str, int], {"a": 1}.items(), {"a": "b"}.items(), "str"),
        (NDArray[np.float32 | np.float64], np.zeros(2), np.zeros(2, int), "float32 or float64"),
        (NDArray[np.str_], np.array(["a"]), np.zeros(2), "str_"),
        (NDArray[Any], np.array(["a"]), z(2), "type"),
        (
            np.ndarray[tuple[int, Literal[3]], np.dtype[np.float64]],
            np.zeros((2, 3)),
            np.zeros((2, 2)),
            "shape",
        ),
        (Link, ring(z(4, 3)), ring(z(4, 2)), "shape"),
        (Annotated[int | None, positive], 1, 0, "beartype"),
        (Annotated[int | float, positive] | str, "a", -1.5, "beartype|type"),
        (Annotated[int, positive] | Annotated[int, Is[lambda value: value < -5]], -9, -1, "type"),
        (Annotated[tuple[int, int], rising], (1, 2), (2, 1), "beartype"),
        (Annotated[Range, ordered], {"low": 1, "high": 2}, {"low": 2, "high": 1}, "beartype"),
        (Annotated[Literal[-1, 1], positive], 1, -1, "beartype"),
        (Annotated[Any, positive], 1, -1, "beartype"),
        (list[Annotated[int, positive]], [1] * 99, [*[1] * 99, 0], r"value\[99\]"),
        (Base[Annotated[int, positive]], {"value": 1, "values": []}, {"value": 0, "values": []}, "beartype"),
        (Child, {"value": 1, "values": [], "more": ""}, {"value": 1, "values": ["a"], "more": ""}, "str"),
        (tuple[batched, batched, batched], (z(3), z(2, 3), z(2, 1)), (z(3), z(2, 3), z(4, 3)), "line up"),
        *[
            (
                record(**pair, c=Float[Tensor, formula]),
                {"a": z(2), "b": z(3), "c": z(size)},
                {"a": z(2), "b": z(3), "c": z(size + 1)},
                "shape",
            )
            for formula, size in [("min(a,b)", 2), ("b**2", 9)]
        ],
        (Wide[Tensor, "n"], z(2, dtype=torch.float64), z(2, dtype=torch.float16), "dtype"),
        (
            record(a=Float[Tensor, "dim=3"], b=Float[Tensor, "dim=2"]),
            {"a": z(3), "b": z(2)},
            {"a": z(3), "b": z(3)},
            "shape",
        ),
        (tuple[int, *tuple[str, ...]], (1, "a", "b"), (1, "a", 2), r"value\[2\]"),
        (tuple[int, Unpack[tuple[str, ...]], float], (1, 2.5), (1,), "type"),  # noqa: UP044
        (tuple[int, *tuple[Points, ...]], (1, z(2, 3), z(4, 3)), (1, z(2, 2)), "shape"),
        (tuple[int, *tuple[str, str]], (1, "a", "b"), (1, "a"), "type"),
        (
            record(points=Points, at=Rows | None),
            {"points": z(2, 3), "at": torch.tensor([1])},
            {"points": z(2, 3), "at": torch.tensor([2])},
            "from 0 to 1",
        ),
        (
            record(points=Points, at=list[Rows]),
            {"points": z(2, 3), "at": [torch.tensor([1])]},
            {"points": z(2, 3), "at": [torch.tensor([2])]},
            "from 0 to 1",
        ),
    ],
)
def test_an_annotation_is_checked(hint, good, bad, message):
    assert unverified(hint, good) == []
    with pytest.raises(CheckError, match=message):
        unverified(hint, bad)


def test_a_marked_array_is_checked_and_its_marks_are_listed():
    hint = Annotated[Values, Unit("Pa"), Columns("p")]
    [listed] = unverified(hint, z(2, 1))
    assert listed.endswith('no value shows Unit("Pa") or Columns("p")')
    with pytest.raises(CheckError, match="shape"):
        unverified(hint, z(2, 2))


@pytest.mark.parametrize(
    ("hint", "value", "reason"),
    [
        (Float[Tensor, "round(n)"], z(2), "may not be"),
        (Float[Tensor, "{self.sise}"], z(2), "may not be"),
        (record(a="Undefined"), {"a": 1}, "cannot be resolved"),
        (Iterator[int], iter([1]), "use them up"),
        (Callable[[int], int], abs, "only a call"),
        (HasPoints, Plain(z(2, 3), z(2, 1)), "no test at run time"),
        (Annotated[int, pydantic.Field(gt=0)], -1, "but not"),
        (Annotated[list[int], Indexes("n")], [5], "belongs on a tensor"),
        (Closed, {"a": 1}, "any other keys"),
        (Rows, torch.tensor([5]), 'the axis "n"'),
    ],
)
def test_what_cannot_be_checked_is_listed(hint, value, reason):
    (listed,) = unverified(hint, value)
    assert listed.startswith("Between, in its input: ")
    assert reason in listed


def test_an_output_that_cannot_be_checked_is_listed_once_for_all_calls():
    stage = between(int, list[Float[Tensor, "round(n)"]], lambda _: [z(2)])
    with debug() as report:
        stage(0)
        stage(1)
    (listed,) = report.unverified
    assert listed.startswith("Between, in its output: ")


def test_the_attributes_of_a_protocol_are_checked():
    with pytest.raises(CheckError, match="rows do not line up"):
        unverified(HasPoints, Plain(z(2, 3), z(5, 1)))


def test_a_variable_of_a_base_of_a_base_is_resolved_or_listed():
    bad = {"value": "a", "values": [], "more": ""}
    if sys.version_info < (3, 12):
        assert "does not say what T stands for" in unverified(Grandchild, bad)[0]
    else:
        with pytest.raises(CheckError):
            unverified(Grandchild, bad)


def test_type_parameters_are_found_under_postponed_annotations():
    # What `class G[T](TypedDict)` leaves, written so that Python 3.11 reads it.
    own = TypeVar("Own")

    class Postponed(TypedDict, Generic[own]):
        value: "Own"

    Postponed.__type_params__ = (own,)
    assert unverified(Postponed[int], {"value": 1}) == []
    with pytest.raises(CheckError, match="str"):
        unverified(Postponed[int], {"value": "a"})


def test_indices_that_a_stage_returns_are_held_to_the_rows_of_its_input():
    with debug():
        between(Points, Rows, lambda _: torch.tensor([3]))(z(4, 3))
        with pytest.raises(CheckError, match="from 0 to 3"):
            between(Points, Rows, lambda _: torch.tensor([4]))(z(4, 3))


def test_a_write_to_an_annotated_attribute_is_found():
    with debug(), pytest.raises(CheckError, match='changed "points" in place'):
        between(Plain, object, lambda held: held.points.add_(1))(Plain(z(2, 3), 0))


def test_a_parameter_goes_through_the_samplers():
    chain = PointSampling(["p"], 4) >> SupernodeSampling("p", 2, items_at_supernodes=["p"])
    with debug():
        assert chain({"p": torch.nn.Parameter(z(9, 3))})["supernode_p"].requires_grad


class Crop(Processor[Float[Tensor, "3 h w"], Float[Tensor, "3 {self.size} {self.size*2}"]]):
    def __init__(self, size, slip=0):
        self.size, self.slip = size, slip

    def __call__(self, image):
        return image[:, : self.size + self.slip, : self.size * 2]


def test_sizes_come_from_the_arguments_of_each_stage():
    takes = between(Float[Tensor, "3 4 8"], object)
    assert (Crop(4) >> takes).unverified_edges() == {}
    with pytest.raises(Exception, match='"3 5 10"'):
        Crop(5) >> takes
    with debug():
        Crop(4)(z(3, 20, 20))
        with pytest.raises(CheckError, match=r'promises Float\[Tensor, "3 4 8"\]'):
            Crop(4, slip=1)(z(3, 20, 20))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("n={self.k} 3", "n=4 3"),
        ("{self.k}*2+1 {len(self.size)}", "9 2"),
        ("{self.size[0]} {self.size[-1]//2}", "6 4"),
        ("{self.k}+n", "4+n"),
        ("{self.name} {self.size[2]} {self.k-5}", "{self.name} {self.size[2]} {self.k-5}"),
    ],
)
def test_the_forms_of_a_size_from_arguments(written, shown):
    stage = between(Float[Tensor, written], object)
    stage.k, stage.size = np.int64(4), (6, 8)
    assert f'"{shown}"' in str(stage)


_WORDS = ["a", "b", "#a", "#b", "_", "1", "2", "#2", "w=2", "w=3", "a+1", "#a*b", "min(a,b)", "a**2", "a//2"]
_STARS = ["...", "*s", "*#s", "#*s", "*t", "*_"]


def random_shape(draw):
    words = draw.choices(_WORDS, k=draw.randint(0, 2))
    if draw.random() < 0.6:
        words.insert(draw.randint(0, len(words)), draw.choice(_STARS))
    rank = sum(word not in _STARS for word in words)
    if rank < len(words):
        rank += draw.randint(0, 2)
    return " ".join(words), draw.choices([1, 2, 3, 4], [3, 5, 2, 1], k=rank + (draw.random() < 0.03))


def test_shapes_are_judged_as_jaxtyping_judges_them():
    draw, verdicts = random.Random(0), []
    for _ in range(1500):
        texts, shapes = zip(*[random_shape(draw) for _ in range(draw.randint(1, 3))], strict=True)
        hints, values = [Shaped[np.ndarray, text] for text in texts], tuple(map(np.zeros, shapes))
        try:
            with jaxtyped("context"):
                expected = all(map(isinstance, values, hints))
        except AnnotationError:
            # A formula stands before the axes that it names.
            continue
        try:
            with debug() as report:
                source(tuple[tuple(hints)])(values)
            found = None if report.unverified else True
        except CheckError:
            found = False
        assert found == expected, (texts, shapes)
        verdicts.append(expected)
    assert min(verdicts.count(True), verdicts.count(False)) > 200

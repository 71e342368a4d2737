"""Ordinary code on shaped tensors, which must get no error that it does not get without the plugin."""

from dataclasses import dataclass
from typing import Annotated, Final, Generic, NamedTuple, NotRequired, TypedDict, TypeVar, assert_type, cast

import jaxtyping
import numpy as np
import torch
from jaxtyping import Bool, Float, Int64, Shaped
from torch import Tensor
from typedflow import Indexes, Processor, source

from .library import Area, Center, Flat, Points, Sample, Stub, flatten

T = TypeVar("T")
SHAPE: Final = "n 3"
Series = Float[Tensor, "T"]


class Row(TypedDict):
    values: Float[Tensor, "n"]
    mask: NotRequired[Bool[Tensor, "n"]]
    nodes: Annotated[Int64[Tensor, "k"], Indexes("n")]


@dataclass
class Weights:
    values: jaxtyping.Float[Tensor, "classes"]


class Bounds(NamedTuple):
    low: Float[Tensor, "d"]


class Box(Generic[T]): ...


class Smooth(Stub, Processor[Float[Tensor, "T"], Series]): ...


def arithmetic(x: Points, mask: Bool[Tensor, "n"]) -> Points:
    x = x * 2
    x += 1
    x = x[mask]
    assert_type(x, Tensor)
    return x + 1


def sliced(x: Points) -> Flat:
    x = x[:, :2]
    return flatten(x)


def joined(a: Points, b: Flat, flag: bool) -> list[Tensor]:
    if flag:
        c = a
    else:
        c = b
    for _ in range(3):
        c = torch.cat([c, a if flag else b])
    return [a, b, c]


def literal(n: int, series: Series, smooth: Smooth) -> Row:
    local: Float[Tensor, "n"] = torch.zeros(n)
    return {"values": local + smooth(series), "nodes": cast(Int64[Tensor, "k"], object())}


def every_notation(
    a: Float[Tensor, ""],
    b: Float[Tensor, "..."],
    c: Float[Tensor, "*batch"],
    d: Float[Tensor, "#n"],
    e: Float[Tensor, "n-1"],
    f: Shaped[Tensor, "_"],
    g: Float[Points, "batch"],
    h: "Float[Tensor, 'quoted']",
    i: Float[np.ndarray, "n"],
    j: Float[Tensor | np.ndarray, "n"],
    k: Float[T, "n"],
    m: Box[Float[Tensor, "m"]],
) -> T:
    return k


def undefined_names_still_count(x: Float[Tensor, "n"], y: "n") -> None: ...  # static: name-defined


def a_union_wipes_no_shape(sample: Sample, flag: bool) -> None:
    print(sample["surface_position"] if flag else sample["surface_pressure"])
    print(sample["surface_pressure"] if flag else sample["surface_position"])
    print(flatten(sample["surface_position"]) if flag else sample["volume_position"])


def shapes_after_that_union() -> object:
    return flatten >> Center()  # error: shape


def shape_in_a_constant() -> object:
    return source(Float[Tensor, SHAPE]) >> Area()  # error: shape

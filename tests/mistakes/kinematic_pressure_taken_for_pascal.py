"""An incompressible solver's pressure is divided by density, and the drag is integrated from it as if it
were in pascals. After a report to DrivAerNet."""

from typing import Annotated, TypedDict

from jaxtyping import Float32
from torch import Tensor

from typedflow import Unit, computed, source

AIR_DENSITY = 1.2


class Car(TypedDict):
    pressure: Annotated[Float32[Tensor, "cells 1"], Unit("m^2/s^2")]
    normal: Float32[Tensor, "cells 3"]
    area: Annotated[Float32[Tensor, "cells 1"], Unit("m^2")]


@computed("pressure")
def to_pascal(
    pressure: Annotated[Float32[Tensor, "n 1"], Unit("m^2/s^2")],
) -> Annotated[Float32[Tensor, "n 1"], Unit("Pa")]:
    return pressure * AIR_DENSITY


@computed
def drag(
    pressure: Annotated[Float32[Tensor, "n 1"], Unit("Pa")],
    normal: Float32[Tensor, "n 3"],
    area: Annotated[Float32[Tensor, "n 1"], Unit("m^2")],
) -> Annotated[Float32[Tensor, "1"], Unit("N")]:
    return -(pressure * area * normal[:, :1]).sum(dim=0)


def wrong():
    return source(Car) >> drag


def right():
    return source(Car) >> to_pascal >> drag

"""The force on a body, from the pressure and the shear on its surface."""

from typing import Annotated

import torch
from jaxtyping import Float
from torch import Tensor

from typedflow.schema.errors import CheckError
from typedflow.schema.marks import Unit, Whole


def force(
    pressure: Annotated[Float[Tensor, "*batch n 1"], Unit(), Whole("n")],
    normals: Annotated[Float[Tensor, "*batch n dim"], Unit(), Whole("n")],
    area: Annotated[Float[Tensor, "*batch n 1"], Unit(), Whole("n")],
    shear: Annotated[Float[Tensor, "*batch n dim"], Unit(), Whole("n")] | None = None,
) -> Annotated[Float[Tensor, "*batch dim"], Unit()]:
    """The force on a body: the sum of `(shear - pressure * normals) * area` over its surface.

    It takes one case, or a batch. All values are physical ones, on one point set. That must be the whole
    surface, as `predict` gives it, since a draw holds only a part of the area.

    mypy refuses a normalized target, and rows that it knows to be drawn: those of a generated `Batch` or of a
    chain's result, also after `pipeline.inverse`. It cannot follow a model's output, so it goes by the
    normals and the area beside that. At run time a draw is not detected, as it looks like a coarser or an
    open surface.

    Args:
        pressure: The pressure at each row, or its difference from any constant if the body is closed.
        normals: Unit normals that point out of the body, into the fluid.
        area: The area that each row stands for.
        shear: The stress with which the fluid pulls on the wall. OpenFOAM's `wallShearStress` is its
            negative.

    >>> import torch
    >>> normals = torch.tensor([[-1.0, 0.0], [1.0, 0.0]])
    >>> force(pressure=torch.tensor([[5.0], [2.0]]), normals=normals, area=torch.ones(2, 1)).tolist()
    [3.0, 0.0]
    """
    given = {
        "pressure": pressure,
        "normals": normals,
        "area": area,
        **({} if shear is None else {"shear": shear}),
    }
    for name, value in given.items():
        if not isinstance(value, Tensor) or not value.is_floating_point() or value.ndim < 2:
            came = f"{value.dtype} {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise CheckError(f"force needs {name} as a float tensor of rows and columns, not {came}.")
    for name, value in given.items():
        wanted = [*normals.shape[:-1], normals.shape[-1] if name in ("normals", "shear") else 1]
        if list(value.shape) != wanted:
            raise CheckError(
                f"force needs all values on one point set: beside normals of shape {list(normals.shape)}, "
                f"{name} must be {wanted}, not {list(value.shape)}."
            )
    # Large pressures on opposite sides nearly cancel, which single precision would not survive.
    exact = torch.float32 if pressure.device.type == "mps" else torch.float64
    traction = -pressure.to(exact) * normals
    if shear is not None:
        traction = traction + shear
    return (traction * area).sum(-2).to(torch.promote_types(pressure.dtype, torch.float32))

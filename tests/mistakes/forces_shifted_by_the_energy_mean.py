"""Forces go through the energy's normalizer, mean and all, though a derivative shares only its scale. After
a report to Open MatSci ML Toolkit."""

from typing import Annotated, TypedDict

from jaxtyping import Float32
from torch import Tensor

from typedflow import MultiStagePipeline, Unit
from typedflow.stages import ConcatSparseTensorCollator, DefaultCollator, MomentNormalization

ENERGY_MEAN, ENERGY_STD = -357.0, 2.9


class Structure(TypedDict):
    position: Annotated[Float32[Tensor, "atoms 3"], Unit("angstrom")]
    energy: Annotated[Float32[Tensor, "1"], Unit("eV")]
    forces: Annotated[Float32[Tensor, "atoms 3"], Unit("eV/angstrom")]


def build(force_mean):
    return MultiStagePipeline(
        [
            MomentNormalization("energy", mean=ENERGY_MEAN, std=ENERGY_STD),
            MomentNormalization("forces", mean=force_mean, std=ENERGY_STD),
        ],
        [
            ConcatSparseTensorCollator(["position", "forces"], create_batch_idx=True),
            DefaultCollator(["energy"]),
        ],
        input_type=Structure,
    )


def wrong():
    return build(force_mean=ENERGY_MEAN)


def right():
    return build(force_mean=0.0)

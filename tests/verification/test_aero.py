"""`verify` on aero pipelines, with the built-in steps and a user's own."""

from typing import TypedDict

import pytest
import torch
from jaxtyping import Float32
from torch import Tensor, nn

from typedflow import Patch, RowWise, VerificationError, example, verify
from typedflow.aero import AeroConfig, AeroMultistagePipeline

CONFIG = {
    "data_specs": {
        "position_dim": 3,
        "conditioning_dims": {"u_inf": 1},
        "global_output_dims": {"cd": 1},
        "kinds": {"surface_friction": "vector"},
        "units": {"surface_pressure": "Pa"},
        "domains": {
            "surface": {"output_dims": {"pressure": 1, "friction": 3}, "auxiliary_dims": {"surface_area": 1}}
        },
    },
    "transforms": [
        {"stage": "Center"},
        {"stage": "Nondimensionalize", "items": ["surface_pressure"], "by": "u_inf", "power": 2},
    ],
    "augmentations": [
        {"stage": "RandomMirror", "axis": "y"},
        {"stage": "RandomRotation", "axis": "z", "degrees": 10},
    ],
    "sampling_weights": {"surface": "surface_area"},
    "normalize": True,
    "by_magnitude": ["surface_friction"],
    "position_scaling": "isotropic",
    "dataset_statistics": {
        "raw_pos_min": [0, 0, 0],
        "raw_pos_max": [1, 2, 3],
        **{f"{key}_mean": 1e5 for key in ("surface_pressure", "surface_friction", "cd")},
        **{f"{key}_std": 2 for key in ("surface_pressure", "surface_friction", "cd")},
    },
    "seed": 0,
}
MODES = [
    {"num_surface_points": 64},
    {"num_surface_points": 64, "num_supernodes": 8, "num_surface_queries": 16},
    {"num_geometry_points": 64, "num_geometry_supernodes": 8, "num_surface_anchor_points": 16},
]


class HasPosition(TypedDict):
    surface_position: Float32[Tensor, "n 3"]


class Lowered(Patch[HasPosition, HasPosition], RowWise):
    def __init__(self, to_floor: bool) -> None:
        self.to_floor = to_floor

    def apply(self, sample):
        position = sample["surface_position"]
        return {"surface_position": position - (position.min() if self.to_floor else 1)}


def pipeline(mode, to_floor=False):
    steps = [*CONFIG["transforms"], {"stage": "Lowered", "to_floor": to_floor}]
    return AeroMultistagePipeline(
        AeroConfig.model_validate({**CONFIG, **mode, "transforms": steps}, stages=[Lowered])
    )


@pytest.mark.parametrize("mode", MODES, ids=["points", "queries", "anchors"])
def test_every_step_is_verified_with_no_sizes_stated(mode):
    report = verify(pipeline(mode))
    assert report.unverified == report.warnings == []
    with pytest.raises(VerificationError, match=r"Lowered.*declared RowWise"):
        verify(pipeline(mode, to_floor=True))


class Supernodes(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Linear(width, 4)

    def forward(self, batch):
        nodes = self.layer(batch["surface_position"])[batch["surface_position_supernode_idx"]]
        return nodes.view(len(batch["cd_target"]), -1, 4)


def test_a_model_is_tried_on_the_batch_and_on_an_example_of_its_type():
    batches = pipeline(MODES[1])
    assert verify(batches >> Supernodes(3)).unverified == []
    with pytest.raises(VerificationError, match="Supernodes: RuntimeError"):
        verify(batches >> Supernodes(2))
    assert Supernodes(3)(example(batches.output_type, {"batch": 5})).shape[0] == 5


def test_later_batches_are_as_they_would_have_been():
    verified, fresh = pipeline(MODES[0]), pipeline(MODES[0])
    verify(verified)
    sample = example(fresh.input_type, {"surface": 128}, seed=1)[0]
    sample["surface_area"] = sample["surface_area"].abs()
    torch.testing.assert_close(verified([sample]), fresh([sample]), rtol=0, atol=0)


@pytest.mark.parametrize("count", [3, 5])
def test_a_draw_as_long_as_a_position_is_wide_is_not_taken_for_the_centre(count):
    assert verify(pipeline({"num_surface_points": count})).warnings == []
    with pytest.raises(VerificationError, match=r"Lowered.*declared RowWise"):
        verify(pipeline({"num_surface_points": count}, to_floor=True))

import numpy as np
import pytest
import pyvista
import torch
from torch.testing import assert_close

from tests.conftest import ROOT
from typedflow import CheckError
from typedflow.aero import AeroConfig, force, open_dataset


def box(height=4.0):
    """The six faces of a box of 2 by 3 by `height`: their centres, normals and areas."""
    normals, sides = torch.cat([torch.eye(3), -torch.eye(3)]), torch.tensor([2.0, 3.0, height])
    return normals * sides / 2, normals, (sides.prod() / sides).repeat(2)[:, None]


def test_still_water_lifts_a_box_by_the_weight_that_it_displaces():
    centres, normals, area = box()
    pressure = 101_325 - 9810 * centres[:, 2:]
    assert force(pressure=pressure, normals=normals, area=area).tolist() == [0, 0, 9810 * 24]
    shear = torch.tensor([0.5, 0, 0]).expand(6, 3)
    assert force(pressure, normals, area, shear).tolist() == [26, 0, 9810 * 24]


def test_each_case_of_a_batch_has_its_own_force_and_gradient():
    centres, normals, area = (torch.stack(each) for each in zip(box(), box(1), strict=True))
    pressure = (-centres[..., 2:]).requires_grad_()
    lift = force(pressure, normals, area)[:, 2]
    assert lift.tolist() == [24, 6]
    assert_close(torch.autograd.grad(lift.sum(), pressure)[0], -normals[..., 2:] * area)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pressure": torch.ones(6)}, "pressure as a float tensor of rows and columns"),
        ({"area": torch.ones(1, 1)}, r"area must be \[6, 1\], not \[1, 1\]"),
        ({"shear": torch.ones(6, 1)}, r"shear must be \[6, 3\]"),
    ],
)
def test_values_that_would_only_broadcast_are_refused(change, message):
    _, normals, area = box()
    with pytest.raises(CheckError, match=message):
        force(**{"pressure": torch.ones(6, 1), "normals": normals, "area": area, **change})


def test_the_drag_of_an_ahmed_body_is_pyvistas_integral(shared_data):
    config = AeroConfig.load(ROOT / "examples" / "configs" / "surrogate.yaml")
    case = open_dataset(config, "all")[0]
    ours = force(case["surface_pressure"], case["surface_normals"], case["surface_area"])
    mesh = pyvista.read(shared_data / "cfd" / "ahmedml" / "run_1" / "boundary_1_mapped.vtp")
    mesh = mesh.compute_normals(auto_orient_normals=True, cell_normals=False)
    mesh["traction"] = -mesh["pMean"][:, None] * mesh["Normals"]
    theirs = mesh.integrate_data()["traction"][0]
    assert theirs[0] > 0
    np.testing.assert_allclose(ours, theirs, atol=0.02 * np.linalg.norm(theirs))

import numpy as np

from typedflow.aero import write_sphere_cases


def test_the_flow_is_that_around_a_sphere(tmp_path):
    (folder,) = write_sphere_cases(tmp_path, count=1, volume_points=20_000)
    case = {file.stem: np.load(file) for file in folder.iterdir()}
    np.testing.assert_allclose(
        2 * case["surface_pressure"][:, 0], 1 - 9 / 4 * (1 - case["surface_normals"][:, 0] ** 2), atol=1e-5
    )
    at_wall = case["volume_sdf"][:, 0] < 0.005
    through_wall = np.sum(case["volume_velocity"] * case["volume_normals"], axis=1)[at_wall]
    assert at_wall.any()
    assert np.abs(through_wall).max() < 0.02

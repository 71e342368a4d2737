import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import config_of, fault, mesh_case, surface_config
from typedflow.aero import open_dataset


def on_surface(root, mesh, at="point", file="m.vtp"):
    mesh_case(root, mesh, file)
    sources = {name: {"derive": name, "at": at} for name in ("normals", "area", "sdf")}
    sample = open_dataset(surface_config(root, file, {"normals": 3, "area": 1, "sdf": 1}, **sources))[0]
    assert not sample["surface_sdf"].any()
    return [sample[f"surface_{name}"].numpy() for name in ("position", "normals", "area")]


def in_volume(root, mesh, points, file="m.vtp"):
    mesh_case(root, mesh, file)
    np.save(root / "a" / "volume_position.npy", points)
    width = points.shape[1]
    specs = {"position_dim": width, "volume_output_dims": {"sdf": 1, "normals": width}}
    fields = {f"volume_{name}": {"file": file, "derive": name} for name in ("sdf", "normals")}
    sample = open_dataset(config_of(root, {"fields": fields}, data_specs=specs))[0]
    return sample["volume_sdf"].numpy()[:, 0], sample["volume_normals"].numpy()


def sphere(winding="outwards", **options):
    mesh = pyvista.Sphere(radius=1, theta_resolution=40, phi_resolution=40, **options)
    faces = mesh.regular_faces.copy()
    turned = {"outwards": slice(0), "inwards": slice(None), "mixed": slice(None, None, 3)}[winding]
    faces[turned] = faces[turned, ::-1]
    return pyvista.PolyData.from_regular_faces(mesh.points, faces)


def circle(clockwise):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False) * (-1 if clockwise else 1)
    points = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    return pyvista.PolyData(points, lines=[part for n in range(200) for part in (2, n, (n + 1) % 200)])


@pytest.mark.parametrize("at", ["point", "cell"])
@pytest.mark.parametrize("winding", ["outwards", "inwards", "mixed"])
def test_a_sphere_has_outward_normals_however_it_is_wound(tmp_path, winding, at):
    positions, normals, areas = on_surface(tmp_path, sphere(winding), at)
    np.testing.assert_allclose(normals, positions, atol=0.04)
    assert areas.sum() == pytest.approx(4 * np.pi, rel=0.01)


@pytest.mark.parametrize("degrees", [0, 10, 30])
def test_an_even_flat_mesh_has_areas_and_normals_that_differ_by_rounding_alone(tmp_path, degrees):
    plate = pyvista.Plane(i_size=1.1, j_size=1.1).rotate_y(degrees)
    _, normals, areas = on_surface(tmp_path, plate, "cell")
    np.testing.assert_allclose(areas, 0.0121, rtol=1e-5)
    np.testing.assert_allclose(abs(normals[:, 0]), np.sin(np.radians(degrees)), atol=1e-5)


def test_each_body_and_an_open_shell_face_outwards(tmp_path):
    positions, normals, _ = on_surface(tmp_path, sphere() + sphere("inwards", center=(5, 0, 0)))
    np.testing.assert_allclose(normals, positions - np.outer(positions[:, 0] > 2, [5, 0, 0]), atol=0.04)
    positions, normals, _ = on_surface(tmp_path, sphere("inwards", end_phi=90), "cell")
    np.testing.assert_allclose(normals, positions, atol=0.04)


@pytest.mark.parametrize("file", ["m.vtp", "m.vtu"])
def test_a_box_of_separate_quads_is_exact(tmp_path, file):
    box = pyvista.Cube(x_length=2, y_length=2, z_length=2, clean=False)
    box = box.cast_to_unstructured_grid() if file == "m.vtu" else box
    positions, normals, areas = on_surface(tmp_path, box, "cell", file)
    np.testing.assert_allclose(normals, positions, atol=1e-6)
    assert areas.tolist() == [[4]] * 6
    assert on_surface(tmp_path, box, "point", file)[2].tolist() == [[1]] * 24


@pytest.mark.parametrize("clockwise", [False, True])
def test_a_curve_has_normals_lengths_and_distances(tmp_path, clockwise):
    positions, normals, lengths = on_surface(tmp_path, circle(clockwise))
    np.testing.assert_allclose(normals, positions, atol=1e-5)
    np.testing.assert_allclose(lengths, 2 * np.pi / 200, rtol=1e-3)
    points = np.array([[3.0, 4], [0.5, 0], [-1, 0]])
    distances, directions = in_volume(tmp_path, circle(clockwise), points)
    np.testing.assert_allclose(distances, [4, -0.5, 0], atol=1e-3)
    np.testing.assert_allclose(directions, [[0.6, 0.8], [1, 0], [-1, 0]], atol=0.02)


@pytest.mark.parametrize("file", ["m.vtp", "m.stl"])
def test_distances_to_a_sphere(tmp_path, file):
    points = np.concatenate([np.random.default_rng(0).normal(size=(200, 3)), sphere().points[:20]])
    radii = np.linalg.norm(points, axis=1)
    distances, directions = in_volume(tmp_path, sphere("inwards"), points, file)
    np.testing.assert_allclose(distances, radii - 1, atol=0.01)
    assert ((directions * points / radii[:, None]).sum(axis=1) > 0.98).all()


@pytest.mark.parametrize(
    ("mesh", "message"),
    [
        (pyvista.ImageData(dimensions=(2, 2, 2)), "is a volume mesh"),
        (pyvista.PolyData(np.eye(3)), "no faces or lines"),
        (pyvista.Line((0, 0, 0), (1, 1, 1)), "outside one xy plane"),
        (pyvista.Triangle([[0, 0, 0], [1, 0, 0], [0, np.nan, 0]]), "NaN"),
    ],
)
def test_meshes_that_are_no_surface(tmp_path, mesh, message):
    assert message in fault(lambda: in_volume(tmp_path, mesh.cast_to_unstructured_grid(), np.eye(3), "m.vtu"))

"""Centres, areas and signs against exact shapes, sound and broken."""

import multiprocessing

import numpy as np
import pytest
import pyvista
from pyvista import CellType

from tests.aero_data.cases import mesh_case, surface_config
from tests.aero_data.test_derived import in_volume, on_surface
from typedflow.aero import open_dataset
from typedflow.data.geometry.cells import cell_centres
from typedflow.data.geometry.surfaces import Surface

POINTS = np.random.default_rng(0).uniform(-2, 2, (3000, 3))


def of_faces(points, faces):
    return pyvista.PolyData.from_regular_faces(np.array(points, float), np.array(faces))


def soup(*meshes):
    """One mesh in which no point is merged."""
    starts = np.cumsum([0, *(each.n_points for each in meshes)])
    faces = [each.regular_faces + start for each, start in zip(meshes, starts, strict=False)]
    return of_faces(np.concatenate([each.points for each in meshes]), np.concatenate(faces))


def box(shift=(0, 0, 0), level=3, without=lambda centres: centres[:, 0] > 9):
    mesh = pyvista.Box(level=level, quads=False)
    faces = mesh.regular_faces[~without(mesh.cell_centers().points)]
    return of_faces(mesh.points + shift, faces)


def turned(mesh, faces=slice(None)):
    corners = mesh.regular_faces.copy()
    corners[faces] = corners[faces, ::-1]
    return of_faces(mesh.points, corners)


def box_distance(points):
    beyond = np.abs(points) - 1
    return np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(max=0)


def patches(wrong):
    """The sides of a box, shrunk so that they share no point, some of them wound inwards."""
    sides = []
    for number, (axis, side) in enumerate((axis, side) for axis in range(3) for side in (-1, 1)):
        face = box(without=lambda centres, axis=axis, side=side: centres[:, axis] * side < 0.999)
        face.points *= np.where(np.arange(3) == axis, 1, 0.999)
        sides.append(turned(face) if number in wrong else face)
    return soup(*sides)


def without_floor():
    return box(without=lambda centres: centres[:, 2] < -0.999)


BROKEN_BOXES = {
    "sound": box,
    "inside out": lambda: turned(box()),
    "mixed winding": lambda: turned(box(), slice(None, None, 3)),
    "no floor": without_floor,
    "no floor, inside out": lambda: turned(without_floor()),
    "no floor or roof": lambda: box(without=lambda centres: np.abs(centres[:, 2]) > 0.999),
    "pinholes": lambda: box(level=9, without=lambda centres: np.arange(len(centres)) % 97 == 0),
    "doubled": lambda: soup(box(), box()),
    "doubled the other way": lambda: soup(box(), turned(box())),
    "one side doubled": lambda: soup(box(), turned(box(without=lambda centres: centres[:, 0] < 0.999))),
    "doubled and meshed otherwise": lambda: soup(box(), turned(box(level=4))),
    "gaps": lambda: patches(()),
    "gaps and turned patches": lambda: patches((0, 1, 4)),
    "a stray sheet": lambda: soup(box(), pyvista.Plane(center=(0, 0, 1.5), i_size=3, j_size=3).triangulate()),
    "a stray point": lambda: of_faces([*box().points, (1e3, 0, 0)], box().regular_faces),
}


@pytest.mark.parametrize("fault", BROKEN_BOXES)
def test_the_signs_around_a_broken_box(fault):
    exact = box_distance(POINTS)
    # Right at a pinhole, either sign can be defended.
    clear = np.abs(exact) > (0.1 if fault == "pinholes" else 0.01)
    distances, _ = Surface(BROKEN_BOXES[fault]()).distances(POINTS)
    assert (np.sign(distances[clear, 0]) == np.sign(exact[clear])).all()


@pytest.mark.parametrize("fault", ["sound", "doubled the other way", "gaps and turned patches", "no floor"])
def test_the_normals_of_a_broken_box(fault):
    mesh = BROKEN_BOXES[fault]()
    np.testing.assert_allclose((Surface(mesh).normals("cell") * cell_centres(mesh)).sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1, 5e6)])
def test_the_distances_to_a_box_of_any_size_and_place(scale, shift):
    mesh = of_faces(box().points * scale + shift, box().regular_faces)
    distances, _ = Surface(mesh).distances(POINTS * scale + shift)
    np.testing.assert_allclose(distances[:, 0] / scale, box_distance(POINTS), atol=1e-6)


@pytest.mark.parametrize("shift", [(0.7, 0.4, 0.3), (2, 0, 0)], ids=["overlapping", "touching"])
def test_two_bodies_count_as_their_union(shift):
    exact = np.minimum(box_distance(POINTS), box_distance(POINTS - shift))
    distances, _ = Surface(soup(box(), box(shift))).distances(POINTS)
    assert (np.sign(distances[:, 0]) == np.sign(exact)).all()
    np.testing.assert_allclose(distances[exact > 0, 0], exact[exact > 0], atol=1e-6)


def test_a_wedge_with_a_face_without_area_on_its_sharp_edge(tmp_path):
    corners = [(0, 0, 0), (0, 1, 0), (2, 0, 0.1), (2, 1, 0.1), (2, 0, -0.1), (2, 1, -0.1), (0, 0.5, 0)]
    faces = [(0, 2, 6), (6, 2, 3), (6, 3, 1), (0, 6, 1), (0, 1, 5), (0, 5, 4), (2, 4, 5), (2, 5, 3)]
    ahead = np.random.default_rng(0).uniform((-1, 0, -1), (-0.01, 1, 1), (1000, 3))
    wedge = of_faces(corners, [*faces, (0, 4, 2), (1, 3, 5)])
    distances, directions = in_volume(tmp_path, wedge, np.array([*ahead, (1.5, 0.5, 0)]))
    assert (distances[:-1] > 0).all()
    assert (directions[:-1, 0] < 0).all()
    assert distances[-1] == pytest.approx(-0.075, rel=0.01)


def test_the_fluid_in_a_short_pipe_is_inside_up_to_its_inlet():
    pipe = pyvista.Cylinder(direction=(1, 1, 0), radius=1, height=0.4, capping=False)
    along, across = np.array([1, 1, 0]) / 2**0.5, np.array([0, 0, 1])
    points = np.array(
        [along * x + across * r for x, r in [(0, 0), (0.2, 0.5), (-0.2, 0), (0.3, 0), (0, 1.1)]]
    )
    assert np.sign(Surface(pipe).distances(points)[0][:, 0]).tolist() == [-1, -1, -1, 1, 1]


def lines(*curves):
    return pyvista.merge([pyvista.lines_from_points(np.pad(each, ((0, 0), (0, 1))) * 1.0) for each in curves])


@pytest.mark.parametrize("thick", [False, True], ids=["curve", "one cell thick"])
@pytest.mark.parametrize(
    "walls",
    [
        [[(0, 1), (0, 0), (1, 0), (1, 1)]],
        [[(0, 0), (0.5, 0), (1, 0)], [(0, 1), (0.5, 1), (1, 1)]],
        [[(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)], [(0, 1), (0, 0)]],
    ],
    ids=["cavity", "channel", "doubled side"],
)
def test_the_fluid_between_walls_in_a_plane_is_inside(walls, thick):
    mesh = lines(*walls).extrude((0, 0, 0.01), capping=False) if thick else lines(*walls)
    points = POINTS[:, :2] / 2 + 0.5
    distances, _ = Surface(mesh).distances(points)
    assert ((distances[:, 0] < 0) == (np.abs(points - 0.5) < 0.5).all(axis=1)).all()


def test_a_sheet_encloses_nothing_and_keeps_its_winding():
    for mesh, way in ((pyvista.Plane().triangulate(), 1), (turned(pyvista.Plane().triangulate()), -1)):
        assert (Surface(mesh).distances(POINTS / 4)[0] > 0).all()
        assert (Surface(mesh).normals("cell")[:, 2] == way).all()


def test_distances_in_a_forked_worker():
    expected = Surface(box(level=30)).distances(POINTS.repeat(5, axis=0))[0]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply_async(_distances_again).get(300) == expected).all()


def _distances_again():
    return Surface(box(level=30)).distances(POINTS.repeat(5, axis=0))[0]


def cell(kind, corners):
    corners = np.array([(*each, 0)[:3] for each in corners], float)
    return pyvista.UnstructuredGrid([len(corners), *range(len(corners))], [kind], corners)


@pytest.mark.parametrize("start", range(4))
@pytest.mark.parametrize("way", [1, -1])
def test_a_concave_quad_in_each_order_of_its_corners(tmp_path, start, way):
    quad = cell(CellType.QUAD, np.roll([(0, 0), (1, 3), (0, 6), (2 / 3, 3)], start, axis=0)[::way])
    quad.points = quad.points[:, [1, 0, 2]]
    quad.points = quad.points * [1 / 6, 6, 1]
    centres, _, areas = on_surface(tmp_path, quad, "cell", "m.vtu")
    assert (*areas[0], *centres[0]) == pytest.approx((1, 0.5, 10 / 3, 0))


@pytest.mark.parametrize(
    ("kind", "corners", "centroid"),
    [
        (CellType.POLYGON, [(0, 0), (1.5, 0), (3, 0), (0, 3), (0, 1.5)], (1, 1, 0)),
        (CellType.QUAD, [(0, 0), (3, 0), (3, 3), (3, 3)], (2, 1, 0)),
        (CellType.QUAD, [(0, 0), (1, 0), (2, 0), (5, 0)], (2, 0, 0)),
        (CellType.PYRAMID, [(0, 0), (2, 0), (2, 2), (0, 2), (1, 1, 4)], (1, 1, 1)),
        (CellType.WEDGE, [(0, 0), (0, 3), (3, 0), (0, 0, 2), (0, 3, 2), (3, 0, 2)], (1, 1, 1)),
        (
            CellType.HEXAHEDRON,
            [(*each, z) for z in (0, 2) for each in [(0, 0), (2, 0), (1, 1), (0, 1)]],
            (7 / 9, 4 / 9, 1),
        ),
        (CellType.QUADRATIC_EDGE, [(0, 0), (2, 0), (1, 1)], (1, 1, 0)),
    ],
)
def test_a_cell_has_its_centroid(tmp_path, kind, corners, centroid):
    mesh_case(tmp_path, cell(kind, corners), "m.vtu")
    config = surface_config(tmp_path, "m.vtu", {"p": 1}, position={"at": "cell"})
    assert open_dataset(config, targets=False)[0]["surface_position"][0].tolist() == pytest.approx(centroid)


def test_a_polyhedron_with_faces_wound_inwards_beside_another_cell():
    cube = pyvista.Cube(center=(5.005,) * 3, x_length=0.01, y_length=0.01, z_length=0.01)
    faces = [face[:: -1 if at < 3 else 1] for at, face in enumerate(cube.regular_faces.tolist())]
    stream = [6, *(each for face in faces for each in (4, *face))]
    cells = [2, 0, 0, len(stream), *stream]
    grid = pyvista.UnstructuredGrid(cells, [CellType.LINE, CellType.POLYHEDRON], cube.points)
    np.testing.assert_allclose(cell_centres(grid), [cube.points[0], [5.005] * 3], atol=1e-6)


def test_no_point_outside_an_ahmed_body_is_negative(shared_data):
    body = pyvista.read(shared_data / "cfd/ahmedml/run_1/ahmed_1_downsampled.stl")
    points = np.random.default_rng(0).uniform((-1.5, -0.5, -0.1), (0.5, 0.5, 0.6), (4000, 3))
    points[0] = (-1.426, -0.487, 0.551)
    distances, _ = Surface(body).distances(points)
    # The exact winding number, by the solid angle of each triangle.
    near = ((body.bounds[::2] <= points) & (points <= body.bounds[1::2])).all(axis=1)
    inside = np.zeros(len(points), bool)
    for row in np.flatnonzero(near):
        a, b, c = body.points[body.regular_faces.T] - points[row]
        la, lb, lc = (np.linalg.norm(each, axis=1) for each in (a, b, c))
        below = la * lb * lc + (a * b).sum(1) * lc + (b * c).sum(1) * la + (c * a).sum(1) * lb
        inside[row] = abs(np.arctan2((a * np.cross(b, c)).sum(1), below).sum()) > np.pi
    assert 100 < inside.sum() < 1000
    assert ((distances[:, 0] < 0) == inside).all()


def test_the_real_cavity_is_inside_its_walls(shared_data):
    folder = shared_data / "cfd/openfoam_cavity"
    centres = cell_centres(pyvista.read(folder / "internal.vtu"))
    distances, _ = Surface(pyvista.read(folder / "fixedWalls.vtp")).distances(centres)
    x, y = centres[:, :2].T
    np.testing.assert_allclose(distances[:, 0], -np.minimum(np.minimum(x, 0.1 - x), y), atol=1e-6)

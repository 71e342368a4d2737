import re
from itertools import combinations, pairwise

import numpy as np
import pytest
import pyvista
from pyvista import CellType
from pyvista.examples import cells

from tests.formats import foam_cases
from typedflow import DataError
from typedflow.data.formats import open_file
from typedflow.data.formats.mesh import Mesh, Numbering, Piece, merged
from typedflow.data.formats.mesh_graph import row_pairs

LINEAR = [
    "Triangle",
    "Quadrilateral",
    "Polygon",
    "Pixel",
    "Tetrahedron",
    "Hexahedron",
    "Voxel",
    "Wedge",
    "Pyramid",
]
LINEAR += ["PentagonalPrism", "HexagonalPrism", "Polyhedron"]
CURVED = ["Triangle", "Quadrilateral", "Tetrahedron", "Hexahedron", "Wedge", "Pyramid"]


def joined(at, *parts):
    mesh = Mesh("mesh.vtm", [Piece(str(number), part) for number, part in enumerate(parts)])
    return listed(mesh, at)


def listed(mesh, at):
    """Each edge must come once, with its lower row first."""
    pairs = row_pairs(mesh, at)
    assert list(map(tuple, pairs.T.tolist())) == sorted(as_set(pairs))
    return as_set(pairs)


def as_set(pairs):
    return {(min(pair), max(pair)) for pair in np.transpose(pairs).tolist()}


def vtks_edges(data):
    return as_set(data.extract_all_edges().lines.reshape(-1, 3)[:, 1:].T)


def at_distance(points, distance):
    return as_set(np.nonzero(np.isclose(np.linalg.norm(points[:, None] - points, axis=2), distance)))


def box(cells, origin=(0, 0, 0), spacing=1):
    return pyvista.ImageData(dimensions=np.add(cells, 1), origin=origin, spacing=[spacing] * 3)


def centres(*parts):
    return np.concatenate([part.cell_centers().points for part in parts])


@pytest.mark.parametrize("kind", [*LINEAR, *(f"Quadratic{each}" for each in CURVED)])
def test_a_cells_edges_are_vtks(kind):
    cell = getattr(cells, kind)()
    assert joined("point", cell) == vtks_edges(cell)


@pytest.mark.parametrize(
    ("kind", "count", "expected"),
    [
        (CellType.LINE, 2, [(0, 1)]),
        (CellType.POLY_LINE, 4, pairwise(range(4))),
        (CellType.QUADRATIC_EDGE, 3, [(0, 2), (1, 2)]),
        (CellType.CUBIC_LINE, 4, [(0, 2), (2, 3), (1, 3)]),
        (CellType.TRIANGLE_STRIP, 5, [*pairwise(range(5)), (0, 2), (1, 3), (2, 4)]),
        (CellType.BIQUADRATIC_TRIANGLE, 7, [*pairwise([0, 3, 1, 4, 2, 5, 0]), (3, 6), (4, 6), (5, 6)]),
    ],
)
def test_lines_strips_and_middle_points(kind, count, expected):
    points = np.random.default_rng(0).random((count, 3))
    cell = pyvista.UnstructuredGrid([count, *range(count)], [kind], points)
    assert joined("point", cell) == as_set(np.transpose([*expected]))


@pytest.mark.parametrize(
    ("kind", "count", "step"),
    [
        (CellType.BIQUADRATIC_QUAD, 9, 1 / 2),
        (CellType.TRIQUADRATIC_HEXAHEDRON, 27, 1 / 2),
        (CellType.LAGRANGE_QUADRILATERAL, 16, 1 / 3),
        (CellType.LAGRANGE_HEXAHEDRON, 64, 1 / 3),
    ],
)
def test_the_inner_points_of_a_curved_cell_join_its_lattice(kind, count, step):
    cell = pyvista.UnstructuredGrid([count, *range(count)], [kind], np.zeros((count, 3)))
    cell.points = np.reshape(cell.GetCell(0).GetParametricCoords(), (-1, 3))
    assert joined("point", cell) == at_distance(np.array(cell.points), step)


@pytest.mark.parametrize("cells", [(4, 0, 0), (3, 2, 0), (3, 2, 2)])
@pytest.mark.parametrize("cast", ["copy", "cast_to_rectilinear_grid", "cast_to_structured_grid"])
def test_a_lattice_has_no_diagonals(cells, cast):
    grid = getattr(box(cells), cast)()
    assert joined("point", grid) == at_distance(np.array(grid.points), 1)
    assert joined("cell", grid) == at_distance(centres(grid), 1)


@pytest.mark.parametrize(
    ("data", "shared"),
    [
        (box((2, 2, 2)).triangulate(), "faces"),
        (pyvista.Sphere(theta_resolution=6, phi_resolution=5), "edges"),
    ],
)
def test_cells_are_neighbours_as_vtk_finds_them(data, shared):
    found = [(cell, other) for cell in range(data.n_cells) for other in data.cell_neighbors(cell, shared)]
    assert joined("cell", data) == as_set(np.transpose(found))


def test_all_sheets_that_meet_at_a_side_are_neighbours():
    points = np.array([[0, 0, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0.0]])
    fan = pyvista.PolyData.from_regular_faces(points, [[0, 1, each] for each in range(2, 6)])
    assert joined("cell", fan) == set(combinations(range(4), 2))


def test_a_collapsed_face_joins_no_cells_and_a_narrowed_one_does():
    ring = [[0, 0], [1, 0], [1, 1], [0, 1], [-1, 0], [0, -1]]
    points = np.array([[*each, z] for z in (0.0, 1.0) for each in ring] + [[0.5, 0.2, 2]])
    wedges = [[0, 1, 2, 0, 6, 7, 8, 6], [0, 4, 5, 0, 6, 10, 11, 6]]
    grid = pyvista.UnstructuredGrid(
        {CellType.TETRA: np.array([[6, 7, 8, 12]]), CellType.HEXAHEDRON: np.array(wedges)}, points
    )
    assert joined("cell", grid) == {(0, 1)}


@pytest.mark.parametrize("rounding", [0, 1e-7])
def test_blocks_are_joined_where_they_have_the_same_points(rounding):
    blocks = box((2, 2, 1)), box((1, 2, 1), origin=(2 + rounding, 0, 0))
    assert joined("cell", *blocks) == at_distance(centres(*blocks), 1)
    assert joined("point", *blocks) == at_distance(np.concatenate([each.points for each in blocks]), 1)


def test_a_patchs_face_is_the_neighbour_of_its_cell():
    assert joined("cell", box((2, 1, 1)), box((0, 1, 1), origin=(2, 0, 0))) == {(0, 1), (1, 2)}


def test_ghost_cells_leave_the_edges_of_the_whole():
    halves = [box((3, 2, 0), origin=(x, 0, 0)) for x in (0, 1)]
    for half, is_ghost in zip(halves, (lambda x: x > 2, lambda x: x < 2), strict=True):
        half.cell_data["vtkGhostType"] = is_ghost(centres(half)[:, 0]).astype(np.uint8)
    mesh = Mesh("mesh.pvtu", [Piece("", half) for half in halves])
    for at in ("point", "cell"):
        assert listed(mesh, at) == at_distance(mesh.positions(at), 1)


@pytest.mark.parametrize("depth", [0, 1])
def test_cells_that_touch_without_sharing_points_are_refused(depth):
    coarse, fine = box((1, 1, depth)), box((2, 2, 2 * depth), origin=(1, 0, 0), spacing=0.5)
    with pytest.raises(DataError, match=r"mesh.vtm: near \(1, .*nearest: 8"):
        joined("cell", coarse, fine)
    assert joined("point", coarse, fine)
    with pytest.raises(DataError, match="touch without sharing their points"):
        joined("point", coarse, box((1, 1, depth), origin=(1, 0.3, 0.3 * depth)))
    assert joined("cell", coarse, box((1, 1, depth), origin=(1.2, 0.3, 0))) == set()


def test_points_without_cells_are_refused():
    with pytest.raises(DataError, match="no cells that join them"):
        joined("point", pyvista.PolyData(np.eye(3)))


def test_a_wall_of_no_thickness_parts_openfoams_cells(tmp_path):
    foam_cases.grid(tmp_path, (3, 1, 1), baffle=[(1, 0, 0)])
    foam_cases.field(tmp_path / "1/p", [1, 2, 3])
    file = open_file(tmp_path / "case.foam")
    assert listed(file.mesh(["internalMesh"]), "cell") == {(0, 1)}
    assert listed(file.mesh(["internalMesh", "left"]), "cell") == {(0, 1), (0, 3)}


def test_a_decomposed_case_is_joined_across_its_cuts(tmp_path):
    for number in range(3):
        foam_cases.slab(tmp_path, number, 3)
    file = open_file(tmp_path / "case.foam")
    for block in ("internalMesh", "floor"):
        mesh = file.mesh([block])
        assert listed(mesh, "cell") == {(0, 1), (1, 2)}
        assert listed(mesh, "point") == at_distance(mesh.positions("point"), 1)


def test_a_real_mesh_has_vtks_edges_and_the_solvers_faces(shared_data):
    mesh = open_file(shared_data / "formats/openfoam_cavity/case.foam", "last").mesh(["internalMesh"])
    assert listed(mesh, "point") == vtks_edges(mesh.data)
    assert len(faces := listed(mesh, "cell")) == 760
    assert joined("cell", mesh.data) == faces


def cracked(width=4, length=3):
    """Two rows of unit squares. From the left, `length` of the lower ones have their own upper corners."""
    grid = box((width, 2, 0)).cast_to_structured_grid().cast_to_unstructured_grid()
    quads, split = grid.cells_dict[CellType.QUAD].copy(), np.arange(length) + width + 1
    quads[:width] += np.isin(quads[:width], split) * (grid.n_points - width - 1)
    mesh = pyvista.UnstructuredGrid({CellType.QUAD: quads}, np.concatenate([grid.points, grid.points[split]]))
    mesh.point_data["number"], mesh.cell_data["number"] = np.arange(mesh.n_points), np.arange(mesh.n_cells)
    return mesh


def sides_of(mesh):
    quads = mesh.cells_dict[CellType.QUAD]
    return as_set([quads.ravel(), np.roll(quads, 1, axis=1).ravel()])


def numbered(mesh, at):
    return as_set(mesh.array("number", at)[row_pairs(mesh, at)])


def cut(mesh, *cells):
    return Mesh("mesh.pvtu", [Piece("", mesh.extract_cells(each)) for each in cells])


def test_no_edge_crosses_a_crack():
    assert joined("point", mesh := cracked()) == sides_of(mesh)
    assert joined("cell", mesh) == at_distance(centres(mesh), 1) - {(0, 4), (1, 5), (2, 6)}


@pytest.mark.parametrize("at", ["point", "cell"])
def test_a_crack_stays_open_where_a_cut_crosses_it(at):
    assert numbered(cut(cracked(), [0, 1, 4, 5], [2, 3, 6, 7]), at) == joined(at, cracked())


def test_a_cut_along_a_crack_is_refused_where_that_shows():
    with pytest.raises(DataError, match=r"near \(1, 1, 0\), blocks or partitions meet at a crack"):
        row_pairs(cut(cracked(), [0], [*range(1, 8)]), "point")


@pytest.mark.parametrize("at", ["point", "cell"])
def test_bodies_of_one_piece_with_the_same_points_may_be_one_or_two(at):
    with pytest.raises(DataError, match=r"two bodies touch .* clean\(\)"):
        joined(at, merged([box((2, 2, 0)), box((2, 2, 0), origin=(2, 0, 0))]))
    assert joined(at, merged([box((2, 2, 0)), box((2, 2, 0), origin=(2, 2, 0))]))


def test_the_ghost_points_of_one_piece_are_copies():
    mesh = merged([box((2, 2, 0), origin=(x, y, 0)) for x in (0, 2) for y in (0, 2)])
    mesh.point_data["vtkGhostType"] = np.ones(mesh.n_points, np.uint8)
    mesh.point_data["vtkGhostType"][np.unique(mesh.points, axis=0, return_index=True)[1]] = 0
    mesh = Mesh("mesh.vtu", [Piece("", mesh)])
    assert listed(mesh, "point") == at_distance(mesh.positions("point"), 1)


def test_the_pieces_of_one_file_are_joined(tmp_path):
    texts = []
    for part in cut(cracked(), [0, 1, 4, 5], [2, 3, 6, 7]).pieces:
        part.data.save(tmp_path / "a.vtu", binary=False)
        texts.append(re.split(r"(?s)(<Piece.*</Piece>)", (tmp_path / "a.vtu").read_text()))
    (tmp_path / "a.vtu").write_text("".join([*texts[0][:2], *texts[1][1:]]))
    assert numbered(open_file(tmp_path / "a.vtu").mesh(), "point") == sides_of(cracked())


def test_cells_that_are_written_one_by_one_are_joined():
    soup = merged([box((1, 1, 0), origin=(x, y, 0)) for x in range(3) for y in range(2)])
    assert joined("cell", soup) == at_distance(centres(soup), 1)
    assert joined("point", soup) == at_distance(np.array(soup.points), 1)


def test_an_stl_file_may_round_a_corner_in_two_ways(tmp_path):
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [1e-6, 1, 0]])
    pyvista.PolyData.from_regular_faces(points, [[0, 1, 2], [1, 3, 4]]).save(tmp_path / "a.stl")
    assert listed(open_file(tmp_path / "a.stl").mesh(), "cell") == {(0, 1)}


def test_a_structured_block_closes_on_itself():
    angles, radii = np.meshgrid(np.linspace(0, 2 * np.pi, 7), [1.0, 2], indexing="ij")
    ring = pyvista.StructuredGrid(radii * np.cos(angles), radii * np.sin(angles), 0 * radii)
    assert joined("cell", ring) == {*pairwise(range(6)), (0, 5)}


def test_a_solvers_numbers_keep_blocks_in_contact_apart():
    def blocks(second_numbers):
        parts = zip(
            [box((1, 1, 0)), box((1, 1, 0), origin=(1, 0, 0))], [range(4), second_numbers], strict=True
        )
        return Mesh(
            "a.e", [Piece("", data, numbering=Numbering(0, np.array(own).copy)) for data, own in parts]
        )

    assert listed(blocks([1, 4, 3, 5]), "cell") == {(0, 1)}
    assert listed(blocks([4, 5, 6, 7]), "cell") == set()
    assert len(listed(blocks([4, 5, 6, 7]), "point")) == 8

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import fault
from tests.formats.cgns_files import (
    CENTRES,
    CUBES,
    FLOOR,
    HEXA_8,
    MIXED,
    NFACE,
    NGON,
    POINTS,
    QUAD_4,
    SIDES,
    arrays,
    boundaries,
    boundary_data,
    grid,
    location,
    node,
    point_list,
    point_range,
    pointers,
    section,
    solution,
    steps,
    structured,
    unstructured,
    write,
)
from typedflow.data.drafting.choices import Choices
from typedflow.data.drafting.draft import write_draft
from typedflow.data.formats import open_file
from typedflow.data.geometry.cells import cell_centres

FLOOR_CENTRES = [[0.5, 0.5, 0], [1.5, 0.5, 0]]
ADF = Path(__file__).parent / "cgns_adf"
both_zones = pytest.mark.parametrize("zone", [structured, unstructured])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.cgns"


def values(path, name="p", at="cell", block="Internal", time=None):
    return open_file(path, time, [name]).mesh([block]).array(name, at).tolist()


def places(path, at="cell", block="Internal", time=None):
    return open_file(path, time, []).mesh([block]).positions(at).round(9).tolist()


def cells(name="Flow", *children, **given):
    return solution(name, "CellCenter", *children, **given)


def each_step(*lists):
    return node("Steps", "ZoneIterativeData_t", None, *lists)


def floor(zone, *children, kind="BCWallViscous"):
    faces = [location("FaceCenter"), point_range(3, 4)]
    where = faces if zone is unstructured else [point_range([1, 1, 1], [3, 2, 1])]
    return node("floor", "BC_t", kind, *where, *children)


@both_zones
def test_several_solutions_of_one_time_are_chosen_by_name(path, zone):
    first, last = cells("Init", p=[0, 0]), cells("End", p=[1, 2], q=[3, 4])
    write(path, zone(first, last, solution("Nodes", "Vertex", p=np.arange(12))))
    assert '"Init/p", "End/p"' in fault(lambda: values(path))
    assert values(path, "End/p") == [1, 2]
    assert values(path, "q") == values(path, "End/q") == [3, 4]
    assert values(path, at="point") == list(range(12))
    assert [each.name for each in open_file(path).arrays(["Internal"])] == ["p", "Init/p", "End/p", "q"]


def test_a_time_has_its_own_solution_and_grid(path):
    lists = (
        pointers("FlowSolution", "b", "a", "lost"),
        pointers("GridCoordinates", "Moved", *["GridCoordinates"] * 2),
    )
    held = cells("a", p=[1, 2]), cells("b", p=[3, 4]), cells("mean", q=[5, 6]), grid(POINTS + 1, "Moved")
    write(path, steps(0.1, 0.2, 0.3), unstructured(*held, each_step(*lists)))
    assert "one of 0.1, 0.2, 0.3" in fault(lambda: values(path))
    assert (values(path, time=0.1), values(path, time=0.2)) == ([3, 4], [1, 2])
    assert (places(path, time=0.1)[0], places(path, time=0.2)[0]) == ([1.5] * 3, [0.5] * 3)
    assert 'has no "lost"' in fault(lambda: values(path, time="last"))
    assert '"mean/q"' in fault(lambda: values(path, "q", time=0.1))


def test_what_no_pointer_dates_is_not_given_to_every_time(path):
    write(path, steps(1, 2), unstructured(cells(p=[1, 2])))
    assert values(path, time="last") == [1, 2]
    assert "does not say that it is of this time" in fault(lambda: values(path, time=1))
    write(path, steps(1, 2), unstructured(grid(POINTS + 1, "Moved")))
    assert "GridCoordinatesPointers" in fault(lambda: places(path, time=2))


def test_a_rigid_motion_moves_the_grid(path):
    def moved(*children):
        given = arrays(OriginLocation=[[1, 0, 0], [1, 0, 5]], RigidRotationAngle=[90, 0, 90])
        motion = node("Turn", "RigidGridMotion_t", "ConstantRate", *given, *children)
        return write(
            path, steps(1, 2), unstructured(motion, each_step(pointers("RigidGridMotion", "Null", "Turn")))
        )

    units = pointers("", "Kilogram", "Meter", "Second", "Kelvin", "Degree")[2]
    assert places(moved(node("DimensionalUnits", "DimensionalUnits_t", units)), time=1) == CENTRES
    assert places(path, time=2) == [[1.5, -0.5, 5.5], [1.5, 0.5, 5.5]]
    assert "Degree or Radian" in fault(lambda: places(moved(), time=2))


def test_rind_planes_are_left_out_and_other_shapes_are_refused(path):
    padded = np.pad([[[1, 2]]], [(0, 0), (0, 2), (1, 1)], constant_values=9)
    assert values(
        write(path, structured(cells("Flow", node("Rind", "Rind_t", [1, 1, 0, 2, 0, 0]), p=padded)))
    ) == [1, 2]
    assert "[4, 3, 1], and its zone [2, 1, 1]" in fault(
        lambda: values(write(path, structured(cells(p=padded))))
    )
    write(path, structured(solution("Nodes", "Vertex", p=np.zeros((3, 2, 2)))))
    assert "has the shape [2, 2, 3]" in fault(lambda: values(path, at="point"))
    ghost = section("Cubes", HEXA_8, 1, [*CUBES, CUBES[0]], True, node("Rind", "Rind_t", [0, 1]))
    write(path, unstructured(cells("Flow", node("Rind", "Rind_t", [0, 1]), p=[1, 2, 9]), sections=[ghost]))
    assert values(path, block="Zone") == [1, 2]


@pytest.mark.parametrize(("kind", "meant"), [("NormalizedByDimensional", [15, 25]), ("Dimensional", [1, 2])])
def test_normalized_values_get_their_units_back(path, kind, meant):
    array = node("p", "DataArray_t", [1.0, 2.0], node("DataConversion", "DataConversion_t", [10.0, 5.0]))
    assert (
        values(write(path, node("DataClass", "DataClass_t", kind), unstructured(cells("Flow", array))))
        == meant
    )


def test_vectors_and_constants(path):
    state = node("ReferenceState", "ReferenceState_t", None, *arrays(Mach=[0.5]))
    plane = structured(cells(VelocityX=[1, 2], VelocityY=[3, 4]), points=POINTS[:6, :2].reshape(2, 3, 2))
    write(path, state, plane, dimensions=(2, 2))
    assert values(path, "Velocity") == [[1, 3, 0], [2, 4, 0]]
    assert values(path, "VelocityY") == [3, 4]
    assert open_file(path).array("Mach").tolist() == [0.5]


@both_zones
def test_a_wall_has_its_own_points_and_never_its_cells_values(path, zone):
    data = boundary_data(location("FaceCenter"), q=[7, 8], T=[300])
    slopes = boundary_data(location("FaceCenter"), name="Neumann", s=[0])
    held = cells(p=[1, 2], q=[1, 2]), solution("Nodes", "Vertex", t=np.arange(12))
    write(path, zone(*held, boundaries(floor(zone, data, slopes))))
    assert open_file(path).blocks() == ["Base/Zone/Internal", "Base/Zone/Patches/floor"]
    assert (places(path, block="floor"), places(path, "point", "floor")) == (
        FLOOR_CENTRES,
        POINTS[:6].tolist(),
    )
    assert values(path, "t", "point", "floor") == list(range(6))
    assert (values(path, "q", block="floor"), values(path, "T", block="floor")) == ([7, 8], [300, 300])
    assert "at the cells' centres, but not on" in fault(lambda: values(path, block="floor"))
    assert "may be its derivative" in fault(lambda: values(path, "s", block="floor"))
    assert values(path, "NeumannSet/NeumannData/s", block="floor") == [0, 0]


@both_zones
def test_a_zone_does_not_take_in_its_patches(path, zone):
    write(path, zone(solution("Nodes", "Vertex", t=np.arange(12)), boundaries(floor(zone))))
    for block in ([], ["Zone"], ["Base/Zone"], ["Base"], ["*"], ["Z*"]):
        assert open_file(path).mesh(block).array("t", "point").tolist() == list(range(12))
    for block, rows in ((["Patches"], 6), (["fl*"], 6), (["Zone/Patches/*"], 6), (["Zone", "floor"], 18)):
        assert open_file(path).mesh(block).rows("point") == rows


@pytest.mark.parametrize("mirror", [1, -1])
@both_zones
def test_the_walls_of_a_duct_face_the_fluid(path, zone, mirror):
    points = POINTS * [mirror, 1, 1]
    if zone is structured:
        lid = node("lid", "BC_t", "BCWall", point_range([1, 1, 2], [3, 2, 2]))
        write(path, zone(boundaries(floor(zone), lid), points=points.reshape(2, 2, 3, 3)))
    else:
        lid = node("lid", "BC_t", "BCWall", location("FaceCenter"), point_range(5, 6))
        sections = [section("Cubes", HEXA_8, 1, CUBES), section("Walls", QUAD_4, 3, [*FLOOR, *FLOOR + 6])]
        write(path, zone(boundaries(floor(zone), lid), sections=sections, points=points))
    walls = open_file(path).mesh(["Patches"]).surface
    assert walls.normals("cell")[:, 2].tolist() == [1, 1, -1, -1]
    assert walls.distances(np.array([[mirror, 0.5, 0.25], [mirror, 0.5, -1]]))[0].tolist() == [[0.25], [-1]]


def test_values_on_faces_are_matched_by_their_numbers(path):
    named = node(
        "Wall", "ZoneSubRegion_t", [2], node("BCRegionName", "Descriptor_t", "floor"), *arrays(p=[1, 2])
    )
    listed = solution("Faces", "FaceCenter", point_list(4, 3), q=[4, 3])
    write(path, unstructured(named, listed, boundaries(floor(unstructured))))
    assert (values(path, block="floor"), values(path, "q", block="floor")) == ([1, 2], [3, 4])
    backwards = location("KFaceCenter"), point_range([2, 1, 2], [1, 1, 2]), boundary_data(p=[2, 1])
    write(path, structured(boundaries(node("lid", "BC_t", "BCWall", *backwards))))
    assert (values(path, block="lid"), places(path, block="lid")) == ([1, 2], [[0.5, 0.5, 1], [1.5, 0.5, 1]])


def test_a_condition_on_points_has_faces_only_where_they_are_sure(path):
    wall = node("floor", "BC_t", "BCWall", point_range(1, 6))
    assert places(write(path, unstructured(boundaries(wall))), block="floor") == FLOOR_CENTRES
    write(path, unstructured(boundaries(wall, node("all", "BC_t", "BCWall", point_range(1, 12)))))
    assert (places(path, block="floor"), len(places(path, "point", "floor"))) == ([], 6)


def test_a_patch_that_cannot_be_placed_fails_alone(path):
    unsure = node("side", "BC_t", "BCWall", location("FaceCenter"), point_range([1, 1, 1], [2, 1, 1]))
    write(path, structured(cells(p=[1, 2]), boundaries(unsure)))
    assert values(path) == [1, 2]
    assert "does not say on which faces" in fault(lambda: places(path, block="side"))


def test_walls_are_known_by_their_own_type_or_their_family(path):
    def condition(name, kind, *children):
        return node(name, "BC_t", kind, location("FaceCenter"), point_list(3), *children)

    family = node("Body", "Family_t", None, node("FamilyBC", "FamilyBC_t", "BCWallInviscid"))
    of_family = condition("a", "FamilySpecified", node("FamilyName", "FamilyName_t", "Body"))
    others = condition("wall", "BCInflow"), condition("c", "BCWall"), condition("d", "UserDefined")
    kinds = open_file(write(path, family, unstructured(boundaries(of_family, *others)))).block_kinds()
    assert {name.rpartition("/")[2]: kind for name, kind in kinds.items()} == {
        "a": "wall",
        "wall": "boundary",
        "c": "wall",
    }


SOLIDS = [[1, 2, 4, 6, 8, 10], [-1, 3, 5, 7, 9, 11]]
PARENTS = node("ParentElements", "DataArray_t", [[1, *[1, 2] * 5], [2, *[0] * 10]])
MIXTURE = [[QUAD_4, *FLOOR[0]], *([HEXA_8, *each] for each in CUBES)]


@pytest.mark.parametrize(
    "sections",
    [
        [
            section("B", HEXA_8, 4, CUBES[1:]),
            section("Floor", QUAD_4, 1, FLOOR),
            section("A", HEXA_8, 3, CUBES[:1]),
        ],
        [section("All", MIXED, 1, MIXTURE)],
        [section("All", MIXED, 1, MIXTURE, False)],
        [section("Faces", NGON, 1, SIDES), section("Cells", NFACE, 12, SOLIDS)],
        [
            section("Faces", NGON, 1, [[4, *each] for each in SIDES], False),
            section("Cells", NFACE, 12, [[6, *each] for each in SOLIDS], False),
        ],
        [section("Faces", NGON, 1, SIDES, True, PARENTS)],
    ],
)
def test_each_way_to_list_cells(path, sections):
    write(path, unstructured(cells(p=[1, 2]), sections=sections))
    assert (values(path), places(path)) == ([1, 2], CENTRES)
    assert open_file(path).mesh().data.volume == pytest.approx(2)


@pytest.mark.parametrize(
    ("kind", "nodes"), [(10, 4), (11, 10), (12, 5), (14, 6), (15, 15), (16, 18), (18, 20), (19, 27)]
)
def test_cells_are_those_that_vtk_reads(path, kind, nodes):
    points = np.random.default_rng(0).random((nodes, 3))
    write(
        path, unstructured(sections=[section("S", kind, 1, [np.arange(nodes) + 1])], points=points, cells=1)
    )
    (theirs,) = pyvista.read(path).recursive_iterator(skip_none=True)
    np.testing.assert_allclose(open_file(path).mesh().positions("cell"), cell_centres(theirs))


@pytest.mark.parametrize(
    ("sections", "evidence"),
    [
        ([section("S", HEXA_8, 1, CUBES + 1)], "a point that is not among"),
        ([section("S", HEXA_8, 1, CUBES[:, :7])], "does not fit its 2 elements"),
        ([section("S", HEXA_8, 1, CUBES[:1])], "1 of its 2 cells"),
        ([section("S", MIXED, 1, [[99, 1], [HEXA_8, 1]], False)], "does not fit"),
        (
            [section("Faces", NGON, 1, SIDES[:9]), section("Cells", NFACE, 12, SOLIDS)],
            "none of the zone's faces",
        ),
    ],
)
def test_cells_that_contradict_their_zone(path, sections, evidence):
    assert evidence in fault(lambda: places(write(path, unstructured(sections=sections)), block="Zone"))


def test_a_linked_grid(path):
    write(path.with_name("grid.cgns"), unstructured(points=POINTS + 1))
    with h5py.File(write(path, unstructured()), "a") as file:
        link = file["Base/Zone/GridCoordinates"]
        link.clear()
        link.attrs.update(label=np.array("", "S33"), type=np.array("LK", "S3"))
        link[" link"] = h5py.ExternalLink("grid.cgns", link.name)
    assert places(path)[0] == [1.5] * 3
    path.with_name("grid.cgns").unlink()
    assert "grid.cgns, which is missing" in fault(lambda: places(path))


@pytest.mark.parametrize("name", ["linked.cgns", "legacy.cgns"])
def test_adf_files_that_the_cgns_library_wrote(tmp_path, name):
    path = shutil.copytree(ADF, tmp_path / "case", copy_function=shutil.copyfile) / name
    assert (values(path), places(path), places(path, block="floor")) == ([1, 2], CENTRES, FLOOR_CENTRES)
    assert {each.name for each in open_file(path).files()} == {name, "legacy.cgns"}
    whole = path.read_bytes()
    path.write_bytes(whole[:1500])
    assert "cut short" in fault(lambda: values(path))


def test_a_base_of_two_dimensions_keeps_the_third_parts_that_it_has(path):
    plate = POINTS.reshape(2, 2, 3, 3)[1]
    flow = cells(VelocityX=[[1, 1]], VelocityY=[[2, 2]], VelocityZ=[[3, 4]])
    write(path, structured(flow, points=plate), dimensions=(2, 2))
    assert values(path, "Velocity") == [[1, 2, 3], [1, 2, 4]]
    assert places(path) == [[0.5, 0.5, 1], [1.5, 0.5, 1]]


def test_init_drafts_the_blocks_beside_a_patch_that_cannot_be_placed(tmp_path):
    odd = node("odd", "BC_t", "BCInflow", location("FaceCenter"), point_list([1, 1, 1]))
    (case := tmp_path / "cases/a").mkdir(parents=True)
    write(case / "m.cgns", structured(cells(p=[1, 2]), boundaries(odd)))
    write_draft(case.parent, config := tmp_path / "config.yaml", Choices())
    assert "volume_pressure" in config.read_text()
    assert 'ZoneBC/odd" lies at FaceCenter' in config.read_text()


@pytest.mark.parametrize(
    "facing",
    [
        [location("KFaceCenter")],
        [location("FaceCenter"), node("InwardNormalIndex", '"int[IndexDimension]"', [0, 0, 1])],
    ],
)
def test_structured_faces_that_are_listed_backwards(path, facing):
    wall = node(
        "floor", "BC_t", "BCWall", point_range([2, 1, 1], [1, 1, 1]), *facing, boundary_data(p=[2, 1])
    )
    write(path, structured(boundaries(wall)))
    assert (places(path, block="floor"), values(path, block="floor")) == (FLOOR_CENTRES, [1, 2])


def test_a_solution_on_some_cells_is_not_given_to_all(path):
    write(path, structured(cells("Part", point_range([2, 1, 1], [2, 1, 1]), p=[7]), cells(q=[1, 2])))
    assert open_file(path).mesh(["Internal"]).names("cell") == ["q"]


def test_a_tree_without_labels_is_named_as_such(path):
    with h5py.File(path, "w") as file:
        file["Base/Zone1/GridCoordinates/CoordinateX/ data"] = [0.0, 1.0]
    assert "no node that is labelled CGNSBase_t" in fault(lambda: places(path))

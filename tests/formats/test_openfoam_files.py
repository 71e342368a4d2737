"""OpenFOAM's files and folders, as the solver writes them and as people edit them."""

import gzip
import re
import shutil
from contextlib import suppress

import numpy as np
import pytest
from pyvista import CellType

from tests.aero_data.cases import fault
from tests.formats.foam_cases import field, grid, listed, put, slab, uneven, warped, write_mesh
from typedflow.data.formats import open_file
from typedflow.data.formats.meshes.openfoam import decomposition, streams
from typedflow.schema.errors import DataError


@pytest.fixture
def case(tmp_path):
    grid(tmp_path)
    field(tmp_path / "1/p", [1, 2, 3, 4])
    return tmp_path


def opened(case, wanted=None, time="last"):
    return open_file(case / "case.foam", time, wanted)


def read(case, name="p", block="internalMesh", at="cell"):
    return opened(case, {name}).mesh([block]).array(name, at).tolist()


def typed(case, internal, boundary="wall { type zeroGradient; }", before=""):
    put(
        case / "1/p", "volScalarField", f"{before}\ninternalField {internal};\nboundaryField {{ {boundary} }}"
    )


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.mark.parametrize("folder", [".", "processor0"])
def test_the_name_of_its_file_names_an_array(tmp_path, folder):
    grid(tmp_path / folder)
    (tmp_path / "case.foam").touch()
    field(file := tmp_path / folder / "1/p", [0, 0, 0, 0])
    for copy in ("pUniform", "p.orig", "p_0"):
        shutil.copy(file, file.with_name(copy))
    field(file, [1, 2, 3, 4])
    file.with_name("notes").write_text("restart from here")
    assert read(tmp_path) == [1, 2, 3, 4]
    assert read(tmp_path, "pUniform") == read(tmp_path, "p.orig") == [0, 0, 0, 0]
    assert [each.name for each in opened(tmp_path).arrays(["internalMesh"])] == ["p", "pUniform"]


@pytest.mark.parametrize(
    ("internal", "wanted"),
    [
        ("uniform 0.2-100", [0.2e-100] * 4),
        ("nonuniform List<scalar> 4(0.2-100 1.5D+02 -3.+101 4)", [0.2e-100, 150, -3e101, 4]),
        ("nonuniform List<scalar> (1.  .5\t+3 4E1)", [1, 0.5, 3, 40]),
        ("nonuniform List<scalar> 4{7}", [7] * 4),
        ("nonuniform 4(1 2 3 4)", [1, 2, 3, 4]),
        ("nonuniform List<scalar> 4 // cells\n(1 /* 8); */ 2 // 9);\n3 4)", [1, 2, 3, 4]),
        ("nonuniform List<scalar> 4(nan -inf 101325.000001 0)", [np.nan, -np.inf, 101325.000001, 0]),
    ],
)
def test_the_ways_to_write_numbers(case, internal, wanted):
    typed(case, internal)
    np.testing.assert_array_equal(read(case), wanted)


def test_floats_as_the_solver_writes_them_avoid_the_slow_parser(case, monkeypatch):
    values = uneven(4, 3) * 1e-7
    field(case / "1/U", values)
    monkeypatch.setattr(streams, "_CHUNK_BYTES", 20)
    monkeypatch.delattr(streams.text_files, "numbers")
    assert read(case, "U") == values.tolist()


def test_a_patch_needs_neither_the_cells_nor_their_values(case):
    typed(case, "nonuniform List<scalar> 4(not yet read)", "wall { type fixedValue; value uniform 5; }")
    (case / "constant/polyMesh/owner").unlink()
    assert read(case, block="floor") == [5, 5]


def test_files_as_windows_saves_them(case):
    field(case / "1/U", uneven(4, 3))
    for file in (*case.glob("1/*"), *case.glob("constant/polyMesh/*")):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read(case, "U") == uneven(4, 3).tolist()


def test_macros_and_included_files(case):
    (case / "system").mkdir()
    (case / "system/start").write_text("level 3; inflow { speed 5; } gone { type noSlip; }")
    (case / "1/sides").write_text("left { type fixedValue; value $internalField; } back { type noSlip; }")
    boundary = """#include "sides" #includeIfPresent "absent" #remove back
        right { $left; value uniform ${:inflow.speed}; } floor { $right }
        roof { $left; } roof { value uniform $../../inflow/speed; } wall { $left; }"""
    typed(case, "uniform $level", boundary, '#include "<system>/start"\n#inputMode merge')
    assert read(case, block="boundary") == [3, 3, *[5] * 6, *[3] * 8]
    assert case / "system/start" in opened(case).files()


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ('#include "absent"', 'includes "absent", which is missing'),
        ('#include "p"', "or itself"),
        ("#if true\n#endif", "only OpenFOAM can carry out #if"),
        ("a 1 1;" + "a $a $a;" * 40, "its macros give over"),
    ],
)
def test_directives_that_cannot_be_followed(case, before, cause):
    typed(case, "uniform 1", before=before)
    assert cause in fault(lambda: read(case))


def as_binary(case, order="LSB", label=32, scalar=64, declared=True):
    """The same mesh, with U."""
    mesh, header = case / "constant/polyMesh", "format binary;"
    header += f' arch "{order};label={label};scalar={scalar}";' if declared else ""

    def raw(values, kind, bits):
        dtype = f"{'<' if order == 'LSB' else '>'}{kind}{bits // 8}"
        return b"\n%d\n(%s)" % (len(values), np.array(values, dtype).tobytes())

    def stored(name):
        body = (mesh / name).read_text().partition("(\n")[2]
        return np.array(re.findall(r"[\d.]+", body), float)

    faces = stored("faces").reshape(-1, 5)[:, 1:].ravel()
    both = raw(range(0, len(faces) + 1, 4), "i", label) + raw(faces, "i", label)
    put(mesh / "faces", "faceCompactList", both, header)
    put(mesh / "points", "vectorField", raw(stored("points").reshape(-1, 3), "f", scalar), header)
    for name in ("owner", "neighbour"):
        put(mesh / name, "labelList", raw(stored(name), "i", label), header)
    body = b"internalField nonuniform List<vector> %s;" % raw(np.arange(12).reshape(4, 3), "f", scalar)
    body += b"boundaryField { none { value nonuniform List<vector> 0; } wall { type slip; } }"
    put(case / "1/U", "volVectorField", body, header)


@pytest.mark.parametrize("sizes", [("LSB", 32, 64), ("LSB", 64, 32), ("MSB", 64, 64), ("LSB", 32, 64, False)])
@pytest.mark.parametrize("zipped", [False, True])
def test_binary_and_gzipped_files(case, sizes, zipped):
    centres = opened(case).mesh(["*"]).positions("cell")
    as_binary(case, *sizes)
    for file in [*case.glob("1/*"), *case.glob("constant/polyMesh/*")] if zipped else []:
        file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    assert read(case, "U", "floor") == [[0, 0, 2], [3, 0, 5]]
    assert opened(case).mesh(["*"]).positions("cell").tolist() == centres.tolist()


def test_binary_sizes_that_the_header_does_not_give(case):
    as_binary(case, label=64, declared=False)
    assert "give its sizes in the header" in fault(lambda: read(case, "U"))


@pytest.mark.parametrize("binary", [False, True])
def test_a_cut_file_is_refused_unless_it_has_lost_nothing(case, binary):
    field(case / "1/U", uneven(4, 3) + 10)
    if binary:
        as_binary(case)

    def everything():
        mesh = opened(case, {"U"}).mesh(["*"])
        return mesh.array("U", "cell").tolist(), mesh.positions("cell").tolist()

    wanted = everything()
    for file in (case / "1/U", *case.glob("constant/polyMesh/*")):
        whole = file.read_bytes()
        for size in {*range(0, len(whole), 29), *range(len(whole) - 22, len(whole) - 12)}:
            file.write_bytes(whole[:size])
            with suppress(DataError):
                assert everything() == wanted, (file, size)
        file.write_bytes(whole)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("1/p", "4\n(", "4000000000000\n(", "a list of 4000000000000 scalars holds 4"),
        ("1/p", "4\n(\n1\n", "3\n(\n", "has 3 values of width 1, but the mesh needs 4"),
        ("1/p", "\n3\n", "\n3.1.4\n", '"3.1.4" in place of a number'),
        ("1/p", "\n3\n", "\n$three\n", "a list has macros"),
        ("1/p", "ascii", "binary", "it ends before the values|does not end after"),
        ("constant/polyMesh/points", "18\n(", "4000000000000{(0 0 0)}", "would take"),
        ("constant/polyMesh/faces", "4(1 4 13 10)", "4(1 4 13 18)", "names a point"),
        ("constant/polyMesh/faces", "4(1 4 13 10)", "5(1 4 13 10)", "not as many as it declares"),
        ("constant/polyMesh/owner", "(\n0", "(\n4000000000000", "a cell that cannot exist"),
        ("constant/polyMesh/owner", "(\n0", "(\n9", "too few faces"),
        ("constant/polyMesh/neighbour", "(\n1", "(\n-1", "a cell that cannot exist"),
        ("constant/polyMesh/boundary", "nFaces 2", "nFaces 4000000000000", "do not cover the faces"),
    ],
)
def test_a_file_that_contradicts_itself_or_the_mesh(case, file, old, new, cause):
    edit(case / file, old, new)
    assert re.search(cause, fault(lambda: read(case)))


def test_points_keep_their_precision(tmp_path):
    grid(tmp_path, (2, 1, 1), lambda x, y, z: (5e6 + x / 100, y, z))
    np.testing.assert_allclose(
        opened(tmp_path).mesh(["internalMesh"]).positions("cell")[:, 0] - 5e6, [0.005, 0.015], 1e-6
    )


SQUARE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
PRISM = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (0, 1, 1)]


@pytest.mark.parametrize(
    ("kind", "points", "faces", "size"),
    [
        (CellType.TETRA, PRISM[:4], "021 013 032 123", 1 / 6),
        (CellType.PYRAMID, [*SQUARE, (0, 0, 1)], "014 124 0321 234 304", 1 / 3),
        (CellType.WEDGE, PRISM, "0143 345 1254 021 2035", 1 / 2),
        (CellType.POLYHEDRON, [*PRISM, (0.5, 0, 0)], "06143 345 1254 0216 2035", 1 / 2),
        # Two triangles and three quads, like a prism, on a pyramid with a point on one edge.
        (CellType.POLYHEDRON, [*SQUARE, (0, 0, 1), (0, 0, 0.5)], "0145 124 0321 234 3054", 1 / 3),
    ],
)
def test_cells_get_their_shapes(tmp_path, kind, points, faces, size):
    faces = [([*map(int, face)], 0) for face in faces.split()]
    write_mesh(tmp_path / "constant/polyMesh", points, [], {"all": faces})
    cells = opened(tmp_path).mesh(["internalMesh"]).data
    assert cells.celltypes.tolist() == [kind]
    np.testing.assert_allclose(cells.compute_cell_sizes()["Volume"], [size])


def test_hexahedra_are_wound_as_vtk_wants_them(tmp_path):
    grid(tmp_path, (2, 2, 2))
    cells = opened(tmp_path).mesh(["internalMesh"]).data
    assert set(cells.celltypes) == {CellType.HEXAHEDRON}
    np.testing.assert_allclose(cells.compute_cell_sizes()["Volume"], np.ones(8))


def test_a_mesh_is_the_last_one_written_up_to_the_time(case):
    grid(case, place=warped, mesh="2")
    for name in ("faces", "owner", "neighbour", "boundary"):
        (case / "2/polyMesh" / name).unlink()
    field(case / "3/p", [1, 2, 3, 4])
    grid(case, (1, 1, 1), mesh="4")
    meshes = [opened(case, time=time).mesh(["internalMesh"]) for time in (1, 3, 4)]
    assert [each.points[-1].tolist() for each in meshes] == [[2, 2, 1], [*warped(2, 2, 1)], [1, 1, 1]]
    assert case / "2/polyMesh/points" in opened(case, time=3).files()


def test_two_folders_of_one_time(case):
    shutil.copytree(case / "1", case / "1.0")
    assert "are the same time" in fault(lambda: read(case))


def test_regions_are_blocks(case):
    grid(case, (1, 1, 1), mesh="constant/air")
    field(case / "1/air/p", [9])
    assert opened(case).blocks()[::7] == ["defaultRegion/internalMesh", "air/internalMesh"]
    assert read(case, block="*/internalMesh") == [1, 2, 3, 4, 9]


@pytest.fixture
def slabs(tmp_path):
    for number in range(3):
        slab(tmp_path, number, 3)
    assert read(tmp_path) == [0, 1, 2]
    return tmp_path


def test_processors_come_in_the_order_of_their_numbers_without_their_cuts(tmp_path):
    for number in range(11):
        slab(tmp_path, number, 11, back="processorCyclic; referPatch front")
    assert read(tmp_path) == read(tmp_path, block="floor") == list(range(11))
    assert opened(tmp_path).blocks()[1:] == [
        f"boundary/{name}" for name in ("left", "floor", "roof", "front", "right")
    ]
    assert opened(tmp_path).mesh(["front"]).rows("cell") == 22
    assert '"front" joins cells of two processors' in fault(lambda: read(tmp_path, block="front"))
    (tmp_path / "processor4/1/p").unlink()
    assert re.search("processor4.1.p is missing", fault(lambda: read(tmp_path)))
    shutil.rmtree(tmp_path / "processor10")
    assert "processor10 is missing" in fault(lambda: read(tmp_path))


@pytest.mark.parametrize("block", ["internalMesh", "floor"])
def test_processors_of_two_decompositions_are_refused(slabs, block):
    slab(slabs, 3, 4)
    assert "processor3 does not fit processor2" in fault(lambda: read(slabs, block=block))
    shutil.rmtree(slabs / "processor3")
    slab(slabs, 2, 3, place=3)
    assert "processor1 does not fit processor2" in fault(lambda: read(slabs, block=block))


def test_the_cuts_of_a_processor_are_located_once_for_all_its_patches(slabs, monkeypatch):
    located, locate = [], decomposition._places_of_cuts
    monkeypatch.setattr(decomposition, "_places_of_cuts", lambda mesh: located.append(mesh) or locate(mesh))
    assert opened(slabs).mesh(["floor", "roof", "back"]).rows("cell") == 9
    assert len(located) == 3


@pytest.mark.parametrize("lacking", range(3))
def test_a_last_time_that_one_processor_lacks_is_not_passed_over(slabs, lacking):
    for number in {0, 1, 2} - {lacking}:
        field(slabs / f"processor{number}/2/p", [7])
    assert f"processor{lacking} is missing, or lacks time 2" in fault(lambda: read(slabs))


def test_processors_that_a_run_on_another_mesh_has_left_are_refused(slabs):
    # A mesh that is refined in parallel leaves its coarse start in the case's own folder.
    grid(slabs, (2, 1, 1))
    field(slabs / "0/p", [0, 0])
    assert read(slabs) == [0, 1, 2]
    field(slabs / "0.5/p", [8, 9])
    assert "a mesh of 11 faces, and the processors' on one of 16" in fault(lambda: read(slabs))
    grid(slabs, (3, 1, 1))
    assert read(slabs) == [0, 1, 2]


def test_a_processor_may_have_no_cell_of_a_region(slabs):
    write_mesh(slabs / "processor3/constant/polyMesh", [], [], {"floor": []})
    (slabs / "processor3/1").mkdir()
    assert read(slabs) == read(slabs, block="floor") == [0, 1, 2]


def test_a_field_that_was_not_reconstructed_is_named_as_such(slabs):
    grid(slabs, (3, 1, 1))
    field(slabs / "1/T", [4, 5, 6])
    assert read(slabs, "T") == [4, 5, 6]
    assert "The processors have it: run reconstructPar" in fault(lambda: read(slabs))


def test_fields_of_points_of_cells_alone_and_of_faces(case):
    field(case / "1/d", range(18), "wall { type slip; } roof { type fixedValue; value uniform 7; }", "point")
    assert read(case, "d", at="point") == list(range(18))
    assert read(case, "d", "left", "point") == [0, 9, 12, 3, 15, 6]
    assert read(case, "d", "roof", "point") == [7] * 6
    put(case / "1/V", "volScalarField::Internal", "value nonuniform List<scalar> 4(5 6 7 8);")
    assert read(case, "V") == [5, 6, 7, 8]
    assert "in the cells only" in fault(lambda: read(case, "V", "floor"))
    field(case / "1/phi", [1, 2, 3, 4], place="surface")
    assert "lies on the faces between cells" in fault(lambda: read(case, "phi"))


def test_a_cloud_of_particles(case):
    cloud, places = case / "1/lagrangian/drops", [[0.5, 0.5, 0.25], [1.5, 1, 0.75]]
    put(cloud / "d", "scalarField", listed([0.1, 0.2]))
    records = b"".join(b"(%s)\n" % (np.array(each).tobytes() + bytes(4)) for each in places)
    for body, form in ((b"2\n(\n%s)" % records, "binary"), ("2((0.5 0.5 0.25) 0 (1.5 1 0.75) 1)", "ascii")):
        put(cloud / "positions", "Cloud<drop>", body, f"format {form};")
        assert opened(case).mesh(["drops"]).positions("point").tolist() == places
    assert read(case, "d", "lagrangian/drops", "point") == [0.1, 0.2]
    put(cloud / "positions", "Cloud<drop>", "2((1 0 0 0) 0 1 2 (1 0 0 0) 0 1 2)")
    assert "barycentric" in fault(lambda: read(case, "d", "drops", "point"))
    assert read(case) == [1, 2, 3, 4]

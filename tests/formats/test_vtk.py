import re

import h5py
import numpy as np
import pytest
import pyvista
from vtkmodules.vtkIOLegacy import vtkDataSetWriter
from vtkmodules.vtkIOXML import vtkXMLImageDataWriter

from tests.aero_data import solver_files
from tests.aero_data.cases import config_of, fault, mesh_case, same
from tests.aero_data.solver_files import plate
from tests.formats.reading import mesh_of, saved, values_of
from typedflow.aero import open_dataset
from typedflow.data.formats import open_file
from typedflow.data.formats.meshes.text_files import mapped
from typedflow.data.formats.meshes.vtk.legacy_checks import checked_legacy, without_empty_arrays

HUGE = "99999999999999"
LEGACY = "# vtk DataFile Version 3.0\nt\nASCII\nDATASET UNSTRUCTURED_GRID\n"
TRIANGLE = f"{LEGACY}POINTS 3 float\n0 0 0 1 0 0 0 1 0\nCELLS 1 4\n3 0 1 2\nCELL_TYPES 1\n5\nPOINT_DATA 3\n"
SCALARS = "SCALARS p float\nLOOKUP_TABLE default\n1 2 3\n"


def array(name, values, kind="Float32", width=1):
    form = f'type="{kind}" NumberOfComponents="{width}" format="ascii"'
    return f'<DataArray Name="{name}" {form}>{values}</DataArray>'


P, Q = array("p", "1 2 3"), array("q", "7 8 9")


def piece(data=P, corners="0 1 2", offsets=3, kind=5):
    cells = (
        array("connectivity", corners, "Int64")
        + array("offsets", offsets, "Int64")
        + array("types", kind, "UInt8")
    )
    return (
        f'<Piece NumberOfPoints="3" NumberOfCells="1"><Points>{array("xyz", "0 0 0 1 0 0 0 1 0", width=3)}'
        f"</Points><Cells>{cells}</Cells><PointData>{data}</PointData></Piece>"
    )


def vtu(*pieces):
    return (
        f'<VTKFile type="UnstructuredGrid"><UnstructuredGrid>{"".join(pieces)}</UnstructuredGrid></VTKFile>'
    )


def vti(whole):
    return (
        f'<VTKFile type="ImageData"><ImageData WholeExtent="0 {whole} 0 0 0 0" Spacing="1 1 1">'
        f'<Piece Extent="0 2 0 0 0 0"><PointData>{P}</PointData></Piece></ImageData></VTKFile>'
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.vtu", vtu(piece())),
        ("m.vtu", vtu(f'<!-- <Piece NumberOfPoints="{HUGE}"> -->', piece(P + array("q", "1") * 2))),
        ("m.vti", vti(2)),
        ("m.vtk", TRIANGLE + SCALARS),
        ("m.vtk", TRIANGLE.replace("float\n0", "float -9").replace("4\n3", "4 3") + SCALARS),
        ("m.vtk", TRIANGLE.replace("POINTS", "FIELD f 1\nempty 1 0 double\nPOINTS") + SCALARS),
    ],
    ids=range(6),
)
def test_sound_files_by_hand(tmp_path, name, text):
    assert values_of(saved(tmp_path / name, text), "p") == [1, 2, 3]


def test_a_row_that_ends_in_nan_is_not_taken_for_a_heading(tmp_path):
    path = saved(tmp_path / "m.vtk", f"{TRIANGLE}FIELD f 1\nq 4 3 float\n1 0 0 nan\n1 2 0 nan\n1 0 0 nan\n")
    with mapped(path) as content:
        assert checked_legacy(path, content, is_text=True) == {}
    assert without_empty_arrays(path.read_bytes()) == path.read_bytes()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.vtu", vtu(piece(array("p", "1 2"))), '"p" has 2 values, and must have 3'),
        ("m.vtu", vtu(piece(array("p", "1 2 3 4 5 6"))), '"p" has 6 values, and must have 3'),
        ("m.vtu", vtu(piece(array("p", "1 2 3.7", "Int32"))), '"3.7", which is no Int32'),
        ("m.vtu", vtu(piece(P + P)), 'two arrays called "p"'),
        ("m.vtu", vtu(piece(), piece(array("q", "7 8 9"))), 'one of its pieces has no "p"'),
        ("m.vtu", vtu(piece(), piece(P.replace("32", "64"))), "pieces differ in the type"),
        ("m.vtu", vtu(piece(), piece(array("p", "1 2 3 4 5 6", width=2))), "pieces differ in the type"),
        ("m.vtu", vtu(piece(), piece().replace("32", "64", 1)), "arrays of the points"),
        ("m.vtu", vtu(piece(array("p", "1 300 3", "UInt8"))), '"p" has 300, which is no UInt8'),
        ("m.vtu", vtu(piece(array("p", "1 -1 3", "UInt32"))), '"p" has -1, which is no UInt32'),
        ("m.vtu", vtu(piece(offsets=HUGE)), "more than it can hold"),
        ("m.vtu", vtu(piece(corners="0 1 3")), "a point that is not among the 3"),
        ("m.vtu", vtu(piece(kind=12)), "a hexahedron of 3 points"),
        ("m.vtu", vtu(piece(kind=200)), "the unknown type 200"),
        ("m.vti", vti(4), "only a part of its WholeExtent"),
        ("m.vti", vti(1), "beyond its WholeExtent"),
        ("m.vti", vti(HUGE), "this machine has"),
        ("m.vtm", f'<VTKFile><Set><DataSet index="{HUGE}"/></Set></VTKFile>', "Number the blocks from 0"),
        ("m.vtm", '<VTKFile><Set><DataSet index="0"/><DataSet index="0"/></Set></VTKFile>', "the same index"),
        ("m.vtk", TRIANGLE + SCALARS * 2, 'two arrays called "p"'),
        ("m.vtk", TRIANGLE.replace("3 0 1 2", "2000000000 0 1 2"), "does not hold 1 cells"),
        ("m.vtk", TRIANGLE.replace("3 0 1 2", "3 0 1 3"), "a point that is not among the 3"),
        ("m.vtk", TRIANGLE.partition("CELL_TYPES")[0], "CELL_TYPES differ in number"),
        ("m.vtk", f"{TRIANGLE}FIELD f 1\np 1 2 float\n1 2\n", '"p" has 2 rows for 3 points'),
    ],
    ids=range(24),
)
def test_refusals_name_their_cause(tmp_path, name, text, cause):
    assert cause in fault(lambda: values_of(saved(tmp_path / name, text), "p"))


@pytest.mark.parametrize("second", [P + Q, P])
def test_an_array_does_not_get_the_values_of_another_that_has_its_place_in_a_piece(tmp_path, second):
    path = saved(tmp_path / "m.vtu", vtu(piece(Q + P), piece(second)))
    assert values_of(path, "p") == [1, 2, 3] * 2
    beside_q = open_file(path, wanted=["p", "q"])
    assert 'place among the arrays of "p"' in fault(lambda: beside_q.mesh().array("p", "point"))


def test_pieces_that_are_alike_are_one_mesh(tmp_path):
    path = saved(tmp_path / "m.vtu", vtu(*[piece(Q + array("p", "0 1 255", "UInt8"))] * 2))
    assert values_of(path, "p") == [0, 1, 255] * 2


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("header", ["UInt32", "UInt64"])
def test_appended_values_that_are_cut_short_are_not_made_up(tmp_path, encoded, header):
    grid, writer = pyvista.ImageData(dimensions=(3, 1, 1)), vtkXMLImageDataWriter()
    grid.point_data["p"] = [0.1, 0.2, 0.3]
    writer.SetInputData(grid)
    writer.SetCompressorTypeToNone()
    writer.SetEncodeAppendedData(encoded)
    getattr(writer, f"SetHeaderTypeTo{header}")()
    writer.SetFileName(str(path := tmp_path / "m.vti"))
    writer.Write()
    values = path.read_bytes().rpartition(b"\n  </AppendedData>")[0]
    path.write_bytes(values)
    assert values_of(path, "p") == [0.1, 0.2, 0.3]
    for cut in range(1, 20):
        path.write_bytes(values[:-cut])
        assert "cut short" in fault(lambda: values_of(path, "p"))


@pytest.mark.parametrize("options", [{"binary": False}, {"compression": None}, {}])
@pytest.mark.parametrize("count", ["NumberOfPoints", "NumberOfPolys"])
@pytest.mark.parametrize("declared", [HUGE, "1"])
def test_an_xml_count_that_the_values_contradict(tmp_path, options, count, declared):
    plate().save(path := tmp_path / "m.vtp", **options)
    path.write_text(re.sub(rf'{count}="\d+"', f'{count}="{declared}"', path.read_text()))
    assert re.search("damaged: .* values, and must have", fault(lambda: values_of(path, "p")))


@pytest.mark.parametrize("version", [42, 51])
@pytest.mark.parametrize("binary", [True, False])
def test_a_legacy_count_that_the_file_cannot_hold(tmp_path, version, binary):
    mesh, writer = (plate() + pyvista.Triangle().clean()).cast_to_unstructured_grid(), vtkDataSetWriter()
    mesh.cell_data["p"], mesh.point_data["u"] = [1.0, 2, 3], mesh.points[:, :2]
    mesh.set_active_scalars(None)
    writer.SetInputData(mesh)
    writer.SetFileVersion(version)
    writer.SetFileType(1 + binary)
    writer.SetFileName(str(path := tmp_path / "m.vtk"))
    writer.Write()
    assert values_of(path, "p") == [1, 2, 3]
    whole = path.read_bytes()
    for heading in (b"POINTS", b"CELLS", b"CELL_TYPES", b"FIELD FieldData", b"\nu"):
        saved(path, re.sub(rb"%s \d+" % heading, b"%s %s" % (heading, HUGE.encode()), whole))
        assert "damaged: it ends before" in fault(lambda: mesh_of(path)), heading


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("NumberOfPoints", [int(HUGE)], "and Points has 6 rows"),
        ("CellData/p", [1.0, 2, 3], '"p" has 3 rows, and its NumberOfCells is 2'),
        ("CellData/p", None, "never written"),
        ("Connectivity", [0, 1, 4, 3, 1, 2, 5, 6], "not among the 6"),
    ],
)
def test_vtkhdf_that_contradicts_itself(tmp_path, name, values, cause):
    path = tmp_path / solver_files.vtkhdf(tmp_path, (1, 2))["file"]
    with h5py.File(path, "r+") as file:
        del file["VTKHDF"][name]
        file["VTKHDF"].create_dataset(name, **({"data": values} if values else {"shape": 2, "dtype": "f8"}))
    assert cause in fault(lambda: mesh_of(path))


def test_a_list_names_a_file_twice_and_each_has_its_own_reader(tmp_path):
    plate().save(tmp_path / "m.ply")
    member = '<DataSet timestep="1" name="wall" file="m.ply"/>'
    path = saved(tmp_path / "m.pvd", f"<VTKFile><Collection>{member * 2}</Collection></VTKFile>")
    assert mesh_of(path).rows("cell") == 2
    saved(tmp_path / "m.ply", (tmp_path / "m.ply").read_bytes()[:-3])
    assert "damaged" in fault(lambda: mesh_of(path))
    saved(path, path.read_text().replace("m.ply", "m.pvd"))
    assert "which is not one mesh" in fault(lambda: mesh_of(path))


@pytest.mark.parametrize("rectilinear", [False, True])
@pytest.mark.parametrize("ghosts", [False, True])
def test_grids_far_from_the_origin_keep_their_digits(tmp_path, rectilinear, ghosts):
    grids = [
        pyvista.ImageData(dimensions=(3, 2, 2), origin=(5e6 + x, 0, 0), spacing=(0.125, 1, 1)) for x in (0, 1)
    ]
    grids = [each.cast_to_rectilinear_grid() if rectilinear else each for each in grids]
    if ghosts:
        grids.pop()
        grids[0].cell_data["vtkGhostType"] = np.uint8([1, 0])
    mesh_case(tmp_path, pyvista.MultiBlock(grids), "m.vtm")
    fields, specs = (
        {"d_position": {"file": "m.vtm", "block": "*", "at": "cell"}},
        {"position_dim": 3, "domains": {"d": {}}},
    )
    sample = open_dataset(config_of(tmp_path, {"fields": fields, "origin": [5e6, 0, 0]}, data_specs=specs))[0]
    assert same(sample["d_position"][:, :1], [0.1875] if ghosts else [0.0625, 0.1875, 1.0625, 1.1875])

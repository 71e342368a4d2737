import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import config_of, fault, same, surface_config
from tests.formats.reading import everything, mesh_of, misread_cuts, saved, values_of
from typedflow.aero import open_dataset
from typedflow.data.formats import open_file

SQUARE = "ZONE I=2, J=2, F=POINT\n1 5 7 10\n2 5 7 20\n1 6 7 30\n2 6 7 40\n"
CORNERS = np.array([[1, 5, 7], [2, 5, 7], [1, 6, 7], [2, 6, 7]])
XYP = 'VARIABLES = "X", "Y", "P"\n'
TRIANGLE = "N=3, E=1, ZONETYPE=FETRIANGLE, DATAPACKING=BLOCK"
CUBE = "0 1 0 1 0 1 0 1\n0 0 1 1 0 0 1 1\n0 0 0 0 1 1 1 1\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a").mkdir()
    return lambda text: saved(tmp_path / "a" / "m.dat", text)


@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ('"X" "Y" "Z"', [0, 1, 2]),
        ("x, y, z", [0, 1, 2]),
        ('"X [m]"\n"Y [m]"\n"Z (mm)"', [0, 1, 2]),
        ('"CoordinateX" "CoordinateY" "CoordinateZ"', [0, 1, 2]),
        ('"x/c" "y/b" "z/c"', [0, 1, 2]),
        ('"x_m" "y_m" "z_m"', [0, 1, 2]),
        ('"Z" "X" "Y"', [1, 2, 0]),
        ('"X" "Y" "K"', [0, 1, None]),
        ('"X" "Y" "Z-Vorticity"', [0, 1, None]),
        ('"X" "Y" "y/delta"', [0, 1, None]),
        ('"Node" "X" "Z"', [1, None, 2]),
    ],
)
def test_coordinates_by_their_names(file, names, axes):
    path = file(f'VARIABLES = {names}, "P"\n{SQUARE}')
    wanted = np.stack([np.zeros(4) if axis is None else CORNERS[:, axis] for axis in axes], axis=1)
    assert mesh_of(path).positions("point").tolist() == wanted.tolist()
    assert values_of(path, "P") == [10, 20, 30, 40]


def test_a_volume_has_its_leading_variables_for_coordinates(file):
    path = file(
        f"VARIABLES = a b c P\nZONE I=2 J=2 K=2 DATAPACKING=BLOCK VARLOCATION=([4]=CELLCENTERED)\n{CUBE}9"
    )
    assert mesh_of(path).positions("cell").tolist() == [[0.5, 0.5, 0.5]]


def test_a_surface_with_other_names_needs_a_declaration(file, tmp_path):
    text = f'VARIABLES = "r" "axial" "T" "P"\n{SQUARE}'
    file(text)

    def positions(**source):
        config = surface_config(tmp_path, "m.dat", {"p": 1}, 2, position=source, p={"array": "P"})
        return open_dataset(config)[0]["surface_position"]

    assert 'which of "r", "axial", "T", "P" are its coordinates' in fault(positions)
    assert same(positions(array=["axial", "r"]), CORNERS[:, [1, 0]])
    file(f'{text}DATASETAUXDATA Common.XVar="2"\nDATASETAUXDATA Common.YVar="1"\n')
    assert same(positions(), CORNERS[:, [1, 0]])


def test_a_variable_goes_by_its_own_name_and_by_that_in_paraview(file):
    path = file(f'VARIABLES = x y rho "u (m/s)"\n{SQUARE}')
    assert mesh_of(path).names("point") == ["rho", "u (m/s)"]
    assert values_of(path, "u [m_s]") == values_of(path, "u (m/s)") == [10, 20, 30, 40]
    assert values_of(path, "RHO") == [7] * 4


@pytest.mark.parametrize(
    "zone",
    [
        "ZONE I=3\n0 0 1\n1 0 2\n0 1 3",
        "0 0 1\n1 0 2\n0 1 3",
        "zone t=wall, i=3, zonetype=ordered, datapacking=block\n0 1 0 0 0 1 1 2 3",
        "ZONE N=3, E=1, F=FEPOINT, ET=TRIANGLE\n0,0,1\n1,0,2\n0,1,3\n1,2,3",
        "ZONE I=3, J=1, F=FEBLOCK, ET=TRIANGLE\n0 1 3*0.0 1 1 2 3 1 2 3",
        "ZONE NODES=3, ELEMENTS=2, ZONETYPE=FELINESEG, DATAPACKING=BLOCK\n0 1 0 0 0 1 1 2 3 1 2 2 3",
        f"ZONE {TRIANGLE}\n DT=(DOUBLE DOUBLE SINGLE )\n# x\n0 1 0.0-100\n# y\n0 0 1\n0.1D+01 2 0.3d1\n1 2 3",
        f'ZONE T="a, \\"b\\"" STRANDID=0 SOLUTIONTIME=0\n{TRIANGLE} AUXDATA by="me"\n0 1 0 0 0 1 1 2 3 1 2 3',
        f"ZONE {TRIANGLE} FACENEIGHBORCONNECTIONS=1\n0 1 0 0 0 1 1 2 3 1 2 3\n1 1 1",
        f'TEXT X=1, Y=2, T="a"\nZONE {TRIANGLE}\n0 1 0 0 0 1 1 2 3 1 2 3\nGEOMETRY T=LINE\n1\n2\n0 0\n1 1',
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_ways_of_writing_a_zone(file, zone, ending):
    path = file(f'\ufeffTITLE = "zone 1"\n# by hand\n{XYP}{zone}'.replace("\n", ending))
    assert mesh_of(path).positions("point").tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert values_of(path, "P") == [1, 2, 3]


def test_cells_of_no_stated_type_are_not_called_damage(file):
    path = file(f"{XYP}ZONE N=3, E=1, F=FEPOINT\n0 0 1\n1 0 2\n0 1 3\n1 2 3")
    assert "does not name the type of its cells" in fault(lambda: mesh_of(path))


def test_numbers_keep_their_digits(file, tmp_path):
    path = file(f"{XYP}ZONE I=2 F=POINT\n5000000.25 0 0.2-100\n5000000.5 1 -0.2+101")
    assert values_of(path, "P") == [0.2e-100, -0.2e101]
    specs, fields = {"position_dim": 2, "domains": {"d": {}}}, {"d_position": "m.dat"}
    config = config_of(tmp_path, {"fields": fields, "origin": [5e6, 0]}, data_specs=specs)
    assert same(open_dataset(config)[0]["d_position"], [[0.25, 0], [0.5, 1]])


def test_each_zone_has_its_own_locations_and_passive_variables(file):
    path = file(
        f"{XYP}ZONE T=cells {TRIANGLE} VARLOCATION=([1-2]=NODAL, [3]=CELLCENTERED)\n0 3 0 0 0 3 9 1 2 3\n"
        f"ZONE T=nodes {TRIANGLE}\n0 3 0 0 0 3 4 5 6 1 2 3\n"
        f"ZONE T=bare {TRIANGLE} PASSIVEVARLIST=[3]\n0 3 0 0 0 3 1 2 3\n"
    )
    assert values_of(path, "P", "cells") == [9]
    assert mesh_of(path, "cells").positions("cell").tolist() == [[1, 1, 0]]
    assert values_of(path, "P", "nodes") == [4, 5, 6]
    assert mesh_of(path, "bare").associations("P") == []


@pytest.mark.parametrize(
    "shared",
    [
        "VARSHARELIST=([1-2]=1) CONNECTIVITYSHAREZONE=1",
        "VARSHARELIST=([1,2]), D=(FECONNECT)",
        "D=(1,2,FECONNECT)",
    ],
)
def test_a_transient_file_is_read_by_time_or_by_block(file, shared):
    zone = f"ZONE T=wall {TRIANGLE} STRANDID=1 SOLUTIONTIME="
    path = file(
        f"{XYP}{zone}0\n0 3 0 0 0 3 1 1 1 1 2 3\n{zone}0.5 {shared}\n2 2 2\n{zone}1.0D0 {shared}\n3 3 3\n"
        "ZONE T=probe I=1 F=POINT\n8 8 8\n"
    )
    assert open_file(path).times() == [0, 0.5, 1]
    assert values_of(path, "P", "wall", 0.5) == values_of(path, "P", "wall#2") == [2, 2, 2]
    assert values_of(path, "P", "*", "last") == [3, 3, 3, 8]
    assert mesh_of(path, "wall", "last").positions("cell").tolist() == [[1, 1, 0]]
    for block in ((), "wall*"):
        assert 'Set "time" to "last", or to one of 0, 0.5, 1' in fault(lambda: mesh_of(path, block))  # noqa: B023


def test_a_grid_that_each_of_many_steps_takes_from_the_one_before(file):
    zone = f"ZONE {TRIANGLE} SOLUTIONTIME="
    steps = (f"{zone}{step} D=(1,2,FECONNECT)\n3*{step}\n" for step in range(1, 1200))
    path = file(f"{XYP}{zone}0\n0 3 0 0 0 3 0 0 0 1 2 3\n{''.join(steps)}")
    assert values_of(path, "P", time="last") == [1199] * 3


def test_aux_data_is_field_data(file):
    path = file(
        f'{XYP}DATASETAUXDATA Mach="0.8"\nZONE I=1 F=POINT AUXDATA Alpha="2.5" AUXDATA By="me"\n0 0 1'
    )
    assert [open_file(path).array(name).tolist() for name in ("Mach", "Alpha")] == [[0.8], [2.5]]


def test_polygons(file):
    """A square and a triangle, with the edges in no order, and some running backwards."""
    path = file(
        f"{XYP}ZONE ZONETYPE=FEPOLYGON NODES=5 FACES=6 ELEMENTS=2 VARLOCATION=([3]=CELLCENTERED)\n"
        "0 2 2 0 5\n0 0 2 2 1\n10 20\n2 3  4 3  2 5  1 2  3 5  4 1\n1 0 2 1 0 1\n2 1 0 0 2 0\n"
    )
    mesh = mesh_of(path)
    np.testing.assert_allclose(mesh.positions("cell"), [[1, 1, 0], [3, 1, 0]])
    assert [cell.point_ids for cell in mesh.whole.cell] == [[1, 2, 3, 0], [1, 4, 2]]


def test_polyhedra(file, tmp_path, tmp_path_factory):
    """A cube, and a pyramid on top of it."""
    path = file(
        "VARIABLES=X Y Z P\nZONE ZONETYPE=FEPOLYHEDRON NODES=9 FACES=10 ELEMENTS=2 TOTALNUMFACENODES=36\n"
        "DATAPACKING=BLOCK VARLOCATION=([4]=CELLCENTERED)\n"
        "0 1 0 1 0 1 0 1 .5\n0 0 1 1 0 0 1 1 .5\n4*0 4*1 3\n10 20\n6*4 4*3\n"
        "1 3 4 2  1 2 6 5  2 4 8 6  4 3 7 8  3 1 5 7  5 6 8 7  5 6 9  6 8 9  8 7 9  7 5 9\n"
        "6*1 4*2\n5*0 2 4*0\n"
    )
    dataset = open_dataset(surface_config(tmp_path, path.name, {"p": 1}, p={"array": "P"}))
    assert same(dataset[0]["surface_position"], [[0.5, 0.5, 0.5], [0.5, 0.5, 1.5]])
    (written,) = dataset.write_vtk(0, {"guess": [1, 2]}, tmp_path_factory.mktemp("out"))
    assert [cell.n_faces for cell in pyvista.read(written).cell] == [6, 5]


@pytest.mark.parametrize(
    ("text", "cause", "is_damage"),
    [
        (f"{XYP}ZONE {TRIANGLE}\n0 1 0 0 0 1 1 2 3 1 2", "has 11 numbers, and needs at least 12", True),
        (f"{XYP}ZONE {TRIANGLE}\n0 1 0 0 0 1 1 2 3 1 2 3 4", "1 more numbers", True),
        (f"{XYP}ZONE {TRIANGLE}\n0 1 0 0 0 1 1 2 3 0 1 2", "not among the 3", True),
        (f"{XYP}ZONE {TRIANGLE}\n0 1 0 0 0 1 1 2 3 1 2 2.5", "2.5 stands where", True),
        (f"{XYP}ZONE I=99999999999999 F=POINT\n0 0 1", "needs at least", True),
        (f"{XYP}ZONE I=1 F=POINT VARSHARELIST=([1]=1)\n0 1", "does not come before it", True),
        (f"{XYP}ZONE I=1 F=POINT\n99999999999999*0", "this machine has", False),
        (f"{XYP}ZONE I=1 F=POINT\n0 0 *****", '"*****" in place of a number', False),
        (f"{XYP}ZONE I=2\n0 1\n0 0\n1 2", "Add DATAPACKING=POINT or", False),
        (f"{XYP}ZONE I=4\n0 1 2\n3\n0 0 0\n0\n5 6 7\n8", "Add DATAPACKING=POINT or", False),
        (f"{XYP}ZONE F=POINT\n0,5 1,5 7,25\n1,5 1,5 8,25", "with decimal points. Add I=", False),
        (f"{XYP}ZONE I=1 F=POINT\n-3*1", '"-3*1" in place of a number', False),
        (f"{XYP}ZONE I=1 NV=3 F=POINT\n0 0 1", "(NV)", False),
        (f"{XYP}ZONE N=1 E=1 ZONETYPE=FEMIXED F=POINT\n0 0 1", 'of the type "MIXED"', False),
        (f"FILETYPE=SOLUTION\n{XYP}", "grid is in another file", False),
        ("#!TDV112", "is a binary Tecplot file", False),
        ("x y p\n0 0 1", 'Line 1 has "x"', False),
    ],
)
def test_refusals_name_their_cause(file, text, cause, is_damage):
    message = fault(lambda: mesh_of(file(text)))
    assert cause in message
    assert ("damaged" in message) == is_damage


def test_no_cut_is_misread(file):
    path = file(text := f'{XYP}ZONE T="a" {TRIANGLE}\n0 1 0\n0 0 1\n1.5 2.5 3.5\n1 2 3')
    assert misread_cuts(path, lambda: everything(path), range(len(text))) == []


def test_a_real_file_is_read_as_vtk_reads_it(shared_data):
    path = shared_data / "formats" / "tecplot_flow" / "flow.tec"
    ours, (theirs,) = mesh_of(path).whole, pyvista.TecplotReader(path).read()
    assert np.array_equal(ours.cells, theirs.cells)
    assert np.array_equal(np.float32(ours.points), theirs.points)
    assert all(np.array_equal(np.float32(ours[name]), theirs[name]) for name in "PUV")


@pytest.mark.parametrize("rows", ["0 0 1\n1 1 1", "0 0\n1\n1 1\n1", "2*0 1 # the first\n3*1"])
def test_lines_that_end_with_each_point_show_the_packing(tmp_path, rows):
    assert values_of(saved(tmp_path / "m.dat", f"{XYP}ZONE I=2\n{rows}"), "P") == [1, 1]

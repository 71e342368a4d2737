import h5py
import numpy as np
import pytest
import pyvista
from scipy.io import netcdf_file

from tests.aero_data.cases import fault
from tests.formats.exodus_files import X, write
from typedflow.data.formats import is_known, open_file

NODES = np.arange(6.0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.exo"


def values(path, name, at="cell", block="*", time="last"):
    return open_file(path, time, [name]).mesh([block]).array(name, at).tolist()


def as_hdf5(path):
    with netcdf_file(path, mmap=False) as classic, h5py.File(other := path.with_suffix(".e"), "w") as file:
        for name, variable in classic.variables.items():
            file[name] = variable.data
            file[name].attrs["elem_type"] = np.bytes_(getattr(variable, "elem_type", ""))
    return other


@pytest.mark.parametrize("form", [lambda path: path, as_hdf5])
def test_points_are_exact_and_never_displaced(path, form):
    path = form(write(path, {"disp_x": NODES, "disp_y": -NODES}, {"p": (1, 2)}, {"mass": 3}, x=X + 1e8))
    file = open_file(path, "last")
    assert is_known(path)
    assert (file.times(), file.blocks()) == ([0, 0.1], ["Element Blocks/left", "Element Blocks/right"])
    assert (file.mesh(["right"]).positions("point")[:, 0] - 1e8).tolist() == [1, 2, 2, 1]
    assert values(path, "disp_", "point", "right") == [[n, -n, 0] for n in (1, 2, 5, 4)]
    assert values(path, "disp_y", "point", "right") == [-1, -2, -5, -4]
    assert (values(path, "p"), values(path, "p", time=0), file.array("mass").tolist()) == (
        [1, 2],
        [0, 0],
        [3],
    )


@pytest.mark.parametrize("order", ["xx yy zz xy xz yz", "xx yy zz xy yz zx", "xx xy xz yy yz zz"])
def test_a_symmetric_tensor_has_one_order(path, order):
    parts = {
        f"s_{each}": [int("".join(sorted(each.translate(str.maketrans("xyz", "123")))))] * 2
        for each in order.split()
    }
    assert values(write(path, elemental=parts), "s_") == [[11, 22, 33, 12, 23, 13]] * 2
    assert [each.name for each in open_file(path, "last").arrays(["*"])] == ["ObjectId", "s_"]


def test_a_variable_that_a_block_lacks_or_that_was_never_written(path):
    write(path, elemental={"p": (1, None), "q": (1, 9.969209968386869e36)})
    assert values(path, "p", block="left") == [1]
    assert 'has no cell data "p"' in fault(lambda: values(path, "p"))
    np.testing.assert_array_equal(values(path, "q"), [1, np.nan])


def test_what_vtk_would_fill_in_or_crash_on(path):
    whole = write(path, {"T": NODES}).read_bytes()
    path.write_bytes(whole[:-16])
    assert "cut short" in fault(lambda: values(path, "T", "point"))
    path.write_bytes(b"CDF\x05" + whole[4:])
    assert "nccopy" in fault(lambda: values(path, "T", "point"))
    assert "a point that is not among" in fault(lambda: values(write(path, right=(2, 3, 10**9, 5)), "p"))


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("TRI6", 6),
        ("SHELL4", 4),
        ("TETRA10", 10),
        ("PYRAMID", 5),
        ("WEDGE", 6),
        ("WEDGE15", 15),
        ("HEX20", 20),
        ("HEX27", 27),
    ],
)
def test_cells_and_their_points_come_as_vtk_reads_them(path, name, nodes):
    order = np.random.default_rng(0).permutation(nodes) + 1
    write(path, x=np.arange(27.0), left=order, right=order[::-1], kind=name, z=True)
    for piece, theirs in zip(open_file(path, 0).pieces, pyvista.read(path)["Element Blocks"], strict=True):
        assert np.array_equal(piece.data.points, theirs.points)
        assert (piece.data.celltypes, piece.data.cells.tolist()) == (theirs.celltypes, theirs.cells.tolist())


def test_blocks_of_polygons_and_of_polyhedra(tmp_path):
    with h5py.File(path := tmp_path / "m.e", "w") as file:
        file.update(coord=np.float64([[0, 4, 0, 0], [0, 0, 4, 0], [0, 0, 0, 4]]), eb_prop1=[1, 2])
        file.update(connect1=[1, 2, 3], ebepecnt1=[3], facconn2=[4, 1, 2, 3], ebepecnt2=[4], fa_prop1=[1, 2])
        file.update(fbconn1=[1, 3, 2, 1, 2, 4], fbepecnt1=[3, 3], fbconn2=[[2, 3, 4], [3, 1, 4]])
        file["connect1"].attrs["elem_type"] = np.bytes_("nsided")
    mesh = open_file(path).mesh(["*"])
    np.testing.assert_allclose(mesh.positions("cell"), [[4 / 3, 4 / 3, 0], [1, 1, 1]])
    assert mesh.pieces[1].data.volume == pytest.approx(64 / 6)

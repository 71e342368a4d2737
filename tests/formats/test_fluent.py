import h5py
import numpy as np
import pytest
import pyvista

from tests.aero_data import solver_files
from tests.aero_data.cases import fault
from tests.formats.cgns_files import CENTRES, POINTS, SIDES
from typedflow.data.formats import open_file
from typedflow.data.geometry.cells import cell_centres


@pytest.fixture
def case(tmp_path):
    solver_files.fluent(tmp_path, (1, 2))
    return tmp_path / "m.cas.h5"


def replace(path, under, entries):
    """An entry is an array, its attributes, or both."""
    with h5py.File(path, "a") as file:
        for name, entry in entries.items():
            data, attributes = (
                entry
                if isinstance(entry, tuple)
                else (None, entry)
                if isinstance(entry, dict)
                else (entry, {})
            )
            if data is not None:
                file.pop(f"{under}/{name}", None)
                file[f"{under}/{name}"] = data
            (file.get(f"{under}/{name}") or file.create_group(f"{under}/{name}")).attrs.update(attributes)


def span(first, last):
    return {"minId": [first], "maxId": [last]}


def results(case, **sections):
    entries = {
        f"{name}/{number}": each for name, parts in sections.items() for number, each in enumerate(parts, 1)
    }
    fields = np.array([";".join(sections)], "S64")
    replace(case.with_name("m.dat.h5"), "results/1/phase-1/cells", {**entries, "fields": fields})


def values(case, name="SV_P", *block):
    return open_file(case).mesh(block).array(name, "cell").tolist()


def test_each_zone_has_its_own_section_of_a_field(case):
    zones = {"minId": [2, 1], "maxId": [2, 1], "name": np.array(["steel;air"], "S64")}
    replace(case, "meshes/1/cells/zoneTopology", zones)
    results(case, SV_P=[([2.0], span(2, 2)), ([1.0], span(1, 1))], SV_G=[([[1.0, 2, 3]], span(1, 1))])
    assert open_file(case).blocks() == ["0/air", "1/steel"]
    assert (values(case, "SV_P", "*"), values(case, "SV_P", "1")) == ([1, 2], [2])
    assert values(case, "SV_G", "air") == [[1, 2, 3]]
    assert '"1/steel" has no cell data "SV_G"' in fault(lambda: values(case, "SV_G", "*"))
    assert open_file(case).mesh(["steel"]).positions("cell").tolist() == [[1.5, 0.5, 0]]


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        (([1.0], span(1, 1)), "for 1 of the 2 cells"),
        (([1.0, 2, 3], span(1, 3)), "for more than the 2 cells"),
        (([1.0], span(1, 2)), "has 1 rows for the numbers 1 to 2"),
    ],
)
def test_data_of_another_mesh(case, section, cause):
    results(case, SV_P=[section])
    assert cause in fault(lambda: values(case))


def test_solids_far_from_the_origin(case):
    faces = {"faces/nodes/1/nnodes": [4] * 11, "faces/nodes/1/nodes": np.ravel(np.fliplr(SIDES))}
    sides = {"faces/c0/1": ([1, *[1, 2] * 5], span(1, 11))}
    counts = {"dimension": [3], "nodeCount": [12], "faceCount": [11]}
    replace(case, "meshes/1", {".": counts, "nodes/coords/1": (POINTS + 1e8, span(1, 12)), **faces, **sides})
    mesh = open_file(case).mesh()
    np.testing.assert_allclose(mesh.positions("cell") - 1e8, CENTRES)
    assert mesh.data.translate([-1e8] * 3).volume == pytest.approx(2)


def test_a_face_that_is_listed_with_its_parts_counts_once(case):
    with h5py.File(case) as file:
        edges, owners = file["meshes/1/faces/nodes/1/nodes"][:], file["meshes/1/faces/c0/1"][:]
    points = np.vstack([solver_files.POINTS[:, :2], [0.5, 0]])
    faces = {
        "nodes/1/nnodes": [2] * 9,
        "nodes/1/nodes": [*edges, 1, 7, 7, 2],
        "c0/1": ([*owners, 1, 1], span(1, 9)),
    }
    replace(
        case, "meshes/1", {".": {"nodeCount": [7], "faceCount": [9]}, "nodes/coords/1": (points, span(1, 7))}
    )
    replace(case, "meshes/1/faces", faces)
    assert "do not close" in fault(lambda: values(case))
    replace(case, "meshes/1/faces/tree", {"1": span(2, 2), "1/nkids": [2], "1/kids": [8, 9]})
    assert open_file(case).mesh().positions("cell")[:, :2].tolist() == solver_files.CENTRES


def test_a_face_with_a_point_that_the_mesh_lacks(case):
    replace(case, "meshes/1/faces/nodes/1", {"nodes": np.full(14, 10**9)})
    assert "a point that is not among" in fault(lambda: values(case))


def test_a_real_case_is_read_as_vtk_reads_it(shared_data):
    path = shared_data / "formats" / "fluent_room" / "room.cas.h5"
    (theirs,), mesh = pyvista.read(path), open_file(path).mesh()
    np.testing.assert_allclose(mesh.positions("cell"), cell_centres(theirs), atol=1e-6)
    for name in ("SV_P", "SV_T", "SV_U", "SV_V"):
        assert np.array_equal(mesh.array(name, "cell"), theirs[name])

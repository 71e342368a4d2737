import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from tests.aero_data.cases import config_of, fault, same
from tests.formats.matlab_files import VERSIONS, save_mat
from tests.formats.reading import misread_cuts, saved
from typedflow.aero import open_dataset
from typedflow.data import faults
from typedflow.data.formats import open_file

# MATLAB itself wrote these, on machines of either byte order.
OF_MATLAB = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
RELEASES = ("4.2c_SOL2", "6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86")


def read(path, name="p"):
    return open_file(path).array(name)


@pytest.mark.parametrize("release", RELEASES)
def test_what_matlab_wrote_has_the_shape_that_it_shows(release):
    matrix = read(OF_MATLAB / f"testmatrix_{release}.mat", "testmatrix")
    assert matrix.tolist() == [[1, 2, 3, 4, 5], [2, 0, 0, 0, 0], [3, 0, 0, 0, 0]]
    if release != RELEASES[0]:
        cube = read(OF_MATLAB / f"test3dmatrix_{release}.mat", "test3dmatrix")
        assert (cube.tolist(), cube.dtype) == (np.arange(1, 25).reshape(4, 3, 2).T.tolist(), np.float64)
        field = read(OF_MATLAB / f"teststruct_{release}.mat", "teststruct/doublefield")
        np.testing.assert_allclose(field, [2**0.5, np.e, np.pi])


@pytest.mark.parametrize("file", ["testhdf5_7.4_GLNX86", *(f"testdouble_{each}" for each in RELEASES)])
def test_a_row_vector_that_matlab_wrote_is_a_list_of_values(file):
    assert open_file(OF_MATLAB / f"{file}.mat").arrays()[0].shape == (1, 9)
    np.testing.assert_allclose(read(OF_MATLAB / f"{file}.mat", "testdouble"), np.pi / 4 * np.arange(9))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_case_of_matrices_vectors_and_scalars(tmp_path, version):
    points, p = np.arange(10.0).reshape(5, 2), np.arange(5.0)
    variables = {"xy": points, "p": p[None], "u": p[:, None] + 1, "v": p[None] + 2, "mach": 0.8}
    save_mat(tmp_path / "run.mat", variables, version)
    specs = {"position_dim": 2, "surface_output_dims": {"p": 1, "u": 2}, "conditioning_dims": {"mach": 1}}
    arrays = {"surface_position": "xy", "surface_p": "p", "surface_u": ["u", "v"], "mach": "mach"}
    dataset = {"files": "*.mat", "fields": {key: {"array": name} for key, name in arrays.items()}}
    sample = open_dataset(config_of(tmp_path, dataset, data_specs=specs))[0]
    assert same(sample["surface_position"], points)
    assert same(sample["surface_p"], p)
    assert same(sample["surface_u"], np.column_stack([p + 1, p + 2]))
    assert sample["mach"].tolist() == [np.float32(0.8)]


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_structs_are_paths_and_logicals_are_numbers(tmp_path, version):
    cube, mask = np.arange(24, dtype="f4").reshape(2, 3, 4), np.eye(2, 3, dtype=bool)
    path = save_mat(tmp_path / "f.mat", {"run": {"flow": {"p": cube}, "n": 3}, "mask": mask}, version)
    listed = {each.name: each.shape for each in open_file(path).arrays()}
    assert listed == {"run/flow/p": (2, 3, 4), "run/n": (1, 1), "mask": (2, 3)}
    np.testing.assert_array_equal(read(path, "run/flow/p"), cube, strict=True)
    np.testing.assert_array_equal(read(path, "mask"), mask, strict=True)
    assert 'Did you mean "run/flow/p"?' in fault(lambda: read(path, "run.flow.p"))


@pytest.mark.parametrize(
    ("file", "name", "said"),
    [
        ("testcell_7.4_GLNX86", "testcell/0", '"testcell" is a cell array'),
        ("testsimplecell", "s/mycell", "is a cell array"),
        ("teststructarr_7.4_GLNX86", "teststructarr/one", "is an array of structs"),
        ("testsparse_7.4_GLNX86", "testsparse", "is sparse"),
        ("testsparse_4.2c_SOL2", "testsparse", "is sparse"),
        ("logical_sparse", "sp_log_5_4", "is sparse"),
        ("testcomplex_7.4_GLNX86", "testcomplex", "is complex"),
        ("testcomplex_4.2c_SOL2", "testcomplex", "is complex"),
        ("teststruct_7.4_GLNX86", "teststruct/complexfield", "is complex"),
        ("teststruct_7.4_GLNX86", "teststruct/stringfield", "is text"),
        ("teststring_7.4_GLNX86", "teststring", "is text"),
        ("testobject_7.4_GLNX86", "testobject", "is an object"),
        ("parabola", "parabola", "is an object"),
        ("one_by_zero_char", "var", "is empty"),
        ("corrupted_zlib_data", "datagrid", "cannot be read as a MATLAB file"),
        ("malformed1", "a", "cut short or damaged"),
    ],
)
def test_what_is_no_array_of_real_numbers_is_refused(file, name, said):
    assert said in fault(lambda: read(OF_MATLAB / f"{file}.mat", name))


@pytest.mark.parametrize(
    ("values", "attributes", "said"),
    [
        (np.uint16([[104], [105]]), {"MATLAB_class": "char"}, "is text"),
        (np.uint32([[1, 2]]), {"MATLAB_class": "table"}, "is an object"),
        (np.uint64([0, 3]), {"MATLAB_class": "double", "MATLAB_empty": 1}, "is empty"),
        (np.zeros((1, 1), [("real", "f8"), ("imag", "f8")]), {"MATLAB_class": "double"}, "is complex"),
        (np.full((2, 1), h5py.Reference(), h5py.ref_dtype), {"MATLAB_class": "cell"}, "is a cell array"),
        ({"data": [1.0]}, {"MATLAB_class": "double", "MATLAB_sparse": 3}, "is sparse"),
        ({"u": np.full((2, 1), h5py.Reference(), h5py.ref_dtype)}, {"MATLAB_class": "struct"}, "of structs"),
    ],
)
def test_version_73_is_refused_alike(tmp_path, values, attributes, said):
    path = save_mat(tmp_path / "f.mat", {"fine": 1.0, "#refs#": {"a": 2.0}}, "7.3")
    with h5py.File(path, "r+") as file:
        for name, each in values.items() if isinstance(values, dict) else [("", values)]:
            file[f"p/{name}".strip("/")] = each
        file["p"].attrs.update({k: np.bytes_(v) if isinstance(v, str) else v for k, v in attributes.items()})
    assert said in fault(lambda: read(path))
    assert [each.name for each in open_file(path).arrays()] == ["fine"]


def test_a_string_does_not_hide_the_other_variables(tmp_path):
    def element(form, content):
        return struct.pack("<II", form, len(content)) + content + bytes(-len(content) % 8)

    plain = save_mat(tmp_path / "f.mat", {"p": [1.0, 2.0]}, "6").read_bytes()
    names = b"".join(element(1, name) for name in (b"title", b"MCOS", b"string"))
    string = element(14, element(6, struct.pack("<II", 17, 0)) + names + plain[128:])
    path = saved(tmp_path / "f.mat", plain[:128] + string + plain[128:])
    assert read(path).tolist() == [1, 2]
    assert "is an object" in fault(lambda: read(path, "title"))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_cut_file_is_never_misread(tmp_path, version):
    path = save_mat(tmp_path / "f.mat", {"u": np.eye(3), "p": np.arange(40.0)}, version)
    size = path.stat().st_size
    assert not misread_cuts(path, lambda: {n: read(path, n) for n in "up"}, range(0, size, size // 60))


def test_other_files_named_mat(tmp_path):
    with h5py.File(tmp_path / "plain.mat", "w") as file:
        file["p"] = [1.0]
    for path in (tmp_path / "plain.mat", saved(tmp_path / "text.mat", "# Created by Octave\n# name: p\n")):
        assert '"save -v7"' in fault(lambda path=path: read(path))
    once = save_mat(tmp_path / "f.mat", {"p": 1.0}).read_bytes()
    assert "the same name" in fault(lambda: read(saved(tmp_path / "f.mat", once + once[128:])))


@pytest.mark.parametrize("version", VERSIONS)
def test_an_array_larger_than_memory_is_not_unpacked(tmp_path, monkeypatch, version):
    path = save_mat(tmp_path / "f.mat", {"p": np.zeros((100, 100)), "u": 1.0}, version)
    monkeypatch.setattr(faults, "machine_memory", lambda: 50_000)
    assert "would take" in fault(lambda: read(path))
    assert read(path, "u").tolist() == [1]


def stacked(folder, version, **keys):
    """Three cases of five steps on a grid of 4 by 2, with the time last."""
    u = np.arange(120.0).reshape(3, 4, 2, 5)
    lines = {"x": [[0, 1, 2, 4.0]], "y": [[0.0], [3]], "t": np.arange(5)[None] / 4, "nu": [[0.5, 1, 2]]}
    save_mat(folder / "f.mat", {"run": {"u": u}, "k": -u[..., 0], **lines}, version)
    domain = {"output_dims": {"u": 1}, "feature_dim": {"k": 1}}
    specs = {"position_dim": 2, "conditioning_dims": {"nu": 1}, "domains": {"v": domain}}
    fields = {
        "v_position": {"array": ["x", "y"], "axes": "x y"},
        "v_u": {"array": "run/u", "axes": "case x y time", "times": "t"},
        "k": {"axes": "case x y channel"},
        "nu": {"axes": "case"},
    }
    dataset = {"files": "f.mat", "fields": fields | keys}
    return u, open_dataset(config_of(folder, dataset, data_specs=specs, time={}, use_physics_features=True))


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_the_same_axes_read_every_version(tmp_path, version):
    u, dataset = stacked(tmp_path, version)
    sample = dataset[6]
    assert (dataset.case_name(6), dataset.window(6).times) == ("f.mat/1", (0.5, 0.75))
    assert np.array_equal(sample["v_u"], u[1, :, :, 2:4].reshape(8, 2, 1))
    assert same(sample["k"], -u[1, :, :, 0].ravel())
    assert (sample["nu"].tolist(), sample["v_position"][-3:].tolist()) == ([1], [[2, 3], [4, 0], [4, 3]])
    sample["v_u"].zero_()
    assert dataset[6]["v_u"].all()
    assert "has shape [3, 4, 2]" in fault(lambda: stacked(tmp_path, version, k={"axes": "x y"})[1][0])


def test_an_older_file_is_unpacked_once_for_all_its_cases_and_again_if_it_changes(tmp_path, monkeypatch):
    names, loadmat = [], scipy.io.loadmat
    monkeypatch.setattr(
        scipy.io, "loadmat", lambda *a, **k: names.extend(k["variable_names"]) or loadmat(*a, **k)
    )
    assert len(list(stacked(tmp_path, "7")[1])) == 12
    assert sorted(names) == ["k", "nu", "run", "t", "x", "y"]
    save_mat(tmp_path / "g.mat", {"nu": [[7.0, 8, 9]]})
    dataset = stacked(tmp_path, "7", nu={"file": "g.mat", "array": "nu", "axes": "case"})[1]
    assert dataset[0]["nu"].tolist() == [7]
    save_mat(tmp_path / "g.mat", {"nu": [[1.5, 8, 9]], "more": 1})
    assert dataset[0]["nu"].tolist() == [1.5]


def test_version_73_is_read_in_slices(tmp_path, monkeypatch):
    dataset = stacked(tmp_path, "7.3")[1]
    # The whole array has 960 bytes.
    monkeypatch.setattr(faults, "machine_memory", lambda: 200)
    assert dataset[11]["v_u"].shape == (8, 2, 1)
    assert "would take" in fault(lambda: read(tmp_path / "f.mat", "run/u"))

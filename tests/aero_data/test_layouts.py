"""Arrays in containers, and cases that are files."""

import pickle
import sys

import h5py
import numpy as np
import pytest
import pyvista
import torch
import zarr

from tests.aero_data.cases import config_of, fault, same, surface_config, write_cases
from tests.aero_data.solver_files import CENTRES, plate
from typedflow.aero import AeroConfig, convert, open_dataset
from typedflow.data import formats, patterns
from typedflow.data.formats.protocol import StoredArray
from typedflow.schema.errors import ConfigError, MissingExtraError

POINTS = np.arange(12.0).reshape(4, 3)
FLOW = np.arange(16).reshape(4, 4) * 10


def save(path, **changes):
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays = {"points": POINTS, "flow/all": FLOW, "flow/p": FLOW[:, 0], **changes}
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    elif path.suffix == ".pt":
        tensors = {name.removeprefix("flow/"): torch.tensor(array) for name, array in arrays.items()}
        torch.save({"points": tensors.pop("points"), "flow": tensors}, path)
    elif path.suffix == ".zarr":
        group = zarr.open_group(path, mode="a")
        for name, array in arrays.items():
            group.require_array(name, shape=array.shape, dtype=array.dtype)[...] = array
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def config(root, file, width=1, **source):
    return surface_config(root, file, {"u": width}, position={"array": "points"}, u=source)


CONTAINERS = ["c.npz", "c.h5", "c.zarr", "c.pt"]


@pytest.mark.parametrize("file", CONTAINERS)
def test_arrays_by_name_by_column_and_in_parts(tmp_path, file):
    path = save(tmp_path / "a" / file)

    def read(width=1, **source):
        return open_dataset(config(tmp_path, file, width, **source))[0]

    assert same(read(array="flow/p")["surface_position"], POINTS)
    assert same(read(2, array="flow/all", columns=[3, 1])["surface_u"], FLOW[:, [3, 1]])
    assert same(read(4, array=["flow/p", "points"])["surface_u"], np.column_stack([FLOW[:, 0], POINTS]))
    assert 'Take some with "columns: [0, 1]"' in fault(lambda: read(2, array="flow/all"))
    assert "no column 4" in fault(lambda: read(array="flow/all", columns=4))
    assert 'Did you mean "flow/p"?' in fault(lambda: read(array="flow/P"))
    assert 'Choose one with "array"' in fault(read)
    assert sorted(formats.open_file(path).arrays()) == [
        StoredArray("flow/all", 4, 4, shape=(4, 4)),
        StoredArray("flow/p", 1, 4, shape=(4,)),
        StoredArray("points", 3, 4, shape=(4, 3)),
    ]


@pytest.mark.parametrize("file", CONTAINERS)
def test_convert_notices_a_changed_array(tmp_path, file):
    path, source = save(tmp_path / "cases" / "a" / file), config(tmp_path / "cases", file, array="flow/p")
    assert convert(source, tmp_path / "store").converted == ["a"]
    assert convert(source, tmp_path / "store").unchanged == ["a"]
    save(path, **{"flow/p": FLOW[:, 1]})
    assert convert(source, tmp_path / "store").converted == ["a"]
    assert same(open_dataset(AeroConfig.load(tmp_path / "store" / "config.yaml"))[0]["surface_u"], FLOW[:, 1])


@pytest.mark.parametrize("file", CONTAINERS)
def test_a_cut_container(tmp_path, file):
    path = save(tmp_path / "a" / file)
    part = path / "points" / "c" / "0" / "0" if path.is_dir() else path
    part.write_bytes(part.read_bytes()[:-30])
    assert "cut short" in fault(lambda: open_dataset(config(tmp_path, file, array="flow/p"))[0])


def test_objects_in_an_npz_file_are_never_unpickled(tmp_path):
    save(tmp_path / "a" / "c.npz", settings=np.array([{"mach": 1}]))
    assert same(open_dataset(config(tmp_path, "c.npz", array="flow/p"))[0]["surface_u"], FLOW[:, 0])
    assert "could run code" in fault(lambda: open_dataset(config(tmp_path, "c.npz", array="settings"))[0])


def test_a_single_number_as_conditioning(tmp_path):
    save(tmp_path / "a" / "c.h5", mach=np.array(0.5), angle=np.array([[2.0]]))
    specs = {"position_dim": 3, "conditioning_dims": {"mach": 1, "both": 2}, "domains": {"body": {}}}
    arrays = {"body_position": "points", "mach": "mach", "both": ["angle", "mach"]}
    fields = {key: {"file": "c.h5", "array": array} for key, array in arrays.items()}
    sample = open_dataset(config_of(tmp_path, {"fields": fields}, data_specs=specs))[0]
    assert (sample["mach"].tolist(), sample["both"].tolist()) == ([0.5], [2, 0.5])


def test_a_list_of_dicts_in_a_pt_file(tmp_path):
    (tmp_path / "a").mkdir()
    torch.save([{"points": torch.tensor(POINTS)}, {"points": torch.ones(2, 3)}], tmp_path / "a" / "cars.pt")
    assert 'holds the entries "0/points", "1/points"' in fault(
        lambda: open_dataset(surface_config(tmp_path, "cars.pt", {}))[0]
    )
    dataset = open_dataset(surface_config(tmp_path, "cars.pt", {}, position={"array": "0/points"}))
    assert same(dataset[0]["surface_position"], POINTS)


def test_raw_values_beside_an_hdf5_file_are_a_part_of_it(tmp_path):
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file.create_dataset("p", (4,), "f8", external=[("p.raw", 0, 32)])
    assert formats.open_file(tmp_path / "c.h5").files() == [tmp_path / "c.h5", tmp_path / "p.raw"]


def test_a_virtual_array_whose_file_is_missing(tmp_path):
    path, other = save(tmp_path / "a" / "c.h5"), save(tmp_path / "a" / "other.h5")
    with h5py.File(path, "a") as file:
        parts = h5py.VirtualLayout((4,), FLOW.dtype)
        parts[:] = h5py.VirtualSource("other.h5", "flow/p", (4,))
        file.create_virtual_dataset("joined", parts)
    dataset = open_dataset(config(tmp_path, "c.h5", array="joined"))
    assert same(dataset[0]["surface_u"], FLOW[:, 0])
    assert formats.open_file(path).files() == [path, other]
    other.unlink()
    assert "other.h5, which is missing" in fault(lambda: dataset[0])


@pytest.mark.parametrize(
    ("file", "module", "package"), [("c.h5", "hdf5", "h5py"), ("c.zarr", "zarr_folders", "zarr")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, file, module, package):
    save(tmp_path / "a" / file)
    formats._imported.cache_clear()
    monkeypatch.delitem(sys.modules, f"{formats.__name__}.{module}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(MissingExtraError, match=rf'pip install ".\[{module.removesuffix("_folders")}\]"'):
        open_dataset(config(tmp_path, file, array="flow/p"))[0]


PLANAR = {"position_dim": 2, "surface_output_dims": {"p": 1}}


@pytest.fixture
def flat(tmp_path):
    (tmp_path / "cases").mkdir()
    for run in (1, 2, 10):
        plate((run, 0)).save(tmp_path / "cases" / f"run_{run}.vtp")
        np.save(tmp_path / "cases" / f"run_{run}.npy", [-run])
    (tmp_path / "speeds.csv").write_text("id,speed\n10,3\nrun_2,2\nrun_1.vtp,1\n")
    return tmp_path / "cases"


@pytest.mark.parametrize("stored", [False, True])
def test_each_file_is_a_case(tmp_path, flat, stored):
    fields = {
        "surface_p": {"array": "p"},
        "angle": "{case}.npy",
        "speed": {"table": tmp_path / "speeds.csv", "key": "id", "array": "speed"},
    }
    dataset = {"files": "*.vtp", "splits": {"test": "run_2"}, "fields": fields}
    config = config_of(flat, dataset, data_specs={**PLANAR, "conditioning_dims": {"angle": 1, "speed": 1}})
    if stored:
        assert not convert(config, tmp_path / "store").failed
        config = AeroConfig.load(tmp_path / "store" / "config.yaml")
    train = pickle.loads(pickle.dumps(open_dataset(config, "train")))
    assert [train.case_name(index) for index in range(len(train))] == ["run_1.vtp", "run_10.vtp"]
    assert same(train[1]["surface_position"], CENTRES)
    assert [train[1][key].ravel().tolist() for key in ("surface_p", "angle", "speed")] == [
        [10, 0],
        [-10],
        [3],
    ]
    assert train.write_vtk(1, {"guess": [5, 6]}, tmp_path / "out") == [tmp_path / "out" / "run_10.vtp"]
    assert pyvista.read(tmp_path / "out" / "run_10.vtp").cell_data["p"].tolist() == [10, 0]
    assert "would be lost" in fault(lambda: train.write_vtk(1, {"guess": [5, 6]}, flat))


@pytest.mark.parametrize("suffix", [".npz", ".zarr", ".vtp"])
def test_a_key_without_a_source_is_the_array_of_its_name(tmp_path, suffix):
    if suffix == ".vtp":
        mesh = plate()
        mesh.rename_array("p", "surface_p")
        mesh.save(tmp_path / "one.vtp")
    else:
        save(tmp_path / f"one{suffix}", surface_position=np.array(CENTRES), surface_p=np.array([1, 2]))
    config = config_of(tmp_path, {"files": f"*{suffix}"}, data_specs=PLANAR)
    assert same(open_dataset(config)[0]["surface_p"], [1, 2])
    assert same(open_dataset(config, targets=False)[0]["surface_position"], CENTRES)


def test_cases_are_folders_or_files(flat):
    with pytest.raises(ConfigError, match="Keep one of the two"):
        config_of(flat, {"files": "*.vtp", "cases": "run_*"})
    found = fault(lambda: open_dataset(config_of(flat)))
    assert 'write `files: "*.' in found
    assert "none" not in found


def test_two_matches_of_one_name_are_told_apart(tmp_path):
    for step in ("100", "200"):
        (tmp_path / "a" / step).mkdir(parents=True)
        plate().save(tmp_path / "a" / step / "body.vtp")
    assert '"100/body.vtp", "200/body.vtp"' in fault(
        lambda: open_dataset(surface_config(tmp_path, "*/body.vtp", {}))[0]
    )
    assert 'Did you mean "100/body.vtp"?' in fault(
        lambda: open_dataset(surface_config(tmp_path, "100/Body.vtp", {}))[0]
    )


def test_a_pattern_is_looked_up_once_while_its_file_stays(tmp_path, monkeypatch):
    path = save(tmp_path / "a" / "first.npz")
    dataset, lookups, matching = (
        open_dataset(config(tmp_path, "*.npz", array="flow/p")),
        [],
        patterns.matching,
    )
    monkeypatch.setattr(patterns, "matching", lambda *arguments: lookups.append(1) or matching(*arguments))
    for _ in range(3):
        dataset[0]
    assert len(lookups) == 2
    save(path.rename(path.with_name("second.npz")), **{"flow/p": FLOW[:, 1]})
    assert same(dataset[0]["surface_u"], FLOW[:, 1])


@pytest.mark.parametrize("name", ["run\n1", "run\x1b[2J"])
def test_control_characters_of_a_path_are_escaped(tmp_path, name):
    write_cases(tmp_path, [name], {"surface_position": (2, 3)})
    assert fault(lambda: open_dataset(config_of(tmp_path))[0]).isprintable()

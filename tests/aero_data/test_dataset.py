from __future__ import annotations

import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import Float

from tests.aero_data.cases import SHAPES, SPECS, config_of, fault, same, write_cases
from typedflow.aero import AeroConfig, open_dataset
from typedflow.data.formats.arrays import MAP_FROM_BYTES
from typedflow.schema.errors import ConfigError, DataError

LARGE = MAP_FROM_BYTES // 2


@pytest.fixture
def root(tmp_path):
    return tmp_path / "mes données [1]"


@pytest.fixture
def cases(root):
    return write_cases(root)


def names(dataset):
    return [dataset.case_name(index) for index in range(len(dataset))]


def test_samples_are_the_files_in_natural_order(root, cases):
    dataset = open_dataset(config_of(root))
    assert names(dataset) == ["run_1", "run_2", "run_10"]
    for index, (sample, arrays) in enumerate(zip(dataset, cases.values(), strict=True)):
        assert sample.pop("index") == index
        assert list(sample) == list(arrays)
        assert all(same(sample[key], array) for key, array in arrays.items())
    assert dataset[np.int64(-1)]["index"] == 2
    with pytest.raises(IndexError):
        dataset[3]


def test_stray_files_and_folders_are_no_cases(root, cases):
    for name in (".DS_Store", "README.md", "manifest.json", "run_1/._surface_pressure.npy"):
        (root / name).write_text("stray")
    for name in (".ipynb_checkpoints", "__MACOSX"):
        (root / name).mkdir()
    dataset = open_dataset(config_of(root, {"fields": {"surface_pressure": "*pressure.npy"}}))
    assert names(dataset) == list(cases)
    assert same(dataset[0]["surface_pressure"], cases["run_1"]["surface_pressure"])


def test_a_case_behind_a_broken_link_is_reported(root, cases):
    (root / "run_11").symlink_to("nowhere")
    assert "run_11 is a link to nowhere" in fault(lambda: open_dataset(config_of(root))[3])


@pytest.mark.parametrize("fields", [{}, {"surface_pressure": "surface_pres*.npy"}])
def test_a_file_behind_a_broken_link_is_reported_as_one(root, cases, fields):
    file = root / "run_1" / "surface_pressure.npy"
    file.unlink()
    file.symlink_to("../annex/objects")
    dataset = open_dataset(config_of(root, {"fields": fields}))
    assert f"{file} is a link to ../annex/objects, which does not exist" in fault(lambda: dataset[0])


def test_a_case_without_files(root, cases):
    (root / "run_11").mkdir()
    assert "run_11 is empty" in fault(lambda: open_dataset(config_of(root))[3])


def test_splits(root, cases):
    config = config_of(root, {"splits": {"test": "run_1*"}})
    assert names(open_dataset(config, "test")) == ["run_1", "run_10"]
    assert names(open_dataset(config, split="train")) == ["run_2"]
    assert len(open_dataset(config, "all")) == 3
    assert [open_dataset(config, split).held_out for split in ("train", "all", "test")] == [
        False,
        False,
        True,
    ]
    assert names(open_dataset(config_of(root, {"splits": {"train": ["run_10"]}}), "train")) == ["run_10"]
    with pytest.raises(ConfigError, match='Did you mean "test"'):
        open_dataset(config, "tests")
    with pytest.raises(ConfigError, match='"train" shares "run_2"'):
        open_dataset(config_of(root, {"splits": {"train": "*", "test": "run_2"}}))


@pytest.mark.parametrize("splits", [{"test": "run_2"}, {"train": "run_2"}])
def test_a_config_that_holds_cases_out_needs_a_split_named(root, cases, splits):
    with pytest.raises(ConfigError, match=r'name a split among "all", .*split="train"'):
        open_dataset(config_of(root, {"splits": splits}))


@pytest.mark.parametrize("dataset", [{}, {"exclude": "run_2"}, {"splits": {"train": "*"}}])
def test_one_that_holds_none_out_does_not(root, cases, dataset):
    config = config_of(root, dataset)
    assert names(open_dataset(config)) == names(open_dataset(config, "train"))


def test_no_split_is_named_all(root):
    with pytest.raises(ConfigError, match='"all" stands for every case'):
        config_of(root, {"splits": {"all": "run_2"}})


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ({"root": "absent"}, "no such folder"),
        (
            {"cases": ["run_1", "case_*"]},
            '"case_*", which matches no case folder. Choose among "run_1", "run_2"',
        ),
        ({"splits": {"test": "run_3"}}, '"run_3", which matches no case'),
        ({"splits": {"test": "*"}}, '"train" has no case'),
    ],
)
def test_faults_of_folders(root, cases, dataset, message):
    assert message in fault(lambda: open_dataset(config_of(root, dataset), "train"))


def test_a_config_without_a_dataset():
    with pytest.raises(ConfigError, match='no "dataset" section'):
        open_dataset(AeroConfig(data_specs=SPECS))


SAVERS = {
    "float64": lambda array, path: np.save(path, array.astype(np.float64)),
    "float16": lambda array, path: np.save(path, array.astype(np.float16)),
    "int": lambda array, path: np.save(path, array.astype(np.int16)),
    "big-endian": lambda array, path: np.save(path, array.astype(">f4")),
    "column-major": lambda array, path: np.save(path, np.asfortranarray(array)),
    "pt": lambda array, path: torch.save(torch.tensor(array), f"{path}.pt"),
    "pt bfloat16": lambda array, path: torch.save(torch.tensor(array).bfloat16(), f"{path}.pt"),
    "pt with gradient": lambda array, path: torch.save(torch.tensor(array, requires_grad=True), f"{path}.pt"),
    "pt transposed": lambda array, path: torch.save(torch.tensor(array.T.copy()).T, f"{path}.pt"),
    "old pt": lambda array, path: torch.save(
        torch.tensor(array), f"{path}.pt", _use_new_zipfile_serialization=False
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [5, LARGE])
@pytest.mark.parametrize("saver", SAVERS)
def test_ways_of_saving_an_array(tmp_path, saver, rows):
    array = (np.arange(rows * 3, dtype=np.float32) % 101).reshape(rows, 3)
    (tmp_path / "a").mkdir()
    SAVERS[saver](array, tmp_path / "a" / "surface_position")
    next((tmp_path / "a").iterdir()).chmod(0o444)
    position = open_dataset(config_of(tmp_path, num_surface_points=1), targets=False)[0]["surface_position"]
    assert same(position, array)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mappings")
@pytest.mark.parametrize("suffix", [".npy", ".pt"])
@pytest.mark.parametrize("rows", [5, LARGE])
def test_only_large_files_are_mapped_and_writes_never_reach_them(tmp_path, rows, suffix):
    path = tmp_path / "a" / f"surface_position{suffix}"
    path.parent.mkdir()
    np.save(path, np.ones((rows, 3), np.float32)) if suffix == ".npy" else torch.save(
        torch.ones(rows, 3), path
    )
    dataset = open_dataset(config_of(tmp_path, num_surface_points=1), targets=False)
    sample = dataset[0]
    assert (str(path) in Path("/proc/self/maps").read_text()) == (rows == LARGE)
    assert path not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    sample["surface_position"].zero_()
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert dataset[0]["surface_position"].all()


def cut(path):
    path.write_bytes(path.read_bytes()[:-5])


def as_pt(content, after=lambda path: None):
    def replace(path):
        path.unlink()
        torch.save(content, path.with_suffix(".pt"))
        after(path.with_suffix(".pt"))

    return replace


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: np.save(path, np.zeros(5)), 'has 5 rows, but "surface_position" has 6'),
        (lambda path: np.save(path, np.zeros((6, 3))), "shape [6, 3], but the data spec asks for [rows, 1]"),
        (lambda path: np.save(path, np.zeros((1, 6))), "Transpose it"),
        (lambda path: np.save(path, np.zeros(0)), "has no rows"),
        (lambda path: np.save(path, np.zeros(6, complex)), "complex128"),
        (lambda path: np.save(path, np.array(["1"] * 6)), "not an array of real numbers"),
        (
            lambda path: path.rename(path.with_name("surface_presure.npy")),
            'Did you mean "surface_presure.npy"?',
        ),
        (lambda path: shutil.copy(path, path.with_suffix(".pt")), "could be any of"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("1, 2, 3"), "cannot be read as a .npy file"),
        (lambda path: path.write_bytes(path.read_bytes()[:30]), "cut short"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (cut, "cut short"),
        (as_pt(torch.zeros(6), cut), "cut short"),
        (as_pt(torch.zeros(6).to_sparse()), "not a dense tensor"),
        (as_pt({"p": torch.zeros(6)}), 'Choose one with "array"'),
        (as_pt(None), "holds NoneType"),
    ],
)
def test_a_bad_file_names_the_case_and_the_key(root, cases, spoil, message):
    spoil(root / "run_2" / "surface_pressure.npy")
    dataset = open_dataset(config_of(root))
    assert same(dataset[0]["surface_pressure"], cases["run_1"]["surface_pressure"])
    found = fault(lambda: dataset[1])
    assert found.startswith('case "run_2", key "surface_pressure": ')
    assert message in found


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("suffix", [".npy", ".pt", ".pkl"])
def test_no_file_runs_code(tmp_path, root, cases, suffix):
    path, payload = root / "run_1" / f"p{suffix}", MakesFolder(tmp_path / "ran")
    np.save(path, np.array([payload])) if suffix == ".npy" else torch.save(payload, path)
    with pytest.raises(DataError, match=r"could run code|cannot read this kind"):
        open_dataset(config_of(root, {"fields": {"surface_pressure": path.name}}))[0]
    assert not (tmp_path / "ran").exists()


def test_conditioning_and_entries_of_a_dict(root, cases):
    torch.save({"speed": 30, "shape": torch.tensor([[1.0, 2.0]])}, root / "run_1" / "run.pt")
    fields = {name: {"file": "run.pt", "array": name} for name in ("speed", "shape")}

    def first(widths):
        return open_dataset(
            config_of(root, {"fields": fields}, data_specs={**SPECS, "conditioning_dims": widths})
        )[0]

    sample = first({"speed": 1, "shape": 2})
    assert (sample["speed"].tolist(), sample["shape"].tolist()) == ([30.0], [1.0, 2.0])
    assert "asks for [3]" in fault(lambda: first({"speed": 1, "shape": 3}))


def test_only_needed_fields_are_read(root, cases):
    (root / "run_1" / "volume_velocity.npy").write_text("broken")
    assert set(open_dataset(config_of(root, num_surface_points=2))[0]) == {
        "surface_position",
        "surface_pressure",
        "index",
    }
    assert "volume_velocity" in fault(lambda: open_dataset(config_of(root))[0])


def test_a_case_without_targets(root, cases):
    for key in ("surface_pressure", "volume_velocity"):
        (root / "run_1" / f"{key}.npy").unlink()
    assert set(open_dataset(config_of(root), targets=False)[0]) == {
        "surface_position",
        "volume_position",
        "index",
    }


def test_the_surface_distance_is_read_only_where_a_case_has_it(root, cases):
    np.save(root / "run_2" / "surface_sdf.npy", np.ones(6))
    dataset = open_dataset(config_of(root, num_surface_points=2, use_physics_features=True))
    assert ["surface_sdf" in sample for sample in dataset] == [False, True, False]


class Partial(TypedDict):
    index: int
    epoch: NotRequired[int]
    volume_position: Float[torch.Tensor, "n 3"]
    volume_sdf: NotRequired[torch.Tensor]


class Flat(TypedDict):
    volume_position: Float[torch.Tensor, "n 2"]


class Misspelt(TypedDict):
    surface_presure: torch.Tensor


def test_a_sample_type_chooses_the_keys(root, cases):
    config = config_of(root)
    assert set(open_dataset(config, sample=Partial)[0]) == {"volume_position", "index"}
    with pytest.raises(ConfigError, match='Did you mean "surface_pressure"'):
        open_dataset(config, sample=Misspelt)
    with pytest.raises(ConfigError, match='"n 2"'):
        open_dataset(config, sample=Flat)
    with pytest.raises(ConfigError, match="must be a TypedDict"):
        open_dataset(config, sample=dict)


def test_a_data_set_works_in_a_spawned_worker(root, cases):
    dataset = pickle.loads(pickle.dumps(open_dataset(config_of(root), sample=None)))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(dataset.case_name, 2).result() == "run_10"
        sample = pool.submit(dataset.__getitem__, 2).result()
        assert all(same(sample[key], cases["run_10"][key]) for key in SHAPES)

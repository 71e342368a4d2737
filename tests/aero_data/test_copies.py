"""`stats` and `convert` refuse a held-out case under another name."""

import shutil

import numpy as np
import pytest
import torch

from tests.aero_data.cases import config_of, contents, write_cases
from typedflow import DataError
from typedflow.aero import AeroConfig, convert, measure, open_dataset

HELD_OUT = {"splits": {"test": "run_2"}}
COPY = '"run_3" in "train" equals "run_2" in "test".*dataset.exclude'


@pytest.fixture
def root(tmp_path):
    write_cases(tmp_path / "cases")
    shutil.copytree(tmp_path / "cases/run_2", tmp_path / "cases/run_3")
    return tmp_path / "cases"


@pytest.fixture(params=["stats", "convert", "stats of one's own", "convert of one's own"])
def accept(request, root, tmp_path):
    def run(dataset):
        config = config_of(root, dataset)
        own = open_dataset(config_of(root)) if "own" in request.param else None
        if request.param.startswith("stats"):
            assert measure(config, dataset=own).cases
        else:
            assert not convert(config, tmp_path / "store", dataset=own, shuffle=True).failed

    return run


def test_a_copy_is_refused_until_it_is_excluded(accept):
    with pytest.raises(DataError, match=COPY):
        accept(HELD_OUT)
    accept({**HELD_OUT, "exclude": "run_3"})


def test_also_in_another_format_and_with_more_files(root, accept):
    for path in list(root.glob("run_3/*.npy")):
        torch.save(torch.from_numpy(np.load(path)).double(), path.with_suffix(".pt"))
        path.unlink()
    np.save(root / "run_3/volume_sdf.npy", np.arange(9))
    with pytest.raises(DataError, match=COPY):
        accept(HELD_OUT)


def test_the_same_mesh_with_another_solution_is_no_copy(root, accept):
    np.save(path := root / "run_3/surface_pressure.npy", np.load(path)[::-1])
    accept(HELD_OUT)


@pytest.mark.parametrize("splits", [{"test": "run_1"}, {"test": ["run_2", "run_3"]}])
def test_copies_within_one_split_leak_nothing(accept, splits):
    accept({"splits": splits})


def test_two_held_out_splits_share_a_copy_only_if_they_may_overlap(accept):
    splits = {"splits": {"test": "run_2", "val": "run_3"}}
    with pytest.raises(DataError, match='"run_2" in "test" equals "run_3" in "val"'):
        accept(splits)
    accept({**splits, "overlapping_splits": True})
    with pytest.raises(DataError, match=COPY):
        accept({**HELD_OUT, "overlapping_splits": True})


def test_a_refused_conversion_leaves_the_store_as_it_was(root, tmp_path):
    convert(config_of(root), tmp_path / "store")
    before = contents(tmp_path / "store")
    with pytest.raises(DataError, match=COPY):
        convert(config_of(root, HELD_OUT), tmp_path / "store")
    assert contents(tmp_path / "store") == before


def test_a_shuffled_store_shows_its_copies_too(root, tmp_path):
    convert(config_of(root), tmp_path / "store", shuffle=True)
    config = AeroConfig.load(tmp_path / "store/config.yaml")
    with pytest.raises(DataError, match=COPY):
        measure(config.model_copy(update={"dataset": {"root": tmp_path / "store", **HELD_OUT}}))


def test_a_held_out_case_may_lack_its_targets(root):
    (root / "run_2/surface_pressure.npy").unlink()
    assert measure(config_of(root, HELD_OUT)).cases == 3

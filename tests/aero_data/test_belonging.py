"""Statistics know what they were measured on."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.aero_data.cases import SHAPES, config_file, config_of, write_cases
from typedflow import ConfigError, TypedflowWarning
from typedflow.aero import AeroConfig, DatasetStatistics, GetitemDataset, convert, measure, open_dataset

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")
KEYS = {
    "dataset_statistics": "stats.yaml",
    "normalize": True,
    "num_surface_points": 6,
    "num_volume_points": 9,
}


def project(folder, **dataset):
    return AeroConfig.load(config_file(folder, dataset, **KEYS))


def measured(folder, names=("run_1", "run_2", "run_10"), **dataset):
    write_cases(folder / "cases", names)
    measure(project(folder, **dataset)).statistics.save(folder / "stats.yaml")
    return folder


def rewrite(folder, case, key, change):
    for path in folder.glob(f"cases/{case}/{key}.npy"):
        np.save(path, change(np.load(path)))


def opened_with_warning(config, *parts):
    with pytest.warns(TypedflowWarning) as caught:
        open_dataset(config, "train")
    (warning,) = caught
    assert [part for part in ("stats.yaml", *parts) if part not in str(warning.message)] == []


@pytest.mark.parametrize(
    ("case", "key", "change"),
    [
        ("*", "surface_pressure", lambda p: p * 1.225 + 101325),
        ("run_2", "surface_pressure", lambda p: p / 1000),
        ("run_10", "volume_velocity", lambda u: u[:, ::-1]),
        ("*", "volume_position", lambda x: x * 1000),
    ],
)
def test_cases_exported_again_with_other_values(tmp_path, case, key, change):
    rewrite(measured(tmp_path), case, key, change)
    opened_with_warning(project(tmp_path), key, case.strip("*"))


def test_cases_that_are_one_file_each(tmp_path):
    for name, arrays in write_cases(tmp_path / "cases").items():
        np.savez(tmp_path / "cases" / name, **arrays)
    measure(project(tmp_path, files="*.npz")).statistics.save(tmp_path / "stats.yaml")
    assert len(open_dataset(project(tmp_path, files="*.npz"))) == 3
    np.savez(tmp_path / "cases" / name, **{key: 1000 * values for key, values in arrays.items()})
    opened_with_warning(project(tmp_path, files="*.npz"), "run_10.npz")


def test_run_shows_what_was_normalized(tmp_path, cli):
    done = cli("run", measured(tmp_path) / "config.yaml")
    (row,) = [line.split() for line in done.out.partition("Normalized")[2].splitlines() if "pressure" in line]
    assert (done.err, [float(each) for each in row[1:]]) == ("", [0, 1])


def test_a_command_warns_in_one_line(tmp_path, cli):
    rewrite(measured(tmp_path), "*", "surface_pressure", lambda p: p + 1000)
    with warnings.catch_warnings(action="always"):
        done = cli("run", tmp_path / "config.yaml")
    (line,) = done.err.splitlines()
    assert (done.code, line.startswith("TypedflowWarning: "), "stats.yaml" in line) == (0, True, True)


def test_a_case_moved_to_test_or_excluded(tmp_path):
    opened_with_warning(
        project(measured(tmp_path), splits={"test": "run_2"}), '"run_2", now in the split "test"'
    )
    opened_with_warning(project(tmp_path, exclude="run_10"), '"run_10", now excluded')


@pytest.mark.parametrize("names", [("run_10", "run_2", "run_1"), ("car_1", "car_2")])
def test_a_store_beside_another_projects_statistics(tmp_path, names):
    convert(project(measured(tmp_path / "ours")), tmp_path / "ours/store")
    shutil.copytree(tmp_path / "ours/store", measured(tmp_path / "theirs", names) / "store")
    opened_with_warning(AeroConfig.load(tmp_path / "theirs/store/config.yaml"))


def test_other_transforms(tmp_path):
    config = project(measured(tmp_path)).model_copy(update={"transforms": [{"stage": "Center"}]})
    opened_with_warning(config, "other transforms")
    measure(config).statistics.save(tmp_path / "stats.yaml")
    opened_with_warning(project(tmp_path), "other transforms")


@pytest.mark.parametrize("shuffle", [False, True])
def test_moving_copying_and_converting_raise_no_warning(tmp_path, shuffle):
    convert(project(measured(tmp_path / "a")), tmp_path / "a/store", shuffle=shuffle)
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    shutil.rmtree(tmp_path / "a")
    store = tmp_path / "b/store/config.yaml"
    assert len(open_dataset(project(tmp_path / "b"))) == len(open_dataset(AeroConfig.load(store))) == 3
    measure(AeroConfig.load(store)).statistics.save(tmp_path / "b/stats.yaml")
    assert len(open_dataset(project(tmp_path / "b"))) == 3


def test_the_same_values_in_other_files_fewer_cases_and_a_few_more_raise_no_warning(tmp_path):
    rewrite(measured(tmp_path), "*", "*", lambda values: values[::-1].astype(np.float64))
    write_cases(tmp_path / "cases", ["run_11"])
    assert [len(open_dataset(project(tmp_path, cases=each))) for each in ("*", "run_2")] == [4, 1]


def test_cases_that_are_only_predicted_may_be_new(tmp_path):
    write_cases(measured(tmp_path) / "new", ["run_2", "wing"])
    assert len(open_dataset(project(tmp_path, root="new"), targets=False)) == 2


def test_a_file_that_does_not_say_is_taken_as_it_is(tmp_path):
    file = measured(tmp_path) / "stats.yaml"
    statistics = DatasetStatistics.load(file)
    file.write_text(yaml.safe_dump({**yaml.safe_load(file.read_text())}))
    rewrite(tmp_path, "*", "surface_pressure", lambda p: p + 1000)
    assert (len(open_dataset(project(tmp_path))), DatasetStatistics.load(file)) == (3, statistics)


def test_damaged_comments_are_named(tmp_path):
    file = measured(tmp_path) / "stats.yaml"
    file.write_text(file.read_text().replace("]}]", "]", 1))
    with pytest.raises(ConfigError, match="comments on what was measured are damaged"):
        project(tmp_path)


def test_a_name_with_a_line_break_stays_a_comment(tmp_path):
    assert len(open_dataset(project(measured(tmp_path, ["a\nb: 1", "c\u2028d"])))) == 2


def test_the_stored_statistics_know_the_stored_case(tmp_path):
    stored = Path(__file__).parent
    shutil.copytree(stored / "version_1/cases", tmp_path / "cases")
    shutil.copy(stored / "version_1/config.yaml", tmp_path)
    shutil.copy(stored / "measured_stats.yaml", tmp_path / "stats.yaml")
    assert len(open_dataset(AeroConfig.load(tmp_path / "config.yaml"))) == 1
    body = tmp_path / "cases/run_1/body.vtk"
    body.write_text(body.read_text().replace("40", "90"))
    opened_with_warning(AeroConfig.load(tmp_path / "config.yaml"), "surface_pressure")


def test_a_case_in_millimetres_is_named(tmp_path):
    write_cases(tmp_path / "cases")
    rewrite(tmp_path, "run_2", "*position", lambda x: x * 1000)
    with pytest.warns(TypedflowWarning, match='of "run_2" is .* times as large'):
        measure(project(tmp_path))


def test_a_surface_far_larger_than_its_volume_warns_and_a_far_field_does_not(tmp_path):
    write_cases(tmp_path / "cases")
    rewrite(tmp_path, "*", "volume_position", lambda x: x * 1000)
    assert measure(project(tmp_path)).cases == 3
    rewrite(tmp_path, "*", "surface_position", lambda x: x * 1e6)
    with pytest.warns(TypedflowWarning, match='The surface of "run_1"'):
        measure(project(tmp_path))


def test_the_stretch_of_scaling_each_axis_is_told(tmp_path):
    for case in write_cases(
        tmp_path / "cases", shapes={"surface_position": (2, 3), "surface_pressure": (2,)}
    ):
        rewrite(tmp_path, case, "surface_position", lambda _: np.array([[0, 0, 0], [3.8, 1, 2]]))
    config = config_of(tmp_path / "cases", num_surface_points=1)
    assert "stretches shapes 3.8 times" in measure(config).remarks[-1]
    assert measure(config.model_copy(update={"position_scaling": "isotropic"})).remarks == []


class Own(GetitemDataset):
    def __init__(self, cases):
        self.cases = cases

    def __len__(self):
        return len(self.cases)

    def case_name(self, index):
        return list(self.cases)[index]


for key in SHAPES:
    setattr(Own, f"getitem_{key}", lambda self, index, key=key: self.cases[self.case_name(index)][key])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_users_own_data_set_gives_the_statistics_of_its_files(tmp_path, workers):
    own = Own(write_cases(tmp_path / "cases"))
    config = project(tmp_path, splits={"test": "run_2"})
    found = measure(config, dataset=own, workers=workers)
    assert (found.cases, found.statistics) == (2, measure(config).statistics)
    assert measure(config, dataset=open_dataset(config, "train")).statistics == found.statistics
    assert measure(config.model_copy(update={"dataset": None}), dataset=own).cases == 3
    found.statistics.save(tmp_path / "stats.yaml")
    assert len(open_dataset(project(tmp_path, splits={"test": "run_2"}), "all")) == 3

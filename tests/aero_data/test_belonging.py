"""Statistics know what they were measured on."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.aero_data.cases import SHAPES, SPECS, config_file, write_cases
from typedflow import ConfigError, SampleProcessor, TypedflowWarning
from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    DatasetStatistics,
    GetitemDataset,
    convert,
    measure,
    open_dataset,
)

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


def refused_unless_reused(config, *parts):
    with pytest.raises(ConfigError) as raised:
        open_dataset(config, "train")
    assert [
        part for part in ("stats.yaml", "reuse_statistics", *parts) if part not in str(raised.value)
    ] == []
    reused = config.model_copy(update={"reuse_statistics": True})
    assert AeroMultistagePipeline(reused)([open_dataset(reused, "train")[0]])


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
    refused_unless_reused(project(tmp_path), key, case.strip("*"))


def test_cases_that_are_one_file_each(tmp_path):
    for name, arrays in write_cases(tmp_path / "cases").items():
        np.savez(tmp_path / "cases" / name, **arrays)
    measure(project(tmp_path, files="*.npz")).statistics.save(tmp_path / "stats.yaml")
    assert len(open_dataset(project(tmp_path, files="*.npz"))) == 3
    np.savez(tmp_path / "cases" / name, **{key: 1000 * values for key, values in arrays.items()})
    refused_unless_reused(project(tmp_path, files="*.npz"), "run_10.npz")


def test_run_shows_what_was_normalized(tmp_path, cli):
    done = cli("run", measured(tmp_path) / "config.yaml")
    (row,) = [line.split() for line in done.out.partition("Normalized")[2].splitlines() if "pressure" in line]
    assert (done.err, [float(each) for each in row[1:]]) == ("", [0, 1])


def test_statistics_that_do_not_normalize_only_warn_and_a_command_does_so_in_one_line(tmp_path, cli):
    rewrite(measured(tmp_path), "*", "surface_pressure", lambda p: p + 1000)
    assert cli("run", tmp_path / "config.yaml").code == 1
    with warnings.catch_warnings(action="always"):
        done = cli("run", config_file(tmp_path, **{**KEYS, "normalize": False}))
    (line,) = done.err.splitlines()
    assert (done.code, line.startswith("TypedflowWarning: "), "stats.yaml" in line) == (0, True, True)


def test_a_model_is_evaluated_with_statistics_of_other_cases_but_not_of_other_values(tmp_path):
    config = project(measured(tmp_path), splits={"test": "run_2"})
    with pytest.warns(TypedflowWarning, match='"run_2", now in the split "test"'):
        assert len(open_dataset(config, "test")) == 1
    with pytest.raises(ConfigError, match='"run_2", now in the split "test"'):
        open_dataset(config, "all")
    rewrite(tmp_path, "*", "surface_pressure", lambda p: p / 1000)
    with pytest.raises(ConfigError, match="had other values"):
        open_dataset(config, "test")


def test_a_case_moved_to_test_or_excluded(tmp_path):
    refused_unless_reused(
        project(measured(tmp_path), splits={"test": "run_2"}), '"run_2", now in the split "test"'
    )
    refused_unless_reused(project(tmp_path, exclude="run_10"), '"run_10", now excluded')


@pytest.mark.parametrize("names", [("run_10", "run_2", "run_1"), ("car_1", "car_2")])
def test_a_store_beside_another_projects_statistics(tmp_path, names):
    convert(project(measured(tmp_path / "ours")), tmp_path / "ours/store")
    shutil.copytree(tmp_path / "ours/store", measured(tmp_path / "theirs", names) / "store")
    refused_unless_reused(AeroConfig.load(tmp_path / "theirs/store/config.yaml"))


@pytest.mark.parametrize("change", [{"splits": {"test": "run_2"}}, {"exclude": "run_2"}])
def test_a_store_does_not_train_on_a_case_that_its_source_has_since_left_out(tmp_path, cli, change):
    convert(project(measured(tmp_path)), tmp_path / "store")
    assert cli("stats", config_file(tmp_path, change, **KEYS), "-o", tmp_path / "stats.yaml").code == 0
    store = tmp_path / "store/config.yaml"
    refused_unless_reused(AeroConfig.load(store), '"run_2", held out or excluded then', "typedflow convert")
    convert(project(tmp_path, **change), tmp_path / "store")
    assert len(open_dataset(AeroConfig.load(store), "train")) == 2


def test_other_transforms(tmp_path):
    config = project(measured(tmp_path)).model_copy(update={"transforms": [{"stage": "Center"}]})
    refused_unless_reused(config, "other transforms (none)")
    (tmp_path / "stats.yaml").unlink()
    measure(config).statistics.save(tmp_path / "stats.yaml")
    refused_unless_reused(project(tmp_path), 'other transforms ({"stage": "Center"})')


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"transforms": ["Center"]}, "other transforms"),
        ({"data_specs": {**SPECS, "units": {"surface_pressure": "kPa"}}}, 'in "Pa", not "kPa"'),
    ],
)
def test_check_finds_other_transforms_and_units_without_any_data(tmp_path, cli, change, fault):
    write_cases(tmp_path / "cases")
    keys = {**KEYS, "data_specs": {**SPECS, "units": {"surface_pressure": "Pa"}}}
    assert cli("stats", config_file(tmp_path, **keys), "-o", tmp_path / "stats.yaml").code == 0
    shutil.rmtree(tmp_path / "cases")
    assert cli("check", config_file(tmp_path, **keys)).code == 0
    done = cli("check", config_file(tmp_path, **keys | change))
    assert (done.code, fault in done.out) == (1, True)
    assert cli("check", config_file(tmp_path, **keys | change, reuse_statistics=True)).code == 0


class Applied(SampleProcessor):
    def __init__(self, function, times: float = 1):
        super().__init__()

    def __call__(self, sample):
        return sample


def test_the_same_transforms_in_other_words_are_the_same(tmp_path):
    def with_steps(center, times, statistics=None):
        steps = [{"stage": "Center", **center}, {"stage": "Applied", "function": lambda: 0, "times": times}]
        update = {"transforms": steps, "dataset_statistics": statistics}
        return project(tmp_path).model_copy(update=update, stages=[Applied])

    write_cases(tmp_path / "cases")
    statistics = measure(first := with_steps({}, 2)).statistics
    same = with_steps({"of": "surface_position", "name": "Middle"}, 2.0, statistics)
    assert same.describe_transforms() != first.describe_transforms()
    assert len(open_dataset(same)) == 3
    for other in with_steps({"of": "volume_position"}, 2, statistics), with_steps({}, 3, statistics):
        with pytest.raises(ConfigError, match="other transforms"):
            AeroMultistagePipeline(other)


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
    file.write_text(yaml.safe_dump({**yaml.safe_load(file.read_text()), "measured": None}))
    rewrite(tmp_path, "*", "surface_pressure", lambda p: p + 1000)
    assert (len(open_dataset(project(tmp_path))), DatasetStatistics.load(file)) == (3, statistics)


def test_damaged_comments_of_version_1_are_named(tmp_path):
    text = (Path(__file__).parent / "measured_stats.yaml").read_text()
    (tmp_path / "stats.yaml").write_text(text.replace("]}]", "]", 1))
    with pytest.raises(ConfigError, match="comments on what was measured are damaged"):
        project(tmp_path)


def test_odd_names_stay_names(tmp_path):
    names = ["${x}", "010", "1e3", "???", "a\nb: 1", "c\u2028d", "null", "true", "<<", "x" * 200]
    config = project(measured(tmp_path, names))
    assert (sorted(config.dataset_statistics.measured.cases), len(open_dataset(config))) == (
        sorted(names),
        10,
    )


@pytest.mark.parametrize("stored", ["measured_stats.yaml", "version_2/stats.yaml"])
def test_the_stored_statistics_know_the_stored_case(tmp_path, stored):
    here = Path(__file__).parent
    shutil.copytree(here / "version_1/cases", tmp_path / "cases")
    shutil.copy(here / "version_1/config.yaml", tmp_path)
    shutil.copy(here / stored, tmp_path / "stats.yaml")
    config = AeroConfig.load(tmp_path / "config.yaml")
    config = config.model_copy(update={"normalize": True, "num_surface_points": 2})
    assert len(open_dataset(config)) == 1
    body = tmp_path / "cases/run_1/body.vtk"
    body.write_text(body.read_text().replace("40", "90"))
    refused_unless_reused(config, "surface_pressure")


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

"""What a statistics file does to shapes, and what saving one may replace."""

import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.aero_data.cases import config_file, contents, write_cases
from typedflow import ConfigError, TypedflowWarning
from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    DatasetStatistics,
    convert,
    measure,
    open_dataset,
)
from typedflow.compat import noether

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")
KEYS = {"dataset_statistics": "stats.yaml", "normalize": True, "num_surface_points": "all"}
KEPT, STRETCHED = [1000, 250, 500], [1000, 1000, 1000]


@pytest.fixture(autouse=True)
def boxes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for case in write_cases(Path("cases"), shapes={"surface_pressure": (2,)}):
        np.save(f"cases/{case}/surface_position.npy", [[0.0, 0, 0], [4, 1, 2]])


def project(**keys):
    return AeroConfig.load(config_file(Path(), **{**KEYS, **keys}))


def sides(config):
    points = AeroMultistagePipeline(config)([open_dataset(config)[0]])["surface_position"][0]
    return (points[1] - points[0]).round(decimals=3).tolist()


def write_version_1():
    values = {key: list(each) for key, each in measure(project()).statistics.channels.items()}
    Path("stats.yaml").write_text(f"# typedflow statistics, version 1\n{yaml.safe_dump(values)}")


@pytest.mark.parametrize(("stated", "expected"), [(None, KEPT), ("isotropic", KEPT), ("per_axis", STRETCHED)])
def test_new_statistics_keep_shapes_unless_told_otherwise_and_record_it(stated, expected):
    found = measure(project(position_scaling=stated))
    found.statistics.save("stats.yaml")
    assert any("stretches shapes 4.0 times" in each for each in found.remarks) == (stated == "per_axis")
    assert sides(project()) == expected
    for inline in found.statistics, found.statistics.model_dump(), dict(found.statistics):
        assert sides(project().model_copy(update={"dataset_statistics": inline})) == expected
    assert sides(noether.AeroConfig.load("config.yaml")) == expected


def test_a_config_that_states_the_scaling_has_the_last_word():
    measure(project()).statistics.save("stats.yaml")
    assert sides(project(position_scaling="per_axis")) == STRETCHED


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(("stated", "expected"), [(None, KEPT), ("per_axis", STRETCHED)])
def test_a_store_scales_as_its_source_does(inline, stated, expected):
    (statistics := measure(project()).statistics).save("stats.yaml")
    config = project(position_scaling=stated)
    convert(config.model_copy(update={"dataset_statistics": statistics}) if inline else config, "store")
    assert sides(AeroConfig.load("store/config.yaml")) == expected


@pytest.mark.parametrize("by_command", [False, True])
def test_an_old_file_keeps_its_scaling_also_when_it_is_measured_again(cli, by_command):
    write_version_1()
    assert sides(project()) == STRETCHED
    for _ in range(2):
        if by_command:
            assert "stretches shapes" in cli("stats", "config.yaml", "-o", "stats.yaml").out
        else:
            measure(project()).statistics.save("stats.yaml")
        assert sides(project()) == STRETCHED
    assert (
        sides(project().model_copy(update={"dataset_statistics": measure(project()).statistics})) == STRETCHED
    )
    assert [path.name for path in Path().glob("stats*")] == ["stats.yaml"]


def test_so_does_one_that_the_config_does_not_name():
    write_version_1()
    with pytest.warns(TypedflowWarning, match='keeps its "position_scaling: per_axis", unlike'):
        measure(project(dataset_statistics=None)).statistics.save("stats.yaml")
    assert sides(project()) == STRETCHED


def test_saving_to_a_new_file_writes_the_statistics_as_they_are():
    write_version_1()
    (statistics := measure(project()).statistics).save("beside_the_checkpoint.yaml")
    assert (DatasetStatistics.load("beside_the_checkpoint.yaml"), statistics.scaling) == (
        statistics,
        "per_axis",
    )


def test_a_new_file_beside_an_old_one_keeps_shapes_and_says_so(cli):
    write_version_1()
    said = cli("stats", "config.yaml", "-o", "new.yaml").out
    assert 'new.yaml scales positions as "isotropic", but the statistics that the config names' in said
    assert sides(project(dataset_statistics="new.yaml")) == KEPT


def test_a_file_with_one_bound_for_all_axes_goes_on_keeping_shapes(cli):
    Path("stats.yaml").write_text("raw_pos_min: [-4]\nraw_pos_max: [4]\n")
    assert cli("stats", config_file(Path(), **KEYS), "-o", "stats.yaml").code == 0
    assert sides(project()) == KEPT


def test_the_stored_file_of_version_2_keeps_shapes():
    stored = DatasetStatistics.load(Path(__file__).parent / "version_2/stats.yaml")
    assert (stored.scaling, stored.moments("surface_pressure")) == ("isotropic", ((25,), (125**0.5,)))


def test_statistics_with_other_values_or_scaling_are_kept_under_a_name_that_is_printed(cli):
    measure(project()).statistics.save("stats.yaml")
    first = Path("stats.yaml").read_bytes()
    assert "kept" not in cli("stats", "config.yaml", "-o", "stats.yaml").out
    shutil.rmtree("cases/run_2")
    assert "kept as stats.1.yaml" in cli("stats", "config.yaml", "-o", "stats.yaml").out
    second = Path("stats.yaml").read_bytes()
    with pytest.warns(TypedflowWarning, match=r"kept as stats\.2\.yaml"):
        measure(project(position_scaling="per_axis")).statistics.save("stats.yaml")
    assert [Path(f"stats.{number}.yaml").read_bytes() for number in (1, 2)] == [first, second]
    assert sides(project()) == STRETCHED


@pytest.mark.parametrize("name", ["config.yaml", "cases", "cases/run_1/surface_pressure.npy", "later.yaml"])
def test_saving_replaces_no_file_of_another_kind(name):
    Path("later.yaml").write_text("# typedflow statistics, version 3\np_mean: [0]")
    statistics = measure(project()).statistics
    before = contents(Path())
    with pytest.raises(ConfigError, match="would be lost"):
        statistics.save(name)
    assert contents(Path()) == before


def test_a_config_that_was_read_before_its_statistics_were_written_is_refused_but_not_its_pickle():
    early = project()
    measure(early).statistics.save("stats.yaml")
    with pytest.raises(ConfigError, match="written after the config was read"):
        AeroMultistagePipeline(early)
    config = project()
    with Path("stats.yaml").open("a") as file:
        file.write("# A note.\n")
    assert sides(config) == KEPT
    with warnings.catch_warnings(action="ignore"):
        measure(project(position_scaling="per_axis")).statistics.save("stats.yaml")
    with pytest.raises(ConfigError, match="other statistics than when the config was read"):
        AeroMultistagePipeline(config)
    assert sides(pickle.loads(pickle.dumps(config))) == KEPT


def test_version_2_always_says_its_scaling():
    DatasetStatistics(raw_pos_min=[0, 0, 0], raw_pos_max=[4, 1, 2]).save(file := Path("stats.yaml"))
    file.write_text(file.read_text().replace("position_scaling: per_axis\n", ""))
    with pytest.raises(ConfigError, match='"position_scaling" is missing'):
        DatasetStatistics.load(file)


def test_an_empty_file_may_be_replaced():
    Path("empty.yaml").touch()
    with warnings.catch_warnings(action="error"):
        (statistics := measure(project()).statistics).save("empty.yaml")
    assert DatasetStatistics.load("empty.yaml") == statistics

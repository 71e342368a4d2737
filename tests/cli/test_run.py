import os
import re
import signal

import numpy as np
import pytest

import typedflow
from tests.aero_data.cases import SPECS, config_file, write_cases
from tests.conftest import ROOT
from typedflow.aero import FileDataset

COUNTS = {"num_surface_points": 4, "num_volume_points": 5}
INVERTED = """
from typedflow import SampleProcessor

class Inverted(SampleProcessor):
    def __call__(self, sample):
        return {**sample, "cd": 1 / sample["cd"]}
"""


@pytest.fixture
def cases(tmp_path):
    write_cases(tmp_path / "cases")
    return tmp_path / "cases"


@pytest.fixture(params=[0, 2], ids=["no workers", "workers"])
def run(request, cli, cases):
    def with_config(*arguments, dataset=None, **keys):
        config = config_file(cases.parent, dataset, **{**COUNTS, **keys})
        return cli("run", config, "--workers", request.param, *arguments)

    return with_config


def rows(finished):
    assert (finished.code, finished.err) == (0, "")
    return [" ".join(line.split()) for line in finished.out.splitlines()]


def refused(finished, *parts):
    assert (finished.code, finished.out) == (1, "")
    assert re.match(r"(Data|Config|Check|Typedflow)Error: ", finished.err)
    assert "Traceback" not in finished.err
    assert [part for part in parts if part not in finished.err] == [], finished.err


def test_it_prints_the_batch_and_the_speed(run):
    *shown, speed = rows(run("--batch-size", 2))
    assert shown == [
        "First batch",
        "surface_position float32 [2, 4, 3]",
        "volume_position float32 [2, 5, 3]",
        "surface_pressure_target float32 [2, 4, 1]",
        "volume_velocity_target float32 [2, 5, 3]",
        "",
    ]
    assert re.match(r"3 cases in 2 batches, [\d.]+ s: [\d.]+ cases/s\.", speed)


def test_statistics_cover_the_whole_pass(run):
    shown = rows(run(num_surface_points=7, when_short="repeat"))
    assert "AeroMultistagePipeline_PointSampling_surface_short_samples: 3" in shown


def test_the_profile_has_reading_and_every_stage(run):
    shown = rows(run("--profile", "--batch-size", 2))
    table = {row.split()[0]: row.split()[1:] for row in shown[shown.index("Profile") + 2 : -2]}
    assert table["(reading)"][2:] == table["PointSampling_volume"][2:] == ["3", "3"]
    assert table["AeroMultistagePipeline"][2:] == table["DefaultCollator"][2:] == ["2", "2"]
    shares = [float(table[name][1].rstrip("%")) for name in ("(reading)", "AeroMultistagePipeline")]
    assert sum(shares) == pytest.approx(100, abs=0.2)


def test_inspect_shows_the_first_batch_s_values_and_a_key_that_is_far_from_normal(run, cases):
    def shown(mean):
        statistics = {
            "raw_pos_min": [-9],
            "raw_pos_max": [9],
            "surface_pressure_mean": [mean],
            "surface_pressure_std": [1],
        }
        return rows(run("--inspect", num_volume_points=0, normalize=True, dataset_statistics=statistics))

    for folder in cases.iterdir():
        np.save(folder / "surface_pressure.npy", np.full(6, 2, np.float32))
    right, wrong = shown(1), shown(100)
    assert right[0] == "stage and key dtype shape min max mean spread NaN ms"
    assert "surface_pressure_target float32 [1, 4, 1] 1 1 1 0 0" in right
    assert ("First batch" in right, [row for row in right if "!" in row]) == (True, [])
    assert "surface_pressure_target float32 [1, 4, 1] -98 -98 -98 0 0 !" in wrong
    assert sum(row.startswith("! After MomentNormalization_surface_pressure") for row in wrong) == 1


def test_inspect_shows_a_batch_as_far_as_it_got(run):
    finished = run("--inspect", num_surface_points=7)
    assert (finished.code, "(raised an error)" in finished.out) == (1, True)
    assert "when_short" in finished.err


def test_a_split_is_chosen_by_name(run):
    dataset = {"splits": {"test": ["run_10"]}}
    assert rows(run("--split", "test", dataset=dataset))[-1].startswith("1 case in 1 batch,")
    assert rows(run("--split", "train", dataset=dataset))[-1].startswith("2 cases in 2 batches,")
    refused(run("--split", "tests", dataset=dataset), 'Did you mean "test"?')


def test_a_missing_file(run, cases):
    (cases / "run_2" / "volume_velocity.npy").unlink()
    refused(run(), '"run_2"', '"volume_velocity"', "dataset.fields")


def test_a_missing_array(run, cases):
    pyvista = pytest.importorskip("pyvista")
    for case, array in {"run_1": "p", "run_2": "pMean", "run_10": "p"}.items():
        mesh = pyvista.PolyData(np.load(cases / case / "surface_position.npy"))
        mesh.point_data[array] = np.ones(6)
        mesh.save(cases / case / "body.vtp")
    fields = {"surface_position": "body.vtp", "surface_pressure": {"file": "body.vtp", "array": "p"}}
    refused(run(dataset={"fields": fields}), '"run_2"', '"surface_pressure"', '"p"', '"pMean"')


def test_a_wrong_width(run, cases):
    np.save(cases / "run_2" / "volume_velocity.npy", np.ones((9, 2), np.float32))
    refused(run(), '"run_2"', '"volume_velocity"', "data spec")


def test_unequal_rows(run, cases):
    np.save(cases / "run_2" / "surface_pressure.npy", np.ones(5, np.float32))
    refused(run(), '"run_2"', '"surface_pressure"', '"surface_position"', "5", "6")


def shorten(case, count):
    for key in "surface_position", "surface_pressure":
        np.save(case / f"{key}.npy", np.load(case / f"{key}.npy")[:count])


def test_too_few_rows(run, cases):
    shorten(cases / "run_2", 3)
    refused(run("--batch-size", 2), 'case "run_2"', '"surface_position"', "when_short")
    assert rows(run("--batch-size", 2, when_short="repeat"))


def test_cases_that_cannot_be_stacked(run, cases):
    shorten(cases / "run_2", 3)
    refused(
        run("--batch-size", 2, when_short="all"), '"run_1", "run_2"', '"surface_position"', "batch size of 1"
    )
    assert rows(run(when_short="all"))


def test_an_unknown_config_key(run):
    refused(run(num_surface_point=4), '"num_surface_point"', 'Did you mean "num_surface_points"?')


def test_contradictory_counts(run):
    refused(run(num_supernodes=5, num_surface_queries=2), "num_supernodes", "num_surface_points")


@pytest.mark.parametrize("options", [(), ("--debug", "--batch-size", 2)])
def test_nan_is_refused_in_a_row_that_may_not_be_drawn(run, cases, options):
    assert rows(run(*options))
    pressure = np.ones(6, np.float32)
    pressure[4] = np.nan
    np.save(cases / "run_10" / "surface_pressure.npy", pressure)
    refused(run(*options, num_surface_points=1), 'case "run_10"', "surface_pressure", "NaN", "row 4")


def test_infinity_that_a_step_makes_is_refused(run, cases):
    keys = {"data_specs": {**SPECS, "global_output_dims": {"cd": 1}}, "transforms": ["Inverted"]}
    (cases.parent / "steps.py").write_text(INVERTED)
    for folder in cases.iterdir():
        np.save(folder / "cd.npy", [2.0])
    assert rows(run("--stages", cases.parent / "steps.py", **keys))
    np.save(cases / "run_2" / "cd.npy", [0.0])
    made = 'Inverted first made infinity, in "cd".'
    refused(run("--stages", cases.parent / "steps.py", **keys), '"run_2"', 'infinity in "cd_target"', made)
    inspected = run("--stages", cases.parent / "steps.py", "--inspect", **keys)
    assert (inspected.code, inspected.out.count("stage and key"), inspected.out.count(made)) == (1, 2, 1)
    with typedflow.debug():
        refused(run("--stages", cases.parent / "steps.py", **keys), "Inverted")


def test_a_config_without_cases_or_counts(cli, run, tmp_path):
    refused(cli("run", tmp_path / "absent.yaml"), "absent.yaml")
    refused(run(dataset={"root": "nowhere"}), "dataset.root")
    refused(run(num_surface_points=0, num_volume_points=0), "num_surface_points")


def test_a_killed_worker(cli, cases, monkeypatch):
    parent = os.getpid()

    def die(self, index):
        assert os.getpid() != parent
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(FileDataset, "_checked_sample", die)
    refused(cli("run", config_file(cases.parent, **COUNTS), "--workers", 1), "memory", "--workers")


@pytest.mark.parametrize("arguments", [("--batch-size", 0), ("--workers", -1)])
def test_a_wrong_call(cli, arguments):
    assert cli("run", "config.yaml", *arguments).code == 2


@pytest.mark.parametrize("flags", [(), ("--debug",)])
@pytest.mark.parametrize(
    ("name", "row", "count"),
    [
        ("ahmedml", "surface_friction_target float32 [2, 2048, 3]", "5 cases"),
        ("cavity", "volume_velocity_target float32 [1, 256, 3]", "1 case"),
        ("naca0012_points", "volume_position float32 [2, 1024, 3]", "5 cases"),
        ("naca0012_upt", "surface_position_supernode_idx int64 [64]", "5 cases"),
        ("naca0012_abupt", "geometry_batch_idx int64 [256]", "5 cases"),
    ],
)
def test_the_example_configs_run_on_real_files(cli, shared_data, name, row, count, flags):
    pytest.importorskip("pyvista")
    shown = rows(cli("run", ROOT / "examples" / "configs" / f"{name}.yaml", "--batch-size", 2, *flags))
    assert row in shown
    assert shown[-1].startswith(f"{count} in ")

import itertools
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.aero_data.cases import (
    SHAPES,
    SPECS,
    config_file,
    contents,
    fault,
    same,
    stored_folder,
    write_cases,
)
from tests.runners.capped import full_disk
from typedflow.aero import AeroConfig, DatasetStatistics, open_dataset
from typedflow.data.store.convert import convert
from typedflow.data.store.folder import changing

VERSION_1 = Path(__file__).parent / "version_1"


@pytest.fixture
def cases(tmp_path):
    return write_cases(tmp_path / "cases")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def stored(store, split="all"):
    return open_dataset(AeroConfig.load(store / "config.yaml"), split)


def test_the_store_gives_the_same_samples_and_settings_wherever_it_is_moved(tmp_path, cli, cases, store):
    file = config_file(
        tmp_path, {"splits": {"test": "run_2"}}, seed=0, num_surface_points="all", num_volume_points=3
    )
    done = cli("convert", file, "-o", store)
    assert (done.code, done.err) == (0, "")
    assert "3 converted, 0 unchanged, 0 failed" in done.out
    moved = store.rename(tmp_path / "moved é")
    shutil.rmtree(tmp_path / "cases")
    assert AeroConfig.load(moved / "config.yaml").model_dump(exclude={"dataset"}) == AeroConfig.load(
        file
    ).model_dump(exclude={"dataset"})
    (sample,) = stored(moved, "test")
    assert all(same(sample[key], array) for key, array in cases["run_2"].items())
    assert same(
        sample["volume_velocity"],
        np.load(stored_folder(moved, "run_2") / "volume_velocity.npy", mmap_mode="r"),
    )


def test_statistics_may_be_made_after_the_store(tmp_path, cli, cases, store):
    file = config_file(tmp_path, dataset_statistics="stats.yaml", normalize=True)
    assert cli("convert", file, "-o", store).code == 0
    assert cli("stats", store / "config.yaml", "-o", tmp_path / "stats.yaml").code == 0
    assert AeroConfig.load(store / "config.yaml").dataset_statistics.moments("surface_pressure")


def test_fields_that_this_config_does_not_need_are_kept_too(tmp_path, cases, store):
    np.save(tmp_path / "cases" / "run_1" / "volume_sdf.npy", np.ones(9))
    convert(AeroConfig.load(config_file(tmp_path, num_surface_points=2)), store)
    assert {path.stem for path in stored_folder(store, "run_1").glob("*.npy")} == {*SHAPES, "volume_sdf"}


def test_odd_keys_stay_inside_the_store(tmp_path, cases, store):
    key = '../a "b"\n*'
    specs = {**SPECS, "conditioning_dims": {key: 1}}
    for case in cases:
        np.save(tmp_path / "cases" / case / "c.npy", 7)
    convert(AeroConfig.load(config_file(tmp_path, {"fields": {key: "c.npy"}}, data_specs=specs)), store)
    assert stored(store)[0][key].tolist() == [7]
    assert not list(store.glob("*.npy"))


def test_a_second_run_redoes_only_what_changed(tmp_path, cases, store):
    config = AeroConfig.load(config_file(tmp_path))
    convert(config, store)
    assert convert(config.model_copy(update={"seed": 3}), store).unchanged == list(cases)
    np.save(source := tmp_path / "cases" / "run_2" / "surface_pressure.npy", np.ones(6, np.float32))
    os.utime(source, (1, 1))
    (stored_folder(store, "run_10") / "volume_position.npy").write_bytes(b"cut")
    assert convert(config, store).converted == ["run_2", "run_10"]
    assert same(stored(store)[1]["surface_pressure"], np.ones(6))
    changed = AeroConfig.load(config_file(tmp_path, {"fields": {"volume_velocity": "volume_position.npy"}}))
    assert convert(changed, store).converted == list(cases)
    assert same(stored(store)[0]["volume_velocity"], cases["run_1"]["volume_position"])


def test_a_bad_case_is_named_and_left_out_while_the_others_finish(tmp_path, cli, cases, store):
    file = config_file(tmp_path, {"splits": {"test": "run_2"}})
    assert cli("convert", file, "-o", store).code == 0
    np.save(tmp_path / "cases" / "run_2" / "surface_pressure.npy", [0, 0, 0, np.nan, 0, 0])
    (tmp_path / "cases" / "run_3").mkdir()
    done = cli("convert", file, "-o", store)
    assert done.code == 1
    assert 'case "run_2", key "surface_pressure": NaN in row 3' in done.err
    assert 'case "run_3", key "surface_position"' in done.err
    assert [stored(store).case_name(index) for index in range(len(stored(store)))] == ["run_1", "run_10"]


def test_a_config_that_fails_for_every_case_leaves_the_store_as_it_was(tmp_path, cli, cases, store):
    assert cli("convert", config_file(tmp_path), "-o", store).code == 0
    before = contents(store)
    misspelt = config_file(tmp_path, {"fields": {"surface_pressure": "presure.npy"}})
    assert (cli("convert", misspelt, "-o", store).code, contents(store)) == (1, before)


def killed_at(step, action):
    """Run `action` in a child that is killed at its nth change of the disk; tell whether it got that far."""
    if not (child := os.fork()):
        steps = itertools.count()

        def fatal(function):
            def call(*arguments, **options):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*arguments, **options)

            return call

        try:
            for name in ("rename", "replace", "rmdir"):
                setattr(os, name, fatal(getattr(os, name)))
            action()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("updating", [False, True])
def test_killed_at_any_step_and_run_again_it_gives_the_same_store(tmp_path, store, updating):
    write_cases(tmp_path / "cases", ["a", "b"], {"surface_position": (6, 3), "surface_pressure": (6,)})
    config = AeroConfig.load(config_file(tmp_path, num_surface_points=1))
    (earlier := tmp_path / "earlier").mkdir()
    if updating:
        convert(config, earlier)
        for case in "ab":
            np.save(tmp_path / "cases" / case / "surface_pressure.npy", np.ones(6))
    convert(config, tmp_path / "whole")
    resumed = []
    for step in itertools.count():
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(earlier, store)
        if not killed_at(step, lambda: convert(config, store)):
            break
        resumed.append(convert(config, store).unchanged)
        assert contents(store) == contents(tmp_path / "whole")
    assert all(kept in resumed for kept in ([], ["a"], ["a", "b"]))


def test_ctrl_c_leaves_whole_cases_and_a_store_that_says_it_is_unfinished(tmp_path, cases, store):
    def interrupted(items, description, total):
        yield next(items)
        next(items)
        raise KeyboardInterrupt

    config = AeroConfig.load(config_file(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        convert(config, store, progress=interrupted)
    assert {path.name for path in store.iterdir()} == {"manifest.json", "run_1"}
    assert "has not finished" in fault(
        lambda: open_dataset(config.model_copy(update={"dataset": {"root": store}}))
    )


def test_a_full_disk_leaves_the_store_as_it_was(tmp_path, cases, store):
    config = AeroConfig.load(config_file(tmp_path))
    convert(config, store)
    before = contents(store)
    np.save(tmp_path / "cases" / "run_2" / "surface_pressure.npy", np.ones(6))
    with pytest.raises(OSError, match="too large"), full_disk(220):
        convert(config, store)
    assert contents(store) == before


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("cases", "among the source cases"),
        ("cases/store", "among the source"),
        (".", "in the way"),
        ("mine", "in the way"),
        ("config.yaml", "is a file"),
    ],
)
def test_nothing_of_the_users_is_overwritten(tmp_path, cli, cases, output, message):
    file = config_file(tmp_path)
    (tmp_path / "mine" / "run_1").mkdir(parents=True)
    before = contents(tmp_path)
    done = cli("convert", file, "-o", tmp_path / output)
    assert (done.code, message in done.err, contents(tmp_path)) == (1, True, before)


def test_two_conversions_do_not_share_a_store(tmp_path, cases, store):
    config = AeroConfig.load(config_file(tmp_path))
    with changing(store, config.dataset, []):
        assert "another `typedflow convert`" in fault(lambda: convert(config, store))


def outputs_with(cli, file, name, *options):
    folder = file.parent / name
    assert cli("convert", file, "-o", folder, *options).code == 1
    assert cli("stats", folder / "config.yaml", "-o", folder / "stats.yaml", *options).code == 0
    return contents(folder)


@pytest.fixture
def uneven(tmp_path):
    for rows in range(1, 12):
        write_cases(
            tmp_path / "cases",
            [f"run_{rows}"],
            {key: (rows * 37, *shape[1:]) for key, shape in SHAPES.items()},
        )
    (tmp_path / "cases" / "run_4" / "volume_position.npy").unlink()
    return config_file(tmp_path)


def test_local_workers_give_the_same_bytes(cli, uneven):
    assert outputs_with(cli, uneven, "parallel", "--workers", 2) == outputs_with(cli, uneven, "serial")


def test_a_dask_cluster_gives_the_same_bytes(cli, uneven):
    from distributed import LocalCluster

    with LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        n_workers=1,
        threads_per_worker=2,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        on_cluster = outputs_with(cli, uneven, "cluster", "--scheduler", cluster.scheduler_address)
    assert on_cluster == outputs_with(cli, uneven, "serial")


def test_version_1_is_still_read_and_the_next_conversion_derives_its_centres_again(tmp_path, cli):
    pinned = shutil.copytree(VERSION_1, tmp_path / "copy")
    for path in (pinned / "cases").rglob("*.*"):
        os.utime(path, (1, 1))
    dataset = stored(pinned / "store")
    assert dataset[0]["surface_pressure"].tolist() == [[10], [20], [30], [40]]
    assert dataset.write_vtk(0, {"guess": np.ones(4)}, tmp_path) == [tmp_path / "body.vtk"]
    statistics = AeroConfig.load(pinned / "store" / "config.yaml").dataset_statistics
    assert statistics.moments("surface_pressure") == ((25,), (125**0.5,))
    np.save(position := pinned / "store" / "run_1" / "surface_position.npy", np.load(position) + 1)
    done = cli("convert", pinned / "config.yaml", "-o", pinned / "store")
    assert (done.out.startswith("Cases: 1 converted"), done.err) == (True, "")
    assert cli("convert", pinned / "config.yaml", "-o", pinned / "again").code == 0
    assert contents(pinned / "again") == contents(pinned / "store")
    assert cli("stats", pinned / "config.yaml", "-o", pinned / "stats.yaml").code == 0
    now, then = (DatasetStatistics.load(folder / "stats.yaml") for folder in (pinned, VERSION_1))
    assert (list(now.channels), now.scaling) == (list(then.channels), "per_axis")
    # The last bit of a logarithm depends on the processor.
    assert all(now.channels[key] == pytest.approx(then.channels[key], rel=1e-14) for key in then.channels)


@pytest.mark.parametrize(
    ("old", "new", "message"), [('"version": 1', '"version": 4', "version 4"), ("]", "", "damaged")]
)
def test_a_manifest_that_cannot_be_read(tmp_path, old, new, message):
    manifest = shutil.copytree(VERSION_1 / "store", tmp_path / "store") / "manifest.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert message in fault(lambda: stored(manifest.parent))

"""A store knows what it holds, is never edited in place, and opens in every version that was released."""

import json
import os
import pickle
import shutil
from pathlib import Path

import filelock
import numpy as np
import pytest
import torch

from tests.aero_data.cases import (
    config_of,
    contents,
    fault,
    mesh_case,
    same,
    stored_folder,
    surface_config,
    write_cases,
)
from tests.aero_data.test_convert import stored
from tests.aero_data.test_store_changes import POSITIONS, SURFACE, Plates, names
from typedflow.aero import AeroConfig, DatasetStatistics, convert, measure, open_dataset
from typedflow.data.config.measured import FieldSummary, Measured
from typedflow.data.names import CaseNames
from typedflow.data.stamps import stamp_of
from typedflow.schema.errors import ConfigError, DataError, TypedflowWarning

pytestmark = pytest.mark.filterwarnings("error::typedflow.schema.errors.TypedflowWarning")
# Each was made by the first commit that wrote its version, from files whose time was 1.
PINNED = Path(__file__).parent
PRESSURES = {1: [10, 20, 30, 40], 2: [30, 20, 40, 10], 3: [30, 20, 40, 10]}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "cases"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def pinned(version, tmp_path):
    project = shutil.copytree(PINNED / f"version_{version}", tmp_path / "copy")
    for path in (project / "cases").rglob("*.*"):
        os.utime(path, (1, 1))
    return AeroConfig.load(project / "config.yaml"), project / "store"


def pressures(dataset):
    return dataset[0]["surface_pressure"].flatten().tolist()


@pytest.mark.parametrize("version", PRESSURES)
def test_each_version_is_read_without_a_write_and_brought_up_to_date(tmp_path, version):
    config, store = pinned(version, tmp_path)
    before, times = contents(store), [path.stat().st_mtime_ns for path in (store, *store.rglob("*"))]
    dataset = pickle.loads(pickle.dumps(stored(store)))
    assert pressures(dataset) == PRESSURES[version]
    assert (10 * dataset.source_rows(0, "surface") + 10).tolist() == PRESSURES[version]
    (written,) = dataset.write_vtk(0, {"guess": dataset[0]["surface_pressure"]}, tmp_path)
    assert pytest.importorskip("pyvista").read(written)["guess"].ravel().tolist() == PRESSURES[1]
    assert times == [path.stat().st_mtime_ns for path in (store, *store.rglob("*"))]
    done = convert(config, store, shuffle=version > 1)
    assert (bool(done.unchanged), contents(store) == before) == (version == 3, version == 3)
    assert pressures(stored(store)) == PRESSURES[version]
    assert len(list(store.rglob("surface_pressure.npy"))) == 1


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_store_keeps_the_fields_that_the_converting_config_lacks(tmp_path, version):
    config, store = pinned(version, tmp_path)
    fields = {"surface_position": {"file": "body.vtk", "at": "cell"}}
    convert(config_of(config.dataset.root, {"fields": fields}, data_specs=POSITIONS), store)
    assert pressures(open_dataset(config_of(store, data_specs=SURFACE))) == PRESSURES[1]


def test_version_2_that_was_stopped_at_its_last_step_is_read_as_it_lies(tmp_path):
    config, store = pinned(2, tmp_path)
    (waiting := store / ".pending" / stamp_of("run_1")).mkdir(parents=True)
    (store / "run_1" / "surface_pressure.npy").rename(waiting / "surface_pressure.npy")
    np.save(store / "run_1" / "surface_pressure.npy", np.zeros((4, 1), np.float32))
    manifest = store / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"moving": {}', '"moving": {"run_1": []}'))
    before = contents(store)
    assert (pressures(stored(store)), contents(store)) == (PRESSURES[2], before)
    convert(config, store, shuffle=True)
    assert (pressures(stored(store)), list(store.glob(".*"))) == (PRESSURES[2], [])


def test_a_copy_of_version_2_with_a_file_of_another_shuffle_is_refused_and_mended(tmp_path):
    config, store = pinned(2, tmp_path)
    np.save(store / "run_1" / "surface_pressure.npy", np.float32([[10], [40], [20], [30]]))
    assert "of another version" in fault(lambda: pressures(stored(store)))
    assert convert(config, store, shuffle=True).converted == ["run_1"]
    assert pressures(stored(store)) == PRESSURES[2]


def test_no_part_of_a_newer_copy_mixes_with_the_older_one(root, store, tmp_path):
    case = write_cases(root, ["a"])["a"]
    convert(config_of(root), store, shuffle=True)
    older = shutil.copytree(store, tmp_path / "older")
    convert(config_of(root), store, shuffle=True, seed=1)
    files = [path.relative_to(store) for path in sorted(store.rglob("*.*"))]
    outcomes, rng = set(), np.random.default_rng(0)
    for trial in range(40):
        copy = shutil.copytree(older, tmp_path / f"copy_{trial}")
        for file in (each for each in files if rng.random() < 0.75):
            (copy / file).parent.mkdir(exist_ok=True)
            shutil.copyfile(store / file, copy / file)
        try:
            dataset = stored(copy)
            sample, rows = dict(dataset[0]), dataset.source_rows(0, "surface")
        except DataError:
            outcomes.add("refused")
            convert(config_of(root), copy, shuffle=True, seed=1)
            assert contents(copy) == contents(store)
        else:
            outcomes.add(tuple(rows.tolist()))
            assert all(same(sample[key], case[key][rows]) for key in case if key.startswith("surface"))
    assert len(outcomes) == 3


def test_a_reader_has_its_own_order_or_none_across_reshuffles(root, store):
    case = write_cases(root, ["a"])["a"]
    convert(config_of(root), store, shuffle=True)
    dataset = stored(store)
    rows = dataset.source_rows(0, "volume")
    convert(config_of(root), store, shuffle=True, seed=1)
    assert "has changed" in fault(lambda: dataset.source_rows(0, "volume"))
    assert "has changed" in fault(lambda: dataset[0])
    convert(config_of(root), store, shuffle=True)
    assert same(dataset[0]["volume_velocity"], case["volume_velocity"][rows])
    assert np.array_equal(np.load(store / "a" / "order@volume.npy"), rows)
    convert(config_of(root), store)
    assert not list(store.rglob("order@*"))
    assert torch.equal(stored(store).source_rows(0, "volume"), torch.arange(9))


def test_the_record_says_where_the_values_are_and_what_they_span(root, store):
    case = write_cases(root, ["a"])["a"]
    convert(config_of(root), store)
    folder, velocity = stored_folder(store, "a"), case["volume_velocity"]
    field = json.loads((folder / "case.json").read_text())["fields"]["volume_velocity"]
    values = np.fromfile(folder / field["file"], field["dtype"], offset=field["offset"])
    assert np.array_equal(values.reshape(field["shape"]), velocity)
    assert field["bounds"] == [velocity.min(0).tolist(), velocity.max(0).tolist()]


def test_files_are_copied_where_there_are_no_links(root, store, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    case = write_cases(root, ["a"])["a"]
    convert(config_of(root), store)
    np.save(root / "a" / "surface_pressure.npy", np.zeros(6))
    monkeypatch.setattr(os, "link", refuse)
    convert(config_of(root), store)
    assert same(stored(store)[0]["volume_velocity"], case["volume_velocity"])


def test_the_sources_config_reads_its_store_as_the_stores_own_does(root, store):
    root.mkdir()
    for number in range(5):
        np.savez(root / f"run_{number}.npz", xyz=np.eye(3) + 1000 + number, p=np.eye(3)[:, :2] + number)
    section = {
        "files": "*.npz",
        "origin": [1000, 1000, 1000],
        "exclude": "run_0",
        "splits": {"test": ["run_0", "run_1"]},
        "fields": {"surface_position": {"array": "xyz"}, "surface_pressure": {"array": "p", "columns": 1}},
    }
    convert(config_of(root, section, data_specs=SURFACE), store)
    assert AeroConfig.load(store / "config.yaml").dataset.origin == (1000, 1000, 1000)
    for config in (
        config_of(store, section, data_specs=SURFACE),
        config_of(store, data_specs=SURFACE),
        AeroConfig.load(store / "config.yaml"),
    ):
        assert names(open_dataset(config, "train")) == ["run_2.npz", "run_3.npz", "run_4.npz"]
        (sample,) = open_dataset(config, "test")
        assert same(sample["surface_position"], np.eye(3) + 1)
        assert same(sample["surface_pressure"], [1, 2, 1])
    with pytest.raises(ConfigError, match="converted with the origin"):
        open_dataset(config_of(store, {"origin": [0, 0, 1]}, data_specs=SURFACE), "train")
    other = config_of(store, {"fields": {"surface_pressure": "q.npz"}}, data_specs=SURFACE)
    assert 'no such field from "q.npz"' in fault(lambda: open_dataset(other, "train")[0])


def test_a_config_adds_splits_to_a_stores_or_redefines_them(root, store):
    write_cases(root, "abcde")
    convert(config_of(root, {"splits": {"train": ["a", "b", "c"], "test": "e"}}), store)
    for splits, training in ({}, "abc"), ({"val": "a"}, "bc"), ({"train": ["a", "d"]}, "ad"):
        assert names(open_dataset(config_of(store, {"splits": splits}), "train")) == list(training)
    assert names(open_dataset(config_of(store, {"splits": {"test": "a"}}), "test")) == ["a"]
    with pytest.raises(ConfigError, match='"train" shares "e"'):
        open_dataset(config_of(store, {"splits": {"train": "*"}}), "train")


def test_a_stores_splits_hold_for_a_users_data_set_over_it(store, tmp_path):
    convert(config_of(tmp_path, {"splits": {"test": "c"}}, data_specs=SURFACE), store, dataset=Plates("abc"))
    assert measure(config_of(store, data_specs=SURFACE), dataset=Plates("abc")).cases == 2


def test_a_held_out_case_that_was_excluded_in_the_stores_config_stays_out(root, store):
    write_cases(root, "abc")
    convert(config := config_of(root, {"splits": {"val": "b"}}), store)
    file = store / "config.yaml"
    file.write_text(file.read_text().partition("dataset:")[0] + "dataset: {root: ., exclude: b}")
    with pytest.raises(ConfigError, match='keeps "b" out of the data set'):
        convert(config, store)


@pytest.mark.parametrize("edit", [{"splits": {"val": "b"}}, {"exclude": "b"}])
def test_a_case_that_was_held_out_in_the_stores_config_stays_out(root, store, edit):
    write_cases(root, "abc")
    convert(config_of(root), store)
    file = store / "config.yaml"
    file.write_text(
        file.read_text().partition("dataset:")[0] + f"dataset: {json.dumps({'root': '.', **edit})}"
    )
    with pytest.raises(ConfigError, match='keeps "b" out of training'):
        convert(config_of(root), store)
    convert(config_of(root, edit), store)
    assert names(stored(store, "train")) == ["a", "c"]
    convert(config_of(root), store)
    assert names(stored(store, "train")) == ["a", "b", "c"]


def test_keys_that_are_stated_at_their_default_stay_stated(root, store):
    write_cases(root)
    convert(config_of(root, draw_blocks=0, logscale=[], position_scaling="per_axis"), store, shuffle=True)
    config = AeroConfig.load(store / "config.yaml")
    assert (config.draw_blocks, config.position_scaling) == (0, "per_axis")
    assert "logscale" in config.model_fields_set


def test_results_go_onto_a_copy_of_the_source_but_not_onto_other_points(root, store, tmp_path):
    pyvista = pytest.importorskip("pyvista")
    mesh = pyvista.PolyData(np.random.default_rng(0).random((3000, 3)))
    file = mesh_case(root, mesh, "m.vtk")
    convert(surface_config(root, "m.vtk", {}), store, shuffle=True)
    dataset, size = stored(store), file.stat().st_size
    os.utime(file, (5, 5))
    (written,) = dataset.write_vtk(0, {"x": dataset[0]["surface_position"]}, tmp_path / "out")
    assert np.array_equal(pyvista.read(written)["x"], mesh.points.astype(np.float32))
    mesh.points[[1500, 1501]] = mesh.points[[1501, 1500]]
    assert mesh_case(root, mesh, "m.vtk").stat().st_size == size
    assert "has changed" in fault(lambda: dataset.write_vtk(0, {"x": np.ones(3000)}, tmp_path / "out"))


def test_keys_of_a_users_data_set_that_are_not_stored_are_named(store):
    samples = [{"surface_position": np.eye(3), "surface_pressure": np.ones(3), "index": 0, "mach": 0.3}]
    with pytest.warns(TypedflowWarning, match='without the data set\'s "mach"\\. '):
        convert(AeroConfig(data_specs=SURFACE), store, dataset=samples)


def test_a_lock_that_outlasts_its_process_is_named(root, store, monkeypatch):
    write_cases(root)
    monkeypatch.setattr("typedflow.data.store.folder.FileLock", filelock.SoftFileLock)
    store.mkdir()
    (store / ".lock").touch()
    assert f"delete {store / '.lock'}" in fault(lambda: convert(config_of(root), store))


def test_a_source_on_another_drive_is_named_by_its_whole_path(root, store, monkeypatch):
    def on_two_drives(*paths):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    write_cases(root)
    monkeypatch.setattr(os.path, "relpath", on_two_drives)
    convert(config_of(root, dataset_statistics=root / "stats.yaml"), store)
    assert json.loads((store / "manifest.json").read_text())["source"] == root.as_posix()
    assert AeroConfig.load(store / "config.yaml").statistics_file == root / "stats.yaml"


def test_the_stores_config_does_not_grow_with_its_splits(store, tmp_path):
    cases = [f"{'x' * 200}_{number}" for number in range(20)]
    config = config_of(tmp_path, {"splits": {"test": {"fraction": 0.5}}}, data_specs=SURFACE)
    convert(config, store, dataset=Plates(cases))
    assert "xxx" not in (store / "config.yaml").read_text()
    assert 0 < len(stored(store, "test")) == 20 - len(stored(store, "train")) < 20


def test_statistics_of_many_long_names_fit_their_file(tmp_path):
    cases = {"\u044f" * 100 + f"_{n}": {"k" * 200: FieldSummary("0" * 8, 1.5, 2.5)} for n in range(4000)}
    statistics = measure(AeroConfig(data_specs=SURFACE), dataset=Plates("ab")).statistics
    measured = Measured.of(cases, [], {}, list(cases))
    statistics.model_copy(update={"measured": measured}).save(tmp_path / "stats.yaml")
    assert DatasetStatistics.load(tmp_path / "stats.yaml").measured == measured
    assert (len(measured.cases) > 2000, measured.names_every_case) == (True, False)


def test_a_name_without_its_suffix_is_looked_up_and_not_searched_for(monkeypatch):
    cases = CaseNames(["a/run_1.npz", "a/run_1.vtp", "a/run_10.npz"])
    monkeypatch.setattr("typedflow.data.names.fnmatchcase", lambda *_: pytest.fail("searched"))
    assert (cases.matching("a/run_1"), cases.matching("a/run_2")) == (["a/run_1.npz", "a/run_1.vtp"], [])

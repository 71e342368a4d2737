"""A store under readers, kills and second runs."""

import itertools
import os
import pickle
import shutil
import sys
import warnings

import numpy as np
import pytest
import torch

from tests.aero_data.cases import (
    SHAPES,
    SPECS,
    config_file,
    config_of,
    contents,
    fault,
    same,
    stored_folder,
    write_cases,
)
from tests.aero_data.test_convert import killed_at, stored
from tests.runners.capped import full_disk
from typedflow.aero import AeroConfig, AeroMultistagePipeline, GetitemDataset, convert, measure, open_dataset
from typedflow.data.store.reading import OpenStore
from typedflow.schema.errors import ConfigError, DataError, TypedflowWarning

pytestmark = pytest.mark.filterwarnings("error::typedflow.schema.errors.TypedflowWarning")
SURFACE = {"position_dim": 3, "domains": {"surface": {"output_dims": {"pressure": 1}}}}
POSITIONS = {"position_dim": 3, "domains": {"surface": {"output_dims": {}}}}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "cases"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def fill(root, value, names=("a", "b")):
    """Cases whose values are all `value`, and whose files all have one time."""
    for name, (key, shape) in itertools.product(names, SHAPES.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        np.save(path := root / name / f"{key}.npy", np.full(shape, value, np.float32))
        os.utime(path, (1, 1))


def values(dataset):
    return {each for sample in dataset for key in SHAPES for each in sample[key].flatten().tolist()}


def names(dataset):
    return [dataset.case_name(index) for index in range(len(dataset))]


@pytest.mark.parametrize("value", [1, 2])
@pytest.mark.parametrize("files_read", range(len(SHAPES)))
def test_a_conversion_in_the_middle_of_a_read_gives_no_mixed_sample(root, store, files_read, value):
    def read(case):
        found = []
        for key in SHAPES:
            if next(calls) == files_read:
                fill(root, value)
                os.utime(root / "a" / "surface_pressure.npy", (2, 2))
                convert(config_of(root), store)
            found.append(np.load(case.folder / case.record.fields[key].file).max())
        return found

    fill(root, 1)
    convert(config_of(root), store)
    opened, calls = OpenStore.of(store), itertools.count()
    if value == 1:
        assert opened.read("a", read) == [1] * len(SHAPES)
    else:
        assert "has changed since this data set was opened" in fault(lambda: opened.read("a", read))
    assert values(stored(store)) == {value}


def test_a_reader_goes_on_with_the_cases_that_are_as_they_were(root, store, tmp_path):
    fill(root, 1)
    convert(config_of(root), store)
    dataset = pickle.loads(pickle.dumps(stored(store)))
    fill(root, 2, ["b", "c"])
    os.utime(root / "a" / "surface_pressure.npy", (2, 2))
    assert convert(config_of(root), store).converted == ["a", "b", "c"]
    assert values([dataset[0]]) == {1}
    assert 'case "b": the store' in fault(lambda: dataset[1])
    assert "has changed" in fault(lambda: dataset.write_vtk(1, {"surface_x": np.ones(6)}, tmp_path / "out"))


def test_the_earlier_store_is_read_until_the_conversion_has_finished(root, store):
    def watched(results, description, total):
        for result in results:
            yield result
            seen.append(values(stored(store)))

    fill(root, 1)
    convert(config_of(root), store)
    fill(root, 2, "abc")
    seen = []
    convert(config_of(root), store, progress=watched)
    assert (seen, values(stored(store))) == ([{1}] * 3, {2})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_killed_at_any_step_the_store_opens_and_is_all_old_or_all_new(root, store, tmp_path):
    fill(root, 1)
    convert(config_of(root), earlier := tmp_path / "earlier")
    fill(root, 2, "ac")
    shutil.rmtree(root / "b")
    seen = set()
    for step in itertools.count():
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(earlier, store)
        if not killed_at(step, lambda: convert(config_of(root), store, shuffle=True)):
            break
        dataset = stored(store)
        seen.add((*names(dataset), *values(dataset)))
    assert seen == {("a", "b", 1), ("a", "c", 2)}


def test_a_full_disk_at_a_later_case_leaves_the_earlier_store(root, store):
    fill(root, 1)
    convert(config_of(root), store)
    fill(root, 2)
    for key in "volume_position", "volume_velocity":
        np.save(root / "b" / f"{key}.npy", np.full((9000, 3), 2, np.float32))
    with pytest.raises(OSError, match="too large"), full_disk(20_000):
        convert(config_of(root), store)
    assert values(stored(store)) == {1}
    assert convert(config_of(root), store).converted == ["b"]
    assert values(stored(store)) == {2}
    assert not list(store.glob(".*"))


def test_a_stopped_run_is_forgotten_when_its_source_is_put_back(root, store):
    def stopped(results, description, total):
        yield next(results)
        raise KeyboardInterrupt

    fill(root, 1)
    convert(config_of(root), store)
    before = contents(store)
    fill(root, 2)
    with pytest.raises(KeyboardInterrupt):
        convert(config_of(root), store, progress=stopped)
    fill(root, 1)
    assert (convert(config_of(root), store).unchanged, contents(store)) == (["a", "b"], before)


def test_another_source_with_equal_names_sizes_and_times(root, store, tmp_path, cli):
    fill(root, 1)
    fill(other := tmp_path / "other", 2)
    assert "source has changed" not in cli("convert", config_file(tmp_path), "-o", store).out
    done = cli("convert", config_file(tmp_path, {"root": "other"}), "-o", store)
    assert "The source has changed" in done.out
    assert "2 converted, 0 unchanged" in done.out
    assert values(stored(store)) == {2}
    fill(other, 3)
    assert convert(config_of(other), store).converted == ["a", "b"]


def test_a_store_that_moves_alone_or_with_its_source_is_unchanged(tmp_path):
    fill(tmp_path / "project" / "cases", 1)
    convert(config_of(tmp_path / "project" / "cases"), tmp_path / "project" / "store")
    alone = shutil.copytree(tmp_path / "project" / "store", tmp_path / "scratch" / "deep" / "store")
    done = convert(config_of(tmp_path / "project" / "cases"), alone)
    assert (done.unchanged, done.source_changed) == (["a", "b"], False)
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    done = convert(config_of(moved / "cases"), moved / "store")
    assert (done.unchanged, done.source_changed) == (["a", "b"], False)


def test_the_summary_counts_and_names_what_left_the_store(root, store, tmp_path, cli):
    fill(root, 1, old := [f"old_{number}" for number in range(21)])
    assert "left" not in cli("convert", config_file(tmp_path), "-o", store).out
    shutil.rmtree(root)
    fill(root, 2)
    out = cli("convert", config_file(tmp_path), "-o", store).out
    assert "21 cases left the store" in out
    assert all(f'"{name}"' in out and (store / name).is_dir() for name in old)
    assert names(stored(store)) == ["a", "b"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_fields_that_a_config_lacks_and_a_users_own_file_are_kept(root, store, shuffle):
    cases = write_cases(root, ["a"])
    convert(config_of(root), store)
    (store / "a" / "notes.txt").write_text("mine")
    assert convert(config_of(root, data_specs=SURFACE), store).unchanged == ["a"]
    os.utime(root / "a" / "surface_position.npy", (1, 1))
    (root / "a" / "volume_velocity.npy").unlink()
    assert convert(config_of(root, data_specs=POSITIONS), store, shuffle=shuffle).converted == ["a"]
    sample = open_dataset(config_of(store))[0]
    for key, array in cases["a"].items():
        order = np.load(store / "a" / f"order@{key.split('_')[0]}.npy") if shuffle else slice(None)
        assert same(sample[key], array[order])
    assert (store / "a" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("changed", [["surface_position"], ["surface_pressure"]])
def test_a_kept_field_of_an_earlier_version_of_its_case_is_not_read(root, store, changed):
    fill(root, 1, "a")
    convert(config_of(root), store)
    os.utime(root / "a" / "surface_position.npy", (2, 2))
    for key in changed:
        np.save(root / "a" / f"{key}.npy", np.full(SHAPES[key], 2, np.float32))
    with pytest.warns(TypedflowWarning, match='the stored "surface_pressure", which this config lacks'):
        convert(config_of(root, data_specs=POSITIONS), store)
    assert (stored_folder(store, "a") / "surface_pressure.npy").is_file()
    assert "of an earlier version of the case" in fault(lambda: open_dataset(config_of(store))[0])
    convert(config_of(root), store)
    assert same(stored(store)[0]["surface_pressure"], np.load(root / "a" / "surface_pressure.npy"))


def test_only_the_domain_that_changed_is_written_again(root, store):
    fill(root, 1, "a")
    convert(config_of(root), store, shuffle=True)
    before = {path.stem: path.stat().st_ino for path in stored_folder(store, "a").glob("*_*.npy")}
    np.save(root / "a" / "surface_pressure.npy", np.zeros(6))
    convert(config_of(root), store, shuffle=True)
    folder = stored_folder(store, "a")
    same_files = {key for key in before if (folder / f"{key}.npy").stat().st_ino == before[key]}
    assert same_files == {"volume_position", "volume_velocity"}


def test_an_optional_field_goes_with_its_source(root, store):
    fill(root, 1, "a")
    np.save(optional := root / "a" / "surface_sdf.npy", np.ones(6))
    config = config_of(root, num_surface_points=1, use_physics_features=True)
    convert(config, store)
    assert "surface_sdf" in stored(store)[0]
    optional.unlink()
    assert convert(config, store).converted == ["a"]
    assert "surface_sdf" not in stored(store)[0]


def test_a_users_file_under_the_name_of_a_new_field_is_not_overwritten(root, store):
    fill(root, 1, "a")
    convert(config_of(root, data_specs=SURFACE), store)
    (mine := store / "a" / "volume_position.npy").write_text("mine")
    assert "is in the way" in str(convert(config_of(root), store).failed["a"])
    assert mine.read_text() == "mine"


def test_a_store_without_its_manifest_is_refused_until_the_next_conversion(root, store):
    fill(root, 1)
    convert(config_of(root), store)
    shutil.rmtree(root / "b")
    convert(config_of(root), store)
    (store / "manifest.json").unlink()
    assert "has lost its manifest.json" in fault(lambda: stored(store))
    assert convert(config_of(root), store).unchanged == names(stored(store)) == ["a"]


@pytest.mark.parametrize("name", ["config.yaml", "manifest.json"])
def test_a_users_file_in_a_store_is_not_overwritten(root, store, name):
    fill(root, 1)
    convert(config_of(root), store)
    (store / name).write_text('{"mine": 1}')
    before = contents(store)
    assert "would be lost" in fault(lambda: convert(config_of(root), store))
    assert contents(store) == before
    (store / name).unlink()
    assert convert(config_of(root), store).unchanged == ["a", "b"]


@pytest.mark.parametrize("name", ["a/case.json", ".pending/notes.txt"])
def test_a_folder_that_only_resembles_a_store_is_left_alone(root, store, name):
    fill(root, 1)
    (store / name).parent.mkdir(parents=True)
    (store / name).write_text('{"solver": "mine"}')
    before = contents(store)
    assert "is in the way" in fault(lambda: convert(config_of(root), store))
    assert contents(store) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes")
def test_a_case_named_in_latin_1_is_named_and_left_out(root, store, tmp_path, cli):
    fill(root, 1, ["a", os.fsdecode("fl\u00fcgel".encode("latin-1"))])
    done = cli("convert", config_file(tmp_path), "-o", store)
    assert (done.code, "gel" in done.err, "not UTF-8" in done.err) == (1, True, True)
    assert names(stored(store)) == ["a"]


def test_without_mmap_a_sample_can_be_saved_onto_its_own_file(root, store):
    cases = write_cases(root, ["a"], {"surface_position": (50_000, 3), "surface_pressure": (50_000,)})
    config = config_of(root, {"mmap": False}, data_specs=SURFACE)
    position = open_dataset(config)[0]["surface_position"]
    np.save(root / "a" / "surface_position.npy", position.numpy())
    assert same(open_dataset(config)[0]["surface_position"], cases["a"]["surface_position"])
    convert(config, store)
    assert AeroConfig.load(store / "config.yaml").dataset.mmap is False


def test_a_damaged_pt_file_is_not_converted(root, store):
    fill(root, 1)
    (root / "b" / "surface_pressure.npy").unlink()
    torch.save(torch.full((6,), 1.5), path := root / "b" / "surface_pressure.pt")
    path.write_bytes(path.read_bytes().replace(np.float32(1.5).tobytes(), np.float32(3).tobytes(), 1))
    assert "checksum" in str(convert(config_of(root), store).failed["b"])


def test_point_data_in_one_case_and_cell_data_in_the_next_warns(root, store):
    pyvista = pytest.importorskip("pyvista")
    for case in "abc":
        mesh = pyvista.Plane(i_resolution=2, j_resolution=2)
        mesh["p"] = np.ones(mesh.n_cells if case == "b" else mesh.n_points)
        (root / case).mkdir(parents=True)
        mesh.save(root / case / "wall.vtp")
    fields = {"surface_position": "wall.vtp", "surface_pressure": {"file": "wall.vtp", "array": "p"}}
    for _ in "first", "second":
        with pytest.warns(TypedflowWarning, match='"b"'):
            convert(config_of(root, {"fields": fields}, data_specs=SURFACE), store)


def test_a_change_in_a_piece_of_a_case_is_noticed(root, store):
    pyvista = pytest.importorskip("pyvista")

    def save(value):
        mesh = pyvista.Plane(i_resolution=1, j_resolution=1)
        mesh["p"] = np.full(4, value, np.float32)
        (root / "a").mkdir(parents=True, exist_ok=True)
        pyvista.MultiBlock({"wall": mesh}).save(root / "a" / "case.vtm")
        os.utime(root / "a" / "case.vtm", (1, 1))

    source = {"file": "case.vtm", "block": "wall"}
    fields = {"surface_position": source, "surface_pressure": {**source, "array": "p"}}
    config = config_of(root, {"fields": fields}, data_specs=SURFACE)
    save(1)
    convert(config, store)
    assert convert(config, store).unchanged == ["a"]
    save(2)
    assert convert(config, store).converted == ["a"]
    assert same(stored(store)[0]["surface_pressure"], [2] * 4)


def test_a_moved_store_has_its_splits_tables_and_origin_without_their_files(root, store, tmp_path):
    cases = write_cases(root, [f"run_{number}" for number in range(12)])
    (tmp_path / "held_out.txt").write_text("3\nrun_4\n")
    (tmp_path / "runs.csv").write_text("run,speed\n" + "".join(f"{run},{run * 10}\n" for run in range(12)))
    dataset = {
        "splits": {"test": {"file": "held_out.txt"}, "val": {"fraction": 0.4}},
        "exclude": "run_11",
        "origin": [1, 0, 0],
        "fields": {"speed": {"table": "runs.csv", "key": "run", "array": "speed"}},
    }
    config = AeroConfig.load(
        config_file(tmp_path, dataset, data_specs={**SPECS, "conditioning_dims": {"speed": 1}})
    )
    expected = {split: names(open_dataset(config, split)) for split in ("all", "train", "val", "test")}
    convert(config, store)
    (tmp_path / "runs.csv").write_text((tmp_path / "runs.csv").read_text().replace("3,30", "3,33"))
    convert(config, store)
    moved = store.rename(tmp_path / "moved")
    for name in "held_out.txt", "runs.csv":
        (tmp_path / name).unlink()
    assert {split: names(stored(moved, split)) for split in expected} == expected
    sample = stored(moved, "test")[0]
    assert sample["speed"].tolist() == [33]
    assert same(sample["volume_position"], cases["run_3"]["volume_position"] - [1, 0, 0])


@pytest.mark.parametrize("shuffle", [False, True])
def test_statistics_belong_to_a_source_and_to_its_stores(root, store, tmp_path, shuffle):
    write_cases(root)
    file = config_file(
        tmp_path, {"splits": {"test": "run_2"}}, dataset_statistics="stats.yaml", normalize=True
    )
    measure(AeroConfig.load(file)).statistics.save(tmp_path / "stats.yaml")
    convert(AeroConfig.load(file), store, shuffle=shuffle)
    stored(shutil.copytree(store, tmp_path / "copy"))
    measure(AeroConfig.load(store / "config.yaml")).statistics.save(tmp_path / "stats.yaml")
    open_dataset(AeroConfig.load(file), "train")
    for path in root.glob("*/surface_pressure.npy"):
        np.save(path, np.load(path) * 1000)
    with warnings.catch_warnings(action="ignore"):
        convert(AeroConfig.load(file), store, shuffle=shuffle)
    with pytest.raises(ConfigError, match=r"stats\.yaml"):
        stored(store)


class Plates(GetitemDataset):
    def __init__(self, names, pressure=1.0):
        self.names, self.pressure = names, pressure

    def __len__(self):
        return len(self.names)

    def case_name(self, index):
        return self.names[index]

    def getitem_surface_position(self, index):
        return np.arange(15.0).reshape(5, 3) + index

    def getitem_surface_pressure(self, index):
        return np.full(5, np.nan if self.names[index] == "bad" else self.pressure if index else 0)


def test_a_users_own_data_set_is_converted_and_known_by_its_values(store):
    config, cases = AeroConfig(data_specs=SURFACE), ["wings/a", "wings/b", "bad"]
    done = convert(config, store, dataset=Plates(cases))
    assert (done.converted, "NaN in row 0" in str(done.failed["bad"])) == (cases[:2], True)
    assert names(stored(store)) == cases[:2]
    assert same(stored(store)[1]["surface_position"], np.arange(15).reshape(5, 3) + 1)
    done = convert(config, store, dataset=Plates(cases, pressure=2))
    assert (done.unchanged, done.converted) == (["wings/a"], ["wings/b"])
    assert same(stored(store)[1]["surface_pressure"], [2] * 5)


def test_a_list_of_samples_is_converted_with_the_configs_splits(store, tmp_path):
    samples = [{"surface_position": torch.ones(4, 3) * n, "surface_pressure": [n] * 4} for n in range(11)]
    config = config_of(tmp_path, {"splits": {"test": ["10"]}}, data_specs=SURFACE)
    convert(config, store, dataset=samples, shuffle=True)
    assert [sample["surface_pressure"][0].item() for sample in stored(store, "train")] == list(range(10))
    assert names(stored(store, "test")) == ["10"]
    failed = convert(
        AeroConfig(data_specs=SURFACE),
        store,
        dataset=[{"surface_position": np.ones((4, 3)), "surface_presure": 1}],
    ).failed
    assert 'Did you mean "surface_presure"' in str(failed["0"])


@pytest.mark.parametrize("cases", [["../a"], ["/a"], [""], ["a", "a"], ["a", "a/b"], ["config.yaml"], []])
def test_names_that_cannot_be_folders_are_refused_before_anything_is_written(store, tmp_path, cases):
    with pytest.raises((ConfigError, DataError)):
        convert(AeroConfig(data_specs=SURFACE), store, dataset=Plates(cases))
    assert not contents(tmp_path)


def test_inline_statistics_raise_no_warning_in_the_store(root, store):
    write_cases(root)
    config = config_of(root, data_specs=SURFACE, num_surface_points=2)
    convert(
        config.model_copy(update={"normalize": True, "dataset_statistics": measure(config).statistics}), store
    )
    config = AeroConfig.load(store / "config.yaml")
    assert AeroMultistagePipeline(config)([open_dataset(config)[0]])["surface_position"].max() <= 1000


def test_splits_find_the_cases_of_joined_data_sets_and_refuse_nameless_ones(store, tmp_path):
    config = config_of(tmp_path, {"splits": {"test": "c"}}, data_specs=SURFACE)
    joined = torch.utils.data.Subset(Plates("ab") + Plates("cd"), [1, 2])
    convert(config, store, dataset=joined)
    assert (names(stored(store, "train")), names(stored(store, "test"))) == (["b"], ["c"])
    with pytest.raises(ConfigError, match="does not name its cases"):
        convert(config, store, dataset=[joined[0], joined[1]])

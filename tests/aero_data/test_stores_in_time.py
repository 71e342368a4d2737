"""Stores of trajectories, grids, integers and cases along an axis."""

import json
import os
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import pyvista
import torch
from numpy.lib import format as npy

from tests.aero_data.cases import contents, fault, stored_folder
from tests.aero_data.test_axes import config_of, save
from tests.aero_data.test_windows import POINTS, SERIES, write_series
from tests.aero_data.trajectories import real_config
from typedflow import CheckError, ConfigError, TypedflowWarning
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, measure, open_dataset
from typedflow.data import mapped_rows, windows
from typedflow.data.formats import hdf5
from typedflow.data.store import record
from typedflow.data.windows import inputs_ahead

pytestmark = pytest.mark.filterwarnings("error::typedflow.schema.errors.TypedflowWarning")
PINNED = Path(__file__).parent / "version_3_time"
GRID = {"domain": "volume", "layout": "channels_last"}
SPECS = {
    "domains": {"volume": {"output_dims": {"u": 2}, "feature_dim": {"kind": 1}}},
    "conditioning_dims": {"angle": 1},
    "global_output_dims": {"lift": 1},
    "dtypes": {"kind": "int64"},
}
FIELDS = {
    "volume_u": {"array": "u", "axes": "case time x y channel", "times": "t"},
    "kind": {"array": "kind", "axes": "case x y"},
    "angle": {"array": "angle", "axes": "case time"},
    "lift": {"array": "lift", "axes": "case time"},
}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def write_flow(root, cases=2, steps=7, grid=(4, 6), suffix=".h5"):
    root.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    arrays = {
        "u": rng.random((steps, cases, *grid, 2), np.float32).swapaxes(0, 1).copy(),
        "kind": np.arange(cases * grid[0] * grid[1]).reshape(cases, *grid) + 2**40,
        "angle": np.add.outer(np.arange(cases), np.arange(steps) / 2),
        "lift": np.add.outer(np.arange(cases), np.arange(steps) * 3.0),
        "t": 10 + np.arange(steps) / 4,
    }
    save(root / f"flow{suffix}", **arrays)
    return arrays


def flow(root, fields=FIELDS, section=None, specs=SPECS, **keys):
    return AeroConfig.model_validate(
        {
            "data_specs": {"position_dim": 2, **specs},
            "dataset": {"root": root, "files": "flow.*", "fields": fields, **(section or {})},
            "use_physics_features": True,
            "time": {},
            **keys,
        }
    )


def reading(store, **changes):
    config = AeroConfig.load(store / "config.yaml")
    return AeroConfig.model_validate({**config._stated_keys(), "dataset": config.dataset, **changes})


def assert_same_windows(stored, source):
    assert len(stored) == len(source) > 0
    for index, (ours, theirs) in enumerate(zip(stored, source, strict=True)):
        rows = stored.source_rows(index, "volume")
        assert (stored.window(index), ours.keys()) == (source.window(index), theirs.keys())
        for key in ours.keys() - {"index"}:
            wanted = theirs[key][rows] if len(theirs[key]) == len(rows) else theirs[key]
            torch.testing.assert_close(ours[key], wanted, rtol=0, atol=0)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("grid", [(4, 6), (150, 256)])
def test_one_store_serves_any_window(tmp_path, store, shuffle, grid):
    write_flow(root := tmp_path / "cases", grid=grid)
    assert convert(flow(root), store, shuffle=shuffle).converted == ["flow.h5/0", "flow.h5/1"]
    for time in {}, {"history": 2, "horizon": 2, "stride": 2}, {"history": 3, "uneven_steps": True}:
        source = open_dataset(flow(root, time=time))
        for config in reading(store, time=time), flow(store, time=time, section={"mmap": False}):
            assert_same_windows(open_dataset(config), source)
    stored = open_dataset(reading(store, time={"stride": 2}))
    assert stored.future(0)["lift"].tolist() == [[6], [12], [18]]
    assert inputs_ahead(stored[0], 2)["angle"].tolist() == [2]


def test_a_trajectory_lies_step_by_step_and_its_record_says_so(tmp_path, store):
    arrays = write_flow(root := tmp_path / "cases")
    convert(flow(root, grid=GRID, time={"history": 2}), store)
    folder = stored_folder(store, "flow.h5/1")
    written = json.loads((folder / "case.json").read_text())
    assert np.array_equal(np.load(folder / "volume_u.npy"), arrays["u"][1].reshape(7, 24, 2))
    assert written["times"] == arrays["t"].tolist()
    assert {key: (" ".join(each["axes"]), each["dtype"]) for key, each in written["fields"].items()} == {
        "volume_position": ("row channel", "<f4"),
        "volume_u": ("time row channel", "<f4"),
        "kind": ("row channel", "<i8"),
        "angle": ("time channel", "<f4"),
        "lift": ("time channel", "<f4"),
        "volume_shape": ("axis", "<i8"),
    }
    config = AeroConfig.load(store / "config.yaml")
    assert (config.time.history, config.grid.layout, config.grid.axes) == (2, "channels_last", ("x", "y"))


def test_the_pinned_store_is_read_and_is_what_its_source_gives_today(tmp_path):
    project = shutil.copytree(PINNED, tmp_path / "copy")
    os.utime(project / "cases/flow.npz", (1, 1))
    config, store = AeroConfig.load(project / "config.yaml"), project / "store"
    dataset, before = open_dataset(AeroConfig.load(store / "config.yaml")), contents(store)
    assert dataset.window(1) == ("flow.npz/0", range(1, 3), (0.5, 1.0))
    assert dataset[1]["volume_u"][:2].tolist() == [[[6], [12]], [[7], [13]]]
    assert (dataset[1]["volume_shape"].tolist(), dataset[1]["kind"][5].tolist()) == ([2, 3], [2**40 + 5])
    assert (convert(config, store).unchanged, contents(store)) == (["flow.npz/0"], before)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_trajectory_is_never_held_whole_and_its_runs_change_no_byte(tmp_path, store, monkeypatch, shuffle):
    size = write_flow(root := tmp_path / "cases", 1, 100, (64, 64))["u"].nbytes
    # In this process, so that its memory is seen.
    monkeypatch.setattr(hdf5.Hdf5Reader, "may_crash", False)
    convert(flow(root), tmp_path / "whole", shuffle=shuffle)
    monkeypatch.setattr(windows, "RUN_BYTES", size // 30)
    tracemalloc.start()
    convert(flow(root), store, shuffle=shuffle)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2
    assert contents(store) == contents(tmp_path / "whole")


def test_a_late_nan_or_other_rows_fail_their_case(tmp_path, store, monkeypatch):
    monkeypatch.setattr(windows, "RUN_BYTES", 1)
    write_series(tmp_path / "a", range(4))
    write_series(tmp_path / "b", range(4), lambda time: POINTS[: 6 if time == 3 else 7])
    write_series(tmp_path / "c", range(4))
    (mesh := pyvista.read(file := tmp_path / "c/flow_2.vtp"))["u"] = np.r_[np.nan, np.ones(6)]
    mesh.save(file)
    done = convert(config_of(tmp_path, SERIES, 1, 3, {"cases": "[abc]"}, time={}), store)
    assert done.converted == ["a"]
    assert "6 rows at step 3, but 7 at step 0" in str(done.failed["b"])
    assert "NaN in step 2" in str(done.failed["c"])
    assert not list(store.glob(".partial*"))


def test_a_run_that_has_gained_or_changed_a_step_is_converted_again(tmp_path, store):
    def moving(time):
        return POINTS + time

    for case in "ab":
        write_series(tmp_path / case, range(3), moving)
    config = config_of(tmp_path, SERIES, 1, 3, {"cases": "[ab]"}, time={})
    convert(config, store, shuffle=True)
    opened = open_dataset(reading(store))
    assert convert(config, store, shuffle=True).unchanged == ["a", "b"]
    for case, time, points in ("b", 3, moving), ("a", 1, lambda time: POINTS + 1.5):
        write_series(tmp_path / case, [time], points)
        assert convert(config, store, shuffle=True).converted == [case]
        assert_same_windows(open_dataset(reading(store)), open_dataset(config))
    assert "has changed" in fault(lambda: opened[2])


def test_other_times_of_the_same_values_are_a_change(tmp_path, store):
    arrays = write_flow(root := tmp_path / "cases")
    convert(flow(root), store)
    opened = open_dataset(reading(store))
    save(root / "flow.h5", **{**arrays, "t": 2 * arrays["t"]})
    convert(flow(root), store)
    assert open_dataset(reading(store)).window(0).times == (20, 20.5)
    assert "has changed" in fault(lambda: opened[0])


@pytest.mark.parametrize("suffix", [".pt", ".npz", ".h5"])
def test_the_cases_of_one_file_do_not_each_go_through_it(tmp_path, store, monkeypatch, suffix):
    calls = []

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *given, **named: calls.append(name) or function(*given, **named)
        )

    for owner, name in (
        (record, "probe_stamp"),
        (zipfile.ZipFile, "testzip"),
        (npy, "read_array"),
        (torch, "load"),
        (hdf5, "_linked"),
    ):
        count(owner, name)
    monkeypatch.setattr(hdf5.Hdf5Reader, "may_crash", False)
    counts = []
    for cases in 2, 8:
        write_flow(root := tmp_path / str(cases), cases, suffix=suffix)
        calls.clear()
        assert len(convert(flow(root), store / str(cases)).converted) == cases
        assert len(convert(flow(root), store / str(cases)).unchanged) == cases
        counts.append(sorted(calls))
    assert counts[0] == counts[1] != []


def test_a_grid_keeps_its_order_in_a_shuffled_store(tmp_path, store):
    write_flow(root := tmp_path / "cases")
    convert(flow(root), store, shuffle=True)
    as_points = open_dataset(reading(store))
    assert 'has no shape for "volume"' in fault(lambda: open_dataset(flow(store, grid=GRID))[0])
    convert(config := flow(root, grid=GRID), store, shuffle=True)
    assert "has changed" in fault(lambda: as_points[0])
    assert (reading(store).draw_blocks, list(store.rglob("order@*"))) == (0, [])
    batch = AeroMultistagePipeline(reading(store))([open_dataset(reading(store))[3]])
    torch.testing.assert_close(batch, AeroMultistagePipeline(config)([open_dataset(config)[3]]))
    assert len(convert(config, store, shuffle=True).unchanged) == 2
    points = reading(store, grid=None, draw_blocks=2, num_volume_points=8)
    with pytest.raises(CheckError, match="is not shuffled"):
        AeroMultistagePipeline(points)([open_dataset(points)[0]])
    with pytest.warns(TypedflowWarning, match='"volume_shape"'):
        convert(flow(root), store, shuffle=True)
    assert "earlier version" in fault(lambda: open_dataset(flow(store, grid=GRID))[0])


def test_runs_of_rows_are_drawn_at_every_step(tmp_path, store, monkeypatch):
    arrays = write_flow(root := tmp_path / "cases", grid=(150, 256))
    keys = {"time": {"history": 2, "stride": 2}, "num_volume_points": 2048}
    convert(flow(root, **keys), store, shuffle=True)
    monkeypatch.setattr(mapped_rows, "take_in_order", lambda *_: pytest.fail("went through the mapping"))
    batch = AeroMultistagePipeline(config := reading(store))([open_dataset(config)[1]])
    rows = batch["kind"].flatten() - 2**40
    assert len(set(rows.tolist())) == 2048
    expected = arrays["u"][0].reshape(7, -1, 2)[1:6:2, rows].swapaxes(0, 1)
    assert np.array_equal(torch.cat([batch["volume_u_history"], batch["volume_u_target"]], 2)[0], expected)


def test_fields_that_a_config_lacks_are_kept_while_they_have_its_steps(tmp_path, store):
    arrays = write_flow(root := tmp_path / "cases")
    save(root / "other.h5", v=arrays["u"] + 1)
    specs = {"domains": {"volume": {"output_dims": {"u": 2}}}}
    both = {"domains": {"volume": {"output_dims": {"u": 2, "v": 2}}}}
    fields = {"volume_u": FIELDS["volume_u"]}
    other = {"volume_v": {"file": "other.h5", "array": "v", "axes": "case time x y channel"}}
    convert(flow(root, fields | other, specs=both), store)
    convert(flow(root, fields, specs=specs), store, shuffle=True)
    sample = open_dataset(flow(store, {}, specs=both))[2]
    assert torch.equal(sample["volume_v"], sample["volume_u"] + 1)
    write_flow(root, steps=8)
    with pytest.warns(TypedflowWarning, match='"volume_v"'):
        convert(flow(root, fields, specs=specs), store, shuffle=True)


def test_a_store_is_converted_and_measured_as_its_source_is(tmp_path, store):
    write_flow(root := tmp_path / "cases")
    convert(config := flow(root, time={"target": "delta"}), store)
    convert(reading(store), tmp_path / "shuffled", shuffle=True)
    assert_same_windows(open_dataset(reading(tmp_path / "shuffled")), open_dataset(config))
    assert measure(reading(store)).statistics == measure(config).statistics


def test_a_stored_trajectory_can_be_rescaled(tmp_path, store):
    write_flow(root := tmp_path / "cases")
    convert(flow(root), store)
    axes = {"volume_u": "time row channel", "lift": "time channel", "angle": ""}
    fields = {key: {"file": f"{key}.npy", "scale": 2, "axes": each} for key, each in axes.items()}
    doubled, plain = (open_dataset(flow(store, each, time={"history": 2}))[1] for each in (fields, {}))
    assert all(torch.equal(doubled[key], 2 * plain[key]) for key in fields)


def test_a_store_and_a_config_that_disagree_on_time_are_refused(tmp_path, store):
    write_flow(root := tmp_path / "cases")
    convert(flow(root), store)
    with pytest.raises(ConfigError, match="at each step of a trajectory"):
        open_dataset(reading(store, time=None))
    last = {key: {**each, "time": "last"} if "time" in each["axes"] else each for key, each in FIELDS.items()}
    convert(steady := flow(root, last, time=None), store)
    torch.testing.assert_close(dict(open_dataset(reading(store))[1]), dict(open_dataset(steady)[1]))
    assert "has no steps in the store" in fault(lambda: open_dataset(reading(store, time={})))


def test_a_held_out_trajectory_with_a_copy_is_refused(tmp_path, store):
    arrays = write_flow(root := tmp_path / "cases")
    copied = {name: each if name == "t" else each[[0, 0]] for name, each in arrays.items()}
    config = flow(root, section={"splits": {"test": "flow.h5/1"}})
    save(root / "flow.h5", **copied)
    assert "has a copy in another split" in fault(lambda: convert(config, store))
    copied["u"][1, -1] += 1
    save(root / "flow.h5", **copied)
    convert(config, store)
    assert list(open_dataset(flow(store), "test").windows_by_case()) == ["flow.h5/1"]


def test_arrays_in_the_root_get_a_store_beside_them(tmp_path, store):
    write_flow(tmp_path)
    fields = {"volume_u": {**FIELDS["volume_u"], "file": "flow.h5"}}
    convert(config := config_of(tmp_path, fields, time={}), store)
    assert_same_windows(open_dataset(config_of(store, fields, time={})), open_dataset(config))


@pytest.mark.parametrize("name", ["cavity", "pitching"])
def test_real_runs_come_from_a_shuffled_store_as_from_their_files(shared_data, store, name):
    config = real_config(shared_data, name)
    assert not convert(config, store, shuffle=True).failed
    assert_same_windows(open_dataset(reading(store)), open_dataset(config))

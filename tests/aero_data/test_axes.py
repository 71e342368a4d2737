"""Arrays whose axes a source names."""

import pickle

import h5py
import numpy as np
import pytest
import torch
import zarr

from typedflow import ConfigError, DataError
from typedflow.aero import AeroConfig, open_dataset
from typedflow.data.formats import entries, hdf5

U = np.random.default_rng(0).random((3, 5, 4, 6, 2), np.float32)


def config_of(root, fields, width=2, dimensions=2, section=None, specs=None, **keys):
    data_specs = {"position_dim": dimensions, "volume_output_dims": {"u": width}, **(specs or {})}
    dataset = {"root": root, "fields": fields, **(section or {})}
    return AeroConfig.model_validate({"data_specs": data_specs, "dataset": dataset, **keys})


def save(path, **arrays):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    elif path.suffix == ".zarr":
        zarr.save_group(path, **arrays)
    elif path.suffix == ".pt":
        torch.save({name: torch.from_numpy(each) for name, each in arrays.items()}, path)
    else:
        np.savez(path, **arrays)


@pytest.mark.parametrize("suffix", [".h5", ".zarr", ".pt", ".npz"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (4, 3, 2, 1, 0), (1, 0, 4, 3, 2)])
def test_any_order_of_axes_in_any_format_gives_the_same_windows(tmp_path, suffix, order):
    save(tmp_path / f"flow{suffix}", u=np.ascontiguousarray(U.transpose(order)))
    axes = " ".join(["case", "time", "x", "y", "channel"][at] for at in order)
    fields = {"volume_u": {"file": f"flow{suffix}", "array": "u", "axes": axes}}
    dataset = open_dataset(config_of(tmp_path, fields, time={"stride": 2}, grid={"domain": "volume"}))
    assert len(dataset) == 9
    sample = pickle.loads(pickle.dumps(dataset))[4]
    assert dataset.window(4) == (f"flow{suffix}/1", range(1, 4, 2), (1.0, 3.0))
    np.testing.assert_array_equal(sample["volume_u"], U[1, 1:4:2].reshape(2, 24, 2).swapaxes(0, 1))
    assert sample["volume_shape"].tolist() == [4, 6]
    np.testing.assert_allclose(sample["volume_position"][[1, 6, 23]], [[0, 0.2], [1 / 3, 0], [1, 1]])


def test_only_a_windows_slice_of_an_hdf5_file_is_read(tmp_path, monkeypatch):
    # An array without chunks is mapped from its second window on.
    with h5py.File(tmp_path / "flow.h5", "w") as file:
        file.create_dataset("u", data=U, chunks=True)
    fields = {"volume_u": {"file": "flow.h5", "array": "u", "axes": "case time x y channel"}}
    dataset, sizes, checks = open_dataset(config_of(tmp_path, fields, time={})), [], []
    read, check = h5py.Dataset.__getitem__, hdf5.require_whole
    monkeypatch.setattr(
        h5py.Dataset, "__getitem__", lambda *given: sizes.append((got := read(*given)).size) or got
    )
    monkeypatch.setattr(hdf5, "require_whole", lambda *given, **more: checks.append(check(*given, **more)))
    dataset[0], dataset[7]
    assert (sizes, len(checks)) == ([96, 96], 1)


@pytest.mark.parametrize("grows", [0, 1])
def test_chunks_of_an_array_that_grows_along_any_axis(tmp_path, grows):
    values = np.random.default_rng(2).random((3, 3, 5000), np.float32)
    with h5py.File(tmp_path / "flow.h5", "w", libver="latest") as file:
        most = [None if axis == grows else size for axis, size in enumerate(values.shape)]
        file.create_dataset("u", data=values, chunks=(1, 1, 5000), maxshape=most)
    fields = {"volume_u": {"file": "flow.h5", "array": "u", "axes": "case time x"}}
    dataset = open_dataset(config_of(tmp_path, fields, 1, 1, time={"history": 2}))
    np.testing.assert_array_equal(torch.stack([each["volume_u"][..., 0].T for each in dataset]), values)


def test_a_file_of_many_cases_is_loaded_once_until_it_changes(tmp_path, monkeypatch):
    save(tmp_path / "flow.pt", u=U[:, 0])
    loads, load = [], entries.load
    monkeypatch.setattr(entries, "load", lambda *given: loads.append(given) or load(*given))
    dataset = open_dataset(
        config_of(
            tmp_path, {"volume_u": {"axes": "case x y channel", "array": "u"}}, section={"files": "*.pt"}
        )
    )
    dataset[0]["volume_u"].zero_()
    np.testing.assert_array_equal(dataset[0]["volume_u"], U[0, 0].reshape(24, 2))
    assert len(loads) == 1
    save(tmp_path / "flow.pt", u=U[:, 1], other=U)
    np.testing.assert_array_equal(dataset[2]["volume_u"], U[2, 1].reshape(24, 2))


def test_large_mapped_cases_stay_apart_and_private(tmp_path):
    values = np.random.default_rng(1).random((3, 70_000), np.float32)
    np.save(tmp_path / "u.npy", values)
    dataset = open_dataset(config_of(tmp_path, {"volume_u": {"file": "u.npy", "axes": "case x"}}, 1, 1))
    fields = [dict.get(dataset[at], "volume_u") for at in range(3)]
    assert len({each.stamp for each in fields}) == 3
    np.testing.assert_array_equal(fields[0].take(slice(100, 900))[:, 0], values[0, 100:900])
    dataset[1]["volume_u"].zero_()
    np.testing.assert_array_equal(dataset[1]["volume_u"][:, 0], values[1])


def test_positions_may_be_a_line_for_each_axis(tmp_path):
    (tmp_path / "run").mkdir()
    save(tmp_path / "run/flow.h5", u=U[0, 0].swapaxes(0, 1), xs=np.arange(4.0) ** 2, ys=-np.arange(6.0))
    fields = {
        "volume_u": {"file": "flow.h5", "array": "u", "axes": "y x channel"},
        "volume_position": {"file": "flow.h5", "array": ["xs", "ys"], "axes": "x y"},
    }
    sample = open_dataset(config_of(tmp_path, fields))[0]
    assert sample["volume_position"][3 * 6 + 2].tolist() == [9, -2]
    np.testing.assert_array_equal(sample["volume_u"][3 * 6 + 2], U[0, 0, 3, 2])
    fields["volume_position"]["axes"] = "y x"
    with pytest.raises(DataError, match='List the lines as "x", "y"'):
        open_dataset(config_of(tmp_path, fields))[0]


def test_the_order_of_fields_moves_no_case_between_splits(tmp_path):
    np.save(tmp_path / "u.npy", np.zeros((40, 4)))
    np.save(tmp_path / "mach.npy", np.zeros(40))
    fields = {"volume_u": {"file": "u.npy", "axes": "case x"}, "mach": {"file": "mach.npy", "axes": "case"}}

    def first_name(fields, split="all", **section):
        config = config_of(tmp_path, fields, 1, 1, section, {"conditioning_dims": {"mach": 1}})
        return open_dataset(config, split).case_name(0)

    backwards, splits = dict(reversed(fields.items())), {"test": {"fraction": 0.3}}
    assert (first_name(fields), first_name(backwards)) == ("u.npy/0", "mach.npy/0")
    with pytest.raises(ConfigError, match="Name one under"):
        first_name(fields, "test", splits=splits)
    assert len({first_name(each, "test", splits=splits, files="u.npy") for each in (fields, backwards)}) == 1


def test_arrays_in_the_root_are_found_by_a_dumped_config_too(tmp_path):
    np.save(tmp_path / "u.npy", U[:, 0])
    fields = {"volume_u": {"file": "u.npy", "axes": "case x y channel"}}
    dumped = AeroConfig.model_validate(config_of(tmp_path, fields).model_dump())
    assert open_dataset(dumped).case_name(2) == "u.npy/2"
    with pytest.raises(ConfigError, match='Remove "origin"'):
        config_of(tmp_path, fields, section={"origin": [5, 5]})


@pytest.mark.parametrize(("time", "step"), [("last", 4), (0.2, 2)])
def test_one_step_of_an_axis_of_time_is_a_steady_field(tmp_path, time, step):
    save(tmp_path / "flow.h5", u=U, t=np.arange(5, dtype=np.float32) / 10)
    source = {"file": "flow.h5", "array": "u", "axes": "case time x y channel", "times": "t", "time": time}
    sample = open_dataset(config_of(tmp_path, {"volume_u": source}))[2]
    np.testing.assert_array_equal(sample["volume_u"], U[2, step].reshape(24, 2))


def test_integers_keep_every_digit_and_fractions_are_refused(tmp_path):
    save(tmp_path / "flow.h5", u=U[0, 0], label=np.full((4, 6), 2**53 + 1), share=np.full((4, 6), 0.5))
    specs = {"volume_feature_dim": {"label": 1}, "dtypes": {"label": "int64"}}

    def label_from(name):
        fields = {"volume_u": {"array": "u", "axes": "x y channel"}, "label": {"array": name, "axes": "x y"}}
        config = config_of(
            tmp_path, fields, section={"files": "*.h5"}, specs=specs, use_physics_features=True
        )
        return open_dataset(config)[0]["label"]

    assert label_from("label")[0].item() == 2**53 + 1
    with pytest.raises(DataError, match=r"holds 0\.5, which is no whole number"):
        label_from("share")


@pytest.mark.parametrize(
    ("other", "error", "words"),
    [
        ({"array": "k", "axes": "case y x"}, DataError, r'shape \[6, 4\] along "x y", but that of'),
        ({"array": "k", "axes": "x case y"}, DataError, "has 3 cases, but .* has 4"),
        ({"array": "k", "axes": "x y"}, DataError, r'shape \[3, 4, 6\], but "axes" has 2 names'),
        ({"array": "flat"}, DataError, "the order of these rows on it is not known"),
        ({"array": "k", "axes": "case x z"}, ConfigError, "Name the same in each"),
        ({"array": "k", "axes": "cases x y"}, ConfigError, 'Write "case"'),
        ({"array": "k", "axes": "case t x"}, ConfigError, 'write "time"'),
        ({"array": "k", "axes": "case x x"}, ConfigError, "two axes are named"),
        ({"array": "k", "axes": "case channel"}, ConfigError, 'one of its axes is "row"'),
        ({"array": "k", "axes": "time x y"}, ConfigError, "Add a section"),
    ],
)
def test_axes_that_cannot_be_right_are_refused(tmp_path, other, error, words):
    save(tmp_path / "flow.h5", u=U[:, 0], k=U[:, 0, ..., 0], flat=np.zeros(24))
    fields = {"volume_u": {"array": "u", "axes": "case x y channel"}, "k": other}
    keys = {
        "specs": {"volume_feature_dim": {"k": 1}},
        "section": {"files": "*.h5"},
        "use_physics_features": True,
    }
    with pytest.raises(error, match=words):
        open_dataset(config_of(tmp_path, fields, **keys))[0]


def test_too_many_cases_are_refused_before_they_are_named(tmp_path):
    with h5py.File(tmp_path / "flow.h5", "w") as file:
        file.create_dataset("u", (10**12, 4), np.float32, chunks=(1, 4))
    fields = {"volume_u": {"file": "flow.h5", "array": "u", "axes": "case x"}}
    with pytest.raises(DataError, match="from 1 to 10,000,000"):
        open_dataset(config_of(tmp_path, fields, 1, 1))


def test_plain_rows_need_positions(tmp_path):
    np.save(tmp_path / "u.npy", U[:, 0, 0])
    with pytest.raises(DataError, match="only a grid may go without positions"):
        open_dataset(config_of(tmp_path, {"volume_u": {"file": "u.npy", "axes": "case row channel"}}))[0]


def test_positions_that_a_case_has_are_not_passed_over(tmp_path):
    save(tmp_path / "flow.h5", u=U[0, 0], volume_position=U[0, 1])
    fields = {"volume_u": {"array": "u", "axes": "x y channel"}}
    with pytest.raises(DataError, match="the case has these positions"):
        open_dataset(config_of(tmp_path, fields, section={"files": "*.h5"}))[0]


def test_darcy_flow_is_read_by_a_config(shared_data):
    fields = {"volume_u": {"array": "y", "axes": "case x y"}, "k": {"array": "x", "axes": "case x y"}}
    section = {"files": "*.pt", "splits": {"test": "darcy_test_16.pt"}}
    specs = {"volume_feature_dim": {"k": 1}}
    config = config_of(
        shared_data / "formats/darcy_grid", fields, 1, 2, section, specs, use_physics_features=True
    )
    train, test = (open_dataset(config, split) for split in ("train", "test"))
    assert (len(train), len(test), test.case_name(10)) == (1000, 50, "darcy_test_16.pt/10")
    assert torch.stack([each["volume_u"] for each in train]).mean().item() == pytest.approx(0.3863156)


def test_stacked_airfoils_share_their_positions(shared_data):
    folder = shared_data / "formats/npy_stacked_airfoil"
    fields = {
        "volume_position": {"file": "coords_airfoil.npy", "axes": "channel row"},
        "volume_u": {"file": "snapshots_p_airfoil.npy", "axes": "case row"},
        "mach": {"file": "params.npy", "axes": "case channel"},
    }
    specs = {"conditioning_dims": {"mach": 1}}
    dataset = open_dataset(config_of(folder.parent, fields, 1, 2, {"cases": folder.name}, specs))
    assert dataset.case_name(99) == "npy_stacked_airfoil/99"
    assert torch.stack([each["volume_u"] for each in dataset]).mean().item() == pytest.approx(85278.51)
    np.testing.assert_allclose(
        dataset[7]["volume_position"], np.load(folder / "coords_airfoil.npy").T, atol=1e-7
    )
    np.testing.assert_allclose(dataset[7]["mach"], np.load(folder / "params.npy")[7])

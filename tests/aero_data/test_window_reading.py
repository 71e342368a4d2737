"""A window is copied once, into its batch, and its files are opened once for all windows."""

import sys
import tracemalloc
from pathlib import Path
from typing import TypedDict

import h5py
import numpy as np
import pytest
import torch
from jaxtyping import Float32

from tests.aero_data.cases import fault
from tests.aero_data.test_axes import config_of
from typedflow import MultiStagePipeline, Patch, RowWise
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, measure, open_dataset
from typedflow.core.runtime.lazy import peek
from typedflow.data import kept_mappings, mapped_rows
from typedflow.data.formats import hdf5, kept
from typedflow.support.lru import Lru
from typedflow.support.mapping import PAGE_BYTES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, where files stay mapped")
U = np.random.default_rng(0).random((1, 8, 128, 256, 2), np.float32)
STEP_BYTES = U[0, 0].nbytes


def written(root, values=U, attributes=(), file_options=(), **options):
    root.mkdir(exist_ok=True)
    with h5py.File(root / "flow.h5", "w", **dict(file_options)) as file:
        file.create_dataset("u", data=values, **options).attrs.update(attributes)
        file["mach"] = 0.5
    return root


def flow(root, section=(), **time):
    fields = {"volume_u": {"array": "u", "axes": "case time x y channel"}, "mach": {"array": "mach"}}
    return config_of(
        root,
        fields,
        section={"files": "flow.h5", **dict(section)},
        specs={"conditioning_dims": {"mach": 1}},
        time={"history": 3, **time},
        grid={"domain": "volume", "layout": "channels_last"},
    )


@pytest.fixture(params=["hdf5", "store"])
def config(request, tmp_path):
    config = flow(written(tmp_path / "cases"))
    if request.param == "hdf5":
        return config
    convert(config, tmp_path / "store")
    return AeroConfig.load(tmp_path / "store/config.yaml")


def history(config, index):
    return AeroMultistagePipeline(config)([open_dataset(config)[index]])["volume_u_history"]


def test_a_window_is_copied_only_into_its_batch(config):
    dataset, pipeline = open_dataset(config), AeroMultistagePipeline(config)
    pipeline([dataset[0]])
    # NumPy's arrays are traced, and torch's batch is not.
    tracemalloc.start()
    batch = pipeline([dataset[2]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * STEP_BYTES
    assert np.array_equal(batch["volume_u_history"], U[:, 2:5])


def test_files_are_not_opened_again_for_the_next_window(config, monkeypatch):
    dataset = open_dataset(config)
    dataset[0], dataset[1]
    for owner, name in (hdf5, "open_hdf5"), (kept_mappings, "map_file"):
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("opened again"))
    first, later = (peek(dataset[index], "volume_u").view() for index in (1, 4))
    assert np.shares_memory(first, later)
    assert dataset[4]["mach"].tolist() == [0.5]


def test_no_write_reaches_another_window(config):
    def erase(sample):
        for key in sample.keys() - {"index"}:
            sample[key].zero_()
        return sample

    dataset, pipeline = open_dataset(config), AeroMultistagePipeline(config)
    for _ in range(2):
        erase(dataset[1])
        erase(pipeline([dataset[1]]))
        MultiStagePipeline([*pipeline.sample_processors, erase])([dataset[1]])
    assert np.array_equal(history(config, 1), U[:, 1:4])
    assert dataset[1]["mach"].tolist() == [0.5]


class Velocity(TypedDict):
    volume_u: Float32[torch.Tensor, "n ... 2"]


class Erase(Patch[Velocity, Velocity], RowWise):
    """A typed stage gets no copy, as it promises not to write."""

    def apply(self, sample):
        return {"volume_u": sample["volume_u"].zero_()}


class Places(TypedDict):
    volume_position: Float32[torch.Tensor, "n 2"]


class ErasePlaces(Patch[Places, Places]):
    def apply(self, sample):
        return {"volume_position": sample["volume_position"].zero_()}


def with_step(config, stage):
    section = config.model_dump(exclude_unset=True) | {"transforms": [{"stage": stage.__name__}]}
    return AeroConfig.model_validate(section, stages=[stage])


def after_the_reading(stages):
    at = 1 + [type(each).__name__ for each in stages].index("ReadRows")
    return [*stages[:at], Erase(), *stages[at:]]


class Extended(AeroMultistagePipeline):
    def _build_sample_processor_pipeline(self):
        return after_the_reading(super()._build_sample_processor_pipeline())


@pytest.mark.parametrize("way", ["step", "subclass", "edited", "another pipeline", "by hand"])
def test_no_stage_of_a_user_gets_memory_that_outlasts_its_sample(config, way):
    dataset, pipeline = open_dataset(config), AeroMultistagePipeline(config)
    stages = after_the_reading(pipeline.sample_processors)

    def by_hand(samples):
        for stage in stages:
            samples = [*map(stage, samples)]

    if way == "edited":
        pipeline.sample_processors[:] = stages
    run = {
        "step": AeroMultistagePipeline(with_step(config, Erase)),
        "subclass": Extended(config),
        "edited": pipeline,
        "another pipeline": MultiStagePipeline(stages, pipeline.collators),
        "by hand": by_hand,
    }[way]
    for _ in range(2):
        run([dataset[1]])
    assert np.array_equal(history(config, 1), U[:, 1:4])


def test_a_transform_that_stats_runs_gets_no_such_memory(tmp_path):
    convert(flow(written(tmp_path / "cases")), tmp_path / "store")
    config = AeroConfig.load(tmp_path / "store/config.yaml")
    measure(with_step(config, ErasePlaces))
    assert AeroMultistagePipeline(config)([open_dataset(config)[0]])["volume_position"].max() == 1


def test_nor_does_one_of_a_steady_case_among_many_in_a_file(tmp_path):
    np.save(tmp_path / "u.npy", U[0])
    fields = {"volume_u": {"file": "u.npy", "axes": "case x y channel"}}
    config = config_of(tmp_path, fields, grid={"domain": "volume", "layout": "channels_last"})
    measure(with_step(config, Erase))
    mean, _ = measure(config).statistics.moments("volume_u")
    assert mean == pytest.approx(U.mean((0, 1, 2, 3), float))


@pytest.mark.parametrize("rows", [slice(None), np.arange(100, 900), np.array([7, 3, 30_000])])
def test_rows_of_a_window_stay_step_by_step(config, rows):
    dataset = open_dataset(config)
    for _ in range(2):
        steps = peek(dataset[1], "volume_u").take(rows).swapaxes(0, 1)
        assert steps.is_contiguous()
        assert np.array_equal(steps, U[0, 1:5].reshape(4, -1, 2)[:, rows])


def test_the_disk_is_asked_for_a_windows_steps_alone(tmp_path, monkeypatch):
    config, sizes = flow(written(tmp_path), history=1, stride=5), []
    history(config, 0)
    monkeypatch.setattr(mapped_rows, "announce", lambda _, more: sizes.extend(more))
    history(config, 1)
    assert 2 * STEP_BYTES <= sum(sizes) < 2 * (STEP_BYTES + PAGE_BYTES)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"chunks": (1, 2, 64, 64, 2)}, U),
        ({"chunks": (1, 2, 64, 64, 2), "compression": "lzf"}, U),
        ({"chunks": (1, 2, 64, 64, 2), "shuffle": True}, U),
        ({"chunks": (1, 2, 64, 64, 2), "file_options": {"userblock_size": 4096}}, U),
        ({"dtype": ">f4"}, U),
        ({"dtype": "f8"}, U),
        ({"file_options": {"userblock_size": 4096}}, U),
        ({"attributes": {"scale_factor": 2}}, 2 * U),
    ],
)
def test_later_windows_of_any_hdf5_array_are_as_the_first(tmp_path, options, expected):
    config = flow(written(tmp_path, **options))
    for index in range(3):
        assert np.array_equal(history(config, index), expected[:, index : index + 3])


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("chunks", [(1, 1, 128, 256, 2), (1, 3, 50, 100, 1), U.shape])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("endless", [(), (1,), (0, 1)])
def test_plain_chunks_are_read_without_hdf5(tmp_path, monkeypatch, chunks, stride, libver, endless):
    most = [None if axis in endless else size for axis, size in enumerate(U.shape)]
    written(tmp_path, chunks=chunks, maxshape=most, file_options={"libver": libver})
    dataset = open_dataset(flow(tmp_path, stride=stride))
    dataset[0]
    monkeypatch.setattr(hdf5, "open_hdf5", lambda *_: pytest.fail("opened again"))
    for index in range(len(dataset)):
        expected = U[0, index::stride][:4].reshape(4, -1, 2)
        assert np.array_equal(dataset[index]["volume_u"].swapaxes(0, 1), expected)


def test_a_chunk_that_was_not_written_has_the_fill_value(tmp_path):
    with h5py.File(written(tmp_path) / "flow.h5", "a") as file:
        del file["u"]
        file.create_dataset("u", U.shape, "f4", chunks=(1, 1, 128, 256, 2), fillvalue=7)[:, 1:] = U[:, 1:]
    assert all(history(flow(tmp_path), 0)[0, 0].eq(7).all() for _ in range(2))


def test_steady_hdf5_cases_do_not_stay_mapped(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(volume_position=U[0, 0, 0], volume_u=U[0, 1, 0], mach=[0.5])
    config = config_of(tmp_path, {}, section={"files": "*.h5"}, specs={"conditioning_dims": {"mach": 1}})
    dataset = open_dataset(config)
    assert [dataset[0]["mach"].item() for _ in range(3)] == [0.5] * 3
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(("suffix", "staying"), [("npz", 2), ("pt", 5), ("npy", 5)])
def test_kept_files_count_as_the_memory_that_they_hold(tmp_path, monkeypatch, suffix, staying):
    zeros = np.zeros_like(U[0])
    monkeypatch.setattr(kept, "_files", files := Lru(2 * zeros.nbytes))
    save = {
        "npz": lambda path: np.savez_compressed(path, volume_u=zeros),
        "pt": lambda path: torch.save(torch.from_numpy(zeros), path),
        "npy": lambda path: np.save(path, zeros),
    }[suffix]
    for case in "abcde":
        save(tmp_path / f"{case}.{suffix}")
    fields = {"volume_u": {"axes": "time x y channel"}}
    dataset = open_dataset(config_of(tmp_path, fields, section={"files": f"*.{suffix}"}, time={}))
    for windows in dataset.windows_by_case().values():
        dataset[windows[0]]
    assert len(files._entries) == staying


def test_an_array_in_a_linked_file_is_not_looked_for_in_the_first(tmp_path):
    written(tmp_path / "other")
    with h5py.File(written(tmp_path, 0 * U) / "flow.h5", "a") as file:
        del file["u"]
        file["u"] = h5py.ExternalLink("other/flow.h5", "u")
    assert all(np.array_equal(history(flow(tmp_path), 1), U[:, 1:4]) for _ in range(2))


def test_a_file_that_is_written_again_is_read_again(tmp_path):
    dataset = open_dataset(config := flow(written(tmp_path)))
    dataset[0]
    unread, read = dataset[1], dataset[1]["volume_u"]
    written(tmp_path, U + 1, file_options={"userblock_size": 512})
    assert np.array_equal(history(config, 1), U[:, 1:4] + 1)
    assert np.array_equal(read.swapaxes(0, 1), U[0, 1:5].reshape(4, -1, 2))
    assert "was written to" in fault(lambda: AeroMultistagePipeline(config)([unread]))


def test_without_mmap_nothing_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_mappings, "map_file", lambda *_: pytest.fail("mapped"))
    config = flow(written(tmp_path / "cases"), {"mmap": False})
    convert(config, tmp_path / "store")
    for each in config, config, AeroConfig.load(tmp_path / "store/config.yaml"):
        assert torch.equal(history(each, 2), torch.from_numpy(U[:, 2:5]))


def test_no_more_stays_mapped_than_memory_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_mappings, "_mappings", Lru(250))
    for name, size in ("a", 100), ("b", 100), ("a", 0), ("huge", 300), ("c", 100):
        if size:
            (tmp_path / name).write_bytes(bytes(size))
        assert kept_mappings.kept_mapping(str(tmp_path / name))
    assert list(kept_mappings._mappings._entries) == [str(tmp_path / name) for name in "ac"]

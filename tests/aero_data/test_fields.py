"""A sample reads its fields late, and only its cost shows that."""

import copy
import io
import os
import pickle
import sys
from typing import TypedDict

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader, default_collate

import typedflow
from tests.aero_data.cases import config_of, fault, write_cases
from tests.aero_data.test_shuffled import write_numbered
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, measure, open_dataset
from typedflow.core.runtime.lazy import Lazy, LazyRecord, peek
from typedflow.data import mapped_rows, remembering
from typedflow.data.fields import Field
from typedflow.data.formats import arrays
from typedflow.data.formats.arrays import read_npy
from typedflow.data.mapped_rows import MappedFile
from typedflow.loader import Loader
from typedflow.schema.errors import CheckError
from typedflow.stages import (
    ConcatTensor,
    DefaultTensor,
    DropOutliers,
    DuplicateKeys,
    MomentNormalization,
    PointSampling,
    PositionNormalization,
    RenameKeys,
    ReplaceKey,
    weights,
)
from typedflow.stages.rows import bounds, gather, usable_blocks
from typedflow.support.lru import Lru

linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems read runs through the mapping")
ROWS = 100_000
COUNTS = {"num_surface_points": 1024, "num_volume_points": 1024, "seed": 0}
NUMBERED = np.arange(3 * ROWS, dtype=np.float32).reshape(-1, 3)
RUNS, SCATTERED = np.r_[ROWS - 50 : ROWS, 0:50], np.array([5, ROWS - 1, 0, 5])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    write_numbered(folder / "cases", sizes={"surface": ROWS, "volume": ROWS})
    convert(config_of(folder / "cases", **COUNTS), folder / "store", shuffle=True)
    return AeroConfig.load(folder / "store" / "config.yaml")


def mapped(path, values=NUMBERED):
    if not path.exists():
        np.save(path, values)
    return in_file(read_npy(path, mmap=True), path)


def in_file(values, path):
    status = path.stat()
    return Field(values, "points", MappedFile(str(path), status, values, status.st_size - values.nbytes))


def unread(record):
    return [key for key in record if isinstance(peek(record, key), Lazy)]


def saved_and_loaded(sample):
    torch.save(sample, stream := io.BytesIO())
    assert b"typedflow" not in stream.getvalue()
    return torch.load(io.BytesIO(stream.getvalue()), weights_only=True)


def updated(sample):
    (other := {}).update(sample)
    return other


def looked_at(sample):
    assert sample.get("surface_position").shape == sample.setdefault("volume_position").shape
    return sample


COPIES = {
    "**": lambda sample: {**sample},
    "keywords": lambda sample: (lambda **keys: keys)(**sample),
    "items": lambda sample: dict(zip(sample, sample.values(), strict=True)) | dict(sample.items()),
    "pop": lambda sample: dict([sample.popitem(), *((key, sample.pop(key)) for key in list(sample))]),
    "update": updated,
    "|": lambda sample: {} | sample | {},
    "copy": lambda sample: copy.copy(sample.copy()),
    "deepcopy": copy.deepcopy,
    "pickle": lambda sample: pickle.loads(pickle.dumps(sample)),
    "torch.save": saved_and_loaded,
    "to_device": lambda sample: typedflow.to_device(sample, "cpu"),
    "tree_map": lambda sample: tree_map(
        lambda each: each if isinstance(each, torch.Tensor | int) else None, sample
    ),
    "a look": looked_at,
}


@pytest.mark.parametrize("way", COPIES)
def test_a_sample_is_a_dict_of_tensors_and_gives_one_batch_however_it_is_handled(store, way):
    dataset, pipeline = open_dataset(store), AeroMultistagePipeline(store)
    handled = COPIES[way](dataset[0])
    assert isinstance(handled, dict)
    torch.testing.assert_close(pipeline([handled]), pipeline([dataset[0]]), rtol=0, atol=0)
    torch.testing.assert_close(dict(handled), dict(dataset[0]), rtol=0, atol=0)


@pytest.mark.parametrize("workers", [0, 1])
def test_torchs_own_loader_takes_samples(store, workers):
    dataset = open_dataset(store)
    [batch] = DataLoader(dataset, batch_size=2, num_workers=workers)
    torch.testing.assert_close(dict(batch), default_collate([dict(each) for each in dataset]))
    torch.testing.assert_close(list(DataLoader(dataset, batch_size=None, num_workers=workers)), list(dataset))


def test_copies_of_a_sample_share_its_tensors_and_other_samples_do_not(store):
    dataset = open_dataset(store)
    twins = (sample := dataset[0]).copy(), sample | {"more": 1}, {"more": 1} | sample
    assert all(len(unread(each)) == 4 for each in twins)
    assert all(each["volume_position"] is sample["volume_position"] for each in twins)
    sample["volume_position"].zero_()
    assert dataset[0]["volume_position"].any()


def test_a_loader_reads_no_whole_field_for_a_config_with_steps(store, monkeypatch):
    steps = {
        "transforms": [{"stage": "Center"}],
        "augmentations": [{"stage": "RandomTranslation", "distance": 1}],
        "num_volume_queries": 512,
        "num_supernodes": 8,
    }
    config = store.model_copy(update=steps)
    loader = Loader(open_dataset(config), AeroMultistagePipeline(config), batch_size=2)
    monkeypatch.setattr(Field, "read", None)
    monkeypatch.setattr(Field, "view", None)
    assert next(iter(loader))["volume_position"].shape == (2, 1024, 3)


class Small(TypedDict):
    small: torch.Tensor


class Doubled(typedflow.Patch[Small, Small]):
    def apply(self, sample):
        return {"small": 2 * sample["small"]}


@pytest.mark.parametrize(
    "stage",
    [
        Doubled() >> Doubled(),
        typedflow.source(TypedDict("Both", {"large": torch.Tensor, "small": torch.Tensor})),
        RenameKeys({"large": "other"}),
        DuplicateKeys({"large": "other"}),
        ReplaceKey("large", ["first", "second"]),
        DefaultTensor("other", 1, matching_item_key="large"),
        DefaultTensor("large", 3, size=1),
        ConcatTensor(["small", "small"], "small"),
        DropOutliers("small", max_value=5),
        MomentNormalization("small", 0, 1),
        PositionNormalization(["small"], 0, 1),
        PointSampling(["small"], 1),
        PointSampling(["large"], "all"),
    ],
    ids=lambda stage: stage.name,
)
def test_stages_pass_on_what_they_do_not_need_unread(tmp_path, stage):
    field = mapped(tmp_path / "a.npy")
    result = stage(LazyRecord(large=field, small=torch.ones(2, 1)))
    assert field.tensor is None
    assert all(np.array_equal(result[key], NUMBERED) for key in [unread(result)[0], *unread(result)])


def test_a_patch_may_add_another_samples_fields_to_a_plain_dict(tmp_path):
    class Looked(typedflow.Patch[Small, Small]):
        def apply(self, sample):
            return LazyRecord(small=mapped(tmp_path / "a.npy"))

    assert np.array_equal(Looked()({"small": torch.ones(1)})["small"], NUMBERED)


def test_the_entry_check_judges_an_unread_field_and_a_changed_one(store):
    pipeline, sample = AeroMultistagePipeline(store), open_dataset(store)[0]
    with pytest.raises(CheckError, match="surface_pressure"):
        pipeline([sample | {"surface_pressure": peek(sample, "surface_position")}])
    sample["surface_pressure"].squeeze_()
    with pytest.raises(CheckError, match="surface_pressure"):
        pipeline([sample])


@pytest.mark.parametrize(
    "rows",
    [
        RUNS,
        SCATTERED,
        np.arange(0, ROWS, 7)[::-1],
        np.arange(0),
        slice(70, 300),
        slice(9, 9),
        slice(None, None, 9),
    ],
)
@pytest.mark.parametrize(
    "values",
    [
        NUMBERED,
        np.asfortranarray(NUMBERED),
        np.arange(ROWS),
        np.arange(4 * ROWS, dtype="i2").reshape(-1, 2, 2),
    ],
    ids=["float", "column-major", "int", "grid"],
)
def test_rows_come_in_the_order_asked_and_leave_the_field_unread(tmp_path, values, rows):
    record = LazyRecord(mapped=mapped(tmp_path / "a.npy", values), in_memory=Field(values.copy(), "points"))
    for each in gather(record, record, rows).values():
        torch.testing.assert_close(each, torch.from_numpy(values[rows].copy()), rtol=0, atol=0)
        assert each.is_contiguous()
        each.zero_()
    assert unread(record) == ["mapped", "in_memory"]
    assert all(np.array_equal(each, values) for each in record.values())


@linux
@pytest.mark.parametrize("has_no_wait", [True, False])
def test_runs_are_read_from_the_file_and_not_through_its_mapping(tmp_path, monkeypatch, has_no_wait):
    if not has_no_wait:
        monkeypatch.delattr(os, "RWF_NOWAIT", raising=False)
    np.save(path := tmp_path / "a.npy", NUMBERED)
    field = in_file(np.zeros_like(NUMBERED), path)
    assert np.array_equal(field.take(RUNS), NUMBERED[RUNS])


@linux
def test_every_field_is_announced_before_one_is_waited_for(store, monkeypatch):
    events, preadv = [], os.preadv
    monkeypatch.delattr(os, "RWF_NOWAIT", raising=False)
    monkeypatch.setattr(os, "posix_fadvise", lambda *_: events.append("announce"))
    monkeypatch.setattr(os, "preadv", lambda *arguments: events.append("read") or preadv(*arguments))
    gather(open_dataset(store)[0], ["volume_position", "volume_velocity"], RUNS)
    assert events == ["announce"] * 4 + ["read"] * 4


def test_runs_that_are_in_memory_are_not_announced(tmp_path, monkeypatch):
    field = mapped(tmp_path / "a.npy")
    with (tmp_path / "a.npy").open("rb") as file:
        try:
            os.preadv(file.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
        except (AttributeError, OSError):
            pytest.skip("this system cannot read without waiting")
    monkeypatch.setattr(os, "posix_fadvise", None)
    assert np.array_equal(field.take(RUNS), NUMBERED[RUNS])


def test_a_stores_files_are_opened_without_reading_their_headers(store, monkeypatch):
    monkeypatch.setattr(arrays, "_read_header", None)
    assert open_dataset(store)[0]["volume_position"].shape == (ROWS, 3)


def test_the_pages_that_are_announced_are_those_of_the_rows(tmp_path, monkeypatch):
    announced, field = [], mapped(tmp_path / "a.npy")
    monkeypatch.setattr(mapped_rows, "announce", lambda *ranges: announced.extend(zip(*ranges, strict=True)))
    field.take(np.array([90_000, 7]))
    for (address, size), row in zip(announced, [7, 90_000], strict=True):
        first = field.view()[row].ctypes.data
        assert (address, address + size) == (first - first % mapped_rows.PAGE_BYTES, first + 12)


def save(path, values):
    np.save(path, values) if path.suffix == ".npy" else torch.save(torch.from_numpy(values), path)


@pytest.fixture(params=[".npy", ".pt"])
def held(tmp_path, request):
    """A sample with one unread field, and that field's file."""
    (tmp_path / "a").mkdir()
    save(path := tmp_path / "a" / f"surface_position{request.param}", NUMBERED)
    os.utime(path, (1, 1))
    return open_dataset(config_of(tmp_path, num_surface_points=1), targets=False)[0], path


USES = {
    "whole": lambda sample: sample["surface_position"][RUNS],
    "runs": lambda sample: gather(sample, ["surface_position"], RUNS)["surface_position"],
    "rows": lambda sample: gather(sample, ["surface_position"], SCATTERED)["surface_position"],
    "bounds": lambda sample: bounds(sample, "surface_position"),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("rows", [10, ROWS])
def test_a_file_that_is_saved_over_under_an_unread_field_is_an_error(held, use, rows):
    sample, path = held
    save(path, -NUMBERED[:rows])
    assert f"{path}: was written to" in fault(lambda: USES[use](sample))


@linux
def test_a_file_that_is_saved_over_during_a_read_is_an_error(tmp_path, monkeypatch):
    field, preadv = mapped(path := tmp_path / "a.npy"), os.preadv
    monkeypatch.setattr(os, "preadv", lambda *arguments: np.save(path, NUMBERED[:9]) or preadv(*arguments))
    assert "was written to" in fault(field.read)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("replaced", [False, True])
def test_a_sample_outlasts_a_file_that_is_deleted_or_replaced(held, use, replaced):
    sample, path = held
    path.unlink()
    if replaced:
        save(path, -NUMBERED)
    assert np.array_equal(USES[use](sample), USES[use]({"surface_position": torch.from_numpy(NUMBERED)}))


def test_a_tensor_can_be_saved_onto_its_own_file_and_then_keeps_its_values(held):
    sample, path = held
    save(path, sample["surface_position"].numpy())
    assert np.array_equal(np.load(path) if path.suffix == ".npy" else torch.load(path), NUMBERED)
    save(path, -NUMBERED[:10])
    assert np.array_equal(USES["runs"](sample), NUMBERED[RUNS])


@pytest.fixture
def tables(monkeypatch):
    """The weights of which a table was made."""
    made, table_of = [], weights._table_of
    monkeypatch.setattr(weights, "_table_of", lambda values: made.append(values[0]) or table_of(values))
    return made


def drawn_by_weight(record):
    return PointSampling(["w"], 100, seed=0, weights="w")(record)["w"]


def test_a_table_of_weights_is_made_once_for_a_file_as_long_as_it_is_unchanged_and_unread(tmp_path, tables):
    path, front = tmp_path / "w.npy", np.float32(np.arange(ROWS) < ROWS / 2)
    for _ in range(3):
        assert drawn_by_weight(LazyRecord(w=mapped(path, front))).all()
    assert len(tables) == 1
    record = LazyRecord(w=mapped(path))
    record["w"].numpy()[10:] = 2 - 2 * front[10:]
    assert drawn_by_weight(record).mean() > 1.9
    np.save(path, 1 - front)
    os.utime(path, (1, 1))
    assert drawn_by_weight(LazyRecord(w=mapped(path))).all()


def test_each_array_of_a_file_has_its_own_bounds(tmp_path):
    values = torch.from_numpy(NUMBERED)
    torch.save({"surface_position": values, "surface_pressure": -values[:, :1]}, tmp_path / "a.pt")
    sample = open_dataset(config_of(tmp_path, {"files": "*.pt"}, num_surface_points=1))[0]
    assert bounds(sample, "surface_position")[1].tolist() == NUMBERED[-1].tolist()
    assert bounds(sample, "surface_pressure")[1].tolist() == [0]
    assert len(unread(sample)) == 2


def test_what_is_remembered_takes_bounded_memory(tmp_path, tables, monkeypatch):
    monkeypatch.setattr(remembering, "_results", Lru(500_000))
    for weight in 1, 2, 3, 3, 2, 1:
        drawn_by_weight(LazyRecord(w=mapped(tmp_path / f"{weight}.npy", np.full(ROWS, weight, np.float32))))
    assert tables == [1, 2, 3, 1]


def test_recorded_bounds_end_when_the_tensor_is_given_out(store):
    sample = open_dataset(store)[0]
    assert bounds(sample, "surface_pressure")[1] == 0
    sample["surface_pressure"].numpy()[ROWS // 2] = 9
    assert bounds(sample, "surface_pressure")[1] == 9


def sort_by_torch(tensor):
    tensor.copy_(tensor.sort(0).values)


@pytest.mark.parametrize("sort", [sort_by_torch, lambda tensor: tensor.numpy().sort(0)])
@pytest.mark.parametrize("way", ["a look", "**", "pickle"])
def test_blocks_need_rows_that_are_known_to_be_shuffled(store, sort, way):
    sample = open_dataset(store)[0] | {"unknown": torch.rand(ROWS, 1)}
    assert usable_blocks(sample, ["unknown", "volume_position"], 8) == 8
    assert usable_blocks(sample, ["unknown"], 8) == 0
    assert usable_blocks({"derived": sample["volume_position"] + 0}, ["derived"], 8) == 0
    sort(sample["volume_position"])
    assert usable_blocks(COPIES[way](sample), ["unknown", "volume_position"], 8) == 0


def test_a_constant_field_does_not_vouch_for_the_order_of_others():
    field = Field(np.zeros((100, 1), np.float32), "points")
    field.shuffled = True
    assert usable_blocks({"constant": field.read()}, ["constant"], 8) == 0


@pytest.mark.parametrize("stored", [False, True])
def test_a_default_serves_only_the_cases_that_lack_the_field(tmp_path, stored):
    write_cases(root := tmp_path / "cases", "abc", {"surface_position": (8, 3), "surface_pressure": (8, 1)})
    for case, value in ("a", 3.0), ("c", 5.0):
        np.save(root / case / "rough.npy", np.full(8, value))
    default = {"item_key_name": "rough", "feature_dim": 1, "matching_item_key": "surface_position"}
    config = config_of(
        root,
        data_specs={
            "position_dim": 3,
            "surface_output_dims": {"pressure": 1},
            "surface_feature_dim": {"rough": 1},
        },
        use_physics_features=True,
        num_surface_points=4,
        transforms=[{"stage": "DefaultTensor", **default, "default_value": 1}],
    )
    if stored:
        convert(config, tmp_path / "store")
        config = AeroConfig.load(tmp_path / "store" / "config.yaml")
    batch = AeroMultistagePipeline(config)(list(open_dataset(config)))
    assert batch["surface_features"][:, 0, 0].tolist() == [3, 1, 5]
    assert measure(config).statistics.moments("rough")[0] == (3,)

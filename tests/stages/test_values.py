"""Normalizers, key stages and collators, by their results."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.clouds import SURFACE, Sample, make_sample
from typedflow import CheckError, ConfigError, MultiStagePipeline, source
from typedflow.stages import (
    BatchMomentNormalization,
    BatchRenameKeys,
    ConcatSparseTensorCollator,
    ConcatTensor,
    DefaultCollator,
    DefaultTensor,
    DuplicateKeys,
    FieldDecoderCollator,
    MomentNormalization,
    PositionNormalization,
    RenameKeys,
    ReplaceKey,
    SparseTensorOffsetCollator,
)

triples = st.lists(st.floats(-100, 100), min_size=3, max_size=3)
spreads = st.lists(st.one_of(st.just(0.0), st.floats(0.01, 100)), min_size=3, max_size=3)
row_counts = st.lists(st.integers(1, 9), min_size=1, max_size=4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16])
def test_normalizers_follow_their_formulas(dtype):
    x = {"x": torch.tensor([[3.0, -7.0, 2.0]], dtype=dtype)}
    results = {
        MomentNormalization("x", [1, 1, 2], [2, 4, 0]): [1, -2, 0],
        MomentNormalization("x", logmean=1, logstd=2, logscale=True): [
            (v - 1) / 2 for v in (math.log(4), -math.log(8), math.log(3))
        ],
        PositionNormalization(["x"], [1, -8, 2], [5, 2, 2]): [500, 100, 0],
        PositionNormalization(["x"], -7, 3, scale=1): [1, 0, 0.9],
    }
    for stage, expected in results.items():
        assert stage(x)["x"].dtype == dtype
        assert stage(x)["x"][0].tolist() == pytest.approx(
            expected, rel=4 * torch.finfo(dtype).eps + 1e-9, abs=1e-3 * (dtype == torch.float16)
        )


@given(st.lists(triples, min_size=1, max_size=5), triples, spreads)
def test_inverses_give_the_values_back(rows, shift, spread):
    sample = {"x": torch.tensor(rows, dtype=torch.float64)}
    for stage in (
        MomentNormalization("x", shift, spread),
        MomentNormalization("x", logmean=shift, logstd=spread, logscale=True),
        PositionNormalization(["x"], shift, np.add(shift, spread)),
    ):
        torch.testing.assert_close(stage.inverse(stage(sample))["x"], sample["x"])
        assert stage.inverse({"other": 1}) == {"other": 1}


def test_a_half_precision_prediction_inverts_to_pascals():
    restored = MomentNormalization("p", 101325, 1000).inverse({"p": torch.tensor([0.5]).half()})["p"]
    assert restored.tolist() == [101825]


def test_a_pipeline_inverts_through_renames_log_scale_and_packing():
    pipeline = MultiStagePipeline(
        [
            MomentNormalization("surface_pressure", logmean=7, logstd=2, logscale=True)
            >> ConcatTensor(SURFACE, "x", 1),
            RenameKeys({"x": "y"}),
        ],
        [DefaultCollator(["y"])],
        [BatchMomentNormalization("y", [1, 2, 3, 0], 5), BatchRenameKeys({"y": "z"})],
        input_type=Sample,
    )
    restored = pipeline.inverse(pipeline([make_sample()]))
    torch.testing.assert_close(
        restored, {key: make_sample()[key][None] for key in SURFACE}, rtol=1e-5, atol=1e-5
    )


def test_key_stages_move_values():
    sample = {"a": 1, "b": 2}
    assert DuplicateKeys({"a": "c"})(sample) == {"a": 1, "b": 2, "c": 1}
    assert RenameKeys({"a": "b", "b": "a"})(sample) == {"a": 2, "b": 1}
    assert ReplaceKey("a", ["c", "d"])(sample) == {"b": 2, "c": 1, "d": 1}
    assert ReplaceKey("a", ["c", "d"]).inverse({"d": 5}) == {"a": 5}


def test_a_default_tensor_fills_only_a_gap():
    stage = DefaultTensor("sdf", 2, matching_item_key="surface_position", default_value=0.5)
    assert torch.equal(stage(make_sample())["sdf"], torch.full((40, 2), 0.5))
    assert stage({"sdf": "mine"})["sdf"] == "mine"


def test_tensors_are_joined_in_the_order_given():
    joined = (source(Sample) >> ConcatTensor(SURFACE[::-1], "x", -1))(make_sample())["x"]
    assert joined[1].tolist() == [2001, 1, 1.125, 1.25]


@pytest.mark.parametrize(
    "make",
    [
        lambda: ConcatTensor(set(SURFACE), "x"),
        lambda: DefaultTensor("x", 1),
        lambda: DefaultTensor("x", 1, 2, "y"),
        lambda: MomentNormalization("x", [0]),
        lambda: MomentNormalization("x", [0], [1], logscale=True),
        lambda: MomentNormalization("x", [0, 0], [1, 1, 1]),
        lambda: MomentNormalization("x", [math.nan], [1]),
        lambda: MomentNormalization("x", [0], [-1]),
        lambda: PositionNormalization(["x"], [1], [0]),
        lambda: RenameKeys(["a", "b"]),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(ConfigError):
        make()


@pytest.mark.parametrize(
    ("stage", "item", "message"),
    [
        (RenameKeys({"a": "b"}), {"a": 1, "b": 2}, '"b" already exists'),
        (DuplicateKeys({"c": "d"}), {"a": 1}, '"c" is missing'),
        (MomentNormalization("x", [0, 0, 0], 1), {"x": torch.zeros(4, 1)}, "3 channels"),
        (MomentNormalization("x", 0, 1), {"x": torch.arange(4)}, "only floats"),
        (
            ConcatTensor(["surface_position", "volume_position"], "x", 1),
            make_sample(),
            "other axes must agree",
        ),
        (
            DefaultCollator(SURFACE),
            [make_sample(), make_sample(surface=3)],
            "batch size of 1.*when_short: repeat",
        ),
        (DefaultCollator(), [{"x": torch.zeros(1)}, {"x": torch.zeros(1).double()}], "float64 in another"),
        (DefaultCollator(), [{"a": 1}, {"a": 1, "b": 2}], '"b" is missing'),
        (DefaultCollator(["a"], ["b"]), [{"a": 1}, {"a": 1, "b": 2}], '"b" is missing'),
        (DefaultCollator(), [], "no samples"),
        (
            ConcatSparseTensorCollator(["x"]),
            [{"x": torch.zeros(2, 3)}, {"x": torch.zeros(2, 2)}],
            r"\[2, 2\]",
        ),
    ],
)
def test_bad_values_are_refused_in_any_mode(stage, item, message):
    with pytest.raises(CheckError, match=message):
        stage(item)


def test_the_default_collator_loses_nothing():
    samples = [
        {"n": 1, "x": 0.5, "name": "a", "ragged": [1], "inner": {"v": np.ones(2, ">f4")}, "none": None},
        {
            "n": np.int64(2),
            "x": 2,
            "name": "b",
            "ragged": [2, 3],
            "inner": {"v": np.zeros(2, "f4")},
            "none": None,
        },
    ]
    batch = DefaultCollator(optional_items=["absent"])(samples)
    assert (batch["n"].tolist(), batch["n"].dtype, batch["x"].tolist()) == ([1, 2], torch.int64, [0.5, 2])
    assert (batch["name"], batch["ragged"], batch["none"]) == (["a", "b"], [[1], [2, 3]], [None, None])
    assert batch["inner"]["v"].tolist() == [[1, 1], [0, 0]]
    assert "absent" not in batch


@given(row_counts)
def test_sparse_batches_split_back_into_their_samples(counts):
    samples = [
        {"x": torch.arange(rows)[:, None] + 100.0 * at, "last": torch.tensor([rows - 1])}
        for at, rows in enumerate(counts)
    ]
    collators = [ConcatSparseTensorCollator(["x"], True), SparseTensorOffsetCollator("last", "x")]
    batch = MultiStagePipeline(collators=collators)(samples)
    for at, sample in enumerate(samples):
        assert torch.equal(batch["x"][batch["batch_idx"] == at], sample["x"])
        assert batch["x"][batch["last"][at]] == sample["x"][-1]


@given(row_counts)
def test_the_mask_lines_padded_positions_up_with_their_targets(counts):
    batch = FieldDecoderCollator("surface_position", ["surface_pressure"])(
        [make_sample(surface=rows) for rows in counts]
    )
    mask, flat = batch["unbatch_mask_surface_position"], batch["surface_position"].flatten(0, 1)
    assert batch["surface_position"].shape == (len(counts), max(counts), 3)
    assert (mask is None) == (len(set(counts)) == 1)
    assert torch.equal((flat if mask is None else flat[mask])[:, :1] + 2000, batch["surface_pressure"])


@pytest.mark.parametrize("dtype", [torch.bool, torch.float32])
def test_only_integers_are_offset(dtype):
    collate, indices = SparseTensorOffsetCollator("at", "x"), torch.tensor([[0, 1]], dtype=torch.int32)
    assert collate([{"x": torch.zeros(5), "at": indices}] * 2)["at"].tolist() == [[0, 1], [5, 6]]
    with pytest.raises(CheckError, match="indices must be integers"):
        collate([{"x": torch.zeros(5), "at": indices.to(dtype)}])

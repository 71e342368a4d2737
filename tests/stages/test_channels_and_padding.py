"""Normalizing along any axis, and collating sequences."""

from typing import TypedDict

import pytest
import torch
from jaxtyping import Bool, Float32, Int64
from torch import Tensor

from tests.clouds import consumer
from typedflow import CheckError, MultiStagePipeline, TypeMismatchException, debug, source
from typedflow.stages import MomentNormalization, PadCollator, PositionNormalization

MEAN, STD = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([2.0, 4.0, 8.0])
NORMALIZERS = [
    lambda dim: MomentNormalization("image", MEAN, STD, dim=dim),
    lambda dim: PositionNormalization(["image"], MEAN, MEAN + STD, 1, dim=dim),
]


class Picture(TypedDict):
    image: Float32[Tensor, "3 h w"]


class Text(TypedDict):
    ids: Int64[Tensor, "t"]
    labels: Int64[Tensor, "t"]
    answer: Int64[Tensor, "s"]


def picture(*shape):
    return {"image": torch.rand(shape, generator=torch.Generator().manual_seed(0))}


def text(length):
    return {"ids": torch.arange(length) + 1, "labels": torch.ones(length).long(), "answer": torch.arange(2)}


@pytest.mark.parametrize("make", NORMALIZERS)
@pytest.mark.parametrize("dim", [0, -3])
def test_channels_may_come_first(make, dim):
    sample, stage = picture(3, 5, 3), make(dim)
    with debug():
        result = (source(Picture) >> stage)(sample)
    assert torch.allclose(result["image"], (sample["image"] - MEAN[:, None, None]) / STD[:, None, None])
    assert torch.allclose(stage.inverse(result)["image"], sample["image"], atol=1e-6)


@pytest.mark.parametrize("make", NORMALIZERS)
@pytest.mark.parametrize(
    ("dim", "declared", "size"), [(0, Picture, 3), (0, Picture, 2), (0, None, 2), (-3, None, 3)]
)
def test_a_batch_is_undone_along_the_channels_of_its_samples(make, dim, declared, size):
    pipeline, sample = MultiStagePipeline([make(dim)], input_type=declared), picture(3, 4, 5)
    undone = pipeline.inverse(pipeline([sample] * size))["image"]
    assert torch.allclose(undone, sample["image"].expand(size, 3, 4, 5), atol=1e-6)


def test_an_axis_that_may_be_the_batch_s_is_not_guessed():
    pipeline = MultiStagePipeline([NORMALIZERS[0](0)])
    with pytest.raises(CheckError, match="negative `dim`"):
        pipeline.inverse(pipeline([picture(3, 4, 5)] * 3))


def test_statistics_must_be_as_wide_as_that_axis():
    with pytest.raises(TypeMismatchException, match="2 channels on axis 0"):
        source(Picture) >> MomentNormalization("image", [0, 0], 1, dim=0)
    with pytest.raises(CheckError, match="`dim=` names the axis"):
        NORMALIZERS[0](-1)(picture(3, 4, 5))
    with pytest.raises(CheckError, match="3 channels"):
        NORMALIZERS[0](7)(picture(3, 4, 5))


def test_sequences_are_padded_and_masked():
    collators = [PadCollator(["ids"], "real"), PadCollator(["labels"], None, value=-100)]
    model = consumer(ids=Int64[Tensor, "b t"], labels=Int64[Tensor, "b t"], real=Bool[Tensor, "b t"])
    pipeline = MultiStagePipeline([], collators, [model], Text)
    assert not pipeline.unverified_edges()
    with debug():
        batch = pipeline([text(2), text(0), text(3)])
    assert batch["ids"].tolist() == [[1, 2, 0], [0, 0, 0], [1, 2, 3]]
    assert batch["labels"].tolist() == [[1, 1, -100], [-100] * 3, [1, 1, 1]]
    assert torch.equal(batch["real"], batch["ids"] > 0)
    assert pipeline([text(2), text(2)])["real"].all()


def test_a_mask_serves_only_the_sequences_that_it_was_made_for():
    collators = [PadCollator(["ids"], "real"), PadCollator(["answer"], "answered")]
    with pytest.raises(TypeMismatchException, match="do not line up"):
        MultiStagePipeline(
            [], collators, [consumer(ids=Int64[Tensor, "b t"], answered=Bool[Tensor, "b t"])], Text
        )
    with pytest.raises(TypeMismatchException, match="do not line up"):
        MultiStagePipeline([], [PadCollator(["ids", "answer"])], input_type=Text)
    with pytest.raises(CheckError, match='"ids" has 3 rows, but "answer" has 2'):
        PadCollator(["ids", "answer"])([text(3)])
    with pytest.raises(TypeMismatchException, match="already exists"):
        PadCollator(["ids"], "ids")


@pytest.mark.parametrize(("dtype", "value"), [(torch.uint8, -100), (torch.int64, 0.5), (torch.bool, 2)])
def test_padding_that_the_dtype_cannot_hold_is_refused(dtype, value):
    with pytest.raises(CheckError, match="cannot hold the padding"):
        PadCollator(["x"], value=value)([{"x": torch.ones(2, dtype=dtype)}])

"""Collators and batch processors written as Noether's are."""

from typing import TypedDict

import pytest
import torch
from torch import Tensor

from tests.clouds import SURFACE, Sample, make_sample, same
from typedflow import BatchProcessor, CheckError, Collator, MultiStagePipeline, When, debug
from typedflow.stages import DefaultCollator


class Counting(Collator):
    def __call__(self, batch):
        return {**super().__call__(batch), "count": len(batch)}


class Writing(Collator):
    def __call__(self, batch: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        return {"p": torch.stack([sample.pop("surface_pressure").add_(1) for sample in batch])}


class Pressures(TypedDict):
    p: Tensor


class WritingWithTypedBatch(Writing):
    def __call__(self, batch: list[dict[str, Tensor]]) -> Pressures:
        return super().__call__(batch)


class Doubling(BatchProcessor):
    def __call__(self, batch):
        return {**batch, "twice": 2 * batch["surface_pressure"]}

    def denormalize(self, key, value):
        return ("surface_pressure", value.div_(2)) if key == "twice" else (key, value)


class Foreign:
    __call__, denormalize = Doubling.__call__.__wrapped__, Doubling.denormalize


@pytest.mark.parametrize("checked", [False, True])
def test_a_bare_collator_stacks_every_key(checked):
    samples = [make_sample(0), make_sample(1)]
    stacked, bare = DefaultCollator()(samples), MultiStagePipeline(collators=[Collator()], input_type=Sample)
    with debug(checked):
        assert same(Collator()(samples), stacked)
        assert same(bare(samples), stacked)
        assert same(Counting()(samples), {**stacked, "count": 2})
    assert bare.unverified_edges() == {}
    assert bare.output_type.__annotations__[SURFACE[0]].dim_str == "batch surface 3"


@pytest.mark.parametrize("collator", [Writing(), WritingWithTypedBatch()])
def test_the_writes_of_a_collator_of_plain_dicts_do_not_reach_the_caller(collator):
    sample = make_sample()
    batch = MultiStagePipeline(collators=[collator], input_type=Sample)([sample])
    assert torch.equal(batch["p"][0], sample["surface_pressure"] + 1)
    assert same(sample, make_sample())


def test_a_collator_of_plain_dicts_takes_samples_with_an_index_in_debug_mode():
    with debug():
        assert Writing()([make_sample()])["p"].shape == (1, 40, 1)


@pytest.mark.parametrize("processor", [Doubling(), Foreign()])
def test_inverse_calls_denormalize(processor):
    pipeline = MultiStagePipeline(batch_processors=[processor])
    outputs = {"twice": torch.tensor(6.0), "other": 1}
    assert pipeline.inverse(outputs) == {"surface_pressure": 3, "other": 1}
    assert outputs["twice"] == 6


def test_a_conditional_processor_is_refused_only_for_the_keys_that_it_undoes():
    maybe = When(bool, Doubling())
    untouched = {"other": torch.tensor([1.0, torch.nan]), "more": {"parts": [torch.ones(2)]}}
    assert maybe.inverse(untouched).keys() == untouched.keys()
    with pytest.raises(CheckError, match='cannot undo "twice"'):
        maybe.inverse({**untouched, "twice": torch.ones(2)})

"""Untyped stages may write in place, and still nobody else's data changes."""

import numpy as np
import pytest
import torch

from tests.clouds import Sample, make_sample, same
from typedflow import DAGPipeline, Input, MultiStagePipeline, Output, Pipeline, SampleProcessor, debug, source
from typedflow.compat.noether import DefaultTensorSampleProcessor, DuplicateKeysSampleProcessor


class Shift(SampleProcessor):
    """As Noether's users write them: no call of `super().__init__`, and writes in place."""

    def __init__(self, key):
        self.key = key

    def __call__(self, input_sample):
        input_sample[self.key] += 1
        input_sample["seen"] = True
        return input_sample

    def inverse(self, key, value):
        return key, value - 1 if key == self.key else value


class Repeat(Pipeline[Sample, Sample]):
    def transform(self, sample):
        return [sample, sample]


def first(sample, key="surface_position"):
    return sample[key].flatten()[0].item()


@pytest.mark.parametrize("debugging", [False, True])
def test_the_callers_samples_never_change(debugging):
    def collate(samples):
        samples[0]["volume_position"].zero_()
        return {"shifted": torch.stack([sample["surface_position"] for sample in samples])}

    sample = make_sample()
    with debug(debugging):
        batch = MultiStagePipeline([Shift("surface_position"), Shift("surface_position")], [collate])(
            [sample, sample]
        )
        assert first(Shift("surface_position")(sample)) == 1
    assert batch["shifted"][:, 0, 0].tolist() == [2, 2]
    assert same(sample, make_sample())


def test_nested_values_are_private_too():
    def spoil(sample):
        sample["meta"]["arrays"][0][:] = 7
        return sample

    sample = {"meta": {"arrays": [np.zeros(2)]}}
    assert (source(dict) >> spoil)(sample)["meta"]["arrays"][0].tolist() == [7, 7]
    assert sample["meta"]["arrays"][0].tolist() == [0, 0]


@pytest.mark.parametrize(
    "alias",
    [
        DuplicateKeysSampleProcessor({"surface_position": "copy"}),
        lambda sample: {**sample, "copy": sample["surface_position"][:5]},
    ],
)
def test_keys_that_share_memory_are_parted(alias):
    shifted = (source(Sample) >> alias >> Shift("copy"))(make_sample())
    assert (first(shifted), first(shifted, "copy")) == (0, 1)


def test_a_default_tensor_can_be_written():
    assert (DefaultTensorSampleProcessor("sdf", 1, size=3) >> Shift("sdf"))({})["sdf"].tolist() == [
        [1],
        [1],
        [1],
    ]


def test_siblings_in_a_stream_or_a_dag_do_not_see_each_others_writes():
    assert [first(each) for each in (Repeat() >> Shift("surface_position")).transform(make_sample())] == [
        1,
        1,
    ]
    top, left, right = (Shift("surface_position").named(name) for name in ("top", "left", "right"))
    dag = DAGPipeline(
        {top: Input(Sample), left: top, right: top, Output(): {"t": top, "l": left, "r": right}}
    )
    assert [first(stream[0]) for stream in dag.transform(make_sample()).values()] == [1, 2, 2]


def test_an_untyped_stage_may_count_on_another_writing_in_place():
    class Outer(SampleProcessor):
        def __call__(self, sample):
            Shift("surface_position")(sample)
            return self.save_copy(sample)

    assert first(Outer()(make_sample())) == 1


def test_an_untyped_inverse_takes_part():
    pipeline = MultiStagePipeline([Shift("surface_position")])
    assert first(pipeline.inverse(pipeline([make_sample()]))) == 0

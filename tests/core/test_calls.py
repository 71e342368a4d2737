"""What happens around a call: errors, codes, watchers and repeated cases."""

import pickle

import cloudpickle
import pytest
import torch
from jaxtyping import Float
from torch import Tensor

from tests.clouds import SURFACE, Roll, Twice, between, increment, make_sample
from typedflow import (
    CheckError,
    DAGPipeline,
    Input,
    MultiStagePipeline,
    Output,
    Pipeline,
    RandomPartition,
    TypedflowError,
    When,
    debug,
    load_pipeline,
    source,
)
from typedflow.core.runtime.invoke import run_item
from typedflow.stages import PointSampling


def stop(item):
    return next(iter(()))


stopping = between(int, int, stop)


@pytest.mark.parametrize(
    "run",
    [
        stopping,
        source(int) >> stop,
        When(stop, increment),
        (Twice() >> stopping).transform,
        DAGPipeline({stopping: Input(int), Output("out"): stopping}).transform,
        lambda item: MultiStagePipeline(collators=[stop])([{"item": item}]),
        lambda item: load_pipeline(stopping, [item]),
    ],
)
def test_a_stop_iteration_is_an_error_and_not_the_end_of_the_loop_around(run):
    with pytest.raises(TypedflowError, match="raised StopIteration") as caught:
        list(map(run, [1, 2]))
    assert isinstance(caught.value.__cause__, StopIteration)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (lambda points: points[:, :2], "typedflow-shape"),
        (lambda points: points[:2], "typedflow-rows"),
        (lambda points: points.long(), "typedflow-dtype"),
        (lambda points: points / 0, "typedflow-nonfinite"),
        (lambda points: points.add_(1), "typedflow-write"),
        (lambda points: None, "typedflow-type"),
    ],
)
def test_an_error_of_debug_mode_says_its_kind(body, code):
    with debug(), pytest.raises(CheckError) as caught:
        between(Float[Tensor, "n 3"], Float[Tensor, "n 3"], body)(torch.ones(4, 3))
    assert caught.value.code == code


def test_two_classes_of_one_name_are_told_apart():
    ours, theirs = (type("Melody", (), {"__module__": module}) for module in ("ours", "theirs"))
    told = r"theirs\.Melody came, and ours\.Melody is wanted"
    with pytest.raises(CheckError, match=told):
        source(ours)(theirs())
    with pytest.raises(CheckError, match=told):
        (source(int) >> between(int, ours, lambda _: theirs()))(1)


def test_a_watcher_sees_each_call_and_gives_its_result():
    seen = []

    def watcher(call, node, item, run):
        seen.append((call.path(), item))
        return run() * 10 if node.stage is increment else run()

    assert run_item((increment >> increment).named("both"), 1, position=0, watcher=watcher) == [210]
    assert seen == [("both", 1), ("increment", 1), ("increment_2", 20)]


def test_a_case_that_comes_again_draws_again_and_the_others_keep_their_draws():
    pipeline, samples = MultiStagePipeline([PointSampling(SURFACE, 8)], seed=0), [make_sample(3)] * 2
    plain, zeros, again = (
        run_item(pipeline, samples, position=0, repeats=repeats)[0]["surface_position"]
        for repeats in [(), (0, 0), (0, 1)]
    )
    assert torch.equal(plain, zeros)
    assert [torch.equal(plain[at], again[at]) for at in (0, 1)] == [True, False]
    assert run_item(Roll(), 1, position=0, seed=0) != run_item(Roll(), 1, position=0, seed=0, repeats=[1])


def test_transform_takes_its_item_under_magentas_keyword():
    class Own(Pipeline[int, int]):
        def transform(self, input_object):
            return [input_object]

    dag = DAGPipeline({increment: Input(int), Output("out"): increment})
    assert dag.transform(input_object=1) == {"out": [2]}
    assert RandomPartition(int, ["all"], []).transform(input_object=1) == {"all": [1]}
    assert Own().transform(input_object=1) == [1]


def test_cloudpickle_copies_a_stage_whose_class_no_module_holds():
    twin = pickle.loads(cloudpickle.dumps(between(list[int], int, len)))
    assert twin(["a"]) == 1
    with debug(), pytest.raises(CheckError):
        twin(["a"])

import os
import subprocess
import sys
from typing import Any

import pytest
import torch

from tests.clouds import SURFACE, Roll, Twice, between, increment, make_sample
from typedflow import (
    ConfigError,
    DAGPipeline,
    Input,
    MultiStagePipeline,
    Output,
    Pipeline,
    Processor,
    TypedflowError,
    When,
    load_pipeline,
    source,
)
from typedflow.stages import PointSampling, RenameKeys


def rows(stage, **sample):
    return tuple(stage({**make_sample(), **sample})["surface_position"][:, 0].tolist())


def sampler(seed=0, name=None):
    return PointSampling(SURFACE, 10, seed, name=name)


def seeded(stage, seed=0):
    stage.seed = seed
    return stage


def test_a_draw_is_a_function_of_seed_epoch_index_and_name():
    assert (
        rows(sampler())
        == rows(sampler())
        == rows(sampler(), epoch=0)
        == rows(sampler(), index=torch.tensor(0))
    )
    others = [
        rows(sampler(1)),
        rows(sampler(), index=1),
        rows(sampler(), epoch=1),
        rows(sampler(name="Other")),
    ]
    assert len({rows(sampler()), *others}) == 5


def test_draws_are_the_same_in_every_release():
    assert rows(sampler())[:4] == (35, 8, 37, 28)


@pytest.mark.parametrize("seed", ["3", 3.0])
def test_a_seed_that_is_no_integer_is_not_passed_over(seed):
    assert rows(sampler(torch.tensor(3))) == rows(sampler(3))
    with pytest.raises(ConfigError, match="The seed of PointSampling must be a whole number"):
        rows(sampler(seed))


def test_draws_do_not_depend_on_the_hash_seed():
    script = (
        "from typedflow import RandomPartition, load_pipeline\n"
        "print(load_pipeline(RandomPartition(int, ['a', 'b'], [0.5], seed=3), range(20)))"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1


def test_a_sample_gets_the_same_points_in_any_batch():
    pipeline = MultiStagePipeline([sampler(None)], seed=5)
    alone = pipeline([make_sample(3)])["surface_position"][0]
    together = pipeline([make_sample(1), make_sample(3)])["surface_position"]
    assert torch.equal(alone, together[1])
    assert not torch.equal(alone, together[0])


def test_the_index_counts_after_a_stage_has_renamed_it():
    chain = RenameKeys({"index": "case"}) >> sampler()
    assert rows(chain, index=1) == rows(chain, index=1) != rows(chain, index=2)


def test_without_a_seed_torch_decides():
    def run():
        torch.manual_seed(1)
        stage = sampler(None)
        return rows(stage), rows(stage)

    assert run() == run()
    assert len(set(run())) == 2


def test_items_without_an_index_go_by_count_or_position():
    roll, again = seeded(Roll()), seeded(Roll())
    rolls = [roll(0) for _ in range(3)]
    assert len(set(rolls)) == 3
    assert rolls == [again(0) for _ in range(3)] == load_pipeline(roll, [0, 0, 0])["dataset"]


def test_outputs_samples_and_branches_each_draw_their_own():
    assert len(set(seeded(Twice() >> Twice() >> Roll()).transform(0))) == 4
    assert len(set(MultiStagePipeline([Roll()], [list], seed=0)([0, 0]))) == 2
    left, right = (increment >> Roll()).named("left"), (increment >> Roll()).named("right")
    dag = DAGPipeline({left: Input(int), right: Input(int), Output(): {"l": left, "r": right}}, seed=0)
    assert len({stream[0] for stream in dag.transform(0).values()}) == 2


def test_repeated_use_within_one_call_goes_on():
    class Many(Processor[int, list[float]]):
        inner = Roll()

        def __call__(self, item):
            return [
                self.rng().random(),
                self.rng().random(),
                self.inner(0),
                self.inner(0),
                self.rng().spawn(1)[0].random(),
            ]

    first, second = (seeded(source(int) >> Many())(0) for _ in range(2))
    assert first == second
    assert len(set(first)) == 5


class Rolling(Processor[Any, Any]):
    """Passes its item on, and writes its numbers down."""

    name, seed = "Roll", 0

    def __init__(self, rolls):
        self.rolls = rolls

    def __call__(self, item):
        self.rolls.append(self.rng().random())
        return item


class Calling(Processor[Any, Any]):
    def __init__(self, *inner):
        self.inner = inner

    def __call__(self, item):
        for each in self.inner:
            each.transform(item)
        return item


def passing(name="Passing"):
    return between(Any, Any, name=name)


class Doubling(Pipeline[Any, Any]):
    def transform(self, item):
        return [item, item]


BEGINNINGS = {
    "a stage": lambda roll: roll(),
    "a chain": lambda roll: passing() >> roll(),
    "a seeded chain": lambda roll: seeded(passing() >> roll()),
    "a named chain": lambda roll: (passing() >> roll()).named("prepare"),
    "a condition": lambda roll: When(True, passing() >> roll()),
    "two conditions": lambda roll: When(True, roll()) >> When(True, roll()),
    "a caller": lambda roll: Calling(roll(), passing("Other") >> roll()),
    "several outputs": lambda roll: Doubling() >> roll(),
}
SURROUNDINGS = {
    "alone": lambda stage: stage.transform(0),
    "in a list": lambda stage: MultiStagePipeline([Doubling(), stage], [list])([0, 0]),
    "in a DAG": lambda stage: DAGPipeline({stage: Input(int), Output("out"): stage}).transform(0),
    "in a stage": lambda stage: Calling(stage)(0),
}


@pytest.mark.parametrize("run", SURROUNDINGS.values(), ids=SURROUNDINGS)
@pytest.mark.parametrize("begin", BEGINNINGS.values(), ids=BEGINNINGS)
def test_a_later_stage_changes_no_earlier_draw(begin, run):
    def drawn(extend):
        earlier, later = [], []
        run(extend(begin(lambda: Rolling(earlier)), Rolling(later)))
        assert len({*earlier, *later}) == len(earlier) + len(later)
        return earlier

    alone = drawn(lambda stage, _: stage)
    assert alone
    assert drawn(lambda stage, _: stage.expect(object)) == alone
    assert drawn(lambda stage, roll: stage >> passing() >> roll) == alone


def test_a_stage_after_a_pipeline_changes_no_draw_in_it():
    def points(extend):
        return extend(MultiStagePipeline([sampler(None)], seed=0))([make_sample()])["surface_position"]

    assert torch.equal(points(lambda each: each), points(lambda each: each >> RenameKeys({"index": "case"})))


def test_a_chain_in_a_list_draws_as_its_stages_would_there():
    flat, chained = [], []
    MultiStagePipeline([passing(), Rolling(flat), Rolling(flat), Rolling(flat)], [list])([0])
    MultiStagePipeline([passing() >> Rolling(chained), Rolling(chained) >> Rolling(chained)], [list])([0])
    assert flat == chained
    assert len(set(flat)) == 3


def test_the_branches_of_a_dag_keep_their_draws_whatever_order_their_names_give():
    def drawn(last):
        first, second = [], []
        left = passing() >> Rolling(first) >> passing(last)
        right = passing() >> Rolling(second) >> passing("M")
        DAGPipeline({left: Input(int), right: Input(int), Output(): {"l": left, "r": right}}).transform(0)
        assert first != second
        return first, second

    assert drawn("A") == drawn("Z")


def test_namesakes_that_one_stage_calls_draw_their_own():
    rolls = []
    Calling(*(each for _ in "12" for each in (Rolling(rolls), passing() >> Rolling(rolls))))(0)
    assert len(set(rolls)) == 4
    (Calling(Rolling(rolls := [])) >> Rolling(rolls))(0)
    assert len(set(rolls)) == 2


def test_there_is_no_generator_outside_a_call():
    with pytest.raises(TypedflowError, match="belongs to a call"):
        Roll().rng()

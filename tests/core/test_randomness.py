import os
import subprocess
import sys

import pytest
import torch

from tests.clouds import SURFACE, Roll, Twice, increment, make_sample
from typedflow import (
    ConfigError,
    DAGPipeline,
    Input,
    MultiStagePipeline,
    Output,
    Processor,
    TypedflowError,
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


def test_there_is_no_generator_outside_a_call():
    with pytest.raises(TypedflowError, match="belongs to a call"):
        Roll().rng()

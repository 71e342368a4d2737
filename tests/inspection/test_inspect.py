import random
import shutil
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import Float
from torch import Tensor

from tests.aero_data.cases import config_file, write_cases
from tests.clouds import Roll, Twice, increment, same
from tests.inspection.stages import Cloud, Double, Fail, Jitter, Log, Shake, cloud, clouds, raised
from typedflow import (
    Counter,
    DAGPipeline,
    Input,
    MultiStagePipeline,
    Normalized,
    Output,
    Processor,
    RandomPartition,
    TypedflowError,
    When,
    computed,
    debug,
    inspect,
    replay,
    source,
)
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset
from typedflow.inspection import recording, summaries
from typedflow.loader import Loader
from typedflow.stages import (
    MomentNormalization,
    PadCollator,
    PointSampling,
    PositionNormalization,
    RenameKeys,
)


def table(inspection):
    """Its lines with single spaces, and without the times."""
    lines = str(inspection).splitlines()
    return [" ".join(line.split()[:-1] if _is_timed(line, lines[0]) else line.split()) for line in lines]


def _is_timed(line, heading):
    return len(line) == len(heading) and line is not heading and not line.startswith("!")


def test_it_gives_what_left_each_stage_by_its_path():
    chain = source(Cloud) >> (Double() >> Double()).named("grow") >> RenameKeys({"x": "z"})
    seen = inspect(chain, cloud())
    assert (
        list(seen) == list(seen.seconds) == ["source", "grow", "grow/Double", "grow/Double_2", "RenameKeys"]
    )
    assert [seen[path]["x"][0].item() for path in list(seen)[:4]] == [1, 4, 2, 4]
    assert same(seen.before("grow/Double_2"), seen["grow/Double"])
    assert same(seen.input, cloud())
    assert same(seen.output, chain(cloud()))
    assert 'Did you mean "grow/Double"?' in raised(seen.__getitem__, "grow/Dubble", kind=KeyError).args[0]


def test_a_stage_that_may_run_several_times_gives_a_list():
    seen = inspect(increment >> Twice() >> increment, 1)
    assert dict(seen) == {"increment": 2, "Twice": [2, 2], "increment_2": [3, 3]}
    seen = inspect(MultiStagePipeline([When(lambda each: each > 1, increment)], [sum], [increment]), [1, 2])
    assert dict(seen) == {"When": [1, 3], "When/increment": [3], "sum": 4, "increment": 5}
    split = RandomPartition(int, ["a", "b"], [1.0])
    dag = DAGPipeline({split: Input(int), increment: split["b"], Output(): {"a": split["a"], "b": increment}})
    seen = inspect(dag, 1)
    assert (dict(seen), seen.output) == ({"RandomPartition": {"a": [1], "b": []}}, {"a": [1], "b": []})
    assert "did not run" in str(raised(seen.__getitem__, "increment", kind=KeyError))
    assert dict(inspect(increment, 1)) == {"increment": 2}


def test_a_later_write_in_place_does_not_reach_an_earlier_edge():
    def zero(sample):
        sample["x"].zero_()
        return sample

    seen = inspect(Double() >> zero, cloud(rows=2))
    assert (seen["Double"]["x"].tolist(), seen["zero"]["x"].tolist()) == ([[2], [4]], [[0], [0]])
    assert "~ x float32 [2, 1] 0 0 0 0 0" in table(seen)


@pytest.mark.parametrize("seed", [None, 3])
def test_it_draws_as_the_next_call_does_and_changes_no_draw(seed):
    class Outer(Processor[Cloud, Cloud]):
        def __call__(self, sample):
            return {**sample, "rolled": roll(0) + random.random() + np.random.rand()}

    def run(look):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        chain = PointSampling(("x",), 4) >> Shake() >> Outer()
        chain.seed, results = seed, []
        for _ in range(2):
            seen = inspect(chain, clouds()[0]) if look else None
            results.append(chain(clouds()[0]))
            assert seen is None or same(seen.output, results[-1])
        return [*results, {"alone": roll(0)}]

    runs = []
    for look in False, True:
        roll = Roll()
        roll.seed = 1
        runs.append(run(look))
    assert all(map(same, *runs))


def test_a_seed_serves_the_stages_without_one():
    first, second, other = (inspect(Jitter(), cloud(), seed=seed).output for seed in (1, 1, 2))
    assert same(first, second)
    assert not same(first, other)


def test_the_table_shows_each_key_in_numbers_and_what_each_stage_changed():
    chain = source(Cloud) >> Log() >> RenameKeys({"x": "z"}) >> When(False, Double())
    assert table(inspect(chain, cloud(rows=8))) == [
        "stage and key dtype shape min max mean spread NaN ms",
        "input",
        "x float32 [8, 1] 1 8 4.5 2.291 0",
        "index int 0 0 0 0 0",
        "source",
        "(unchanged)",
        "Log",
        "+ y float32 [8, 1] -0.6931 0.9163 0.2095 0.6715 5 !",
        "(2 other keys)",
        "RenameKeys",
        "- x",
        "+ z float32 [8, 1] 1 8 4.5 2.291 0",
        "(2 other keys)",
        "When",
        "Double",
        "(did not run)",
        "output",
        "index int 0 0 0 0 0",
        "y float32 [8, 1] -0.6931 0.9163 0.2095 0.6715 5 !",
        "z float32 [8, 1] 1 8 4.5 2.291 0",
        "",
        '! Log first made NaN, in "y".',
    ]


def test_the_samples_of_a_batch_count_together():
    pipeline = MultiStagePipeline([PointSampling(("x",), 2)])
    shown = table(inspect(pipeline, [cloud(0, rows=2), cloud(1, rows=4)]))
    assert shown[2] == "x float32 2 x [2..4, 1] 1 4 2.167 1.067 0"
    assert shown[4] == "PointSampling (2 calls)"
    assert inspect(pipeline, cloud()).output["x"].shape == (1, 2, 1)


def test_a_stage_s_time_leaves_out_the_time_of_looking(monkeypatch):
    now = [0.0]

    def pass_time(seconds, value):
        now[0] += seconds
        return value

    monkeypatch.setattr(recording.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(recording.Recorder, "_kept", lambda _, value: pass_time(100, value))
    inner = (source(int) >> (lambda each: pass_time(2, each)) >> (lambda each: pass_time(3, each))).named(
        "in"
    )
    assert inspect(source(int) >> inner, 1).seconds == {
        "source": 0, "in": 5, "in/source": 0, "in/lambda": 2, "in/lambda_2": 3
    }  # fmt: skip


class Pair(NamedTuple):
    left: object
    right: object


@dataclass
class Holder:
    values: object


def test_any_value_can_be_shown():
    loop = []
    loop.append(loop)
    item = {
        "pair": Pair(np.ones(2, bool), "text"),
        "holder": Holder(torch.ones(1, requires_grad=True) * 2),
        "odd\nkey": [torch.ones(0, 3), None],
        "meta": torch.ones(2, device="meta"),
        "sparse": torch.eye(2).to_sparse(),
        "half": torch.ones(2, dtype=torch.bfloat16),
        "complex": np.array([3 + 4j]),
        "huge": 10**400,
        "infinite": torch.tensor([1, -torch.inf]),
        "loop": loop,
        "none": {},
        "masked": np.ma.array([1.0, 999], mask=[0, 1]),
    }
    seen = inspect(source(dict), item)
    assert table(seen)[2:15] == [
        "pair.left bool [2] 1 1 1 0 0",
        "pair.right str",
        "holder.values float32 [1] 2 2 2 0 0",
        "odd\\nkey float32, None 2 x [0, 3]",
        "meta float32 [2]",
        "sparse float32 [2, 2] 0 1 0.5 0.5 0",
        "half bfloat16 [2] 1 1 1 0 0",
        "complex abs(complex128) [1] 5 5 5 0 0",
        "huge int inf inf 0",
        "infinite float32 [2] -inf 1 1 0 0 !",
        "loop list",
        "none dict",
        "masked float64 [2] 1 1 1 0 0",
    ]
    assert seen.first_nan is None


@computed
def other(y: Tensor) -> Tensor:
    return y + 1


def mend(sample):
    return {**sample, "y": sample["y"].nan_to_num()}


def test_a_nan_is_traced_to_the_stage_that_made_it():
    def traced(pipeline, item):
        with debug():
            seen = inspect(pipeline, item)
        return seen.first_nan, seen.alarms

    made = 'prepare/Log first made NaN, in "y".'
    prepare = (Jitter() >> Log()).named("prepare")
    later = [other, RenameKeys({"y": "z"}), Double(), lambda sample: {**sample, "w": sample["z"] * 2}]
    assert traced(MultiStagePipeline([prepare, *later]), clouds(2)) == ("prepare/Log", [made])
    assert traced(prepare >> mend >> Log(), cloud()) == ("prepare/Log", [made, 'Log first made NaN, in "y".'])
    assert traced(prepare, cloud(x=torch.full((2, 1), 9.0))) == (None, [])

    came, gaps = 'NaN came with the pipeline\'s input, in "gaps".', torch.tensor([torch.nan, 1.0])
    assert traced(source(Cloud) >> Double(), cloud(gaps=gaps)) == ("input", [came])
    assert traced(source(Cloud) >> prepare, cloud(gaps=gaps)) == ("prepare/Log", [came, made])
    doubt = 'lambda first made NaN, in "x", unless it took that from "gaps".'
    untyped = source(Cloud) >> (lambda sample: {**sample, "x": (-sample["x"]).sqrt()})
    assert traced(untyped, cloud(gaps=gaps)) == ("lambda", [came, doubt])


def test_a_nan_that_a_stage_hands_to_its_callee_is_its_own():
    inner = Jitter()
    seen = inspect(source(Cloud) >> (lambda sample: inner({"x": sample["x"] * torch.nan})), cloud())
    assert (seen.first_nan, list(seen)) == ("lambda", ["source", "lambda", "lambda/Jitter"])


def normal(mean, std, width=1):
    return {
        "x": torch.randn(200, width, generator=torch.Generator().manual_seed(0)) * std + torch.tensor(mean)
    }


@pytest.mark.parametrize(
    ("sample", "alarm"),
    [
        (normal(100.0, 10), None),
        (normal(115.0, 20), None),
        (normal(105.0, 0), None),
        (normal(100.0, 0), None),
        ({"x": torch.tensor([140.0])}, None),
        ({"x": torch.tensor([1000.0])}, "it has mean 90 and spread 0,"),
        (normal(0.0, 1), "it has mean -10 "),
        (normal(100.0, 100), "it has mean"),
        (normal(100.0, 0.01), "it has mean"),
        (normal([100.0, 100.0, 160.0], 10, 3), "its channel 2 has mean"),
    ],
)
def test_a_normalized_key_that_is_far_from_normal_stands_out(sample, alarm):
    seen = inspect(MomentNormalization("x", 100, 10) >> RenameKeys({"x": "target"}), sample)
    marked = [line.split()[:2] for line in table(seen) if line.endswith("!")]
    if alarm is None:
        assert (seen.alarms, marked) == ([], [])
    else:
        [sentence] = seen.alarms
        assert sentence.startswith(f'After MomentNormalization, "x" is marked as normalized, but {alarm}')
        assert marked == [["~", "x"], ["+", "target"], ["target", "float32"]]


class Scaled(TypedDict):
    x: Annotated[Float[Tensor, "n 1"], Normalized()]


def test_positions_are_held_to_their_range_and_a_declared_mark_counts():
    def alarms(high):
        return inspect((PositionNormalization(("x",), 0, high) >> Jitter()).expect(Scaled), cloud()).alarms

    assert alarms(20) == []
    [alarm] = alarms(2)
    assert alarm.endswith("it runs from 500 to 10000, far outside [0, 1000].")
    assert inspect(source(Scaled), normal(0.0, 1)).alarms == []
    [alarm] = inspect(source(Scaled), normal(50.0, 1)).alarms
    assert alarm.startswith('In the input, "x" is marked')


def test_an_error_is_raised_and_can_be_inspected_as_far_as_it_got():
    error = raised(inspect, Jitter() >> Double() >> Fail() >> Jitter(), cloud())
    seen = inspect(error)
    assert list(seen) == ["Jitter", "Double"]
    assert str(seen.before("Fail")["x"].tolist()) in str(error)
    assert table(seen)[-10:-2] == [
        "Fail",
        table(seen)[-12].removeprefix("~ "),
        "index int 0 0 0 0 0",
        "(raised an error on this input)",
        "Jitter_2",
        "(did not run)",
        "output",
        "(raised an error)",
    ]
    assert seen.alarms == [f"Fail raised ArithmeticError: {error}"]
    with pytest.raises(TypedflowError, match="has no output"):
        _ = seen.output
    with pytest.raises(TypeError, match="a pipeline and an item"):
        inspect(Jitter())


def test_an_error_s_table_shows_the_one_sample_that_failed_or_that_none_did():
    error = raised(MultiStagePipeline([failing := Fail(index=1)]), [cloud(0), cloud(1, rows=3)])
    shown = table(inspect(error))
    assert shown[shown.index("Fail (2 calls)") + 1] == "x float32 [3, 1] 1 3 2 0.8165 0"
    failing.index = 5
    error = raised(MultiStagePipeline([failing]), [cloud(5)])
    failing.chance = 0
    assert inspect(error).alarms == [
        "The ArithmeticError of Fail has not come again, so these values may differ."
    ]


def test_an_error_names_the_position_that_gives_it_again_for_samples_without_an_index():
    def make():
        return MultiStagePipeline([Fail(chance=0.03)], seed=4)

    pipeline = make()
    error = raised(lambda: [pipeline(clouds()) for _ in range(100)])
    position = int(error.__notes__[0].rpartition("position, which is ")[2].rstrip("."))
    assert position > 0
    assert str(raised(inspect, make(), clouds(), position=position)) == str(error)
    assert inspect(make(), clouds()).alarms == []


def test_looking_leaves_the_statistics_of_the_latest_call():
    class Count(Processor[Cloud, Cloud]):
        def __call__(self, sample):
            self._set_stats([Counter("rows", len(sample["x"]))])
            return sample

    member, callee = Count(), Count()
    chain = member >> (lambda sample: callee(sample)) >> Log() >> Fail(index=1)
    error = raised(chain, cloud(1, rows=5))
    chain(cloud(rows=3))
    for look in lambda: inspect(chain, cloud()), lambda: inspect(error), lambda: raised(replay, error):
        look()
        assert [str(each.get_stats()[0]) for each in (chain, member, callee)] == ["Count_rows: 3"] * 3


def test_a_picture_that_was_scaled_twice_stands_out():
    normalize = MomentNormalization("image", mean=(0.48, 0.45, 0.4), std=(0.23, 0.22, 0.22), dim=-3)
    image = torch.rand(3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert [inspect(normalize, {"image": each}).alarms for each in (image, 0 * image)] == [[], []]
    [alarm] = inspect(normalize, {"image": image / 255}).alarms
    assert "none of its channels has a spread above 0.005" in alarm


def test_padding_is_not_taken_for_normalized_values():
    def alarms(mean):
        stages = [MomentNormalization("x", mean, 6)], [PadCollator(["x"], value=-100)]
        return inspect(MultiStagePipeline(*stages, input_type=Cloud), [cloud(), cloud(rows=9)]).alarms

    assert (len(alarms(10)), len(alarms(100))) == (0, 1)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_makes_its_latest_batch_again(workers):
    loader = Loader(clouds(), MultiStagePipeline([Shake(), Jitter()]), 2, True, workers)
    with pytest.raises(TypedflowError, match="no batch yet"):
        loader.inspect()
    for _ in range(2):
        assert [same(batch, loader.inspect().output) for batch in loader] == [True, True]


def test_the_aero_pipeline_s_large_fields_stay_in_their_files(tmp_path, monkeypatch):
    write_cases(tmp_path / "cases")
    config = AeroConfig.load(config_file(tmp_path, num_surface_points=4, seed=0, transforms=["Center"]))
    pipeline, dataset = AeroMultistagePipeline(config), open_dataset(config)
    seen = inspect(pipeline, dataset[0])
    assert same(seen.output, pipeline([dataset[0]]))
    assert "not read" not in str(seen)
    monkeypatch.setattr(summaries, "MAX_READ_VALUES", 1)
    assert "surface_pressure float32 [6, 1] not read" in table(inspect(pipeline, dataset[0]))


def test_a_nan_in_a_file_is_not_blamed_on_the_stage_that_reads_it(tmp_path):
    write_cases(tmp_path / "cases")
    np.save(tmp_path / "cases" / "run_1" / "surface_pressure.npy", np.full(6, np.nan, np.float32))
    config = AeroConfig.load(config_file(tmp_path, num_surface_points=4))
    seen = inspect(AeroMultistagePipeline(config), open_dataset(config)[0])
    assert seen.first_nan == "input"
    assert seen.alarms == ['NaN came with the pipeline\'s input, in "surface_pressure".']


@pytest.mark.parametrize("has_graphviz", [True, False])
def test_a_notebook_shows_the_values_on_the_picture(has_graphviz, monkeypatch):
    if not has_graphviz:
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    split = RandomPartition(Cloud, ["a", "b"], [1.0])
    branch = Log() >> RenameKeys({"x": "<b>"})
    seen = inspect(
        DAGPipeline({split: Input(Cloud), branch: split["a"], Output(): {"a": branch, "b": split["b"]}}),
        cloud(),
    )
    bundle = seen._repr_mimebundle_()
    picture = bundle.pop("image/svg+xml" if has_graphviz else "text/vnd.mermaid")
    assert bundle == {"text/plain": str(seen)}
    assert [
        each for each in ("1 to 20", "5 NaN", "first made NaN", "no outputs", " ms") if each not in picture
    ] == []
    assert ("+ &lt;b&gt;" if has_graphviz else "#60;b#62;") in picture

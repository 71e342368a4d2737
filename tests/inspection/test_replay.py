import copy
import gc
import multiprocessing
import pickle
import random
import threading
import traceback
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader

from tests.aero_data.cases import config_file, write_cases
from tests.inspection.stages import (
    Cloud,
    Double,
    Fail,
    Jitter,
    Log,
    Shake,
    Spoil,
    TypedSpoil,
    cloud,
    clouds,
    gamble,
    raised,
)
from typedflow import (
    CheckError,
    DAGPipeline,
    Input,
    MultiStagePipeline,
    Output,
    Pipeline,
    Processor,
    TypedflowError,
    TypedflowWarning,
    When,
    debug,
    inspect,
    load_pipeline,
    replay,
    source,
    stage,
    verify,
)
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset
from typedflow.core.runtime import leaves, parcels
from typedflow.loader import Loader
from typedflow.stages import PointSampling


def assert_replays(error):
    """Twice, as the first replay must leave all as it was."""
    for _ in range(2):
        again = raised(replay, error, kind=type(error))
        assert again is not error
        assert str(again) == str(error)
    return again


def epochs(loader, count=30):
    for _ in range(count):
        list(loader)


class Twice(Pipeline[Cloud, Cloud]):
    def transform(self, item):
        return [item, item]


class Caller(Processor[Cloud, Cloud]):
    def __init__(self):
        self.first, self.second = Fail(chance=0), Fail()

    def __call__(self, item):
        return self.second(self.first(item))


def in_dag():
    branch = Twice() >> Jitter() >> Fail(chance=0.5)
    return DAGPipeline({branch: Input(Cloud), Output("out"): branch}).transform


CALLS = {
    "alone": lambda: (Fail(), cloud()),
    "no record": lambda: (source(int) >> Fail(), 3),
    "chain": lambda: (source(Cloud) >> PointSampling(("x",), 4) >> Jitter() >> Fail(), cloud(7, epoch=3)),
    "branch": lambda: (Jitter() >> When(lambda _: random.random() < 0.3, Jitter() >> Fail()), cloud()),
    "sample": lambda: (
        MultiStagePipeline([Twice(), Jitter(), Fail(index=1, chance=0.5)]),
        [cloud(), cloud(1)],
    ),
    "no index": lambda: (MultiStagePipeline([Jitter(), Fail(chance=0.2)], seed=1), clouds()),
    "collator": lambda: (MultiStagePipeline([Jitter()], [Fail()]), [cloud(), cloud(1)]),
    "batch": lambda: (
        MultiStagePipeline([Jitter()], None, [(Fail(chance=0) >> Fail()).named("end")]),
        clouds(),
    ),
    "nested": lambda: (MultiStagePipeline([Jitter()], [MultiStagePipeline([Fail(chance=0.3)])]), clouds()),
    "dag": lambda: (in_dag(), cloud()),
    "caller": lambda: (Jitter() >> Caller(), cloud()),
}


@pytest.mark.parametrize("make", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("carry", [lambda error: error, copy.deepcopy], ids=["here", "pickled"])
def test_a_stage_gets_its_input_and_its_draws_again(make, carry):
    torch.manual_seed(0)
    random.seed(0)
    pipeline, item = make()
    error = raised(lambda: [pipeline(item) for _ in range(100)])
    if carry is copy.deepcopy and make is CALLS["branch"]:
        assert "its pipeline does not pickle" in str(raised(replay, carry(error), kind=TypedflowError))
    else:
        assert assert_replays(carry(error)).__notes__ == error.__notes__


def test_only_the_stage_runs_and_a_debugger_finds_its_frame():
    error = raised((jitter := Jitter()) >> Double() >> Shake() >> Fail(), cloud())
    frame, _ = list(traceback.walk_tb(assert_replays(error).__traceback__))[-1]
    assert (type(frame.f_locals["self"]), jitter.calls) == (Fail, 1)


def test_a_mended_stage_gives_its_result_and_no_generator_moves():
    error = raised(Double() >> (failing := Fail()), cloud())
    failing.chance, state = 0, torch.get_rng_state()
    assert torch.equal(replay(error)["x"], 2 * cloud()["x"])
    assert torch.equal(torch.get_rng_state(), state)


def test_an_error_says_its_seed_epoch_and_item():
    pipeline = MultiStagePipeline([Fail(index=2, epoch=14)], seed=5)
    error = raised(epochs, Loader(clouds(), pipeline, 2))
    assert error.__notes__ == ["In Fail, on the sample with index 2, in epoch 14, with seed 5."]
    error = raised(epochs, Loader(clouds(), pipeline, 2, seed=6))
    assert error.__notes__[0].endswith("with seed 5 (the run's seed is 6).")
    error = raised(PointSampling(("x",), 99, seed=3), cloud(4, epoch=2), kind=CheckError)
    assert "index 4" in str(error)
    assert error.__notes__ == ["In epoch 2, with seed 3."]
    assert raised(source(str) >> int, "a", kind=ValueError).__notes__ == [
        "In int, on item 0, in epoch 0, with no seed."
    ]


def test_samples_that_are_no_records_have_an_epoch_and_a_place_too():
    loader = Loader([1, 1, 1, 0], MultiStagePipeline([lambda each: 1 / each], [list]), 2, seed=1)
    loader.set_epoch(9)
    assert raised(list, loader).__notes__ == [
        "In lambda, on sample 1 of the batch, in epoch 9, with seed 1.",
        "The batch has cases 2, 3.",
    ]


def test_the_seed_that_an_unseeded_error_names_gives_it_again():
    pipeline = Jitter() >> Fail()
    error = raised(pipeline, cloud(3, epoch=2))
    pipeline.seed = int(error.__notes__[0].rpartition("seed ")[2].rstrip("."))
    assert str(raised(pipeline, cloud(3, epoch=2))) == str(error)


@pytest.mark.parametrize(
    "stages",
    [
        lambda: [Spoil()],
        lambda: [Shake(), Jitter(), Spoil()],
        lambda: [Jitter(), Double(), Spoil()],
        lambda: [Double(), Spoil(through_numpy=True)],
        lambda: [Jitter(), TypedSpoil()],
        lambda: [Jitter(), lambda sample: Spoil()(sample)],
    ],
)
@pytest.mark.parametrize("checked", [False, True])
def test_a_stage_that_wrote_before_it_raised_gets_the_input_as_it_was(stages, checked):
    samples = [cloud()]
    with debug(checked):
        error = raised(MultiStagePipeline(stages()), samples)
    assert_replays(error)
    assert torch.equal(samples[0]["x"], cloud()["x"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda record: record.pop("x"),
        lambda record: record.update(x=record["x"] + 1),
        lambda record: record["array"].__iadd__(1),
    ],
)
def test_so_does_a_typed_stage_whose_writes_nothing_counts(spoil):
    @stage
    def make(number: int) -> dict:
        return {"x": number, "array": np.zeros(2)}

    @stage
    def fail(record: dict) -> dict:
        spoil(record)
        raise ArithmeticError(repr(record))

    assert_replays(raised(make >> fail, 1))


def test_a_written_input_that_cannot_be_made_again_is_refused():
    error = raised(Shake() >> Spoil(), cloud())
    assert "wrote to its input" in str(raised(replay, error, kind=TypedflowError))
    assert_replays(raised(list, Loader(clouds(), MultiStagePipeline([Shake(), Spoil()]))))


def test_an_input_that_only_an_earlier_stage_wrote_to_is_taken_as_it_is():
    def shake_in_place(sample):
        sample["x"] += torch.rand(())
        return sample

    assert_replays(raised(source(Cloud) >> shake_in_place >> Fail(), cloud()))


def test_the_caller_may_fill_its_record_again_but_not_its_tensors():
    sample = cloud(1)
    error = raised(source(Cloud) >> Fail(), sample)
    x, sample["x"], sample["index"] = sample["x"], None, 2
    assert_replays(error)
    x.zero_()
    assert "changed in place since" in str(raised(replay, error, kind=TypedflowError))


def test_strides_and_further_arguments_are_kept():
    class Flat(Processor[Cloud, torch.Tensor]):
        def __call__(self, sample, size=None):
            return sample["x"].view(size)

    error = raised(Flat(), {"x": torch.ones(4, 4)[:, :2]}, size=8, kind=RuntimeError)
    assert_replays(error)


def test_a_check_of_debug_mode_is_replayed_outside_it():
    with debug():
        error = raised(Jitter() >> Log(), cloud(), kind=CheckError)
    assert "Log, on the sample with index 0: in its output" in str(assert_replays(error))


def test_what_cannot_be_replayed_is_refused():
    assert "not a str" in str(raised(replay, "error", kind=TypedflowError))
    assert "holds no call of a stage" in str(raised(replay, ValueError(), kind=TypedflowError))
    error = raised(MultiStagePipeline([Fail()]), iter(clouds()))
    assert_replays(error)
    error = raised(source(object) >> TypedTotal(), iter([1, 0]))
    assert "used up its input" in str(raised(replay, error, kind=TypedflowError))


class TypedTotal(Processor[object, float]):
    def __call__(self, numbers):
        return sum(1 / each for each in numbers)


def test_an_error_that_was_raised_from_a_stage_s_is_replayed():
    cause = raised(Fail(), 1)
    outer = RuntimeError("training failed")
    outer.__cause__ = cause
    assert str(raised(replay, outer)) == str(cause)


def test_an_error_copies_no_tensor_and_frees_its_input_with_itself():
    sample = cloud()
    alive = weakref.ref(sample["x"])
    try:
        Fail()(sample)
    except ArithmeticError as caught:
        error = caught.with_traceback(None)
    del sample
    gc.collect()
    assert alive() is not None
    del error
    gc.collect()
    assert alive() is None


def test_a_pickle_leaves_out_what_is_large_or_does_not_pickle():
    for value, reason in (torch.zeros(5_000_000)[:1], "16 MiB"), (threading.Lock(), "does not pickle"):
        error = raised(Fail(), {"value": value})
        assert len(pickled := pickle.dumps(error)) < 10_000
        assert (twin := pickle.loads(pickled)).__notes__ == error.__notes__
        assert reason in str(raised(replay, twin, kind=TypedflowError))
        assert_replays(error)


def test_a_pickled_error_opens_where_its_stage_is_unknown(monkeypatch):
    pickled = pickle.dumps(raised(Fail(), 1))
    monkeypatch.delattr("tests.inspection.stages.Fail")
    assert "does not unpickle here" in str(raised(replay, pickle.loads(pickled), kind=TypedflowError))


def test_an_input_in_doubt_is_replayed_with_a_warning_if_the_call_s_start_is_lost():
    def shrink(sample):
        return {"x": sample["x"][:2].clone().mul_(2)}

    samples = cloud()
    error = raised(source(Cloud) >> shrink >> Fail(), samples)
    samples["x"].zero_()
    with pytest.warns(TypedflowWarning, match="as it left it"):
        assert_replays(error)


def test_an_input_in_doubt_is_refused_if_the_stage_no_longer_fails_on_it():
    @stage
    def once(sample: Cloud) -> Cloud:
        was_positive = bool(sample["x"].gt(0).all())
        sample["x"].neg_()
        assert not was_positive
        return sample

    def shrink(sample):
        return {"x": sample["x"][:2].abs() + 1}

    samples = cloud()
    error = raised(source(Cloud) >> shrink >> once, samples, kind=AssertionError)
    samples["x"].zero_()
    with pytest.raises(TypedflowError, match="does not fail on it as before"):
        replay(error)


LOADED = {
    "rare branch": lambda: [Jitter(), When(lambda sample: sample["epoch"] > 2, Fail(chance=0.2))],
    "global draws": lambda: [Shake(), gamble],
    "written": lambda: [Shake(), Double(), Spoil()],
    "a caller, local": lambda: [lambda sample: sample, Jitter(), Caller()],
}


@pytest.mark.parametrize("stages", LOADED.values(), ids=LOADED)
@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_from_an_unseeded_loader_is_replayed(stages, workers):
    torch.manual_seed(0)
    twice = ConcatDataset([[cloud(0), cloud(1)]] * 2)
    assert_replays(raised(epochs, Loader(twice, MultiStagePipeline(stages()), 4, True, workers)))


def test_a_worker_s_error_runs_only_its_stage_or_reads_again_what_was_too_large(monkeypatch):
    pipeline = MultiStagePipeline([jitter := Jitter(), Fail(index=1)])
    assert_replays(raised(list, Loader(clouds(), pipeline, 2, num_workers=1)))
    assert jitter.calls == 0
    monkeypatch.setattr(parcels, "MAX_PARCEL_BYTES", 10)
    assert_replays(raised(list, Loader(clouds(), pipeline, 2, num_workers=1)))
    assert jitter.calls == 4


def test_a_worker_s_error_can_be_stored_and_replayed():
    pipeline = MultiStagePipeline([Shake(), Jitter(), Fail(index=3, epoch=2)])
    error = raised(epochs, Loader(clouds(), pipeline, 2, num_workers=1))
    assert_replays(error)
    assert_replays(pickle.loads(pickle.dumps(error)))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stage_that_the_data_set_calls_is_replayed(workers):
    class Prepared(list):
        def __getitem__(self, index):
            return (Shake() >> gamble)(super().__getitem__(index))

    assert_replays(raised(epochs, Loader(Prepared(clouds()), len, 4, seed=0, num_workers=workers)))


def test_a_plain_data_loader_s_worker_gives_the_note_but_no_replay():
    loader = DataLoader([cloud(4)], collate_fn=MultiStagePipeline([Fail()], seed=2), num_workers=1)
    error = raised(list, loader)
    assert "index 4, in epoch 0, with seed 2" in str(error)
    assert "use a typedflow Loader" in str(raised(replay, error, kind=TypedflowError))


@pytest.mark.parametrize("most_bytes", [parcels.MAX_PARCEL_BYTES, 10])
def test_an_error_from_a_runner_s_worker_is_replayed(most_bytes, monkeypatch):
    monkeypatch.setattr(parcels, "MAX_PARCEL_BYTES", most_bytes)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        error = raised(load_pipeline, Jitter() >> Fail(chance=0.3), clouds(50), executor=pool)
    assert_replays(error)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_in_the_aero_pipeline_is_replayed(tmp_path, workers):
    class Failing(AeroMultistagePipeline):
        def _build_sample_processor_pipeline(self):
            return [*super()._build_sample_processor_pipeline(), Fail(index=1, epoch=1)]

    write_cases(tmp_path / "cases")
    steps = {"transforms": ["Center"], "augmentations": [{"stage": "RandomTranslation", "distance": 1}]}
    config = AeroConfig.load(config_file(tmp_path, num_surface_points=4, num_volume_points=5, **steps))
    loader = Loader(open_dataset(config), Failing(config), 2, num_workers=workers)
    assert_replays(raised(epochs, loader))

    config = AeroConfig.load(config_file(tmp_path, num_surface_points=7, **steps))
    loader = Loader(open_dataset(config), AeroMultistagePipeline(config), 2, num_workers=workers)
    assert_replays(raised(list, loader, kind=CheckError))


def test_an_error_says_that_its_input_holds_nan_and_only_a_replay_runs_earlier_stages_again():
    error = raised(MultiStagePipeline([jitter := Jitter(), Log(), Double()], None, [Fail()]), clouds(2))
    assert (
        error.__notes__[1]
        == 'Its input holds NaN in "y". typedflow.replay(error) names the stage that made it.'
    )
    assert jitter.calls == 2
    assert raised(replay, error).__notes__[1] == 'Its input holds NaN in "y". Log first made NaN, in "y".'
    error = raised(Jitter() >> Fail(), cloud(x=torch.full((2, 1), torch.nan)))
    assert raised(replay, error).__notes__[1].endswith('NaN came with the pipeline\'s input, in "x".')
    assert len(raised(Jitter() >> Fail(), cloud()).__notes__) == 1


@pytest.mark.parametrize("workers", [0, 1])
def test_a_pickled_error_holds_no_case_outside_its_batch(workers):
    cases = [cloud(at, text=f"text of case {at}.") for at in range(4)]
    error = raised(list, Loader(cases, MultiStagePipeline([Shake(), Fail(index=0)]), 2, num_workers=workers))
    pickled = pickle.dumps(error)
    assert [f"text of case {at}.".encode() in pickled for at in range(4)] == [True, True, False, False]
    assert_replays(pickle.loads(pickled))


def test_the_work_on_an_error_does_not_grow_with_its_input(monkeypatch):
    @stage
    def spoil(record: dict) -> dict:
        record["points"][0][0] += 1
        raise ArithmeticError(record["points"][0])

    def make(count):
        return {"points": [[0.0, 1.0, 2.0] for _ in range(count)], "gaps": torch.tensor(torch.nan)}

    opened, members = [], leaves._members
    monkeypatch.setattr(leaves, "_members", lambda value: opened.append(1) or members(value))
    error = raised(source(int) >> make >> spoil, 20_000)
    assert len(opened) < 100
    assert 'holds NaN in "gaps"' in error.__notes__[1]
    assert str(raised(replay, error)) == str(error)


def in_a_thread(function, item):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, item).result()


@pytest.mark.parametrize("run", [lambda chain, item: chain(item), in_a_thread])
def test_an_exception_that_is_raised_twice_speaks_of_its_latest_call(run):
    shared, seen = ArithmeticError("cached"), []
    shared.add_note("Its own note.")

    def fail(sample):
        seen.append(sample["index"])
        raise shared

    chain = source(Cloud) >> fail
    raised(chain, cloud(1))
    raised(run, chain, cloud(2))
    for _ in range(2):
        assert shared.__notes__ == [
            "Its own note.",
            "In fail, on the sample with index 2, in epoch 0, with no seed.",
        ]
        assert raised(replay, shared) is shared
    assert seen == [1, 2, 2, 2]


@pytest.mark.parametrize("run", [lambda inner, item: load_pipeline(inner, [item]), in_a_thread])
def test_an_error_stays_that_of_a_stage_that_another_ran_apart(run):
    error = raised(source(Cloud) >> (lambda sample: run(Fail(), sample)), cloud())
    assert [each.partition(",")[0] for each in error.__notes__ if each.startswith("In ")] == ["In Fail"]
    assert_replays(error)


def test_a_message_that_differs_each_time_runs_no_earlier_stage_again():
    tickets = iter(range(9))

    @stage
    def fail(sample: Cloud) -> Cloud:
        raise ArithmeticError(next(tickets))

    error = raised((jitter := Jitter()) >> fail, cloud())
    assert (str(raised(replay, error)), jitter.calls) == ("1", 1)


@pytest.mark.parametrize(
    "mode", [lambda: torch.autocast("cpu", torch.bfloat16), torch.no_grad, torch.inference_mode]
)
def test_the_modes_of_torch_are_those_of_the_failed_call(mode):
    def product(sample):
        return {"x": sample["x"] @ torch.ones(1, 1, requires_grad=True)}

    def fail(sample):
        x = product({"x": sample["x"].float()})["x"]
        raise ArithmeticError(sample["x"].dtype, x.dtype, x.requires_grad, x.is_inference())

    chain = source(Cloud) >> product >> fail
    plain = raised(chain, cloud())
    with mode():
        error = raised(chain, cloud())
        assert_replays(plain)
    assert str(error) != str(plain)
    assert_replays(error)
    assert_replays(copy.deepcopy(raised(mode()(Fail()), cloud())))
    assert inspect(error).alarms == [f"fail raised ArithmeticError: {error}"]


def test_a_replay_that_may_have_passed_by_chance_says_so():
    random.seed(0), torch.manual_seed(0)
    error = raised(lambda: [(source(Cloud) >> gamble)(cloud()) for _ in range(100)])
    random.seed(1), torch.manual_seed(0)
    with pytest.warns(TypedflowWarning, match="may be chance: it drew from the global generators"):
        replay(error)


def test_a_fault_that_verify_finds_is_replayed_unless_it_has_forced_the_branch():
    class Common(Processor[Cloud, Cloud]):
        def __call__(self, sample):
            return {} if 0.3 < self.rng().random() < 0.7 else sample

    with pytest.raises(CheckError, match='the key "x" is missing'):
        replay(raised(verify, Common(), kind=CheckError))

    class Rare(Processor[Cloud, Cloud]):
        def __call__(self, sample):
            return sample if self.rng().random() > 1e-4 else {}

    error = raised(verify, Rare(), kind=CheckError)
    assert "no seed replays it" in str(error)
    with pytest.raises(TypedflowError, match="holds no call of a stage"):
        replay(error)


def test_an_error_says_so_if_its_index_does_not_settle_its_draws():
    twice = ConcatDataset([[cloud(0)]] * 9)
    error = raised(list, Loader(twice, MultiStagePipeline([Fail(chance=0.3)], seed=0)))
    assert error.__notes__[0].endswith("only the Loader draws the same again.")

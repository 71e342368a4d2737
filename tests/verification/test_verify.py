import copy
import inspect
import pickle
import random
import re
import threading
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import numpy as np
import pytest
import torch
from beartype.vale import Is
from jaxtyping import Float, Float32
from numpy.typing import NDArray
from torch import Tensor, nn

from typedflow import (
    Collator,
    DAGPipeline,
    Input,
    KeyStage,
    MultiStagePipeline,
    Output,
    Pipeline,
    Processor,
    Resamples,
    RowWise,
    TypedflowError,
    VerificationError,
    When,
    computed,
    intends,
    source,
    stage,
    verify,
)
from typedflow.effects import Needs
from typedflow.stages import (
    ConcatTensor,
    DropOutliers,
    MomentNormalization,
    PointSampling,
    RenameKeys,
    SupernodeSampling,
)

Points = Float[Tensor, "n 3"]
Column = Float[Tensor, "n 1"]
KEYS = ("position", "pressure")
N = {"n": 100}


class Cloud(TypedDict):
    position: Float32[Tensor, "points 3"]
    pressure: Float32[Tensor, "points 1"]


def function(body, takes=Points, gives=Points):
    def run(x):
        return body(x)

    run.__annotations__ = {"x": takes, "return": gives}
    return stage(run)


def fault(*arguments, **options):
    with pytest.raises(VerificationError) as caught:
        verify(*arguments, **options)
    return caught.value


def is_clean(*arguments, **options):
    report = verify(*arguments, **options)
    return (report.unverified, report.warnings) == ([], [])


def source_at(remark):
    return remark.file.read_text().splitlines()[remark.line - 1].strip()


@computed
def radius(position: Points) -> Column:
    return position.norm(dim=1, keepdim=True)


@computed("radius")
def flat_radius(position: Points) -> Column:
    lengths = position.norm(dim=1)
    return lengths  # noqa: RET504


@computed("position")
def centred_in_place(position: Points) -> Points:
    position -= position.mean(dim=0)
    return position


@computed
def moment(position: Points, pressure: Column) -> Points:
    turned = position @ torch.eye(2)
    return turned * pressure


@pytest.mark.parametrize(
    ("wrong", "line", "words"),
    [
        (flat_radius, "return lengths", "the number of axes differs"),
        (centred_in_place, "position -=", 'changed "position" in place'),
        (moment, "turned =", "RuntimeError: mat1 and mat2"),
    ],
)
@pytest.mark.parametrize(
    "around",
    [
        lambda each: each,
        lambda each: source(Cloud) >> PointSampling(KEYS, 16) >> each,
        lambda each: computed("unused")(radius.function) >> each,
        lambda each: MultiStagePipeline([each], input_type=Cloud),
        lambda each: DAGPipeline({each: Input(Cloud), Output("out"): each}),
        lambda each: source(Cloud) >> When(False, each),
    ],
    ids=["alone", "chain", "patches", "batches", "dag", "when"],
)
def test_a_fault_names_the_stage_and_its_line(wrong, line, words, around):
    error = fault(around(wrong), N)
    assert isinstance(error, TypedflowError)
    assert str(error).startswith(f"{__file__}:{error.remark.line}: ")
    assert wrong.name in str(error)
    assert words in str(error)
    assert source_at(error.remark).startswith(line)
    assert is_clean(around(radius), N)


def test_the_error_survives_pickling():
    error = fault(flat_radius)
    twin = pickle.loads(pickle.dumps(error))
    assert (str(twin), twin.remark.line) == (str(error), error.remark.line)


def test_a_crash_is_a_fault_only_at_stated_sizes():
    patches = function(lambda x: x.reshape(-1, 7, 3).reshape(-1, 3))
    (remark,) = verify(patches).unverified
    assert "guessed sizes n=32" in remark
    assert "invalid for input" in str(fault(patches, {"n": 100}))
    assert is_clean(patches, {"n": 700})


def test_a_mistake_that_no_size_explains_is_a_fault_at_any():
    assert "AttributeError" in str(fault(function(lambda x: x.nrom())))
    assert "dtype" in str(fault(function(lambda x: x.long())))
    assert "3 32" in str(fault(function(lambda x: x.T)))


def test_a_crop_larger_than_the_guess_is_no_fault():
    crop = function(lambda x: x[:, :224, :224], Float[Tensor, "3 h w"], Float[Tensor, "3 224 224"])
    assert "guessed sizes" in verify(crop).unverified[0]
    assert is_clean(crop, {"h": 256, "w": 300})
    fault(crop, {"h": 100, "w": 300})


def test_the_samplers_give_sizes():
    filtered = source(Cloud) >> DropOutliers("pressure", ["position"], max_quantile=0.9)
    assert verify(filtered >> PointSampling(KEYS, 1000)).sizes["points"] > 1100
    assert is_clean(filtered >> PointSampling(KEYS, 1000))
    narrow = source(Cloud) >> DropOutliers("pressure", ["position"], min_value=0.9)
    assert "made-up values" in verify(narrow >> PointSampling(KEYS, 1000)).unverified[0]
    assert is_clean(source(Cloud) >> SupernodeSampling("position", 500))
    fault(source(Cloud) >> moment >> PointSampling(KEYS, 1000))
    assert "too few rows" in str(fault(source(Cloud) >> PointSampling(KEYS, 1000), {"points": 9}))


def test_a_size_may_go_by_the_name_that_an_inner_stage_has_for_the_axis():
    assert verify(source(Cloud) >> radius, {"n": 77}).sizes == {"points": 77}


def test_a_crash_is_judged_by_the_axes_that_the_stage_reads():
    class Two(Cloud):
        other: Float32[Tensor, "m 3"]

    fault(source(Two) >> moment, N)


def checks_range(x):
    assert x.min() > 300, "kelvin"
    return x


def raises_on_range(x):
    if x.min() < 300:
        raise ValueError("its size is not in kelvin")
    return x


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda x: (x - 300).log(), "NaN"),
        (checks_range, "its own assertion"),
        (raises_on_range, "its own assertion"),
        (lambda x: torch.testing.assert_close(x, x.clamp(min=300)) or x, "its own assertion"),
        (lambda x: x - x[x > 300].max(), "make it fail"),
    ],
)
def test_what_made_up_values_cause_is_unverified_and_an_example_settles_it(body, words):
    (remark,) = verify(function(body), N).unverified
    assert words in remark
    assert is_clean(function(body), example=torch.full((4, 3), 350.0))
    assert "the given example" in str(fault(function(body), example=torch.zeros(4, 3)))


@pytest.mark.parametrize(
    "body", [torch.log, lambda x: x[torch.multinomial(x[:, 0], len(x), generator=torch.Generator())]]
)
def test_a_stage_for_positive_values_is_verified_on_them(body):
    assert is_clean(function(body), N)


def test_minus_infinity_passes_only_in_an_additive_mask():
    def hidden(fill, rest):
        return function(lambda x: (x * rest).masked_fill(x > 1, fill))

    given = torch.arange(12.0).view(4, 3)
    assert is_clean(hidden(-torch.inf, 0), example=given)
    for fill, rest in [(-torch.inf, 1), (torch.inf, 0), (torch.nan, 0)]:
        fault(hidden(fill, rest), example=given)


def test_a_crash_that_only_a_mixed_mask_shows_is_a_fault():
    fault(function(lambda x: x + x[x[:, 0] > 0]), N)


def test_the_stages_after_one_that_cannot_be_judged_are_still_run():
    cold = function(checks_range).named("cold")
    assert len(verify(cold >> function(lambda x: x), N).unverified) == 1
    fault(cold >> function(lambda x: x[:, :2]), N)
    fault(source(Cloud) >> DropOutliers("pressure", ["position"], min_value=300) >> flat_radius, N)


class LargeOnly(Pipeline[Points, Points]):
    def transform(self, item):
        return [item] if len(item) >= 500 else []


def test_a_stage_behind_a_filter_or_a_condition_is_not_blamed_for_what_they_hold_back():
    top = function(lambda x: x - x.topk(500, dim=0).values.mean())
    for guarded in (LargeOnly() >> top, source(Points) >> When(lambda x: len(x) >= 500, top)):
        assert "held back" in verify(guarded, N).unverified[0]
        assert is_clean(guarded, {"n": 600})
    fault(LargeOnly() >> function(lambda x: x.long()), N)


@pytest.mark.parametrize(
    ("unknown", "words"),
    [
        (function(lambda path: path, Path, Path), "nothing says how to make a Path"),
        (function(lambda name: np.load(name), str, NDArray[np.float32]), "FileNotFoundError"),
        (function(lambda x: torch.empty(2**60)), "it needs a file, a device or memory"),
        (function(int, str, int), "invalid literal"),
        (function(lambda x: x[:, :, 5], Tensor, Tensor), "a guess at its input"),
        (function(lambda x: x, Annotated[Points, Is[lambda x: bool(x.min() > 300)]]), "made-up values"),
        (PointSampling(KEYS, 4), "nothing declares its input"),
        (lambda sample: sample["position"], "nothing declares its input"),
    ],
)
def test_an_input_that_cannot_be_made_rightly_is_unverified(unknown, words):
    (remark,) = verify(unknown, N).unverified
    assert words in remark


def test_faults_that_need_no_shape_are_found_without_one():
    array = NDArray[np.float32]
    fault(function(lambda x: x.astype(float), array, array))
    fault(function(lambda x: x.mul_(2), Tensor, Tensor))


def test_an_untyped_stage_is_tried_on_what_reaches_it():
    assert is_clean(source(Cloud) >> (lambda sample: sample["pressure"]), N)
    assert "KeyError" in str(fault(source(Cloud) >> (lambda sample: sample["presure"]), N))


def test_an_optional_key_is_also_left_out():
    class Maybe(TypedDict):
        position: Points
        weight: NotRequired[Column]

    assert "without what is optional" in str(fault(function(lambda x: x["position"] * x["weight"], Maybe), N))
    assert is_clean(function(lambda x: x["position"] * x.get("weight", 1), Maybe), N)


def test_the_given_example_is_left_as_it_is():
    position = torch.ones(4, 3)
    fault(centred_in_place, example={"position": position})
    assert position.sum() == 12


def test_a_collator_gets_a_batch():
    class Stack(Collator[Points, Float[Tensor, "batch n 3"]]):
        def __init__(self, join):
            self.join = join

        def __call__(self, samples: Sequence[Tensor]):
            return self.join(list(samples))

    assert verify(Stack(torch.stack), N).sizes == {"batch": 2, "n": 100}
    assert is_clean(Stack(torch.stack), example=torch.ones(4, 3))
    assert is_clean(Stack(torch.stack), example=(torch.ones(4, 3),) * 3)
    fault(Stack(torch.cat), N)


class Invertible(Processor[Points, Points]):
    def __init__(self, forward, inverse):
        self.forward, self.inverse = forward, inverse

    def __call__(self, x):
        return self.forward(x)


@pytest.mark.parametrize(
    ("forward", "right", "wrong"),
    [
        (lambda x: (x - 1e6) / 3, lambda y: y * 3 + 1e6, lambda y: y / 3 + 1e6),
        (lambda x: x.log1p(), torch.expm1, torch.exp),
        (lambda x: x.roll(1, 1), lambda y: y.roll(-1, 1), lambda y: y.roll(1, 1)),
        (lambda x: (x * 255).round(), lambda y: y / 255, lambda y: y),
        (lambda x: x.half(), lambda y: y.float(), lambda y: y[:, :2]),
    ],
)
def test_an_inverse_must_undo_its_stage_as_far_as_rounding_allows(forward, right, wrong):
    assert is_clean(Invertible(forward, right))
    assert "its inverse does not undo it" in str(fault(Invertible(forward, wrong)))


def test_an_inverse_that_holds_for_positive_values_only_is_unverified():
    assert "positive values only" in verify(Invertible(torch.square, torch.sqrt)).unverified[0]


def test_an_inverse_need_not_bring_back_rows():
    class Halved(Invertible, Resamples[Literal["n"]]):
        pass

    assert is_clean(Halved(lambda x: x[::2] * 2, lambda y: y / 2))


def test_a_promise_must_hold_for_values_of_either_sign():
    fault(function(lambda x: x if x.min() > 0 else None))


def test_the_built_in_stages_keep_their_own_claims():
    assert is_clean(
        source(Cloud)
        >> MomentNormalization("pressure", 101325, 0.5)
        >> MomentNormalization("position", logmean=5, logstd=2, logscale=True)
        >> ConcatTensor(KEYS, "both", dim=1)
        >> RenameKeys({"pressure": "target"})
    )


class Step(KeyStage[Needs[Literal["item"]]], RowWise):
    def __init__(self, body):
        self.item, self.body = "position", body

    def __call__(self, sample):
        return {**sample, "position": self.body(sample["position"], self)}


def drawn(step, *shape):
    return torch.from_numpy(step.rng().random(shape, np.float32))


@pytest.mark.parametrize(
    ("body", "holds"),
    [
        (lambda x, step: x / x.norm(dim=1, keepdim=True), True),
        (lambda x, step: x @ drawn(step, 3, 3), True),
        (lambda x, step: x + drawn(step, len(x), 3), True),
        (lambda x, step: x - x.mean(dim=0), False),
        (lambda x, step: x / x.abs().max(), False),
        (lambda x, step: x / len(x), False),
        (lambda x, step: x.cumsum(dim=0), False),
        (lambda x, step: x[x[:, 0].argsort()], False),
        (lambda x, step: x - x[0], False),
        (lambda x, step: x - x.mean(dim=0) + drawn(step, 3), False),
        (lambda x, step: x / x.abs().max() + drawn(step, 3), False),
    ],
)
@pytest.mark.parametrize("rows", [33, 64, 1000, 100_000])
def test_the_claim_to_be_row_wise(body, holds, rows):
    pipeline = source(Cloud) >> Step(body)
    if holds:
        assert is_clean(pipeline, {"points": rows})
    else:
        assert "declared RowWise" in str(fault(pipeline, {"points": rows}))


@pytest.mark.parametrize(
    ("draw", "library"),
    [(lambda: torch.rand(()), "torch"), (np.random.rand, "NumPy"), (random.random, "Python")],
)
def test_a_global_generator_is_a_warning_and_is_put_back(draw, library):
    def states():
        return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), random.getstate()

    before = states()
    (warning,) = verify(source(Points) >> function(lambda x: x * draw())).warnings
    fault(function(lambda x: (x * draw()).long()))
    assert f"{library}'s global generator" in warning
    assert states() == before


@pytest.mark.parametrize("seed", range(6))
def test_both_branches_of_a_random_stage_are_tried(seed):
    def sometimes(body):
        step = Step(lambda x, step: body(x) if step.rng().random() < 0.5 else x)
        step.seed = seed
        return source(Cloud) >> step

    assert is_clean(sometimes(torch.neg))
    fault(sometimes(lambda x: x[:, :2]))
    assert "declared RowWise" in str(fault(sometimes(lambda x: x - x.mean())))


def test_a_vector_of_the_whole_case_is_no_point_set():
    class Windy(TypedDict):
        position: Float32[Tensor, "n d"]
        wind: Float32[Tensor, "d"]

    class Blown(Processor[Windy, Windy], RowWise):
        def __call__(self, sample):
            return {**sample, "position": sample["position"] + sample["wind"]}

    assert is_clean(Blown())


def test_a_condition_that_draws_from_a_global_generator_is_warned_of():
    (warning,) = verify(source(Cloud) >> When(lambda _: random.random() < 0.5, radius)).warnings
    assert warning.startswith("When draws from Python's")


@pytest.mark.parametrize("array", [Tensor, np.ndarray])
def test_a_column_against_a_row_is_a_warning_on_its_line(array):
    def summed(body):
        return function(lambda x: float(body(x).sum()), Float[array, "n 3"], float)

    (warning,) = verify(summed(lambda x: (x[:, :1] * 2) - x[:, 1])).warnings
    assert "[n] against [n, 1]" in warning
    assert warning.line == inspect.currentframe().f_lineno - 2
    assert is_clean(summed(lambda x: x[:, 0] - x[:, 1]))
    assert is_clean(summed(lambda x: x[:, 0, None] - x[None, :, 1]))
    assert is_clean(summed(lambda x: x[:, 0, None] - x[:, 0]))


class Net(nn.Module):
    def __init__(self, width, growth=1):
        super().__init__()
        self.growth = growth
        self.layers = nn.Sequential(nn.Linear(width, 4), nn.Dropout(), nn.Flatten(0, 1), nn.BatchNorm1d(4))
        self.head = nn.LazyLinear(1)
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("expanded", torch.zeros(1).expand(4))
        self.register_buffer("sparse", torch.eye(2).to_sparse())

    def forward(self, position, pressure):
        self.calls = self.calls + 1
        self.layers[0].weight.data.mul_(self.growth)
        self.layers[1].eval()
        return self.head(self.layers(position)) - pressure.flatten(0, 1)


def batches():
    return MultiStagePipeline([PointSampling(KEYS, 16)], input_type=Cloud)


def test_an_unannotated_model_is_tried_on_the_pipeline_s_batch():
    assert is_clean(batches() >> Net(3))
    error = fault(batches() >> Net(2))
    assert "Net: RuntimeError" in str(error)
    assert source_at(error.remark).startswith("return self.head")


@pytest.mark.parametrize("hidden", [False, True], ids=["edge", "closure"])
def test_a_model_is_left_as_it_was(hidden):
    model = Net(3, growth=2)
    before = copy.deepcopy(model.layers.state_dict())
    verify(batches() >> ((lambda batch: model.eval()(**batch)) if hidden else model))
    torch.testing.assert_close(model.layers.state_dict(), before, rtol=0, atol=0)
    assert model.calls == 0
    assert all(each.training for each in model.modules())
    assert model.head.has_uninitialized_params()
    assert model.head(torch.ones(2, 9)).shape == (2, 1)


def test_a_model_by_itself_gets_its_keywords():
    class Mix(nn.Module):
        def forward(self, position: Points, pressure: Column, mask=None) -> Points:
            return self.body(position, pressure)

    model = Mix()
    model.body = torch.mul
    assert is_clean(model, N)
    model.body = torch.matmul
    fault(model, N)


class Layered(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, position: Float[Tensor, "n 3"]):
        return self.layer(position)


@pytest.mark.parametrize("layer", [nn.Linear, nn.GRU])
def test_a_model_runs_on_the_dtype_that_the_pipeline_gives(layer):
    @computed("position")
    def scaled(position: Points) -> Points:
        return position * torch.from_numpy(np.ones(3))

    assert "Layered" in str(
        fault(source(TypedDict("Any", {"position": Points})) >> scaled >> Layered(layer(3, 2)))
    )
    fault(source(Cloud) >> Layered(layer(3, 2).double()))
    assert is_clean(Layered(layer(3, 2).double()))
    assert is_clean(source(Cloud) >> Layered(layer(3, 2)))


@pytest.mark.parametrize("key", ["void_fraction", "empty_fraction", "size", "CUDA", "singular"])
def test_the_words_of_an_error_decide_nothing(key):
    def refuses(x):
        raise RuntimeError(key)

    assert "KeyError" in str(fault(source(Cloud) >> (lambda sample: sample[key])))
    assert "RuntimeError" in str(fault(function(refuses)))


@pytest.mark.parametrize("array", [Tensor, np.ndarray])
def test_a_crash_that_no_size_explains_is_a_fault_at_guessed_sizes(array):
    def times(rows, takes):
        matrix = torch.ones(rows, 3) if array is Tensor else np.ones((rows, 3), np.float32)
        return function(lambda x: x @ matrix, Float[array, takes], Float[array, "n 3"])

    fault(times(2, "n 3"))
    assert is_clean(times(3, "n 3"))
    assert "guessed sizes" in verify(times(218, "n d")).unverified[0]


def test_a_stage_that_checks_its_sizes_is_unverified_at_guessed_ones():
    def for_one_size(x):
        if len(x) != 218:
            raise RuntimeError
        return x

    assert "guessed sizes" in verify(function(for_one_size)).unverified[0]
    assert is_clean(function(for_one_size), {"n": 218})
    fault(function(for_one_size), N)


@pytest.mark.parametrize("body", [lambda x: x.to("cuda:99"), lambda x: x + x.to("meta")])
def test_a_device_that_is_not_there_is_unverified(body):
    assert "a device" in verify(function(body), N).unverified[0]


class Case(Cloud):
    index: int
    name: str
    label: int
    views: list[Points]


def on_case(body, takes=Case):
    return function(lambda case: (body(case), case["position"])[1], takes, Float32[Tensor, "points 3"])


def unpack_two(values):
    first, second = values
    return first, second


def refuses_the_name(case):
    if not isinstance(case["name"], str) or case["name"] not in ("train", "test"):
        raise ValueError("unknown split")


@pytest.mark.parametrize("is_typed", [True, False])
@pytest.mark.parametrize(
    ("body", "is_fault"),
    [
        (lambda case: case["typo"], True),
        (lambda case: (case["name"].upper(), case["label"] + 1, case["typo"]), True),
        (lambda case: unpack_two((1, 2, 3)), True),
        (lambda case: [{**case}][1], True),
        (lambda case: case[case["name"]], False),
        (lambda case: {".npy": 1}[Path(case["name"]).suffix], False),
        (lambda case: {700: 1}[case["label"]], False),
        (lambda case: {700: 1}[case["index"]], False),
        (lambda case: unpack_two(case["name"].split("_")), False),
        (lambda case: unpack_two(re.findall("_", case["name"])), False),
        (lambda case: [][700 - case["label"]], False),
        (lambda case: case["views"][5], False),
        (refuses_the_name, False),
    ],
)
def test_text_and_numbers_excuse_only_a_crash_that_they_may_cause(body, is_fault, is_typed):
    pipeline = on_case(body) if is_typed else source(Case) >> (lambda case: body(case))
    if is_fault:
        fault(pipeline)
    else:
        assert "made-up values" in verify(pipeline).unverified[0]


def test_a_made_up_dict_lacks_the_keys_of_a_real_one():
    class Described(Cloud):
        facts: dict[str, float]

    assert verify(on_case(lambda case: case["facts"]["speed"], Described)).unverified
    fault(on_case(lambda case: case["fact"]["speed"], Described))


def takes_three_axes(x):
    _, _, _ = x.shape
    return x


def takes_218_rows(x):
    assert x.shape[-2] == 218
    return x


@pytest.mark.parametrize("array", [Tensor, np.ndarray])
def test_a_wrong_count_of_axes_is_a_fault_at_guessed_sizes(array):
    def on(shape, body):
        return function(body, Float[array, shape], Float[array, shape])

    fault(on("n 3", takes_three_axes))
    fault(on("n 3", lambda x: x / x.shape[2]))
    assert is_clean(on("m n 3", takes_three_axes))
    assert verify(on("...", takes_three_axes)).unverified
    assert verify(on("n 3", takes_218_rows)).unverified
    assert verify(on("n 3", lambda x: x * (x.shape[0] + [1, 2][len(x)]))).unverified


class TwoModes(nn.Module):
    def __init__(self, evaluate):
        super().__init__()
        self.evaluate = evaluate

    def forward(self, x: Points) -> Points:
        return x if self.training else self.evaluate(x)


def only_trains(x):
    raise NotImplementedError


@pytest.mark.parametrize("given", [None, {"x": torch.ones(4, 3)}])
def test_a_model_is_judged_in_evaluation_mode_too(given):
    assert is_clean(TwoModes(torch.neg), example=given)
    for slip in (lambda x: x.missing, lambda x: x @ torch.ones(2, 3)):
        assert "fails in evaluation mode" in str(fault(TwoModes(slip), example=given))
    for meant in (only_trains, lambda x: x.argmax(dim=1)):
        assert "fails in evaluation mode" in verify(TwoModes(meant), example=given).warnings[0]
        assert is_clean(intends("limited_input")(TwoModes(meant)), example=given)


def test_guessed_sizes_excuse_a_crash_in_evaluation_mode():
    windows = TwoModes(lambda x: x.reshape(-1, 7, 3).reshape(-1, 3))
    assert "in evaluation mode, it fails at the guessed sizes" in verify(windows).unverified[0]
    assert is_clean(windows, {"n": 70})


def test_a_stage_that_runs_only_once_is_unverified():
    ones = iter([1])
    assert "the same item again" in verify(function(lambda x: x * next(ones))).unverified[0]


class Holder(Processor[Points, Points]):
    def __init__(self, remembers):
        self.remembers, self.lock, self.table = remembers, threading.Lock(), torch.zeros(10_000)
        self.fitted = types.SimpleNamespace(means=[])

    def __call__(self, x):
        TABLES.add(self.table.data_ptr())
        if not (self.remembers and self.fitted.means):
            self.fitted.means[:] = [x.mean(dim=0)]
        return x - self.fitted.means[0]


TABLES = set()


def test_the_copy_of_a_stage_shares_its_tables_and_locks_but_not_its_notes():
    TABLES.clear()
    assert is_clean(Holder(remembers=False))
    assert len(TABLES) == 1
    assert "keeps something of earlier items" in verify(Holder(remembers=True)).warnings[0]


def test_a_stage_that_cannot_be_copied_is_listed():
    class Single(Holder):
        def __copy__(self):
            raise TypeError

    assert "cannot be copied" in verify(Single(remembers=False)).unverified[0]
    assert is_clean(intends("memory")(Single(remembers=False)))

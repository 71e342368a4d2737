"""`computed`, `When`, chains of patches and stages that are dataclasses."""

import inspect
import pickle
from dataclasses import dataclass
from typing import Annotated, TypedDict, get_type_hints

import numpy as np
import pytest
import torch
from jaxtyping import Float
from torch import Tensor

from tests.clouds import (
    SURFACE,
    HasPosition,
    PressureLoss,
    Radius,
    Sample,
    Twice,
    consumer,
    increment,
    make_sample,
    same,
)
from typedflow import (
    CheckError,
    ConfigError,
    DAGPipeline,
    Input,
    InvalidTypeSignatureError,
    MultiStagePipeline,
    Output,
    Patch,
    Processor,
    RowWise,
    TypedflowWarning,
    TypeMismatchException,
    Unit,
    When,
    computed,
    debug,
    source,
)
from typedflow.core.chain import is_row_wise
from typedflow.stages import DuplicateKeys, MomentNormalization, PointSampling, RenameKeys

Points = Float[Tensor, "n 3"]
Values = Float[Tensor, "n 1"]
start = source(Sample)


@computed
def load(surface_pressure: Values, surface_normals: Points, scale: float = 1.0) -> Points:
    return surface_pressure * surface_normals * scale


@computed("surface_pressure")
def halved(surface_pressure: "Values") -> "Values":
    return surface_pressure / 2


def often(sample):
    return sample["index"] % 2 == 0


CONDITIONS = [True, False, often]


def test_computed_adds_the_key_that_it_is_named_for():
    sample, chain = make_sample(), start >> load >> halved >> consumer(load=Points, surface_position=Points)
    assert chain.unverified_edges() == {}
    with debug():
        result = chain(sample)
        assert torch.equal(load({**sample, "scale": 2.0})["load"], 2 * result["load"])
    assert torch.equal(result["load"], sample["surface_pressure"] * sample["surface_normals"])
    assert torch.equal(result["surface_pressure"], sample["surface_pressure"] / 2)
    assert (isinstance(load, Patch), load.name, halved.name) == (True, "load", "halved")


def test_computed_is_checked_at_build_and_in_debug_mode():
    with pytest.raises(TypeMismatchException, match="rows do not line up"):
        start >> PointSampling(SURFACE, 8) >> load
    with pytest.raises(TypeMismatchException, match='"surface_pressure" is missing'):
        start >> RenameKeys({"surface_pressure": "p"}) >> load
    with pytest.raises(CheckError, match=r'load, on item .*"surface_pressure" is missing'):
        load({})
    local = Values

    @computed
    def radius(surface_position: Points) -> "local":
        return surface_position.norm(dim=1)

    with debug(), pytest.raises(CheckError, match="number of axes"):
        radius(make_sample())


def test_computed_pickles():
    chain = start >> load >> halved
    assert same(pickle.loads(pickle.dumps(chain))(make_sample()), chain(make_sample()))


def test_computed_refuses_what_it_cannot_read():
    def starred(*keys: int) -> int: ...
    def bare(key) -> int: ...

    for function, message in (starred, "`keys`"), (bare, "annotations"):
        with pytest.raises(InvalidTypeSignatureError, match=message):
            computed(function)
    with pytest.raises(ConfigError, match="name of a key"):
        computed(["a"])


@pytest.mark.parametrize("checked", [False, True])
def test_when_runs_its_stage_only_if_the_condition_holds(checked):
    def ran(condition, index=0):
        chain = pickle.loads(pickle.dumps(start >> When(condition, Radius())))
        return "radius" in chain(make_sample(index))

    with debug(checked):
        assert [ran(True), ran(False), ran(np.True_), ran(often, 2), ran(often, 3)] == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("condition", CONDITIONS)
def test_when_checks_its_stage_whatever_the_condition(condition):
    assert (start >> When(condition, PointSampling(SURFACE, 8)) >> PressureLoss()).unverified_edges() == {}
    with pytest.raises(TypeMismatchException, match=r'When/PointSampling: .*"surface_presure" is missing'):
        start >> When(condition, PointSampling(["surface_presure"], 8))


@pytest.mark.parametrize("condition", [True, often])
def test_what_follows_must_fit_the_stage_that_may_run(condition):
    with pytest.raises(TypeMismatchException, match="rows do not line up"):
        start >> When(condition, PointSampling(SURFACE[:1], 8)) >> PressureLoss()
    with pytest.raises(TypeMismatchException, match="missing"):
        start >> When(condition, RenameKeys({"surface_pressure": "p"})) >> PressureLoss()


def test_what_follows_must_fit_the_record_that_may_skip():
    start >> When(True, Radius()) >> consumer(radius=Values)
    with pytest.raises(TypeMismatchException, match="the condition of When is false"):
        start >> When(False, Radius()) >> consumer(radius=Values)
    with pytest.raises(TypeMismatchException, match="may be missing"):
        start >> When(often, Radius()) >> consumer(radius=Values)
    exactly = consumer(surface_position=Float[Tensor, "8 3"])
    assert (start >> When(often, PointSampling(SURFACE, 8)) >> exactly).unverified_edges()


@pytest.mark.parametrize("condition", CONDITIONS)
def test_conditions_that_go_together_are_no_false_alarm(condition):
    opposite = (lambda sample: not often(sample)) if condition is often else not condition
    both = start >> When(condition, Radius()) >> When(condition, RenameKeys({"radius": "r"}))
    assert ("r" in both(make_sample())) == bool(condition)
    assert bool(both.unverified_edges()) == (condition is often)
    first, second = (DuplicateKeys({key: "x"}) for key in SURFACE)
    assert "x" in (start >> When(condition, first) >> When(opposite, second))(make_sample())
    with pytest.raises(TypeMismatchException, match="shape"):
        start >> When(condition, Radius()) >> When(condition, consumer(radius=Points))
    with pytest.raises(TypeMismatchException, match='"radios" is missing'):
        start >> When(condition, Radius()) >> When(condition, RenameKeys({"radios": "r"}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("chosen", [True, False])
@pytest.mark.parametrize(
    ("either", "other"),
    [
        (MomentNormalization(SURFACE[1], 0, 1), MomentNormalization(SURFACE[1], 1, 2)),
        (PointSampling(SURFACE, 8), PointSampling(SURFACE, 16)),
        (RenameKeys({SURFACE[0]: "t"}), RenameKeys({SURFACE[1]: "t"})),
    ],
)
def test_one_of_two_stages_is_no_false_alarm(chosen, either, other):
    chain = start >> When(chosen, either) >> When(False, other) >> When(not chosen, other)
    assert chain(make_sample()).keys() == (either if chosen else other)(make_sample()).keys()
    with pytest.raises((TypeMismatchException, TypedflowWarning)):
        start >> When(True, either) >> When(True, other)


def test_a_condition_may_rule_out_none():
    for takes, needs in (int | None, increment), (TypedDict("Maybe", {"a": int | None}), consumer(a=int)):
        ((reason,),) = (source(takes) >> When(bool, needs)).unverified_edges().values()
        assert reason.startswith("only its condition can rule out")
        with pytest.raises(TypeMismatchException, match="not every case"):
            source(takes) >> When(True, needs)


def test_a_skipped_stage_asks_nothing_of_the_samples():
    steps = [When(False, PressureLoss())]
    assert MultiStagePipeline(steps)([{"a": 1}])["a"].tolist() == [1]


def test_a_mark_that_depends_on_the_condition_is_not_known():
    pascals = Annotated[Values, Unit("Pa")]
    head = source(TypedDict("Marked", {"p": pascals}))
    normalize = MomentNormalization("p", 1, 2)
    assert (head >> When(False, normalize) >> consumer(p=pascals)).unverified_edges() == {}
    assert (head >> When(often, normalize) >> consumer(p=pascals)).unverified_edges()


def test_when_undoes_its_stage_only_if_it_ran():
    def undone(condition, key="surface_pressure"):
        chain = start >> When(condition, MomentNormalization("surface_pressure", 1, 2))
        return chain.inverse({key: torch.ones(1, 1)})[key].item()

    assert (undone(True), undone(False), undone(often, "surface_position")) == (3, 1, 1)
    with pytest.raises(CheckError, match='When cannot undo "surface_pressure"'):
        undone(often)


def test_when_passes_statistics_and_seeds_on_and_prints():
    short = When(True, PointSampling(SURFACE, 50, when_short="all"))
    pipeline = MultiStagePipeline([short], input_type=Sample, seed=0)
    assert same(pipeline([make_sample()]), pipeline([make_sample()]))
    assert [str(each) for each in pipeline.get_stats()] == [
        "MultiStagePipeline_PointSampling_short_samples: 1"
    ]
    assert "When\n      PointSampling" in str(pipeline)


def test_when_refuses_other_conditions_and_other_kinds_of_stage():
    for condition in "false", None, 0.5:
        with pytest.raises(ConfigError, match="must be a bool"):
            When(condition, increment)
    with pytest.raises(ConfigError, match="exactly one output"):
        When(True, Twice())


def test_a_chain_of_patches_is_a_patch():
    chain, sample = Radius() >> halved >> load, make_sample()
    assert isinstance(chain, Patch)
    assert not isinstance(chain >> PressureLoss(), Patch)
    assert chain.apply(sample).keys() == {"radius", "surface_pressure", "load"}
    assert get_type_hints((start >> chain).output_type).keys() == {*Sample.__annotations__, "radius", "load"}
    assert same(pickle.loads(pickle.dumps(chain))(sample), chain(sample))


@dataclass
class Cast(Patch[HasPosition, HasPosition], RowWise):
    dtype: torch.dtype

    def apply(self, sample):
        return {"surface_position": sample["surface_position"].to(self.dtype)}


def test_a_patch_that_casts_is_refused_only_where_the_old_dtype_is_needed():
    sample = make_sample()
    with debug():
        (start >> Cast(torch.float32)).expect(Sample)(sample)
        (start >> Cast(torch.float64) >> consumer(surface_position=Points))(sample)
        with pytest.raises(CheckError, match=r"(?s)^expect, .*Cast changed it from torch.float32 to"):
            (start >> Cast(torch.float64)).expect(Sample)(sample)
    assert (start >> Cast(torch.float64)).expect(Sample)(sample)["surface_position"].dtype == torch.float64


def test_a_chain_is_row_wise_if_all_its_stages_are():
    cast = Cast(torch.float32)
    assert all(map(is_row_wise, [cast, start >> cast, When(True, cast >> cast)]))
    assert not any(map(is_row_wise, [Radius(), cast >> Radius(), When(often, cast)]))


@pytest.mark.parametrize("options", [{}, {"eq": False}, {"unsafe_hash": True}, {"frozen": True}])
def test_a_dataclass_stands_in_a_dag(options):
    @dataclass(**options)
    class Add(Processor[int, int]):
        amount: int
        name: str

        def __call__(self, item):
            return item + self.amount

    one, two = Add(1, "one"), Add(2, "two")
    assert DAGPipeline({one: Input(int), two: one, Output("sum"): two}).transform(0) == {"sum": [3]}


def test_a_stage_keeps_the_signature_of_its_constructor():
    assert list(inspect.signature(Radius).parameters) == ["input_type", "output_type", "name"]

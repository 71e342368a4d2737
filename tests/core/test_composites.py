"""Chains, multi-stage pipelines and DAGs call their stages one way, and nest in each other."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import cloudpickle
import pytest
from jaxtyping import Float
from torch import Tensor

import typedflow
from tests.clouds import (
    SURFACE,
    PressureLoss,
    Radius,
    Sample,
    Total,
    Twice,
    between,
    increment,
    make_sample,
    same,
)
from typedflow import (
    CheckError,
    ConfigError,
    Counter,
    DAGPipeline,
    Input,
    InvalidTransformOutputException,
    LimitError,
    MultiStagePipeline,
    Output,
    Pipeline,
    Processor,
    RandomPartition,
    TypeMismatchException,
    profile,
    source,
)
from typedflow.stages import DefaultCollator, PointSampling, RenameKeys


class Count(Processor[int, int]):
    def __call__(self, item):
        if item:
            self._set_stats([Counter("sum", item)])
        return item


class Evens(Pipeline[int, int]):
    def transform(self, item):
        return [] if item % 2 else [item]


class Span(Pipeline[int, int]):
    def transform(self, item):
        return list(range(item))


class Pair(TypedDict):
    left: int
    right: int


def in_dag(stage, takes=int):
    return DAGPipeline({stage: Input(takes), Output("out"): stage})


COMPOSITES = {
    "chain": lambda stage: (source(int) >> stage).named("Outer"),
    "dag": lambda stage: in_dag(stage).named("Outer"),
    "multi-stage": lambda stage: MultiStagePipeline([stage], [Total()], name="Outer"),
}


def run(composite, item):
    return composite.transform([item] if isinstance(composite, MultiStagePipeline) else item)


def counts(stage):
    return [(each.name, each.count) for each in stage.get_stats()]


@pytest.mark.parametrize("kind", COMPOSITES)
class TestAlike:
    def test_statistics_are_prefixed_and_belong_to_the_latest_call(self, kind):
        child = Count()
        outer = COMPOSITES[kind](child)
        run(outer, 3)
        assert (counts(outer), counts(child)) == ([("Outer_Count_sum", 3)], [("Count_sum", 3)])
        run(outer, 0)
        assert counts(outer) == counts(child) == []

    def test_threads_see_their_own_statistics(self, kind):
        outer = COMPOSITES[kind](Count())

        def reported(number):
            run(outer, number)
            return counts(outer)[0][1]

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(reported, range(1, 3000))) == list(range(1, 3000))

    def test_an_exception_keeps_its_class_and_gains_one_note(self, kind):
        failing = (increment >> between(int, int, lambda item: 1 // 0, "Divide")).named("Inner")
        with pytest.raises(ZeroDivisionError) as raised:
            run(COMPOSITES[kind](failing), 1)
        assert [note.split(",")[0] for note in raised.value.__notes__] == ["In Inner/Divide"]

    def test_the_class_of_an_output_is_checked_in_every_mode(self, kind):
        run(COMPOSITES[kind](between(int, int)), 1)
        with pytest.raises(InvalidTransformOutputException, match="class str, but declares int"):
            run(COMPOSITES[kind](between(int, int, str)), 1)

    def test_a_bad_edge_fails_at_construction(self, kind):
        with pytest.raises(TypeMismatchException):
            COMPOSITES[kind](between(int, str) >> increment)

    @pytest.mark.parametrize(
        "twin",
        [
            copy.deepcopy,
            lambda x: pickle.loads(pickle.dumps(x)),
            lambda x: pickle.loads(cloudpickle.dumps(x)),
        ],
    )
    def test_it_survives_pickling_after_use(self, kind, twin):
        outer = COMPOSITES[kind](increment >> Twice() >> Count())
        assert run(outer, 1) == run(twin(outer), 1)

    def test_profiling_counts_each_stages_items(self, kind):
        outer = COMPOSITES[kind]((Twice() >> Evens()).named("Inner"))
        with profile():
            run(outer, 2)
        rows = {each.name: (each.items_in, each.items_out) for each in outer.get_stats()}
        assert (rows["Inner/Twice"], rows["Inner/Evens"]) == ((1, 2), (2, 2))


def test_processors_chain_to_a_processor_and_anything_else_to_a_pipeline():
    assert (increment >> increment)(1) == 3
    assert not isinstance(increment >> Twice(), Processor)
    assert (increment >> Twice() >> increment).transform(1) == [3, 3]
    assert ((increment >> Twice()).input_type, (increment >> between(int, str)).output_type) == (int, str)


def test_every_kind_is_a_pipeline_at_run_time():
    kinds = [
        increment,
        Radius(),
        Total(),
        in_dag(Twice()),
        MultiStagePipeline(),
        RandomPartition(int, ["a"], []),
    ]
    assert all(isinstance(each, Pipeline) for each in kinds)


def test_a_chain_numbers_repeats_and_may_end_in_a_fork():
    chain = Count() >> Count() >> RandomPartition(int, ["a", "b"], [1.0])
    assert chain.transform(2) == {"a": [2], "b": []}
    assert [name for name, _ in counts(chain)][:2] == ["Count_sum", "Count_2_sum"]
    with pytest.raises(TypeMismatchException, match="named outputs"):
        chain >> increment


def test_a_class_in_place_of_a_stage_is_explained():
    with pytest.raises(ConfigError, match=r"Twice\(\)"):
        increment >> Twice


def test_an_override_may_call_super_and_take_keywords():
    class Louder(Count):
        def __call__(self, number, factor=2):
            return super().__call__(number * factor)

    louder = Louder()
    assert (louder(1), louder(number=2), louder(2, factor=5)) == (2, 4, 10)
    assert counts(louder) == [("Louder_sum", 10)]


def test_a_patch_lets_other_keys_through_and_shares_their_tensors():
    sample = make_sample()
    patched = (source(Sample) >> Radius())(sample)
    assert patched.keys() == {*sample, "radius"}
    assert patched["volume_velocity"] is sample["volume_velocity"]


def test_a_filter_can_stand_among_the_sample_processors():
    pipeline = MultiStagePipeline([Evens(), Twice()], [Total()], [increment])
    assert pipeline([1, 2, 3, 4]) == 13
    with pytest.raises(CheckError, match="left no sample"):
        pipeline([1, 3])
    with pytest.raises(ConfigError, match="must be a sample processor"):
        MultiStagePipeline([], [Total()], [Twice()])


def test_with_no_collators_all_keys_are_stacked():
    batch = MultiStagePipeline()([make_sample(4), make_sample(7)])
    assert batch["volume_position"].shape == (2, 90, 3)
    assert batch["index"].tolist() == [4, 7]


def test_overlap_of_untyped_collators_is_found_while_running():
    assert MultiStagePipeline(collators=[lambda _: {"a": 1}, lambda _: {"b": 2}])([{}]) == {"a": 1, "b": 2}
    with pytest.raises(ValueError, match="Key 'a' already exists in batch"):
        MultiStagePipeline(collators=[lambda _: {"a": 1}, lambda _: {"a": 2}])([{}])


def test_the_lists_are_attributes_and_edits_are_checked():
    sampler = PointSampling(SURFACE, 4)
    pipeline = MultiStagePipeline([sampler], [DefaultCollator(SURFACE)], input_type=Sample)
    assert pipeline.get_sample_processor(lambda each: isinstance(each, PointSampling)) is sampler
    with pytest.raises(ValueError, match="0 sample processors"):
        pipeline.get_sample_processor(lambda each: False)
    pipeline.batch_processors.append(RenameKeys({"surface_pressure": "target"}))
    assert "target" in pipeline([make_sample()])
    pipeline.sample_processors.append(RenameKeys({"surface_position": "x"}))
    for _ in range(2):
        with pytest.raises(TypeMismatchException):
            pipeline([make_sample()])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.update(surface_pressure=s["surface_pressure"][:-1]), '"39 1"'),
        (lambda s: s.update(pressure=s.pop("surface_pressure")), '"surface_pressure" is missing'),
        (lambda s: s.update(surface_position=s["surface_position"].double()), "Float64"),
        (lambda s: s.update(volume_velocity=s["volume_velocity"][:, :2]), '"90 2"'),
        (lambda s: s.update(volume_velocity=s["volume_velocity"].numpy()), "from_numpy"),
    ],
)
def test_each_sample_is_checked_as_it_enters(change, message):
    bad = make_sample(7)
    change(bad)
    for pipeline in MultiStagePipeline(input_type=Sample), MultiStagePipeline([source(Sample)]):
        pipeline([make_sample(6)])
        with pytest.raises(CheckError, match=f"(?s)index 7.*{message}"):
            pipeline([make_sample(6), bad])


def test_composites_nest_in_a_dag():
    batches = MultiStagePipeline([increment], [Total()])
    inner = in_dag(Twice() >> increment)
    dag = DAGPipeline({batches: Input(list[int]), inner: batches, Output(): inner}, "Outer")
    assert dag.transform([1, 2]) == {"out": [6, 6]}
    assert dag.output_type == {"out": int}


def test_dag_edges_carry_point_sets():
    def joined(left_key):
        draws = {key: PointSampling(SURFACE, 8, name=key) for key in ("first", "second")}
        positions = between(
            TypedDict("A", {SURFACE[0]: Float[Tensor, "n 3"]}), Float[Tensor, "n 3"], name="x"
        )
        pressures = between(
            TypedDict("B", {SURFACE[1]: Float[Tensor, "n 1"]}), Float[Tensor, "n 1"], name="p"
        )
        loss = PressureLoss()
        return DAGPipeline(
            {
                **dict.fromkeys(draws.values(), Input(Sample)),
                positions: draws[left_key],
                pressures: draws["second"],
                loss: dict(zip(SURFACE, (positions, pressures), strict=True)),
                Output(): {"loss": loss, "first": draws["first"]},
            }
        )

    joined("second")
    with pytest.raises(TypeMismatchException, match="drawn by first"):
        joined("first")


def product_of_spans():
    left, right, add = (
        Span(name="left"),
        Span(name="right"),
        between(Pair, int, lambda p: 10 * p["left"] + p["right"]),
    )
    return DAGPipeline(
        {left: Input(int), right: Input(int), add: {"left": left, "right": right}, Output("out"): add}
    )


def test_a_join_gets_every_combination_up_to_a_limit():
    assert [product_of_spans().transform(size)["out"] for size in range(3)] == [[], [0], [0, 1, 10, 11]]
    with pytest.raises(LimitError, match="100,000 left x 100,000 right"):
        product_of_spans().transform(100_000)


def test_five_thousand_stages_need_no_recursion():
    stages = [Count(name=f"n{number}") for number in range(5000)]
    wires = dict(zip([*stages, Output("out")], [Input(int), *stages], strict=True))
    dag = pickle.loads(pickle.dumps(DAGPipeline(dict(reversed(wires.items())))))
    assert dag.transform(1) == {"out": [1]}
    assert len(dag.get_stats()) == 5000
    chain = increment
    for _ in range(4999):
        chain >>= increment
    assert chain(0) == 5000


EXPORTED = [getattr(typedflow, name) for name in typedflow.__all__]


@pytest.mark.parametrize(
    "cls", [each for each in EXPORTED if isinstance(each, type) and issubclass(each, Exception)]
)
def test_errors_share_a_base_and_survive_pickling(cls):
    error = cls("what went wrong")
    error.add_note("where")
    twin = pickle.loads(pickle.dumps(error))
    assert isinstance(twin, typedflow.TypedflowError | typedflow.TypedflowWarning)
    assert (type(twin), str(twin), twin.__notes__) == (cls, "what went wrong", ["where"])


def test_a_typed_pipeline_leaves_its_samples_alone():
    samples = [make_sample(0), make_sample(1)]
    MultiStagePipeline([PointSampling(SURFACE, 4), Radius(), RenameKeys({"radius": "r"})])(samples)
    assert all(same(sample, make_sample(index)) for index, sample in enumerate(samples))

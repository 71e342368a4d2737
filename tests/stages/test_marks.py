"""Units, normalization and columns: what fits, and how marks flow."""

import pickle
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict, TypeVar

import pytest
import torch
from jaxtyping import Float, Float32
from torch import Tensor

from tests.clouds import between, consumer
from typedflow import (
    Columns,
    DAGPipeline,
    Input,
    InvalidTypeSignatureError,
    KeyStage,
    MultiStagePipeline,
    Normalized,
    Output,
    Patch,
    TypeMismatchException,
    Unit,
    source,
)
from typedflow.core.stage import trace_of
from typedflow.core.translate.to_schema import schema_of
from typedflow.effects import Changes, Const, Needs, Normalizes, Scales, SetsColumns, SetsUnit
from typedflow.schema.fit import fit
from typedflow.stages import (
    BatchMomentNormalization,
    ConcatTensor,
    DefaultTensor,
    DuplicateKeys,
    MomentNormalization,
    PointSampling,
    PositionNormalization,
    RenameKeys,
)

Field = Float[Tensor, "n _"]
PA, BOTH = Unit("Pa"), Columns("pressure", "friction")
Items = Literal["items"]
T = TypeVar("T")


class Sample(TypedDict):
    position: Annotated[Float32[Tensor, "n 3"], Unit("m")]
    pressure: Annotated[Float32[Tensor, "n 1"], Unit("Pa")]
    friction: Annotated[Float32[Tensor, "n 3"], Unit("Pa")]


class HasPressure(TypedDict):
    pressure: Field


class HasOther(TypedDict):
    other: Field


Bounded = TypeVar("Bounded", bound=HasPressure)
start = source(Sample)


def field(mark):
    return Field if mark is None else Annotated[Field, mark]


def normalize(key="pressure"):
    return MomentNormalization(key, 0, 2)


def marks(pipeline, key="pressure"):
    return trace_of(pipeline).edge.output.fields[key].marks


def key_stage(*effects):
    @dataclass(eq=False)
    class Mine(KeyStage[*effects]):
        items: Sequence[str]

        def __call__(self, sample: Mapping[str, Any]):
            return dict(sample)

    return Mine(["pressure"])


def patch(needs, adds):
    class Mine(Patch[needs, adds]):
        def apply(self, sample):
            return {}

    return Mine()


@pytest.mark.parametrize(
    ("wanted", "fitting", "clashing", "unknown"),
    [
        (PA, [PA], [Unit("kPa"), Unit("pa"), Normalized()], [None, Unit(), BOTH]),
        (Unit(), [PA, Unit()], [Normalized()], [None]),
        (Normalized(), [Normalized(), Normalized], [PA, Unit()], [None]),
        (BOTH, [BOTH], [Columns("friction", "pressure"), Columns("pressure")], [None, PA]),
        (None, [None, PA, Normalized(), BOTH], [], []),
    ],
)
def test_what_fits(wanted, fitting, clashing, unknown):
    for verdict, produced in [("fits", fitting), ("mismatch", clashing), ("unknown", unknown)]:
        assert [fit(schema_of(field(each)), schema_of(field(wanted))).outcome for each in produced] == [
            verdict
        ] * len(produced)


@pytest.mark.parametrize(
    ("produced", "wanted", "verdict"),
    [
        (Annotated[field(PA), Normalized()], field(Normalized()), "fits"),
        (Annotated[Field, PA, BOTH], Annotated[Field, BOTH, Unit()], "fits"),
        (Annotated[Tensor, PA], Annotated[Tensor, Unit("bar")], "mismatch"),
        (field(PA), Annotated[Field | None, Unit("bar")], "mismatch"),
        (None, Annotated[Field | None, PA], "fits"),
        (list[field(Normalized())], Annotated[list[Field], PA], "mismatch"),
        (Annotated[float, PA], Annotated[float, Unit("bar")], "unknown"),
    ],
)
def test_marks_are_read_wherever_they_stand(produced, wanted, verdict):
    assert fit(schema_of(produced), schema_of(wanted)).outcome == verdict


@pytest.mark.parametrize("make", [lambda: Unit(""), lambda: Unit(3), Columns, lambda: Columns(["a", "b"])])
def test_a_malformed_mark_is_refused(make):
    with pytest.raises(InvalidTypeSignatureError, match="takes"):
        make()


@pytest.mark.parametrize("mark", [Unit(), Unit('"µ\\'), Normalized(), BOTH])
def test_a_mark_pickles_and_prints_as_its_source(mark):
    assert pickle.loads(pickle.dumps(mark)) == eval(repr(mark)) == mark


def test_normalized_values_do_not_go_into_a_physical_stage():
    start >> consumer(pressure=field(PA)) >> normalize()
    with pytest.raises(TypeMismatchException) as caught:
        start >> normalize() >> consumer(pressure=field(PA))
    assert caught.value.code == "typedflow-unit"
    assert str(caught.value).splitlines() == [
        "MomentNormalization -> Consumer: the values are normalized, not physical",
        '  "pressure"  Float32[Tensor, "n 1"] Normalized()  from the input',
        'Consumer needs Float[Tensor, "n _"] Unit("Pa"). '
        "Use it before MomentNormalization, or undo that with `inverse`.",
    ]


def test_columns_must_be_unpacked_as_they_were_packed():
    def packed(*keys):
        return start >> ConcatTensor(keys, "packed", dim=1) >> consumer(packed=field(BOTH))

    assert not packed("pressure", "friction").unverified_edges()
    with pytest.raises(TypeMismatchException, match="another order") as caught:
        packed("friction", "pressure")
    assert caught.value.code == "typedflow-columns"


def test_a_join_keeps_what_its_parts_share():
    def joined(before, keys, dim):
        return marks(before >> ConcatTensor(keys, "x", dim), "x")

    assert joined(start, ["pressure", "friction"], -1) == (PA, BOTH)
    assert joined(start, ["position", "pressure"], 1) == (Unit(), Columns("position", "pressure"))
    assert joined(start >> normalize(), BOTH.keys, 1) == (BOTH,)
    assert joined(start >> normalize() >> normalize("friction"), BOTH.keys, 1) == (Normalized(), BOTH)
    assert joined(start, ["position", "friction"], 0) == (Unit(),)
    twins = start >> ConcatTensor(BOTH.keys, "a", 1) >> DuplicateKeys({"a": "b"})
    assert joined(twins, ["a", "b"], 0) == (PA, BOTH)


def test_columns_survive_a_draw_a_rename_a_normalizer_and_a_collator():
    steps = [ConcatTensor(BOTH.keys, "x", 1), PointSampling(["x"], 4), RenameKeys({"x": "y"}), normalize("y")]
    assert marks(MultiStagePipeline(steps, input_type=Sample), "y") == (Normalized(), BOTH)


def test_a_default_means_what_the_key_is_declared_to():
    class Partial(TypedDict):
        x: Field
        sdf: NotRequired[Annotated[Float32[Tensor, "n 1"], Unit("m")]]

    assert marks(source(Partial) >> DefaultTensor("sdf", 1, matching_item_key="x"), "sdf") == (Unit("m"),)


@pytest.mark.parametrize(
    ("make", "kept"),
    [
        (lambda: patch(HasPressure, HasOther), (Normalized(),)),
        (lambda: patch(HasPressure, HasPressure), ()),
        (lambda: patch(HasPressure, TypedDict("Again", {"pressure": field(PA)})), (PA,)),
        (lambda: between(HasPressure, HasPressure), ()),
        (lambda: between(T, T), (Normalized(),)),
        (lambda: between(Bounded, Bounded), ()),
        (lambda: source(HasPressure), (Normalized(),)),
        (lambda: key_stage(Needs[Items]), (Normalized(),)),
        (lambda: key_stage(Changes[Items]), ()),
        (lambda: key_stage(Scales[Items, Const[None]]), ()),
        (lambda: key_stage(SetsUnit[Items, Const[Literal["bar"]]]), (Unit("bar"),)),
        (lambda: key_stage(SetsUnit[Items, Const[None]]), (Unit(),)),
        (lambda: key_stage(SetsColumns[Items, Const[Literal["a", "b"]]]), (Normalized(), Columns("a", "b"))),
    ],
)
def test_no_mark_outlives_a_stage_that_may_change_the_values(make, kept):
    assert marks(start >> normalize() >> make()) == kept


def test_the_keys_that_a_generic_stage_cannot_see_keep_their_marks():
    assert marks(start >> between(Bounded, Bounded), "friction") == (PA,)


def test_marks_pass_an_expectation_and_the_entry_of_a_graph():
    assert marks((start >> normalize()).expect(HasPressure)) == (Normalized(),)
    physical = consumer(pressure=field(PA))
    graph = DAGPipeline({physical: Input(HasPressure), Output("out"): physical})
    start >> graph
    with pytest.raises(TypeMismatchException, match="normalized, not physical"):
        start >> normalize() >> graph


@pytest.mark.parametrize(
    "build",
    [
        lambda key: start >> normalize() >> normalize(key),
        lambda key: normalize() >> normalize(key),
        lambda key: (
            start >> normalize() >> PointSampling(["pressure"], 4) >> PositionNormalization([key], 0, 1)
        ),
        lambda key: start >> key_stage(Normalizes[Items]) >> normalize(key),
        lambda key: (
            source(TypedDict("Done", {"pressure": field(Normalized()), "friction": Field})) >> normalize(key)
        ),
        lambda key: MultiStagePipeline([normalize()], None, [BatchMomentNormalization(key, 0, 1)], Sample),
        lambda key: MultiStagePipeline([start >> normalize() >> normalize(key)]),
    ],
)
def test_normalizing_twice_is_refused(build):
    build("friction")
    with pytest.raises(
        TypeMismatchException, match=r'(?s)"pressure" is normalized twice.*again=True'
    ) as raised:
        build("pressure")
    assert raised.value.code == "typedflow-normalized"


@pytest.mark.parametrize(
    "second",
    [
        MomentNormalization("pressure", 1, 2, again=True),
        PositionNormalization(["pressure"], 1, 3, 1, again=True),
    ],
)
def test_normalizing_twice_on_purpose(second):
    twice = MomentNormalization("pressure", 1, 2) >> second
    assert twice({"pressure": torch.tensor([[11.0]])})["pressure"].item() == 2
    assert marks(start >> twice) == (Normalized(),)


@pytest.mark.parametrize("undo", [lambda: patch(HasPressure, HasPressure), lambda: dict])
def test_normalizing_again_after_a_stage_that_may_undo_it_is_no_finding(undo):
    with warnings.catch_warnings(action="error"):
        assert marks(start >> normalize() >> undo() >> normalize()) == (Normalized(),)


def test_a_printed_pipeline_shows_its_marks():
    text = str(start >> normalize() >> ConcatTensor(["position", "friction"], "x", 1))
    assert 'pressure  Float32[Tensor, "n 1"] Unit("Pa")' in text
    assert '~ pressure  Float32[Tensor, "n 1"] Normalized()' in text
    assert '+ x  Float32[Tensor, "n 6"] Unit() Columns("position", "friction")' in text

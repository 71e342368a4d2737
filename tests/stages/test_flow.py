"""What the rule carries from a stage's input to its output, and how it words what it finds."""

import re
from typing import Any, TypedDict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from jaxtyping import AbstractDtype, Bool, Float, Float32, Float64, Int64, Shaped
from torch import Tensor

from tests.clouds import SURFACE, PressureLoss, Radius, Sample, between, consumer
from tests.stages.test_marks import patch
from typedflow import CheckError, MultiStagePipeline, TypeMismatchException, debug, source
from typedflow.core.translate.to_schema import schema_of
from typedflow.schema.fit import fit
from typedflow.schema.formulas import evaluate
from typedflow.stages import PointSampling, RenameKeys


def record(**fields):
    return TypedDict("Record", fields)


def shaped(**shapes):
    return record(**{key: Float[Tensor, shape] for key, shape in shapes.items()})


def verdict(*stages):
    try:
        chain = stages[0]
        for stage in stages[1:]:
            chain = chain >> stage
    except TypeMismatchException:
        return "mismatch"
    return "unknown" if chain.unverified_edges() else "fits"


SINGLE, DOUBLE, ANY_FLOAT = (record(x=dtype[Tensor, "n 3"]) for dtype in (Float32, Float64, Float))


@pytest.mark.parametrize("make", [patch, between])
def test_one_dtype_class_on_both_sides_of_a_key_keeps_the_dtype(make):
    assert verdict(source(SINGLE), make(ANY_FLOAT, ANY_FLOAT), source(SINGLE)) == "fits"
    assert verdict(source(DOUBLE), make(ANY_FLOAT, ANY_FLOAT), source(SINGLE)) == "mismatch"
    assert verdict(source(SINGLE), make(SINGLE, ANY_FLOAT), source(SINGLE)) == "mismatch"
    other = make(ANY_FLOAT, record(y=Float[Tensor, "n 3"]))
    assert verdict(source(SINGLE), other, consumer(y=Float32[Tensor, "n 3"])) == "mismatch"
    anything = record(x=Shaped[Tensor, "n 3"])
    assert verdict(source(SINGLE), make(anything, anything), source(DOUBLE)) == "unknown"


def test_a_cast_is_refused_only_where_the_old_dtype_is_needed():
    cast = source(SINGLE) >> between(ANY_FLOAT, ANY_FLOAT, lambda sample: {"x": sample["x"].double()})
    with debug():
        assert cast.expect(ANY_FLOAT)({"x": torch.zeros(2, 3)})["x"].dtype is torch.float64
        with pytest.raises(CheckError, match="the dtype does not fit"):
            cast.expect(SINGLE)({"x": torch.zeros(2, 3)})


@pytest.mark.parametrize(
    ("produced", "wanted", "outcome"),
    [
        (("t+1", "t"), ("t", "t"), "mismatch"),
        (("2*t", "t"), ("n", "n"), "mismatch"),
        (("t+1", "t+2"), ("n", "n"), "mismatch"),
        (("t", "t"), ("n+1", "n"), "mismatch"),
        (("t+1", "t"), ("n+1", "n"), "fits"),
        (("t+1", "t"), ("n", "n-1"), "fits"),
        (("t+1", "1+t"), ("n", "n"), "fits"),
        (("t+1", "t"), ("n", "m"), "fits"),
        (("t+1", "s"), ("n", "n"), "unknown"),
        (("t//2", "t"), ("n", "n"), "unknown"),
        (("h w 3", "_"), ("c h w", "_"), "unknown"),
        (("h w", "_"), ("w h", "_"), "unknown"),
        (("3 h w", "_"), ("c h w", "_"), "fits"),
        (("h w 3", "_"), ("height width c", "_"), "fits"),
        (("b h w", "_"), ("*batch h w", "_"), "fits"),
        (("3", "2"), ("dim=3", "dim=2"), "fits"),
        (("dim=3", "dim=2"), ("dim=3", "dim=2"), "fits"),
        (("dim=3", "dim=2"), ("n", "n"), "mismatch"),
        (("2 3", "2"), ("a b", "min(a,b)"), "fits"),
        (("2 3", "2"), ("a b", "max(a,b)"), "mismatch"),
        (("3", "9"), ("n", "n**2"), "fits"),
        (("3", "8"), ("n", "n**2"), "mismatch"),
        (("3", "8"), ("n", "len(n)"), "unknown"),
    ],
)
def test_axes_on_an_edge(produced, wanted, outcome):
    first, second = (shaped(a=a, b=b) for a, b in (produced, wanted))
    assert verdict(between(Any, first), between(second, None)) == outcome


def test_a_formula_follows_its_axis_through_stages():
    def shifted(shape):
        longer = patch(shaped(a="t"), shaped(longer="t+1"))
        shorter = patch(shaped(longer="m"), shaped(b=shape))
        return verdict(source(shaped(a="tokens")), longer, shorter, between(shaped(a="n", b="n"), None))

    assert (shifted("m-1"), shifted("m")) == ("fits", "mismatch")


@pytest.mark.parametrize(("last", "outcome"), [("2 3", "fits"), ("1 1", "fits"), ("4 3", "mismatch")])
def test_broadcast_axes_widen(last, outcome):
    wanted = shaped(a="*#batch", b="*#batch", c="*#batch")
    assert fit(schema_of(shaped(a="3", b="2 3", c=last)), schema_of(wanted)).outcome == outcome


class Floating(AbstractDtype):
    dtypes = (re.compile("float.*"),)


VARIADIC = tuple[int, *tuple[str, ...]]


@pytest.mark.parametrize(
    ("produced", "wanted", "outcome"),
    [
        (Float32[Tensor, "n"], Floating[Tensor, "n"], "fits"),
        (Floating[Tensor, "n"], Floating[Tensor, "n"], "fits"),
        (Int64[Tensor, "n"], Floating[Tensor, "n"], "mismatch"),
        (Floating[Tensor, "n"], Float32[Tensor, "n"], "unknown"),
        (tuple[int], VARIADIC, "fits"),
        (tuple[int, str, str], VARIADIC, "fits"),
        (VARIADIC, VARIADIC, "fits"),
        (VARIADIC, tuple[int | str, ...], "fits"),
        (tuple[int, str, int], VARIADIC, "mismatch"),
        (tuple[()], VARIADIC, "mismatch"),
        (VARIADIC, tuple[int, *tuple[int, ...]], "mismatch"),
        (VARIADIC, tuple[int, str], "unknown"),
    ],
)
def test_dtype_patterns_and_variadic_tuples(produced, wanted, outcome):
    assert fit(schema_of(produced), schema_of(wanted)).outcome == outcome


def message(first, second):
    with pytest.raises(TypeMismatchException) as caught:
        first >> second
    return str(caught.value)


def test_only_a_draw_is_spoken_of_in_point_sets():
    images = source(record(image=Float[Tensor, "3 h w"], mask=Bool[Tensor, "y x"]))
    text = message(images, consumer(image=Float[Tensor, "3 a b"], mask=Bool[Tensor, "a b"]))
    assert "axes do not line up" in text
    assert '"h" and "y"' in text
    assert not re.search(r"\brows\b|point set|draw", text)
    assert "point sets" in message(source(Sample), PointSampling(["surface_position", "volume_position"], 4))


def test_two_classes_of_one_name_are_told_apart():
    def melody(module):
        return type("Melody", (), {"__module__": module})

    assert "theirs.Melody came, and ours.Melody is wanted" in message(
        source(melody("theirs")), between(melody("ours"), None)
    )
    assert "defined twice" in message(source(melody("ours")), between(melody("ours"), None))


def test_a_key_that_a_declared_output_leaves_out_is_explained():
    text = message(source(Sample) >> between(record(), record(), name="augment"), PressureLoss())
    assert "It was left out by augment" in text
    assert "Patch[" in text


def test_one_unknown_stage_is_listed_once():
    def legacy(sample):
        return sample

    steps = [legacy, PointSampling(SURFACE, 4), Radius(), RenameKeys({"radius": "r"})]
    batches = MultiStagePipeline(steps, None, [consumer(r=Float32[Tensor, "b n 1"])], Sample)
    assert batches.unverified_edges() == {"legacy": ("legacy is untyped",)}
    assert "nothing declares the key" in str(batches) or "cannot be checked" in str(batches)


def test_what_is_unverified_for_a_reason_of_its_own_is_listed_too():
    chain = source(Sample) >> dict >> dict >> source(record(x=Tensor), name="declared") >> source(SINGLE)
    assert list(chain.unverified_edges()) == ["dict", "dict_2", "source_2"]


SIZES = [{"t": t, "s": s} for t in range(1, 9) for s in range(1, 9)]
formulas = st.sampled_from(
    ["t", "s", "t+1", "1+t", "t-1", "2*t", "t+t", "t+s", "t+s-t", "t//2", "min(t,s)", "4"]
)


@given(formulas, formulas)
def test_a_verdict_on_formulas_holds_at_every_size(produced, wanted):
    first, second = shaped(t="t", s="s", x=produced), shaped(t="t", s="s", x=wanted)
    equal = {evaluate(produced, sizes) == evaluate(wanted, sizes) for sizes in SIZES}
    outcome = verdict(source(first), between(second, None))
    if outcome == "fits":
        assert equal == {True}
    elif outcome == "mismatch":
        # Axes of different names are different point sets, even where their sizes happen to be equal.
        assert equal == {False} or {produced, wanted} == {"t", "s"}
    else:
        assert not all(re.fullmatch(r"[t12*+-]+", each) for each in (produced, wanted)) or len(equal) == 2

"""How `Delta()` and named axes flow, and how debug mode holds them. tests/plugin/edges.py has what fits."""

import gc
from typing import Annotated, Any, TypedDict

import pytest
import torch
from jaxtyping import Float, Float32
from torch import Tensor, nn

import typedflow
from tests.clouds import between, consumer
from typedflow import (
    CheckError,
    Delta,
    MultiStagePipeline,
    Named,
    Normalized,
    State,
    TypeMismatchException,
    Unit,
    When,
    source,
)
from typedflow.core.runtime import meanings
from typedflow.core.stage import trace_of
from typedflow.core.translate.to_schema import schema_of
from typedflow.loader import Loader
from typedflow.specs.codegen import module_text
from typedflow.stages import ConcatTensor, DefaultCollator, MomentNormalization, PointSampling, RenameKeys

Steps = Float[Tensor, "*rows t 3"]
SPEED = Unit("m/s")


class Window(TypedDict):
    history: Annotated[Float32[Tensor, "n history=2 3"], SPEED, Named("history")]
    target: Annotated[Float32[Tensor, "n horizon=2 3"], SPEED, Delta(), Named("horizon")]
    second: Annotated[Float32[Tensor, "n horizon=2 3"], SPEED, Delta(), Named("horizon")]


class Grid(TypedDict):
    u: Annotated[Float32[Tensor, "3 x=3 y=3"], Named("x", "y")]
    plain: Annotated[Float32[Tensor, "3 x=3 y=3"], State(), Named("x", "y")]


def window():
    return {key: torch.rand(8, 2, 3) for key in ("history", "target", "second")}


def marks(pipeline, key):
    return trace_of(pipeline).edge.output.fields[key].marks


def refusal(build):
    with pytest.raises(TypeMismatchException) as caught:
        build()
    return caught.value.code


def test_a_delta_stays_one_through_draws_normalizers_renames_and_collators():
    steps = [PointSampling(["target"], 4), MomentNormalization("target", 0, 2), RenameKeys({"target": "y"})]
    batches = MultiStagePipeline(steps, [DefaultCollator(["y"])], input_type=Window)
    assert refusal(lambda: batches >> consumer(y=Annotated[Steps, Normalized()])) == "typedflow-delta"
    for right in (Steps, Annotated[Steps, Delta()], Annotated[Steps, Normalized(), Delta()]):
        assert (batches >> consumer(y=right)).unverified_edges() == {}


def test_joins():
    def joined(keys, dim):
        return source(Window) >> ConcatTensor(keys, "all", dim=dim)

    assert marks(joined(["target", "second"], 1), "all") == (SPEED, Delta())
    assert refusal(lambda: joined(["history", "target"], 1)) == "typedflow-delta"
    # Side by side they are neither, and the unit alone would say that they are states.
    assert marks(joined(["history", "target"], -1), "all") == (typedflow.Columns("history", "target"),)


def test_a_stage_that_may_make_states_of_deltas_leaves_neither():
    state = Annotated[Float32[Tensor, "n t 3"], SPEED]
    states, deltas = (TypedDict("Step", {"target": each}) for each in (state, Annotated[state, Delta()]))
    assert marks(source(deltas) >> When(bool, between(deltas, states)), "target") == ()
    assert marks(source(deltas) >> When(bool, between(deltas, deltas)), "target") == (SPEED, Delta())


def test_a_history_and_a_horizon_share_a_name_only_if_they_are_equally_long():
    loss = consumer(history=Steps, target=Steps)
    assert (source(Window) >> loss).unverified_edges() == {}
    longer = Annotated[Float32[Tensor, "n horizon=3 3"], Named("horizon")]
    other = TypedDict("Other", {**Window.__annotations__, "target": longer})
    assert refusal(lambda: source(other) >> loss) == "typedflow-rows"


def test_names_follow_their_axes_through_a_stage_that_calls_them_otherwise():
    first, last = (TypedDict("U", {"u": Float[Tensor, shape]}) for shape in ("c h w", "h w c"))
    permuted = source(Grid) >> between(first, last)
    assert (permuted >> consumer(u=Float[Tensor, "x y 3"])).unverified_edges() == {}
    assert refusal(lambda: permuted >> consumer(u=Float[Tensor, "3 x y"])) == "typedflow-layout"


@pytest.mark.parametrize("declared", [Window, Grid])
def test_generated_types_say_the_same(declared):
    names = {}
    exec(module_text({"Again": ("", schema_of(declared))}), names)
    assert schema_of(names["Again"]) == schema_of(declared)


@pytest.mark.parametrize("workers", [0, 1])
def test_debug_mode_follows_a_batch_from_the_loader_to_a_loss(workers):
    batches = MultiStagePipeline([], [DefaultCollator(["history", "target"])], input_type=Window)
    with typedflow.debug():
        (batch,) = Loader([window()], batches, num_workers=workers)
        for right in (Steps, Annotated[Steps, Delta()], Float[Tensor, "b n t 3"]):
            consumer(target=right, history=Annotated[Steps, SPEED])(batch)
        for key, wrong, message in [
            ("target", Annotated[Steps, SPEED], "a delta is taken for a state"),
            ("history", Annotated[Steps, Delta()], "a state is taken for a delta"),
            ("history", Float[Tensor, "b t n 3"], "the axes are in another order"),
        ]:
            with pytest.raises(CheckError, match=message):
                consumer(**{key: wrong})(batch)


def test_debug_mode_checks_a_model_and_forgets_what_is_changed_or_gone():
    class Speed(nn.Module):
        def forward(self, target: Annotated[Steps, SPEED]) -> Tensor:
            return target

    model, before = between(dict[str, Any], dict[str, Any]) >> Speed(), len(meanings._by_id)
    with typedflow.debug():
        sample = source(Window)(window())
        with pytest.raises(CheckError, match="a delta is taken for a state"):
            model(sample)
        sample["target"] += sample["history"]
        model(sample)
        sample = source(Window)(window())
    del sample
    gc.collect()
    assert len(meanings._by_id) <= before

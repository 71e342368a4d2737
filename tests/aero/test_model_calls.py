"""`predict` with models that take `**kwargs` or dicts by domain, and with those that return tuples."""

from typing import NamedTuple, TypedDict

import pytest
import torch
from torch import Tensor, nn

from tests.aero.making import AB_UPT, MODES, POINTS, UPT, case, config_for
from typedflow import CheckError, ConfigError, Patch
from typedflow.aero import AeroMultistagePipeline, predict

NAMES = {
    f"{domain}_{role}_position": f"{parameter}.{domain}"
    for domain in ("surface", "volume")
    for role, parameter in (("anchor", "anchors"), ("query", "queries"))
} | {"design": "conditioning.design"}


def predicted(model, counts=AB_UPT, names=None):
    return predict(model, AeroMultistagePipeline(config_for(counts)), case(2), 7, names=names)


def outputs_at(positions, prefix=""):
    return {
        f"{prefix}surface_pressure": positions["surface"][..., :1] + 100,
        f"{prefix}volume_velocity": positions["volume"] + 300,
    }


def assert_true_values(result):
    assert all(torch.equal(result[key], case()[key]) for key in ("surface_pressure", "volume_velocity"))


@pytest.mark.parametrize("key", ["query_{}_position", "{}_query_position"])
def test_any_keywords_get_the_queries_beside_anchors_under_both_names(key):
    def model(**kwargs):
        return outputs_at({each: kwargs[key.format(each)] for each in ("surface", "volume")}, "query_")

    assert_true_values(predicted(model))


def test_no_second_name_is_given_without_anchors_or_to_a_key_in_names():
    def model(**kwargs):
        assert not [key for key in kwargs if key.startswith("query_")]
        return outputs_at({each: kwargs[f"{each}_query_position"] for each in ("surface", "volume")})

    assert_true_values(predicted(model, UPT))
    assert_true_values(predicted(model, names={key: key for key in NAMES}))


class ByDomain(nn.Module):
    def forward(
        self,
        geometry_position: Tensor | None = None,
        geometry_supernode_idx: Tensor | None = None,
        geometry_batch_idx: Tensor | None = None,
        anchors: dict[str, Tensor] | None = None,
        queries: dict[str, Tensor] | None = None,
        conditioning: dict[str, Tensor] | None = None,
        cache: dict[str, Tensor] | None = None,
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        self.conditioning = conditioning
        return outputs_at(anchors) | outputs_at(queries, "query_"), {"keys": geometry_position}


def test_names_fill_dicts_by_domain():
    assert_true_values(predicted(model := ByDomain(), names=NAMES))
    assert model.conditioning["design"].tolist() == [[2] * 5]


def test_an_input_that_an_unfilled_dict_may_be_for_is_left_out_only_on_purpose():
    with pytest.raises(CheckError, match=r'takes a dict as "anchors", .* "surface_anchor_position"'):
        predicted(ByDomain())
    with pytest.raises(CheckError, match='while "design" would not reach it'):
        predicted(ByDomain(), names={key: name for key, name in NAMES.items() if key != "design"})
    assert_true_values(predicted(model := ByDomain(), names={**NAMES, "design": ""}))
    assert model.conditioning is None


class Positions(TypedDict):
    surface: Tensor
    volume: Tensor


def test_the_dicts_that_names_fill_are_checked():
    def model(points: Positions):
        return outputs_at(points)

    names = {"surface_position": "points.surface", "volume_position": "points.volume"}
    assert_true_values(predicted(model, POINTS, names))
    with pytest.raises(CheckError, match=r'(?s)volume.* is missing.*"points.<entry>"'):
        predicted(model, POINTS, {**names, "volume_position": "points.air"})
    for twice in "points.surface", "points":
        with pytest.raises(ConfigError, match="two keys of the batch go to one place"):
            predicted(model, POINTS, {**names, "volume_position": twice})


def test_a_model_that_would_get_nothing_is_refused():
    def model(wall: Tensor | None = None, air: Tensor | None = None):
        return outputs_at({"surface": wall, "volume": air})

    with pytest.raises(CheckError, match='takes "wall", "air", but the batch has'):
        predicted(model, POINTS)
    assert_true_values(predicted(model, POINTS, {"surface_position": "wall", "volume_position": "air"}))


class Fields(NamedTuple):
    surface_pressure: Tensor
    volume_velocity: Tensor


class Result(NamedTuple):
    cache: dict[str, Tensor]
    outputs: dict[str, Tensor]


def packing(pack):
    return lambda surface_position, volume_position: pack(
        outputs_at({"surface": surface_position, "volume": volume_position})
    )


@pytest.mark.parametrize(
    "pack", [lambda x: (x, None), lambda x: [1.0, x], lambda x: Fields(**x), lambda x: Result({}, x)]
)
def test_outputs_are_found_in_a_tuple_or_a_list(pack):
    assert_true_values(predicted(packing(pack), POINTS))


@pytest.mark.parametrize(("pack", "count"), [(lambda x: (x, x), 2), (lambda x: tuple(x.values()), 0)])
def test_a_tuple_that_does_not_show_its_outputs_is_refused(pack, count):
    with pytest.raises(CheckError, match=f"not tuple, which holds {count} such dicts"):
        predicted(packing(pack), POINTS)


@pytest.mark.parametrize("mode", MODES)
def test_a_model_gets_the_keys_in_the_order_of_training(mode):
    pipeline = AeroMultistagePipeline(config_for(MODES[mode], use_physics_features=True))
    trained_on, orders = list(pipeline([case()])), []

    def model(batch):
        orders.append([key for key in batch if key in trained_on])
        rows = batch.get("volume_query_position", batch.get("volume_position"))
        return {"volume_velocity": rows}

    predict(model, pipeline, case(), 7)
    assert len(orders) > 1
    assert orders == [trained_on] * len(orders)


def test_the_keys_of_a_subclasss_stage_keep_the_order_in_which_it_returns_them():
    class Both(TypedDict):
        first: Tensor
        second: Tensor

    class Backwards(Patch[TypedDict("HasDesign", {"design": Tensor}), Both]):
        def apply(self, sample):
            return {"second": sample["design"], "first": -sample["design"]}

    class Extended(AeroMultistagePipeline):
        def _build_batch_processor_pipeline(self):
            return [*super()._build_batch_processor_pipeline(), Backwards()]

    pipeline, orders = Extended(config_for(UPT)), []

    def model(batch):
        orders.append(list(batch))
        return {"volume_velocity": batch["volume_query_position"]}

    predict(model, pipeline, case())
    assert orders == [list(pipeline([case()]))]
    assert orders[0][-2:] == ["second", "first"]

"""What Noether's stages take and the typed ones refuse."""

import pickle
from types import SimpleNamespace
from typing import NotRequired, TypedDict

import pytest
import torch

from tests.clouds import SURFACE, Sample, consumer, make_sample, same
from typedflow import (
    CheckError,
    ConfigError,
    MultiStagePipeline,
    TypedflowWarning,
    TypeMismatchException,
    debug,
    source,
    stages,
)
from typedflow.compat import noether

BILLION = 1_000_000_000


def run(stage, sample=None):
    with debug():
        return pickle.loads(pickle.dumps(source(Sample) >> stage))(sample or make_sample())


each_sampler = pytest.mark.parametrize(
    ("name", "first", "key"),
    [
        ("PointSampling", SURFACE, "surface_position"),
        ("AnchorPointSampling", SURFACE, "surface_anchor_position"),
        ("SupernodeSampling", "surface_position", "supernode_idx"),
    ],
)


@each_sampler
def test_a_billion_is_every_row_and_other_counts_draw_as_the_typed_stage_does(name, first, key):
    lenient, typed = getattr(noether, f"{name}SampleProcessor"), getattr(stages, name)
    assert len(run(lenient(first, BILLION))[key]) == 40
    with pytest.raises(CheckError, match="has 40 rows"):
        typed(first, BILLION)(make_sample())
    assert same(run(lenient(first, 5, seed=1)), run(typed(first, 5, seed=1)))


def test_no_supernodes_are_an_empty_index():
    stage = noether.SupernodeSamplingSampleProcessor("surface_position", 0, items_at_supernodes=SURFACE)
    collator = noether.SparseTensorOffsetCollator("supernode_idx", "surface_position")
    assert run(stage)["supernode_surface_pressure"].shape == (0, 1)
    with debug():
        indices = MultiStagePipeline([stage], [collator])([make_sample(0), make_sample(1)])["supernode_idx"]
    assert (indices.shape, indices.dtype) == ((0,), torch.int64)
    with pytest.raises(ConfigError, match="positive"):
        stages.SupernodeSampling("surface_position", 0)


def test_a_set_is_joined_in_sorted_order_with_a_warning():
    with pytest.warns(TypedflowWarning, match='"surface_position", "surface_pressure", sorted'):
        stage = noether.ConcatTensorSampleProcessor(set(SURFACE), "x", dim=1)
    assert same(run(stage), run(stages.ConcatTensor(sorted(SURFACE), "x", dim=1)))
    with pytest.raises(ConfigError, match="a set has none"):
        stages.ConcatTensor(set(SURFACE), "x")


@pytest.mark.parametrize("rename", [noether.RenameKeysSampleProcessor, noether.RenameKeysBatchProcessor])
def test_a_rename_skips_an_absent_key_and_replaces_a_taken_one(rename):
    key_map, sample = {"absent": "x", "surface_pressure": "surface_normals"}, make_sample()
    result = run(rename(key_map), sample)
    assert result.keys() == sample.keys() - {"surface_pressure"}
    assert result["surface_normals"] is sample["surface_pressure"]
    assert rename({"a": "b", "b": "a"})({"a": 1, "b": 2}) == {"a": 2, "b": 1}
    with pytest.raises(TypeMismatchException, match='"x" is missing'):
        source(Sample) >> rename(key_map) >> consumer(x=torch.Tensor)
    for source_key, target in key_map.items():
        with pytest.raises(TypeMismatchException):
            source(Sample) >> stages.RenameKeys({source_key: target})


def test_a_key_that_may_be_absent_is_renamed_to_one_that_may_be():
    class Partial(TypedDict):
        maybe: NotRequired[int]
        certain: str

    def renamed(target):
        return source(Partial) >> noether.RenameKeysSampleProcessor({"maybe": target})

    with pytest.raises(TypeMismatchException, match="may be missing"):
        renamed("new") >> consumer(new=int)
    with pytest.raises(TypeMismatchException, match="not every case fits"):
        renamed("certain") >> consumer(certain=int)
    assert (renamed("certain") >> consumer(certain=int | str))({"certain": "kept"}) == {"certain": "kept"}


def test_functions_may_split_the_keys_of_anchors():
    def in_two(key):
        return key.split(".") if key.count(".") == 1 else (None, None)

    stage = noether.AnchorPointSamplingSampleProcessor(
        items={"wall.x", "wall.shear.y"},
        num_points=2,
        to_prefix_and_postfix=in_two,
        to_prefix_midfix_postfix=lambda key: key.split("."),
        keep_queries=True,
    )
    with debug():
        result = stage({"wall.x": torch.rand(5), "wall.shear.y": torch.rand(5)})
    lengths = {"wall_anchor_x": 2, "wall_anchor_shear_y": 2, "wall_query_x": 3, "wall_query_shear_y": 3}
    assert {key: len(value) for key, value in result.items() if "." not in key} == lengths
    with pytest.raises(ConfigError, match="by keyword"):
        noether.AnchorPointSamplingSampleProcessor(SURFACE, 2, in_two, in_two)


def test_the_batch_normalizer_takes_several_items():
    stage = noether.MomentNormalizationBatchProcessor(items=["a", "b"], mean=[1], std=[2])
    pipeline = MultiStagePipeline(postprocessors=[stage])
    with debug():
        batch = pipeline([{"a": torch.tensor([3.0]), "b": torch.tensor([5.0])}])
    assert (batch["a"].item(), batch["b"].item(), pipeline.inverse(batch)["b"].item()) == (1, 2, 5)
    assert noether.MomentNormalizationBatchProcessor("a", 0, 1).item == "a"
    with pytest.raises(ConfigError, match="exactly one of item and items"):
        noether.MomentNormalizationBatchProcessor("a", 0, 1, items=["b"])


def test_a_size_counts_before_a_key_to_match():
    assert run(noether.DefaultTensorSampleProcessor("sdf", 1, 7, "surface_position"))["sdf"].shape == (7, 1)
    with pytest.raises(ConfigError, match="exactly one"):
        stages.DefaultTensor("sdf", 1, 7, "surface_position")


def test_a_lenient_stage_and_its_original_are_instances_of_each_other_s_class():
    class Mine(noether.PointSamplingSampleProcessor): ...

    assert isinstance(stages.PointSampling(SURFACE, 4), noether.PointSamplingSampleProcessor)
    assert isinstance(noether.RenameKeysBatchProcessor({}), stages.BatchRenameKeys)
    assert not isinstance(stages.PointSampling(SURFACE, 4), Mine)
    assert not isinstance(stages.RenameKeys({}), noether.RenameKeysBatchProcessor)


@each_sampler
def test_a_billion_shuffles_the_rows_and_all_keeps_their_order(name, first, key):
    make = getattr(noether, f"{name}SampleProcessor")
    ordered, shuffled = (run(make(first, count, seed=0))[key] for count in ("all", BILLION))
    assert not torch.equal(shuffled, ordered)
    assert torch.equal(shuffled.sort(0).values, ordered)
    assert same(run(make(first, BILLION, seed=0)), run(getattr(stages, name)(first, 40, seed=0)))


def test_a_stored_sampler_of_a_billion_rows_keeps_the_files_order():
    stage = noether.PointSamplingSampleProcessor(SURFACE, BILLION)
    del stage._shuffles_all  # As earlier releases stored it.
    assert same(run(stage), make_sample())


def test_without_items_the_collator_stacks_the_optional_keys_alone():
    def collated(collator):
        pipeline = MultiStagePipeline([], [collator], input_type=Sample)
        with debug():
            batch = pickle.loads(pickle.dumps(pipeline))([make_sample(0), make_sample(1)])
        keys = batch.keys() - {"index"}
        assert pipeline.type_after("DefaultCollator").__annotations__.keys() == keys
        return keys

    optional = ["surface_pressure", "absent"]
    assert collated(noether.DefaultCollator(optional_items=optional)) == {"surface_pressure"}
    assert collated(noether.DefaultCollator(SURFACE[:1], optional)) == {SURFACE[0], "surface_pressure"}
    assert collated(noether.DefaultCollator()) == Sample.__annotations__.keys()
    assert collated(stages.DefaultCollator(optional_items=optional)) == Sample.__annotations__.keys()


def test_the_batch_normalizer_undoes_one_entry():
    stage = noether.MomentNormalizationBatchProcessor(items=["a"], mean=[1], std=[2])
    key, value = stage.denormalize("a", torch.tensor([[3.0]]))
    assert (key, value.item()) == ("a", 7)
    assert stage.denormalize("b", value) == ("b", value)


DRAW, STACK = noether.PointSamplingSampleProcessor(SURFACE, 8), noether.DefaultCollator(SURFACE)


def first_sample(samples):
    return {key: samples[0][key][None] for key in SURFACE}


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        (([STACK], [DRAW]), {}),
        (([STACK],), {"sample_processors": [DRAW]}),
        ((None, [DRAW], []), {}),
        (([first_sample], [DRAW]), {}),
        (([first_sample],), {"preprocessors": [DRAW]}),
        ((iter([STACK]), {"kind": DRAW}), {}),
        (({"stack": STACK},), {"sample_processors": {"draw": DRAW, "same": dict}, "postprocessors": {}}),
        ((), {"collators": [first_sample], "sample_processors": [DRAW]}),
    ],
)
def test_the_collators_come_first_and_stages_may_come_in_a_dict(arguments, keywords):
    pipeline = noether.MultiStagePipeline(*arguments, **keywords)
    assert pipeline.sample_processors[0] is DRAW
    assert pickle.loads(pickle.dumps(pipeline))([make_sample()])["surface_position"].shape == (1, 8, 3)


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        (([DRAW], [STACK]), {}),
        (([DRAW],), {}),
        (([DRAW],), {"collators": [STACK]}),
        (([], [STACK]), {}),
        (([dict],), {}),
        (([dict], [first_sample]), {}),
    ],
)
def test_lists_that_may_be_in_typedflows_order_are_refused(arguments, keywords):
    with pytest.raises(ConfigError, match=r"takes the collators first.* by keyword"):
        noether.MultiStagePipeline(*arguments, **keywords)
    assert "surface_position" in MultiStagePipeline(*arguments, **keywords)([make_sample()])


CONFIG = {"kind": "my.Draw", "num_points": 8}


@pytest.mark.parametrize("given", [[CONFIG], {"draw": CONFIG}, CONFIG, [SimpleNamespace(**CONFIG)]])
def test_a_config_in_place_of_a_stage_is_refused(given):
    with pytest.raises(ConfigError, match=r'kind "my.Draw" is no stage.* Make the stage from its class'):
        noether.MultiStagePipeline(sample_processors=given)


def test_typedflows_own_pipeline_counts_as_a_compatible_one():
    class Mine(noether.MultiStagePipeline): ...

    assert isinstance(MultiStagePipeline(), noether.MultiStagePipeline)
    assert not isinstance(MultiStagePipeline(), Mine)

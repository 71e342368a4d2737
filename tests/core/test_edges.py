"""Asking a pipeline what its edges carry."""

from typing import get_type_hints

import pytest

from tests.clouds import SURFACE, Radius, Sample
from typedflow import ConfigError, MultiStagePipeline, source
from typedflow.stages import PointSampling, RenameKeys


def shapes(record):
    return {key: hint.dim_str for key, hint in get_type_hints(record).items()}


def pipeline():
    prepare = (PointSampling(SURFACE, 8) >> Radius()).named("prepare")
    return MultiStagePipeline([prepare, RenameKeys({"radius": "r"})], input_type=Sample)


def test_the_record_before_and_after_any_stage():
    assert pipeline().type_before("prepare") is Sample
    assert "radius" not in shapes(pipeline().type_before("prepare/Radius"))
    assert shapes(pipeline().type_after("prepare/Radius"))["radius"] == "surface_points=8 1"
    assert shapes(pipeline().type_after("DefaultCollator"))["r"] == "batch surface_points=8 1"


def test_a_wrong_path_names_the_nearest():
    with pytest.raises(ConfigError, match='Did you mean "prepare/Radius"'):
        pipeline().type_after("prepare/Radios")


def test_edited_lists_are_followed():
    edited = pipeline()
    edited.batch_processors.append(RenameKeys({"r": "s"}))
    assert "s" in shapes(edited.type_after("RenameKeys_2"))


def test_unverified_edges_are_listed_by_path():
    assert pipeline().unverified_edges() == {}
    assert (source(Sample) >> dict).unverified_edges() == {"dict": ("dict is untyped",)}

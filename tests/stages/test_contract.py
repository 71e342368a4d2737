"""What holds for every built-in stage."""

import inspect
import pickle

import pytest
import torch

from tests.clouds import SURFACE, Sample, make_sample, same
from typedflow import Collator, KeyCollator, KeyStage, MultiStagePipeline, debug, stages
from typedflow.compat import noether
from typedflow.core.translate.declarations import _declarations
from typedflow.core.translate.values import check_value
from typedflow.schema.effects.base import Unseen
from typedflow.schema.shapes import Match

ARGUMENTS = {
    "AnchorPointSampling": (SURFACE, 5, True, 0),
    "ConcatSparseTensorCollator": (SURFACE, True),
    "ConcatTensor": (SURFACE, "joined", 1),
    "DefaultCollator": (SURFACE, ["index"]),
    "DefaultTensor": ("sdf", 2, None, "surface_position"),
    "DropOutliers": ("surface_pressure", ["surface_position"], 2003),
    "DuplicateKeys": ({"surface_position": "copy"},),
    "FieldDecoderCollator": ("surface_position", ["surface_pressure"]),
    "MomentNormalization": ("volume_velocity", [1, 2, 3], [4, 5, 6]),
    "PointSampling": (SURFACE, 5, 0),
    "PositionNormalization": (["surface_position"], 0, 40),
    "RenameKeys": ({"surface_position": "surface_pressure", "surface_pressure": "surface_position"},),
    "ReplaceKey": ("surface_pressure", ["a", "b"]),
    "SparseTensorOffsetCollator": ("supernode_idx", "surface_position"),
    "SupernodeSampling": ("surface_position", 5, "nodes", ["surface_pressure"], 0),
}


@pytest.fixture(params=stages.__all__)
def make(request):
    return lambda **more: getattr(stages, request.param)(
        *ARGUMENTS[request.param.removeprefix("Batch")], **more
    )


def around(stage):
    nodes = stages.SupernodeSampling("surface_position", 3, seed=0, name="Nodes")
    lists = ([nodes], [stage]) if isinstance(stage, Collator) else ([stage], [])
    return MultiStagePipeline(*lists, input_type=Sample)


def test_it_has_a_name_and_compares_by_identity(make):
    assert make().name == type(make()).__name__
    assert make(name="Mine").name == "Mine"
    assert make() != make()


def test_it_gives_what_it_declares_and_changes_nothing(make):
    pipeline, samples = around(make()), [make_sample(0), make_sample(1)]
    with debug():
        batch = pipeline(samples)
    declared = pipeline._edge.output
    check_value(batch, declared, Match(), deep=True)
    assert batch.keys() - {"index"} == declared.fields.keys()
    assert all(same(sample, make_sample(index)) for index, sample in enumerate(samples))


def test_it_pickles(make):
    pipeline = around(make())
    assert same(pipeline([make_sample()]), pickle.loads(pickle.dumps(pipeline))([make_sample()]))


def test_it_keeps_gradients_and_double_precision(make):
    sample = {key: value.double().requires_grad_() for key, value in make_sample().items() if key != "index"}
    stage = make()
    result = (
        stage([{**sample, "supernode_idx": torch.arange(2)}])
        if isinstance(stage, Collator)
        else stage(sample)
    )
    floats = [
        value
        for key, value in result.items()
        if key != "sdf" and value is not None and value.is_floating_point()
    ]
    assert all(value.requires_grad and value.dtype == torch.float64 for value in floats)


def test_the_defaults_that_mypy_is_told_are_the_constructors(make):
    cls = type(make())
    parameters = inspect.signature(cls).parameters
    for declaration in _declarations(cls, KeyCollator if issubclass(cls, Collator) else KeyStage):
        for argument in declaration.arguments:
            default = parameters[argument.parameter].default
            assert argument.default == (Unseen.VALUE if default is inspect.Parameter.empty else default)


def test_noether_has_a_name_for_it(make):
    assert type(make()) in [getattr(noether, name) for name in noether.__all__]

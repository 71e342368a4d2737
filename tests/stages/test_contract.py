"""What holds for every built-in stage."""

import inspect
import pickle
from typing import Annotated, TypedDict

import pytest
import torch
from jaxtyping import Float32
from torch import Tensor

from tests import clouds
from tests.clouds import SURFACE, same
from typedflow import Collator, KeyCollator, KeyStage, MultiStagePipeline, Unit, debug, stages
from typedflow.compat import noether
from typedflow.core.stage import trace_of
from typedflow.core.translate.declarations import _declarations
from typedflow.core.translate.values import check_value
from typedflow.schema.dtypes import FLOAT
from typedflow.schema.effects.base import Unseen
from typedflow.schema.nodes import Array
from typedflow.schema.shapes import Match

KINDS = {"kinds": {"surface_normals": "vector", "volume_velocity": "vector"}}
# The stages that Noether does not have.
NEW = {
    "Center": (),
    "DropKeys": (["speed"],),
    "KNearestNeighbors": ("surface_position", 3),
    "Nondimensionalize": (["surface_pressure"], "speed", 2, 0.5),
    "PadCollator": (SURFACE, "real"),
    "RandomMirror": ("y", 1, 0),
    "RandomRotation": ("z", 10, 0),
    "RandomTranslation": (0.1, 0),
}
ARGUMENTS = NEW | {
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


class Sample(TypedDict):
    surface_position: Annotated[Float32[Tensor, "surface 3"], Unit("m")]
    surface_normals: Annotated[Float32[Tensor, "surface 3"], Unit("-")]
    surface_pressure: Annotated[Float32[Tensor, "surface 1"], Unit("Pa")]
    volume_position: Annotated[Float32[Tensor, "volume 3"], Unit("m")]
    volume_velocity: Annotated[Float32[Tensor, "volume 3"], Unit("m/s")]
    speed: Annotated[Float32[Tensor, "1"], Unit("m/s")]


def make_sample(index=0):
    return {**clouds.make_sample(index), "speed": torch.tensor([30.0])}


@pytest.fixture(params=stages.__all__)
def make(request):
    name = request.param
    kinds = KINDS if name in ("RandomMirror", "RandomRotation") else {}
    return lambda **more: getattr(stages, name)(*ARGUMENTS[name.removeprefix("Batch")], **kinds, **more)


def around(stage):
    nodes = stages.SupernodeSampling("surface_position", 3, seed=0, name="Nodes")
    stacking = stages.DefaultCollator(equal_rows=isinstance(stage, stages.DropOutliers))
    lists = ([nodes], [stage]) if isinstance(stage, Collator) else ([stage], [stacking])
    return MultiStagePipeline(*lists, input_type=Sample)


def test_it_has_a_name_and_compares_by_identity(make):
    assert make().name == type(make()).__name__
    assert make(name="Mine").name == "Mine"
    assert make() != make()


def test_it_gives_what_it_declares_and_changes_nothing(make):
    pipeline, samples = around(make()), [make_sample(0), make_sample(1)]
    with debug():
        batch = pipeline(samples)
    declared = trace_of(pipeline).edge.output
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
        if key not in ("sdf", "center") and value is not None and value.is_floating_point()
    ]
    assert all(value.requires_grad and value.dtype == torch.float64 for value in floats)


def test_it_takes_parameters_in_debug_mode(make):
    sample = {key: torch.nn.Parameter(value) for key, value in make_sample().items() if key != "index"}
    with debug():
        batch = around(make())([sample, sample])
    assert batch.keys() == trace_of(around(make())).edge.output.fields.keys()


def test_the_defaults_that_mypy_is_told_are_the_constructors(make):
    cls = type(make())
    parameters = inspect.signature(cls).parameters
    for declaration in _declarations(cls, KeyCollator if issubclass(cls, Collator) else KeyStage):
        for argument in declaration.arguments:
            default = parameters[argument.parameter].default
            assert argument.default == (Unseen.VALUE if default is inspect.Parameter.empty else default)


def test_noether_has_a_name_for_it_unless_it_is_new(make):
    stage = make()
    namesakes = [cls for name in noether.__all__ if (cls := getattr(noether, name)).__name__ == stage.name]
    assert [isinstance(stage, cls) for cls in namesakes] == ([] if stage.name in NEW else [True])


def test_marks_go_where_the_values_go(make):
    stage = make()
    given = trace_of(around(stage)).edge.output.fields
    changes = isinstance(
        stage, stages.MomentNormalization | stages.PositionNormalization | stages.Nondimensionalize
    )
    units = {key: value.unit for key, value in given.items() if isinstance(value, Array)}
    floats = {key for key in units if given[key].dtypes <= FLOAT} - {"sdf"}
    assert all(units[key] is None for key in units.keys() - floats)
    kept = {key for key in floats if units[key] in (Unit("m"), Unit("Pa"), Unit("m/s"), Unit("-"))}
    assert len(floats - kept) == (changes or stage.name == "ConcatTensor")
    assert all(units[key] for key in floats)

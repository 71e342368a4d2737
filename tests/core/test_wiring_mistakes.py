"""Each mistake is refused when the graph is built, and its corrected twin builds."""

from typing import Literal, TypedDict

import numpy as np
import pytest
from jaxtyping import Float, Float32, Int
from torch import Tensor

from tests.clouds import (
    SURFACE,
    HasPosition,
    HasRadius,
    Paired,
    PressureLoss,
    Radius,
    Sample,
    between,
    consumer,
)
from typedflow import (
    MultiStagePipeline,
    Patch,
    Processor,
    Resamples,
    SampleProcessor,
    TypeMismatchException,
    source,
)
from typedflow.stages import (
    AnchorPointSampling,
    ConcatSparseTensorCollator,
    ConcatTensor,
    DefaultCollator,
    DropOutliers,
    DuplicateKeys,
    FieldDecoderCollator,
    MomentNormalization,
    PointSampling,
    PositionNormalization,
    RenameKeys,
    ReplaceKey,
    SparseTensorOffsetCollator,
    SupernodeSampling,
)

start = source(Sample)
POSITION, PRESSURE = ("surface_position",), ("surface_pressure",)


class Mesh: ...


class RadiusOnly(Patch[HasPosition, HasRadius, Literal["surface_pressure"]]):
    def apply(self, sample):
        return Radius().apply(sample)


class Thin(Patch[HasPosition, HasPosition], Resamples[Literal["n"]]):
    def apply(self, sample):
        return {"surface_position": sample["surface_position"][::2]}


class ThinBoth(Processor[Paired, Paired], Resamples[Literal["n"]]):
    def __call__(self, sample):
        return {key: sample[key][::2] for key in SURFACE}


class Noether(SampleProcessor):
    def __call__(self, sample):
        return sample


def edge(produced, wanted):
    return source(produced) >> between(wanted, wanted)


def batches(*processors, collators=(), after=()):
    return MultiStagePipeline(processors, collators, after, input_type=Sample)


def anchors_with(target):
    return (
        start
        >> DuplicateKeys({"surface_position": "query_position", "surface_pressure": "query_pressure"})
        >> PointSampling(("query_position", "query_pressure"), 8)
        >> AnchorPointSampling(SURFACE, 8)
        >> consumer(surface_anchor_position=Float[Tensor, "n 3"], **{target: Float[Tensor, "n 1"]})
    )


def joined(dim):
    join = ConcatTensor(("surface_position", "surface_normals"), "x", dim)
    return start >> join >> consumer(x=Float[Tensor, "n 6"])


def offset_by(key):
    return batches(
        SupernodeSampling("surface_position", 4), collators=[SparseTensorOffsetCollator("supernode_idx", key)]
    )


def after_stacking(*processors):
    wanted = consumer(surface_position=Float[Tensor, "b n 3"], surface_pressure=Float[Tensor, "b n 1"])
    return batches(*processors, after=[wanted])


def after_joining(*processors):
    collators = [ConcatSparseTensorCollator(POSITION), ConcatSparseTensorCollator(PRESSURE)]
    return batches(*processors, collators=collators, after=[PressureLoss()])


# Each case: how to build it, the wrong argument, the right one, and what the message must say.
CASES = {
    "misspelt item": (
        lambda key: start >> PointSampling(("surface_position", key), 8),
        "surface_presure",
        "surface_pressure",
        'Did you mean "surface_pressure"',
    ),
    "read after a rename": (
        lambda key: start >> RenameKeys({key: "target"}) >> PressureLoss(),
        "surface_pressure",
        "volume_velocity",
        'renamed to "target" by RenameKeys',
    ),
    "read after a rename, with no source": (
        lambda key: RenameKeys({"a": "b"}) >> PointSampling([key], 8),
        "a",
        "b",
        'renamed to "b"',
    ),
    "read after a drop": (
        lambda patch: start >> patch() >> PressureLoss(),
        RadiusOnly,
        Radius,
        "dropped by RadiusOnly",
    ),
    "key not in the spec": (
        lambda key: start >> MomentNormalization(key, 0.0, 1.0),
        "volume_vorticity",
        "volume_velocity",
        '"volume_vorticity" is missing',
    ),
    "output lacks a key": (
        lambda gives: between(Sample, gives) >> PressureLoss(),
        HasPosition,
        Paired,
        '"surface_pressure" is missing',
    ),
    "arrays for tensors": (
        lambda cls: edge(Float[cls, "n 3"], Float[Tensor, "n 3"]),
        np.ndarray,
        Tensor,
        "torch.from_numpy",
    ),
    "ints for floats": (lambda dtype: edge(dtype[Tensor, "n"], Float[Tensor, "n"]), Int, Float32, "dtype"),
    "wrong width": (lambda shape: edge(Float[Tensor, shape], Float[Tensor, "n 2"]), "n 3", "m 2", '"n 3"'),
    "wrong rank": (
        lambda shape: edge(Float[Tensor, shape], Float[Tensor, "n 1"]),
        "n",
        "n 1",
        "number of axes",
    ),
    "sampler after the collator": (
        lambda place: MultiStagePipeline(**{place: [PointSampling(SURFACE, 8)]}, input_type=Sample),
        "batch_processors",
        "sample_processors",
        "after the collator",
    ),
    "typed sample stage after the collator": (
        lambda place: MultiStagePipeline(**{place: [Radius()]}, input_type=Sample),
        "postprocessors",
        "preprocessors",
        '"batch surface 3"',
    ),
    "untyped sample stage after the collator": (
        lambda place: MultiStagePipeline(**{place: [Noether()]}),
        "batch_processors",
        "sample_processors",
        "after the collator",
    ),
    "a list for its element": (lambda hint: edge(hint, Mesh), list[Mesh], Mesh, "be a Pipeline"),
    "optional for required": (lambda hint: edge(hint, Mesh), Mesh | None, Mesh, "Filter out or convert None"),
    "two keys renamed to one": (
        lambda key: RenameKeys({"a": "x", "b": key}),
        "x",
        "y",
        'two values go to "x"',
    ),
    "rename onto a key": (
        lambda key: start >> RenameKeys({"surface_pressure": key}),
        "volume_velocity",
        "target",
        "already exists",
    ),
    "copy onto a key": (
        lambda key: start >> DuplicateKeys({"surface_position": key}),
        "volume_position",
        "x",
        "exists",
    ),
    "replace onto a key": (
        lambda key: start >> ReplaceKey("surface_position", [key]),
        "volume_position",
        "x",
        "exists",
    ),
    "two collators, one key": (
        lambda keys: batches(collators=[DefaultCollator(POSITION), ConcatSparseTensorCollator(keys)]),
        POSITION,
        PRESSURE,
        r"^Key 'surface_position' already exists in batch\. Collators must not overlap in keys\.$",
    ),
    "positions sampled alone": (
        lambda items: start >> PointSampling(items, 8) >> PressureLoss(),
        POSITION,
        SURFACE,
        'Add "surface_pressure" to the items of PointSampling',
    ),
    "positions thinned alone": (
        lambda thin: start >> thin() >> PressureLoss(),
        Thin,
        ThinBoth,
        "drawn by Thin",
    ),
    "outliers dropped alone": (
        lambda items: start >> DropOutliers("surface_pressure", items, max_value=1) >> PressureLoss(),
        (),
        POSITION,
        "rows do not line up",
    ),
    "a volume key in the surface sampler": (
        lambda key: start >> PointSampling(("surface_position", key), 8),
        "volume_velocity",
        "surface_normals",
        "different point sets",
    ),
    "sampled separately": (
        lambda draws: batches(*(PointSampling(items, 8) for items in draws), PressureLoss(), collators=[sum]),
        [POSITION, PRESSURE],
        [SURFACE],
        "drawn by PointSampling_2",
    ),
    "sampled separately, paired after stacking": (
        lambda draws: after_stacking(*(PointSampling(items, 8) for items in draws)),
        [POSITION, PRESSURE],
        [SURFACE],
        "draw both in one stage",
    ),
    "sampled separately, paired after joining": (
        lambda draws: after_joining(*(PointSampling(items, 8) for items in draws)),
        [POSITION, PRESSURE],
        [SURFACE],
        "draw both in one stage",
    ),
    "sampled separately, in a sub-chain": (
        lambda items: start >> (PointSampling(items, 8) >> Radius() >> PressureLoss()),
        POSITION,
        SURFACE,
        "rows do not line up",
    ),
    "joined on the wrong axis": (joined, 0, 1, "the shape does not fit"),
    "joined across point sets": (
        lambda key: start >> ConcatTensor(("surface_position", key), "x", -1),
        "volume_position",
        "surface_normals",
        "rows do not line up",
    ),
    "statistics too wide": (
        lambda key: start >> MomentNormalization(key, [0, 0, 0], [1, 1, 1]),
        "surface_pressure",
        "volume_velocity",
        "3 channels",
    ),
    "bounds too narrow": (
        lambda width: start >> PositionNormalization(POSITION, [0] * width, [1] * width),
        2,
        3,
        "2 channels",
    ),
    "resampled under its supernodes": (
        lambda order: batches(
            *[SupernodeSampling("surface_position", 4), PointSampling(SURFACE, 8)][::order]
        ),
        1,
        -1,
        "goes stale",
    ),
    "resampled under its supernodes, after a rename": (
        lambda key: (
            start
            >> SupernodeSampling("surface_position", 4)
            >> RenameKeys({"surface_position": "x"})
            >> PointSampling([key], 8)
        ),
        "x",
        "surface_pressure",
        "goes stale",
    ),
    "resampled under its supernodes, by a patch": (
        lambda patch: start >> SupernodeSampling("surface_position", 4) >> patch(),
        Thin,
        Radius,
        "goes stale",
    ),
    "offset by the wrong rows": (offset_by, "volume_position", "surface_position", "points to other rows"),
    "anchors with query targets": (
        anchors_with,
        "query_pressure",
        "surface_anchor_pressure",
        "rows do not line up",
    ),
    "decoder targets of another point set": (
        lambda key: batches(collators=[FieldDecoderCollator("surface_position", [key])]),
        "volume_velocity",
        "surface_pressure",
        "rows do not line up",
    ),
    "more points than were drawn": (
        lambda count: start >> PointSampling(SURFACE, 8) >> PointSampling(SURFACE, count),
        9,
        8,
        "too few rows",
    ),
    "an expectation that is not met": (
        lambda rows: (start >> PointSampling(SURFACE, 8)).expect(
            TypedDict("T", {POSITION[0]: Float[Tensor, f"{rows} 3"]})
        ),
        9,
        8,
        "PointSampling -> expect",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_mistake_is_refused_and_its_twin_builds(case):
    build, wrong, right, message = CASES[case]
    build(right)
    with pytest.raises(TypeMismatchException, match=message):
        build(wrong)


def test_the_message_names_stages_keys_types_and_the_fix():
    with pytest.raises(TypeMismatchException) as raised:
        start >> PointSampling(POSITION, 1024) >> PressureLoss()
    assert str(raised.value).splitlines() == [
        "PointSampling -> PressureLoss: rows do not line up",
        '  "surface_position"  Float32[Tensor, "1024 3"]  drawn by PointSampling',
        '  "surface_pressure"  Float32[Tensor, "surface 1"]  from the input',
        'PressureLoss needs both on one axis "n". Add "surface_pressure" to the items of PointSampling.',
    ]


def test_a_join_of_rows_is_blamed_and_not_the_draw():
    def paired(dim):
        keys = ("surface_position", "surface_normals")
        prepare = start >> PointSampling((*keys, "surface_pressure"), 8) >> ConcatTensor(keys, "x", dim)
        return prepare >> consumer(x=Float[Tensor, "n 6"], surface_pressure=Float[Tensor, "n 1"])

    paired(1)
    with pytest.raises(TypeMismatchException, match='"x" was joined along its rows; `dim=1` joins columns'):
        paired(0)


def test_an_untyped_stage_is_unknown_and_not_success():
    def doubts(pipeline):
        return [doubt for each in pipeline.unverified_edges().values() for doubt in each]

    assert doubts(start >> Radius() >> PressureLoss()) == []
    assert doubts(start >> Noether() >> PressureLoss()) == ["Noether is untyped"]

"""The built-in sample processors, collators and batch processors for tensors.

Each takes `name=`. An argument `items` is any collection of keys. `typedflow.compat.noether` has more lenient
forms of these stages, under Noether's names.
"""

from typedflow.core.collate import DefaultCollator
from typedflow.stages.collators import (
    ConcatSparseTensorCollator,
    FieldDecoderCollator,
    PadCollator,
    SparseTensorOffsetCollator,
)
from typedflow.stages.frames import Center, RandomMirror, RandomRotation, RandomTranslation
from typedflow.stages.keys import BatchRenameKeys, DropKeys, DuplicateKeys, RenameKeys, ReplaceKey
from typedflow.stages.neighbors import KNearestNeighbors
from typedflow.stages.nondimensional import Nondimensionalize
from typedflow.stages.normalization import (
    BatchMomentNormalization,
    BatchPositionNormalization,
    MomentNormalization,
    PositionNormalization,
)
from typedflow.stages.outliers import DropOutliers
from typedflow.stages.sampling import AnchorPointSampling, PointSampling, SupernodeSampling
from typedflow.stages.tensors import ConcatTensor, DefaultTensor

__all__ = [
    "AnchorPointSampling",
    "BatchMomentNormalization",
    "BatchPositionNormalization",
    "BatchRenameKeys",
    "Center",
    "ConcatSparseTensorCollator",
    "ConcatTensor",
    "DefaultCollator",
    "DefaultTensor",
    "DropKeys",
    "DropOutliers",
    "DuplicateKeys",
    "FieldDecoderCollator",
    "KNearestNeighbors",
    "MomentNormalization",
    "Nondimensionalize",
    "PadCollator",
    "PointSampling",
    "PositionNormalization",
    "RandomMirror",
    "RandomRotation",
    "RandomTranslation",
    "RenameKeys",
    "ReplaceKey",
    "SparseTensorOffsetCollator",
    "SupernodeSampling",
]

# Debug mode takes no checksums of their inputs. tests/stages/test_contract.py holds each of them to this.
for _name in __all__:
    globals()[_name].writes_through_torch_only = True

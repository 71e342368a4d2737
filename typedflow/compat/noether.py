"""Noether's names for typedflow's classes. Some are subclasses that also take what Noether's take."""

from typedflow import BatchProcessor, Collator, SampleProcessor, stages
from typedflow.compat import noether_stages
from typedflow.compat.noether_configs import AeroConfig, AeroMultistagePipeline
from typedflow.compat.noether_pipeline import MultiStagePipeline
from typedflow.specs import ModelDataSpecs
from typedflow.stages import (
    ConcatSparseTensorCollator,
    FieldDecoderCollator,
    SparseTensorOffsetCollator,
)

AnchorPointSamplingSampleProcessor = noether_stages.AnchorPointSampling
ConcatTensorSampleProcessor = noether_stages.ConcatTensor
DefaultCollator = noether_stages.DefaultCollator
DefaultTensorSampleProcessor = noether_stages.DefaultTensor
DropOutliersSampleProcessor = stages.DropOutliers
DuplicateKeysSampleProcessor = stages.DuplicateKeys
MomentNormalizationSampleProcessor = stages.MomentNormalization
PointSamplingSampleProcessor = noether_stages.PointSampling
PositionNormalizationSampleProcessor = stages.PositionNormalization
RenameKeysSampleProcessor = noether_stages.RenameKeys
ReplaceKeySampleProcessor = stages.ReplaceKey
SupernodeSamplingSampleProcessor = noether_stages.SupernodeSampling
MomentNormalizationBatchProcessor = noether_stages.BatchMomentNormalization
PositionNormalizationBatchProcessor = stages.BatchPositionNormalization
RenameKeysBatchProcessor = noether_stages.BatchRenameKeys

__all__ = [
    "AeroConfig",
    "AeroMultistagePipeline",
    "AnchorPointSamplingSampleProcessor",
    "BatchProcessor",
    "Collator",
    "ConcatSparseTensorCollator",
    "ConcatTensorSampleProcessor",
    "DefaultCollator",
    "DefaultTensorSampleProcessor",
    "DropOutliersSampleProcessor",
    "DuplicateKeysSampleProcessor",
    "FieldDecoderCollator",
    "ModelDataSpecs",
    "MomentNormalizationBatchProcessor",
    "MomentNormalizationSampleProcessor",
    "MultiStagePipeline",
    "PointSamplingSampleProcessor",
    "PositionNormalizationBatchProcessor",
    "PositionNormalizationSampleProcessor",
    "RenameKeysBatchProcessor",
    "RenameKeysSampleProcessor",
    "ReplaceKeySampleProcessor",
    "SampleProcessor",
    "SparseTensorOffsetCollator",
    "SupernodeSamplingSampleProcessor",
]

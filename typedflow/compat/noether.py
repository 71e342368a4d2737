"""Noether's names for typedflow's classes."""

from typedflow import BatchProcessor, Collator, MultiStagePipeline, SampleProcessor, stages
from typedflow.aero import AeroMultistagePipeline
from typedflow.specs import ModelDataSpecs
from typedflow.stages import (
    ConcatSparseTensorCollator,
    DefaultCollator,
    FieldDecoderCollator,
    SparseTensorOffsetCollator,
)

AnchorPointSamplingSampleProcessor = stages.AnchorPointSampling
ConcatTensorSampleProcessor = stages.ConcatTensor
DefaultTensorSampleProcessor = stages.DefaultTensor
DropOutliersSampleProcessor = stages.DropOutliers
DuplicateKeysSampleProcessor = stages.DuplicateKeys
MomentNormalizationSampleProcessor = stages.MomentNormalization
PointSamplingSampleProcessor = stages.PointSampling
PositionNormalizationSampleProcessor = stages.PositionNormalization
RenameKeysSampleProcessor = stages.RenameKeys
ReplaceKeySampleProcessor = stages.ReplaceKey
SupernodeSamplingSampleProcessor = stages.SupernodeSampling
MomentNormalizationBatchProcessor = stages.BatchMomentNormalization
PositionNormalizationBatchProcessor = stages.BatchPositionNormalization
RenameKeysBatchProcessor = stages.BatchRenameKeys

__all__ = [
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

"""Noether's names for typedflow's classes. Some are subclasses that also take what Noether's take.

These classes take the following, which those of `typedflow.stages` and `typedflow.aero` refuse.

| Input | Result |
|---|---|
| anchor counts beside counts of points, queries or supernodes | the anchors win |
| geometry counts without anchors; query counts with `sample_query_points: false` | ignored |
| statistics under keys of no known form | ignored |
| a field of a pydantic config that the pipeline does not read | a warning, if it is set |
| conditioning of shape `[1, k]` | `[B, k]` in the batch |
| 1000000000 as a stage's count | every row, in random order |
| the collators as the first argument of `MultiStagePipeline` | taken in that order |
| a dict from names to stages, in place of a list | its values; mypy does not see into it |
| 0 supernodes | an empty index |
| a set as the `items` of `ConcatTensor` | sorted, with a warning |
| a rename of an absent key, or onto a key that exists | skipped; the renamed value wins |
| `to_prefix_and_postfix` and `to_prefix_midfix_postfix` for anchors | `anchor` goes after the first part |
| `items=` and `denormalize(key, value)` for the batch moment normalizer | as in Noether |
| `DefaultTensor` with a `size` and a `matching_item_key` | the size wins |

Unlike Noether, even these classes refuse:

- a missing key, or two collators with one key, at construction where the keys are declared;
- fewer rows than a count, of supernodes too, unless `when_short` is `all` or `repeat`;
- unequal rows, a wrong width or float64, as the sample enters;
- an unknown, misspelt or repeated config key, of which only `kind` is ignored;
- a stage given as a config with a `kind`, since typedflow imports nothing that a config names;
- a copy onto a key that exists, and a sampler after the collator.

Errors derive from `TypedflowError`. Those for a bad value, a bad config and overlapping collators are also
`ValueError`s. `SampleProcessor.save_copy` exists, but is never needed.
"""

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

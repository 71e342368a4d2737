"""The names of `typedflow` itself."""

from typedflow.core.adapters import BatchProcessor, SampleProcessor, stage
from typedflow.core.chain import source
from typedflow.core.dag import DAGPipeline, Input, Output
from typedflow.core.kinds import Collator, Fork, Pipeline, Processor
from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.partition import RandomPartition
from typedflow.core.records import KeyCollator, KeyStage, Patch
from typedflow.core.runtime.modes import debug, profile
from typedflow.core.stage import PipelineKey, Stage
from typedflow.core.statistics import Counter, Histogram, Statistic, Timing, merge_statistics
from typedflow.core.translate.to_schema import Indexes
from typedflow.runners import (
    file_iterator,
    load_pipeline,
    read_tfrecord,
    run_pipeline,
    run_pipeline_serial,
    tf_record_iterator,
    write_tfrecord,
)
from typedflow.schema.effects import Resamples
from typedflow.schema.errors import (
    BadInputOrOutputException,
    BadTopologyException,
    CheckError,
    ConfigError,
    DataError,
    DuplicateNameException,
    InvalidDAGException,
    InvalidDictionaryOutput,
    InvalidStatisticsException,
    InvalidTransformOutputException,
    InvalidTypeSignatureError,
    LimitError,
    MergeStatisticsError,
    MissingExtraError,
    NotConnectedException,
    TypedflowError,
    TypeMismatchException,
    WiringError,
)

__all__ = [
    "BadInputOrOutputException",
    "BadTopologyException",
    "BatchProcessor",
    "CheckError",
    "Collator",
    "ConfigError",
    "Counter",
    "DAGPipeline",
    "DataError",
    "DuplicateNameException",
    "Fork",
    "Histogram",
    "Indexes",
    "Input",
    "InvalidDAGException",
    "InvalidDictionaryOutput",
    "InvalidStatisticsException",
    "InvalidTransformOutputException",
    "InvalidTypeSignatureError",
    "KeyCollator",
    "KeyStage",
    "LimitError",
    "MergeStatisticsError",
    "MissingExtraError",
    "MultiStagePipeline",
    "NotConnectedException",
    "Output",
    "Patch",
    "Pipeline",
    "PipelineKey",
    "Processor",
    "RandomPartition",
    "Resamples",
    "SampleProcessor",
    "Stage",
    "Statistic",
    "Timing",
    "TypeMismatchException",
    "TypedflowError",
    "WiringError",
    "debug",
    "file_iterator",
    "load_pipeline",
    "merge_statistics",
    "profile",
    "read_tfrecord",
    "run_pipeline",
    "run_pipeline_serial",
    "source",
    "stage",
    "tf_record_iterator",
    "write_tfrecord",
]

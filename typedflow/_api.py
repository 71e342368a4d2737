"""The names of `typedflow` itself."""

from typedflow.core.adapters import BatchProcessor, SampleProcessor, stage
from typedflow.core.chain import source
from typedflow.core.conditional import When
from typedflow.core.dag import DAGPipeline, Input, Output
from typedflow.core.devices import to_device
from typedflow.core.kinds import Collator, Fork, Pipeline, Processor
from typedflow.core.multistage import MultiStagePipeline
from typedflow.core.partition import RandomPartition
from typedflow.core.records import KeyCollator, KeyStage, Patch, computed
from typedflow.core.runtime.modes import debug, profile
from typedflow.core.selection import Select
from typedflow.core.stage import PipelineKey, RowWise, Stage
from typedflow.core.statistics import Counter, Histogram, Statistic, Timing, merge_statistics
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
    TypedflowWarning,
    TypeMismatchException,
    WiringError,
)
from typedflow.schema.marks import Columns, Indexes, Normalized, Unit
from typedflow.verification import VerificationError, VerificationReport, example, verify

__all__ = [
    "BadInputOrOutputException",
    "BadTopologyException",
    "BatchProcessor",
    "CheckError",
    "Collator",
    "Columns",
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
    "Normalized",
    "NotConnectedException",
    "Output",
    "Patch",
    "Pipeline",
    "PipelineKey",
    "Processor",
    "RandomPartition",
    "Resamples",
    "RowWise",
    "SampleProcessor",
    "Select",
    "Stage",
    "Statistic",
    "Timing",
    "TypeMismatchException",
    "TypedflowError",
    "TypedflowWarning",
    "Unit",
    "VerificationError",
    "VerificationReport",
    "When",
    "WiringError",
    "computed",
    "debug",
    "example",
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
    "to_device",
    "verify",
    "write_tfrecord",
]

"""The names of Magenta's module `pipeline`."""

from typedflow.compat.magenta import (
    InvalidStatisticsError,
    InvalidStatisticsException,
    InvalidTypeSignatureError,
    Key,
    Pipeline,
    PipelineKey,
    file_iterator,
    load_pipeline,
    run_pipeline_serial,
    tf_record_iterator,
)

__all__ = [
    "InvalidStatisticsError",
    "InvalidStatisticsException",
    "InvalidTypeSignatureError",
    "Key",
    "Pipeline",
    "PipelineKey",
    "file_iterator",
    "load_pipeline",
    "run_pipeline_serial",
    "tf_record_iterator",
]

"""Running a pipeline over a data set: executors, input files and TFRecord files."""

from typedflow.runners.inputs import file_iterator
from typedflow.runners.pipelines import load_pipeline, run_pipeline, run_pipeline_serial
from typedflow.runners.tfrecord import read_tfrecord, tf_record_iterator, write_tfrecord

__all__ = [
    "file_iterator",
    "load_pipeline",
    "read_tfrecord",
    "run_pipeline",
    "run_pipeline_serial",
    "tf_record_iterator",
    "write_tfrecord",
]

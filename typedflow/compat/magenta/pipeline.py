"""The names of Magenta's module `pipeline`."""

from typedflow import InvalidStatisticsException as InvalidStatisticsException
from typedflow import InvalidTypeSignatureError as InvalidTypeSignatureError
from typedflow import Pipeline as Pipeline
from typedflow import PipelineKey as PipelineKey
from typedflow import file_iterator as file_iterator
from typedflow import load_pipeline as load_pipeline
from typedflow import run_pipeline_serial as run_pipeline_serial
from typedflow import tf_record_iterator as tf_record_iterator
from typedflow.compat.magenta.dag_pipeline import InvalidStatisticsError as InvalidStatisticsError

Key = PipelineKey

"""Everything that Magenta's pipelines use, under both its first and its later spellings."""

import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from typedflow import (
    BadInputOrOutputException,
    BadTopologyException,
    Counter,
    DAGPipeline,
    DuplicateNameException,
    Histogram,
    Input,
    InvalidDAGException,
    InvalidDictionaryOutput,
    InvalidStatisticsException,
    InvalidTransformOutputException,
    InvalidTypeSignatureError,
    MergeStatisticsError,
    NotConnectedException,
    Output,
    Pipeline,
    PipelineKey,
    RandomPartition,
    Statistic,
    TypeMismatchException,
    merge_statistics,
)
from typedflow.runners import file_iterator, load_pipeline, run_pipeline_serial, tf_record_iterator

DagInput = Input
DagOutput = Output
Key = PipelineKey

BadInputOrOutputError = BadInputOrOutputException
BadTopologyError = BadTopologyException
DuplicateNameError = DuplicateNameException
InvalidDAGError = InvalidDAGException
InvalidDictionaryOutputError = InvalidDictionaryOutput
InvalidStatisticsError = InvalidStatisticsException
InvalidTransformOutputError = InvalidTransformOutputException
NotConnectedError = NotConnectedException
TypeMismatchError = TypeMismatchException

__all__ = [
    "BadInputOrOutputError",
    "BadInputOrOutputException",
    "BadTopologyError",
    "BadTopologyException",
    "Counter",
    "DAGPipeline",
    "DagInput",
    "DagOutput",
    "DuplicateNameError",
    "DuplicateNameException",
    "EncoderPipeline",
    "Histogram",
    "Input",
    "InvalidDAGError",
    "InvalidDAGException",
    "InvalidDictionaryOutput",
    "InvalidDictionaryOutputError",
    "InvalidStatisticsError",
    "InvalidStatisticsException",
    "InvalidTransformOutputError",
    "InvalidTransformOutputException",
    "InvalidTypeSignatureError",
    "Key",
    "MelodyExtractor",
    "MelodyOneHotEncoding",
    "MergeStatisticsError",
    "MonophonicMelody",
    "MonophonicMelodyExtractor",
    "NotConnectedError",
    "NotConnectedException",
    "NoteSequence",
    "Output",
    "Pipeline",
    "PipelineKey",
    "QuantizedSequence",
    "Quantizer",
    "RandomPartition",
    "SequenceExample",
    "Statistic",
    "TimeChangeSplitter",
    "TypeMismatchError",
    "TypeMismatchException",
    "file_iterator",
    "load_pipeline",
    "log_statistics_list",
    "make_sequence_example",
    "merge_statistics",
    "run_pipeline_serial",
    "tf_record_iterator",
]


def log_statistics_list(
    stats_list: Iterable[Statistic], logger_fn: Callable[[str], object] | None = None
) -> None:
    """Log each statistic, in the order of their names.

    Args:
        stats_list: The statistics, which are not merged.
        logger_fn: Takes each one's text. By default that goes to the `typedflow` logger, at level INFO.

    >>> log_statistics_list([Counter("notes", 7), Counter("bars", 2)], print)
    bars: 2
    notes: 7
    """
    for statistic in sorted(stats_list, key=lambda statistic: statistic.name):
        (logger_fn or logging.getLogger("typedflow").info)(str(statistic))


if TYPE_CHECKING:
    from typedflow.music import (
        EncoderPipeline,
        MelodyOneHotEncoding,
        MonophonicMelody,
        MonophonicMelodyExtractor,
        NoteSequence,
        QuantizedSequence,
        Quantizer,
        SequenceExample,
        TimeChangeSplitter,
        make_sequence_example,
    )

    MelodyExtractor = MonophonicMelodyExtractor
else:

    def __getattr__(name: str) -> object:
        """The music names load on first use, so that the others work without the music extra."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from typedflow import music

        return getattr(music, "MonophonicMelodyExtractor" if name == "MelodyExtractor" else name)

"""Everything that Magenta's pipelines use, under both its first and its later spellings."""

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
    "merge_statistics",
    "run_pipeline_serial",
    "tf_record_iterator",
]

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
    )

    MelodyExtractor = MonophonicMelodyExtractor
else:

    def __getattr__(name: str) -> object:
        """The music names load on first use, so that the others work without the music extra."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from typedflow import music

        return getattr(music, "MonophonicMelodyExtractor" if name == "MelodyExtractor" else name)

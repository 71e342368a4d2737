"""The job of `typedflow melodies`: MIDI files or NoteSequences in, two TFRecord files out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from typedflow.core.dag import DAGPipeline, Input, Output
from typedflow.core.stage import Stage
from typedflow.core.statistics import Counter, Statistic, merge_statistics
from typedflow.music.drops import Drop
from typedflow.music.encoding import MelodyOneHotEncoding
from typedflow.music.messages import NoteSequence
from typedflow.music.midi import MAX_MIDI_BYTES, read_midi
from typedflow.music.songs import SongDigest, SongPartition
from typedflow.music.stages import EncoderPipeline, MonophonicMelodyExtractor, Quantizer, TimeChangeSplitter
from typedflow.runners.datasets import dataset_paths, writing_datasets
from typedflow.runners.executors import ordered_map
from typedflow.runners.inputs import find_files, read_file
from typedflow.runners.pipelines import Processed, process_to_records
from typedflow.runners.tfrecord import read_tfrecord
from typedflow.runners.workers import Client
from typedflow.schema.errors import DataError, LimitError
from typedflow.schema.wording import quoted

MIDI_ENDINGS = (".mid", ".midi", ".rmi")


def melody_pipeline(
    eval_ratio: float = 0.1,
    seed: int = 0,
    *,
    split_time_changes: bool = False,
    ignore_polyphonic_notes: bool = False,
) -> Stage[NoteSequence, object]:
    splitter = TimeChangeSplitter()
    quantizer = Quantizer()
    extractor = MonophonicMelodyExtractor(ignore_polyphonic_notes=ignore_polyphonic_notes)
    encoder = EncoderPipeline(MelodyOneHotEncoding())
    digest, partition = SongDigest(), SongPartition(eval_ratio, seed)
    start = Input(NoteSequence)
    head = {splitter: start, quantizer: splitter} if split_time_changes else {quantizer: start}
    return DAGPipeline(
        {
            **head,
            extractor: quantizer,
            encoder: extractor,
            digest: start,
            partition: {"song": digest, "example": encoder},
            Output(): partition,
        }
    )


class SongInput(NamedTuple):
    """One input. It carries its bytes, so that a cluster's workers need no shared folder."""

    label: str
    content: bytes | DataError
    is_midi: bool = True


def find_sources(path: Path) -> tuple[Iterator[SongInput], int | None]:
    """The inputs in a folder of MIDI files, one MIDI file or a TFRecord, and their number where known."""
    if not path.exists():
        raise DataError(f"{path} does not exist. Give a folder of MIDI files or a TFRecord of NoteSequences.")
    if path.is_dir():
        files = list(find_files(path, MIDI_ENDINGS))
        if not files:
            raise DataError(f"{path} holds no MIDI files: no name ends in {', '.join(MIDI_ENDINGS)}.")
        return (_midi_input(file, file.relative_to(path).as_posix()) for file in files), len(files)
    if path.name.lower().endswith(MIDI_ENDINGS):
        return iter([_midi_input(path, path.name)]), 1
    return _recorded_inputs(path), None


def _midi_input(file: Path, name: str) -> SongInput:
    try:
        return SongInput(quoted(name), read_file(file, MAX_MIDI_BYTES + 1))
    except DataError as error:
        return SongInput(quoted(name), error)


def _recorded_inputs(path: Path) -> Iterator[SongInput]:
    index = -1
    for index, record in enumerate(read_tfrecord(path)):
        yield SongInput(f"record {index} of {quoted(path.name)}", record, is_midi=False)
    if index < 0:
        raise DataError(f"{path} is empty: it holds no records.")


@dataclass
class MelodySummary:
    paths: dict[str, Path]
    melodies: dict[str, int]
    inputs: int = 0
    unreadable: int = 0
    without_melody: int = 0
    statistics: list[Statistic] = field(default_factory=list)


class _SongResult(NamedTuple):
    label: str
    processed: Processed | None
    """None for an unreadable input."""
    complaint: str | None


def write_melodies(
    pipeline: Stage[NoteSequence, object],
    songs: Iterable[SongInput],
    folder: Path,
    *,
    complain: Callable[[str], None],
    executor: Executor | Client | None = None,
) -> MelodySummary:
    """Write the melodies, or raise if there are none. `complain` hears of each input that gives none."""
    paths = dataset_paths(pipeline.output_type_as_dict, folder)
    summary = MelodySummary(paths, dict.fromkeys(paths, 0))
    job = partial(_convert, pipeline)
    results = ordered_map(job, enumerate(songs), executor=executor, describe=lambda at: at[1].label)
    with writing_datasets(paths) as append, closing(results):
        for label, processed, complaint in results:
            summary.inputs += 1
            if complaint:
                complain(f"{label}: {complaint}")
            if processed is None:
                summary.unreadable += 1
                continue
            append(processed.outputs)
            summary.without_melody += complaint is not None
            summary.statistics = merge_statistics([*summary.statistics, *processed.statistics])
            for name, records in processed.outputs.items():
                summary.melodies[name] += len(records)
        if not any(summary.melodies.values()):
            raise DataError(
                f"No melody was found, so nothing was written. Of {summary.inputs} inputs, "
                f"{summary.unreadable} were unreadable and {summary.without_melody} had no melody"
                + (f": {reasons}." if (reasons := _reasons(summary.statistics)) else ".")
            )
    return summary


def _convert(pipeline: Stage[NoteSequence, object], placed: tuple[int, SongInput]) -> _SongResult:
    position, song = placed
    try:
        sequence = _parse(song)
    except (DataError, LimitError) as error:
        return _SongResult(song.label, None, f"unreadable. {error}")
    label = f"{song.label} ({quoted(sequence.filename)})" if sequence.filename else song.label
    processed = process_to_records(pipeline, None, (position, sequence))
    if any(processed.outputs.values()):
        return _SongResult(label, processed, None)
    reasons = _reasons(processed.statistics) or "it has no notes but drums and silent ones"
    return _SongResult(label, processed, f"no melody: {reasons if sequence.notes else 'it has no notes'}.")


def _parse(song: SongInput) -> NoteSequence:
    if isinstance(song.content, DataError):
        raise song.content
    if song.is_midi:
        return read_midi(song.content)
    try:
        return NoteSequence.FromString(song.content)
    except DecodeError:
        raise DataError("The record is no NoteSequence.") from None


_FLAG_THAT_HELPS = {
    Drop.METRES: "--split-time-changes",
    Drop.TEMPOS: "--split-time-changes",
    Drop.POLYPHONIC: "--ignore-polyphonic-notes",
}


def _reasons(statistics: list[Statistic]) -> str:
    return "; ".join(
        drop.explanation
        + (f" ({counter.count} times)" if counter.count > 1 else "")
        + (f", try {_FLAG_THAT_HELPS[drop]}" if drop in _FLAG_THAT_HELPS else "")
        for drop in Drop
        for counter in statistics
        if isinstance(counter, Counter) and counter.count and counter.name.endswith(drop.counter)
    )

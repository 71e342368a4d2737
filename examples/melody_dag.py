"""MIDI to training examples, as a DAG.

python examples/melody_dag.py [MIDI_FOLDER [OUTPUT_FOLDER]]

Without a folder it composes a few tunes of its own. Without an output folder it keeps nothing.
"""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from typedflow import DAGPipeline, Input, Output, file_iterator, run_pipeline_serial, tf_record_iterator
from typedflow.music import (
    EncoderPipeline,
    MelodyOneHotEncoding,
    MonophonicMelodyExtractor,
    NoteSequence,
    Quantizer,
    SequenceExample,
    SongDigest,
    SongPartition,
    TimeChangeSplitter,
    read_midi,
)

splitter = TimeChangeSplitter()
quantizer = Quantizer(steps_per_quarter=4)
extractor = MonophonicMelodyExtractor(min_bars=7, min_unique_pitches=5, ignore_polyphonic_notes=True)
encoder = EncoderPipeline(MelodyOneHotEncoding(48, 84))
# The digest is of the whole song, so that all its pieces and melodies go to one side.
digest = SongDigest()
partition = SongPartition(eval_ratio=0.1, seed=0)

# Feed the extractor from the splitter, and both mypy and this constructor refuse the edge.
pipeline = DAGPipeline(
    {
        splitter: Input(NoteSequence),
        quantizer: splitter,
        extractor: quantizer,
        encoder: extractor,
        digest: Input(NoteSequence),
        partition: {"song": digest, "example": encoder},
        Output(): partition,
    }
)


def composed_tunes() -> Iterator[NoteSequence]:
    """Scales of 4 to 23 bars, so the first three are too short."""
    scale = [60, 62, 64, 65, 67, 69, 71, 72]
    for bars in range(4, 24):
        tune = NoteSequence()
        for beat in range(4 * bars):
            tune.notes.add(pitch=scale[beat % 8], velocity=80, start_time=beat / 2, end_time=(beat + 1) / 2)
        yield tune


def write(sequences: Iterable[NoteSequence], folder: Path) -> None:
    for statistic in run_pipeline_serial(pipeline, sequences, folder):
        print(statistic)
    for name in pipeline.output_type_as_dict:
        examples = tf_record_iterator(folder / f"{name}.tfrecord", SequenceExample)
        print(f"{name}.tfrecord: {sum(1 for _ in examples)} examples")


def main(arguments: list[str]) -> None:
    sequences = map(read_midi, file_iterator(arguments[0], "mid")) if arguments else composed_tunes()
    with tempfile.TemporaryDirectory() as scratch:
        write(sequences, Path(arguments[1] if len(arguments) > 1 else scratch))


if __name__ == "__main__":
    main(sys.argv[1:])

"""Melodies from MIDI files, as training examples. Needs the `music` extra.

`NoteSequence`, `SequenceExample` and `Example` have the wire format of Magenta's and TensorFlow's messages,
so either side reads the other's files. `NoteSequence` names only `notes`, `time_signatures`, `tempos`,
`ticks_per_quarter`, `total_time`, `id`, `filename` and `collection_name`.
"""

from typedflow.music.encoding import MelodyOneHotEncoding, make_sequence_example
from typedflow.music.melodies import MonophonicMelody
from typedflow.music.messages import Example, NoteSequence, SequenceExample
from typedflow.music.midi import read_midi
from typedflow.music.quantizing import QuantizedNote, QuantizedSequence
from typedflow.music.songs import SongDigest, SongPartition
from typedflow.music.stages import EncoderPipeline, MonophonicMelodyExtractor, Quantizer, TimeChangeSplitter

__all__ = [
    "EncoderPipeline",
    "Example",
    "MelodyOneHotEncoding",
    "MonophonicMelody",
    "MonophonicMelodyExtractor",
    "NoteSequence",
    "QuantizedNote",
    "QuantizedSequence",
    "Quantizer",
    "SequenceExample",
    "SongDigest",
    "SongPartition",
    "TimeChangeSplitter",
    "make_sequence_example",
    "read_midi",
]

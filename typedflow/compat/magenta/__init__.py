"""Everything that Magenta's pipelines use, under both its first and its later spellings.

The later ones are `DagInput`, `DagOutput`, `Key`, `MelodyExtractor` and the exceptions that end in `Error`.
The keywords `input_object=`, `input_iterator=` and `tfrecord_file=` work, but type checkers do not know them.
All errors derive from `TypedflowError`, and most have other wording than Magenta's.

Unlike Magenta, typedflow refuses:

- two outputs with one name, or with names that differ only in letter case or are no plain file names;
- a result that lacks the declared form, even outside a DAG;
- a dict dependency with more combinations, or a record with more bytes, than the documented limits;
- note-seq's encoders, and any argument of `Quantizer` but `steps_per_quarter`.

A pipeline has no `_stats` attribute. There are no drums, chords, lead sheets or performances, no writing of
MIDI, and no `gs://` paths.
"""

from typing import TYPE_CHECKING

from typedflow import RandomPartition as RandomPartition
from typedflow.compat.magenta import dag_pipeline, pipeline, statistics
from typedflow.compat.magenta.dag_pipeline import *  # noqa: F403
from typedflow.compat.magenta.pipeline import *  # noqa: F403
from typedflow.compat.magenta.statistics import *  # noqa: F403

if TYPE_CHECKING:
    from typedflow.music import EncoderPipeline as EncoderPipeline
    from typedflow.music import MelodyOneHotEncoding as MelodyOneHotEncoding
    from typedflow.music import MonophonicMelody as MonophonicMelody
    from typedflow.music import MonophonicMelodyExtractor as MonophonicMelodyExtractor
    from typedflow.music import NoteSequence as NoteSequence
    from typedflow.music import QuantizedSequence as QuantizedSequence
    from typedflow.music import Quantizer as Quantizer
    from typedflow.music import SequenceExample as SequenceExample
    from typedflow.music import TimeChangeSplitter as TimeChangeSplitter
    from typedflow.music import make_sequence_example as make_sequence_example

    MelodyExtractor = MonophonicMelodyExtractor
else:
    _MUSIC = [
        "EncoderPipeline",
        "MelodyExtractor",
        "MelodyOneHotEncoding",
        "MonophonicMelody",
        "MonophonicMelodyExtractor",
        "NoteSequence",
        "QuantizedSequence",
        "Quantizer",
        "SequenceExample",
        "TimeChangeSplitter",
        "make_sequence_example",
    ]
    _gathered = {name for module in (dag_pipeline, pipeline) for name in vars(module) if name[0] != "_"}
    __all__ = sorted({"RandomPartition", *_gathered, *statistics.__all__, *_MUSIC})

    def __getattr__(name: str) -> object:
        """The music names load on first use, so that the others work without the music extra."""
        if name not in _MUSIC:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from typedflow import music

        return getattr(music, "MonophonicMelodyExtractor" if name == "MelodyExtractor" else name)

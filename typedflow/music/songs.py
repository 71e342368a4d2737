"""Keeping all melodies of a song on one side of the split."""

import hashlib
from typing import TypedDict

from typedflow.core.kinds import Fork, Processor
from typedflow.core.statistics import Counter
from typedflow.music.messages import NoteSequence, SequenceExample
from typedflow.schema.errors import ConfigError


class SongExample(TypedDict):
    song: str
    example: SequenceExample


class Sides(TypedDict):
    eval_melodies: list[SequenceExample]
    training_melodies: list[SequenceExample]


class SongDigest(Processor[NoteSequence, str]):
    """Names a song by the order of its pitches, whatever its file, tempo, key, tracks and drums."""

    def __call__(self, item: NoteSequence) -> str:
        # Times only order the notes, as converters of MIDI round them differently.
        notes = sorted(
            (round(note.start_time, 6), note.pitch)
            for note in item.notes
            if note.velocity and not note.is_drum and note.start_time < note.end_time
        )
        # A transposed copy gives the same examples, since the encoding moves all to one key.
        return _digest(" ".join(str(pitch - notes[0][1]) for _, pitch in notes)).hex()


class SongPartition(Fork[SongExample, Sides]):
    """Sends an `example` to `eval_melodies` or `training_melodies`, by the digest of its `song` alone.

    `song` is what `SongDigest` gave for the sequence before it was split. The counters are
    `eval_melodies_count` and `training_melodies_count`.

    Args:
        eval_ratio: The chance that a song goes to `eval_melodies`.
        seed: Another seed chooses other songs.
        name: The stage's name, which begins those of its counters.
    """

    def __init__(self, eval_ratio: float = 0.1, seed: int = 0, *, name: str | None = None) -> None:
        super().__init__(name=name)
        if not 0 <= eval_ratio <= 1:
            raise ConfigError(f"{self.name}: eval_ratio is {eval_ratio!r}. Give a number from 0 to 1.")
        self.eval_ratio = eval_ratio
        self.seed = seed

    def transform(self, item: SongExample) -> Sides:
        held_out = int.from_bytes(_digest(f"{self.seed} {item['song']}")) < self.eval_ratio * 2**64
        self._set_stats(
            [
                Counter("eval_melodies_count", int(held_out)),
                Counter("training_melodies_count", int(not held_out)),
            ]
        )
        examples = [item["example"]]
        return {"eval_melodies": examples * held_out, "training_melodies": examples * (not held_out)}


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()

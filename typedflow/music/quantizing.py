"""Snapping notes from seconds to a grid of steps."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from typedflow.music.drops import MAX_SEQUENCE_STEPS, Drop
from typedflow.music.messages import NoteSequence
from typedflow.music.timing import DEFAULT_METRE, DEFAULT_QPM, Metre, has_playable_notes, metres, tempos

Value = TypeVar("Value")


class QuantizedNote(NamedTuple):
    """A note that sounds from `start_step` until just before `end_step`. The other fields are MIDI's."""

    pitch: int
    start_step: int
    end_step: int
    velocity: int = 100
    instrument: int = 0
    program: int = 0
    is_drum: bool = False


@dataclass(frozen=True)
class QuantizedSequence:
    """Notes on a grid of steps, in one metre and one tempo.

    Args:
        notes: Those of all instruments.
        steps_per_quarter: How fine the grid is.
        time_signature: The numerator and the denominator.
        qpm: Quarter notes a minute.
    """

    notes: tuple[QuantizedNote, ...] = ()
    steps_per_quarter: int = 4
    time_signature: Metre = DEFAULT_METRE
    qpm: float = DEFAULT_QPM

    @property
    def steps_per_bar(self) -> float:
        """The length of a bar, which is no whole number if the bar does not fit the grid."""
        numerator, denominator = self.time_signature
        return self.steps_per_quarter * 4 * numerator / denominator


def quantize(sequence: NoteSequence, steps_per_quarter: int) -> QuantizedSequence | Drop:
    """The sequence on a grid, or the reason why it has none."""
    metre = _unchanging(metres(sequence), DEFAULT_METRE)
    if metre is None:
        return Drop.METRES
    if metre.numerator <= 0 or metre.denominator <= 0 or metre.denominator.bit_count() != 1:
        return Drop.BAD_METRE
    if not all(0 < tempo.qpm < math.inf for tempo in sequence.tempos):
        return Drop.BAD_TEMPO
    qpm = _unchanging(tempos(sequence), DEFAULT_QPM)
    if qpm is None:
        return Drop.TEMPOS
    if not has_playable_notes(sequence):
        return Drop.BAD_NOTES

    steps_per_second = steps_per_quarter * qpm / 60.0
    notes = []
    for note in sequence.notes:
        exact_end = note.end_time * steps_per_second
        if not exact_end <= MAX_SEQUENCE_STEPS:
            return Drop.TOO_LONG
        start = int(note.start_time * steps_per_second + 0.5)
        end = max(int(exact_end + 0.5), start + 1)
        notes.append(
            QuantizedNote(note.pitch, start, end, note.velocity, note.instrument, note.program, note.is_drum)
        )
    return QuantizedSequence(tuple(notes), steps_per_quarter, metre, qpm)


def _unchanging(marks: list[tuple[float, Value]], default: Value) -> Value | None:
    """The one value that holds throughout, if there is one. The default holds until the first mark."""
    values = {value for _, value in marks}
    if not marks or marks[0][0] > 0:
        values.add(default)
    return values.pop() if len(values) == 1 else None

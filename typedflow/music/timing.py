"""Metre and tempo: what they are in a sequence, and cutting it where they change."""

import math
from bisect import bisect_right
from typing import NamedTuple

from typedflow.music.messages import NoteSequence


class Metre(NamedTuple):
    numerator: int
    denominator: int


DEFAULT_METRE = Metre(4, 4)
DEFAULT_QPM = 120.0


def metres(sequence: NoteSequence) -> list[tuple[float, Metre]]:
    marks = [(mark.time, Metre(mark.numerator, mark.denominator)) for mark in sequence.time_signatures]
    return sorted(marks, key=lambda mark: mark[0])


def tempos(sequence: NoteSequence) -> list[tuple[float, float]]:
    return sorted(((mark.time, mark.qpm) for mark in sequence.tempos), key=lambda mark: mark[0])


def has_playable_notes(sequence: NoteSequence) -> bool:
    """Whether every note has a MIDI pitch, and finite times that run forward from 0."""
    return all(
        0 <= note.start_time <= note.end_time < math.inf and 0 <= note.pitch <= 127 for note in sequence.notes
    )


def split_at_time_changes(sequence: NoteSequence) -> list[NoteSequence]:
    """Pieces of one metre and one tempo, each starting at time 0. A note is clipped at its piece's end."""
    # Such notes belong to no piece. The quantizer drops the sequence, and counts why.
    if not has_playable_notes(sequence):
        return [sequence]
    if not sequence.notes:
        return []
    sections = _sections(sequence, until=max(note.end_time for note in sequence.notes))
    starts = [start for start, _, _ in sections]
    ends = [*starts[1:], math.inf]
    pieces = [_empty_piece(sequence, metre, qpm) for _, metre, qpm in sections]
    for note in sequence.notes:
        index = bisect_right(starts, note.start_time) - 1
        piece = pieces[index]
        moved = piece.notes.add()
        moved.CopyFrom(note)
        moved.start_time = note.start_time - starts[index]
        moved.end_time = end = min(note.end_time, ends[index]) - starts[index]
        piece.total_time = max(piece.total_time, end)
    return pieces


def _sections(sequence: NoteSequence, until: float) -> list[tuple[float, Metre, float]]:
    """The start of each stretch of one metre and tempo. Of several marks at one time, the last holds."""
    metre_at = {max(time, 0.0): metre for time, metre in metres(sequence)}
    qpm_at = {max(time, 0.0): qpm for time, qpm in tempos(sequence)}
    sections = [(0.0, metre_at.get(0.0, DEFAULT_METRE), qpm_at.get(0.0, DEFAULT_QPM))]
    for time in sorted(time for time in metre_at.keys() | qpm_at.keys() if 0 < time < until):
        _, metre, qpm = sections[-1]
        now = metre_at.get(time, metre), qpm_at.get(time, qpm)
        if now != (metre, qpm):
            sections.append((time, *now))
    return sections


def _empty_piece(whole: NoteSequence, metre: Metre, qpm: float) -> NoteSequence:
    piece = NoteSequence(
        id=whole.id,
        filename=whole.filename,
        collection_name=whole.collection_name,
        ticks_per_quarter=whole.ticks_per_quarter,
    )
    piece.time_signatures.add(numerator=metre.numerator, denominator=metre.denominator)
    piece.tempos.add(qpm=qpm)
    return piece

"""Finding monophonic melodies in a quantized sequence."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from typedflow.music.drops import Drop
from typedflow.music.quantizing import QuantizedNote, QuantizedSequence

NOTE_OFF = -1
NO_EVENT = -2
OCTAVE = 12


@dataclass(frozen=True)
class MonophonicMelody:
    """A line of single notes.

    Args:
        events: One for each step: a pitch starts a note, -1 ends one and -2 changes nothing.
        start_step: Where the melody begins in its sequence.
        steps_per_bar: The length of a bar.
        steps_per_quarter: The length of a quarter note.
    """

    events: list[int] = field(default_factory=list)
    start_step: int = 0
    steps_per_bar: int = 16
    steps_per_quarter: int = 4

    def __len__(self) -> int:
        return len(self.events)

    def __iter__(self) -> Iterator[int]:
        return iter(self.events)


@dataclass(frozen=True)
class MelodyRules:
    min_bars: int = 7
    max_steps: int | None = 512
    min_unique_pitches: int = 5
    gap_bars: float = 1.0
    ignore_polyphonic_notes: bool = False
    filter_drums: bool = True


@dataclass
class Extraction:
    melodies: list[MonophonicMelody] = field(default_factory=list)
    drops: list[Drop] = field(default_factory=list)
    truncated: int = 0


def extract_melodies(sequence: QuantizedSequence, rules: MelodyRules) -> Extraction:
    if not sequence.steps_per_bar.is_integer():
        return Extraction(drops=[Drop.UNEVEN_BARS])
    bar = int(sequence.steps_per_bar)
    found = Extraction()
    for notes in _by_instrument(sequence, rules):
        for phrase in _phrases(notes, bar, rules):
            if phrase is None:
                found.drops.append(Drop.POLYPHONIC)
                continue
            start = phrase[0].start_step - phrase[0].start_step % bar
            length = phrase[-1].end_step - start
            if length < rules.min_bars * bar:
                found.drops.append(Drop.TOO_SHORT)
                continue
            if rules.max_steps is not None and length > rules.max_steps:
                found.truncated += 1
                length = rules.max_steps
            kept = [note for note in phrase if note.start_step < start + length]
            if len({note.pitch % OCTAVE for note in kept}) < rules.min_unique_pitches:
                found.drops.append(Drop.FEW_PITCHES)
                continue
            events = _events(kept, start, length)
            found.melodies.append(MonophonicMelody(events, start, bar, sequence.steps_per_quarter))
    return found


def _by_instrument(sequence: QuantizedSequence, rules: MelodyRules) -> Iterator[list[QuantizedNote]]:
    notes_of = defaultdict(list)
    for note in sequence.notes:
        if note.velocity and not (note.is_drum and rules.filter_drums):
            notes_of[note.instrument].append(note)
    for instrument in sorted(notes_of):
        yield sorted(notes_of[instrument], key=lambda note: (note.start_step, -note.pitch))


def _phrases(
    notes: list[QuantizedNote], bar: int, rules: MelodyRules
) -> Iterator[list[QuantizedNote] | None]:
    """The runs of notes between long silences. None stands for a chord, which ends the search."""
    phrase: list[QuantizedNote] = []
    search_from = 0
    for note in notes:
        if phrase and note.start_step == phrase[-1].start_step:
            if rules.ignore_polyphonic_notes:
                continue
            yield None
            return
        if phrase and note.start_step - phrase[-1].end_step >= rules.gap_bars * bar:
            yield phrase
            search_from = phrase[-1].end_step + -phrase[-1].end_step % bar
            phrase = []
        if note.start_step >= search_from:
            phrase.append(note)
    if phrase:
        yield phrase


def _events(notes: list[QuantizedNote], start: int, length: int) -> list[int]:
    events = [NO_EVENT] * length
    for index, note in enumerate(notes, 1):
        events[note.start_step - start] = note.pitch
        # A note that still sounds is cut off by the next, and needs no end of its own.
        if note.end_step < (notes[index].start_step if index < len(notes) else start + length):
            events[note.end_step - start] = NOTE_OFF
    return events

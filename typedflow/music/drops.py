"""The reasons for which music is left out."""

from enum import Enum

MAX_SEQUENCE_STEPS = 1_000_000


class Drop(Enum):
    """Each reason has the name of its counter and an explanation for people."""

    METRES = "sequences_discarded_because_multiple_time_signatures", "the metre changes"
    TEMPOS = "sequences_discarded_because_multiple_tempos", "the tempo changes"
    BAD_METRE = "sequences_discarded_because_bad_time_signature", "the time signature is impossible"
    BAD_TEMPO = "sequences_discarded_because_bad_tempo", "the tempo is not a positive number"
    BAD_NOTES = "sequences_discarded_because_bad_notes", "a note has an impossible time or pitch"
    TOO_LONG = (
        "sequences_discarded_because_too_long",
        f"it is longer than the limit of {MAX_SEQUENCE_STEPS:,} steps",
    )
    UNEVEN_BARS = "non_integer_steps_per_bar", "a bar is no whole number of steps"
    POLYPHONIC = "polyphonic_tracks_discarded", "an instrument plays chords"
    TOO_SHORT = "melodies_discarded_too_short", "a melody is too short"
    FEW_PITCHES = "melodies_discarded_too_few_pitches", "a melody has too few pitches"

    def __init__(self, counter: str, explanation: str) -> None:
        self.counter = counter
        self.explanation = explanation

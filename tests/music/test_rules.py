import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.music.making import metre, midi, note, sequence
from typedflow.music import (
    MelodyOneHotEncoding,
    MonophonicMelody,
    QuantizedNote,
    QuantizedSequence,
    read_midi,
)
from typedflow.music.drops import MAX_SEQUENCE_STEPS, Drop
from typedflow.music.melodies import MelodyRules, extract_melodies
from typedflow.music.quantizing import quantize
from typedflow.music.timing import split_at_time_changes
from typedflow.schema.errors import CheckError, ConfigError

ONE_NOTE = [(60, 0, 1)]


def test_splitting_clips_notes_and_restarts_time():
    whole = sequence(
        [(60, 0, 3), (62, 2, 2.5), (64, 4.5, 6)],
        metres=[(0, 4, 4), (1, 4, 4), (2, 3, 4), (6, 2, 4)],
        tempos=[(4, 60), (5, 90), (5, 60)],
    )
    pieces = split_at_time_changes(whole)
    assert [[(each.start_time, each.end_time) for each in piece.notes] for piece in pieces] == [
        [(0, 2)],
        [(0, 0.5)],
        [(0.5, 2)],
    ]
    in_force = [(piece.time_signatures[0].numerator, piece.tempos[0].qpm) for piece in pieces]
    assert in_force == [(4, 120), (3, 120), (3, 60)]
    assert whole.notes[0].end_time == 3


def test_steps_round_half_up_and_a_note_lasts_one():
    notes = quantize(sequence([(60, 0.0625, 0.3125), (61, 1, 1.01)]), 4).notes
    assert [(each.start_step, each.end_step) for each in notes] == [(1, 3), (8, 9)]


@pytest.mark.parametrize(
    ("marks", "drop"),
    [
        ({"metres": [(0, 4, 4), (1, 3, 4)]}, Drop.METRES),
        ({"metres": [(1, 3, 4)]}, Drop.METRES),
        ({"metres": [(1, 3, 4)], "tempos": [(1, 60)]}, Drop.METRES),
        ({"metres": [(0, 0, 4)]}, Drop.BAD_METRE),
        ({"metres": [(0, 4, 0)]}, Drop.BAD_METRE),
        ({"metres": [(0, 4, 6)], "tempos": [(1, 60)]}, Drop.BAD_METRE),
        ({"tempos": [(0, 60), (1, 90)]}, Drop.TEMPOS),
        ({"tempos": [(1, 60)]}, Drop.TEMPOS),
        ({"tempos": [(0, 0)]}, Drop.BAD_TEMPO),
        ({"tempos": [(0, math.nan)]}, Drop.BAD_TEMPO),
        ({"tempos": [(0, 1e308)]}, Drop.TOO_LONG),
    ],
)
def test_sequences_that_have_no_grid(marks, drop):
    assert quantize(sequence(ONE_NOTE, **marks), 4) is drop


@pytest.mark.parametrize(
    "marks", [{"metres": [(1, 4, 4)], "tempos": [(1, 120)]}, {"tempos": [(1, 60), (0, 60)]}]
)
def test_repeating_a_value_is_no_change(marks):
    assert isinstance(quantize(sequence(ONE_NOTE, **marks), 4), QuantizedSequence)


def test_the_same_time_signature_twice_at_tick_0_is_kept():
    assert quantize(read_midi(midi(metre(3, 2) * 2 + note(60))), 4).time_signature == (3, 4)


@pytest.mark.parametrize("bad", [(60, -1, 1), (60, 2, 1), (60, math.nan, 1), (60, 0, math.inf), (-1, 0, 1)])
def test_impossible_notes_are_counted_even_after_splitting(bad):
    (piece,) = split_at_time_changes(sequence([*ONE_NOTE, bad]))
    assert quantize(piece, 4) is Drop.BAD_NOTES


def test_the_limit_on_steps_is_exact():
    assert quantize(sequence([(60, 0, MAX_SEQUENCE_STEPS / 8)]), 4).notes[0].end_step == MAX_SEQUENCE_STEPS
    assert quantize(sequence([(60, 0, (MAX_SEQUENCE_STEPS + 1) / 8)]), 4) is Drop.TOO_LONG


def extract(notes, time_signature=(4, 4), **rules):
    """Extract with one step to a quarter, so that a bar has four."""
    grid = QuantizedSequence(tuple(QuantizedNote(*each) for each in notes), 1, time_signature)
    return extract_melodies(grid, MelodyRules(**{"min_bars": 0, "min_unique_pitches": 1, **rules}))


def events(notes, **rules):
    return [melody.events for melody in extract(notes, **rules).melodies]


def test_a_melody_starts_at_a_bar_line_and_a_note_cuts_off_another():
    assert events([(60, 5, 20), (62, 7, 8), (64, 9, 11)]) == [[-2, 60, -2, 62, -1, 64, -2]]


def test_drums_and_silent_notes_play_no_part():
    assert events([(40, 0, 1, 90, 0, 0, True), (41, 1, 2, 0), (60, 4, 5)]) == [[60]]


def test_a_chord_drops_the_melody_in_hand_and_the_rest_of_its_instrument():
    notes = [(55, 0, 1), (57, 8, 9), (60, 9, 10), (64, 9, 10), (67, 20, 21), (70, 0, 1, 90, 1)]
    assert (events(notes), extract(notes).drops) == ([[55], [70]], [Drop.POLYPHONIC])
    assert events(notes, ignore_polyphonic_notes=True) == [[55], [57, 64], [67], [70]]


def test_a_gap_ends_a_melody_and_the_search_resumes_at_a_bar_line():
    assert events([(60, 0, 1), (62, 4, 5)]) == [[60, -1, -2, -2, 62]]
    assert events([(60, 0, 1), (62, 5, 6)]) == [[60], [-2, 62]]
    assert events([(60, 0, 1), (62, 3, 4), (64, 4, 5)], gap_bars=0.5) == [[60], [64]]


def test_length_is_judged_before_the_cut_and_pitches_after_it():
    notes = [(60, 0, 2), (72, 2, 4), (62, 4, 8)]
    assert events(notes, min_bars=2, max_steps=4) == [[60, -2, 72, -2]]
    assert extract(notes, min_bars=3).drops == [Drop.TOO_SHORT]
    cut = extract(notes, max_steps=4, min_unique_pitches=2)
    assert (cut.truncated, cut.drops) == (1, [Drop.FEW_PITCHES])


def test_a_bar_must_be_whole_steps():
    assert extract(ONE_NOTE, time_signature=(3, 8)).drops == [Drop.UNEVEN_BARS]


def test_encoding_moves_to_c_major_and_shifts_labels_by_one():
    example = MelodyOneHotEncoding(48, 84).encode(MonophonicMelody([62, -2, 66, 67, -1, 73]))
    lists = example.feature_lists.feature_list
    assert [list(step.int64_list.value) for step in lists["labels"].feature] == [[0], [18], [19], [1], [25]]
    assert [list(step.float_list.value) for step in lists["inputs"].feature] == [
        [float(index == hot) for index in range(38)] for hot in (14, 0, 18, 19, 1)
    ]


@given(st.lists(st.integers(-2, 127), max_size=30))
def test_encoding_keeps_rhythm_and_intervals_within_the_range(steps):
    pairs = list(zip(steps, MelodyOneHotEncoding(48, 84).classes(MonophonicMelody(steps)), strict=True))
    assert all(2 <= found < 38 if event >= 0 else found == event + 2 for event, found in pairs)
    assert len({(found - event) % 12 for event, found in pairs if event >= 0}) <= 1


def test_what_cannot_be_encoded():
    with pytest.raises(ConfigError, match="an octave"):
        MelodyOneHotEncoding(60, 71)
    with pytest.raises(CheckError, match="event -3"):
        MelodyOneHotEncoding().classes(MonophonicMelody([60, -3]))

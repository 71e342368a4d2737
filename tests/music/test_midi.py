import ast
import pickle
from pathlib import Path

import pytest

from tests.music.making import LFS_POINTER, metre, midi, note, riff, tempo, tune
from typedflow.music import messages, read_midi
from typedflow.music.midi import MAX_MIDI_BYTES
from typedflow.schema.errors import DataError, LimitError


def test_times_follow_the_tempo():
    read = read_midi(midi(metre(3, 2) + note(60) + tempo(1_000_000) + note(62)))
    assert [(each.pitch, each.start_time, each.end_time) for each in read.notes] == [
        (60, 0, 0.5),
        (62, 0.5, 1.5),
    ]
    assert [(each.time, each.qpm) for each in read.tempos] == [(0, 120), (0.5, 60)]
    assert [(each.numerator, each.denominator) for each in read.time_signatures] == [(3, 4)]
    assert (read.total_time, read.ticks_per_quarter) == (1.5, 96)


def test_the_last_tempo_at_tick_0_holds():
    read = read_midi(midi(tempo(400_000) + tempo(1_000_000) + note(60)))
    assert [each.qpm for each in read.tempos] == [60]


def test_late_notes_keep_their_precision():
    read = read_midi(midi(note(60, wait=192 * 100_000 + 1)))
    assert read.notes[0].start_time == pytest.approx(100_000 + 1 / 192, abs=1e-9)


def test_an_instrument_is_a_track_a_channel_and_a_program():
    first = note(60) + note(61, channel=9) + b"\0\xc0\5" + note(62) + note(63)
    notes = {each.pitch: each for each in read_midi(midi(first, note(64))).notes}
    assert len({each.instrument for each in notes.values()}) == 4
    assert notes[62].instrument == notes[63].instrument
    assert (notes[62].program, notes[61].is_drum, notes[60].is_drum) == (5, True, False)


@pytest.mark.parametrize("wrap", [riff, lambda data: data + b"\x1a" * 20], ids=["riff", "padding"])
def test_wrapping_changes_nothing(wrap):
    assert read_midi(wrap(midi(tune()))) == read_midi(midi(tune()))


@pytest.mark.parametrize("wrap", [bytes, riff])
def test_a_file_cut_anywhere_is_refused(wrap):
    whole = wrap(midi(note(60), note(62)))
    for size in range(len(whole)):
        with pytest.raises(DataError):
            read_midi(whole[:size])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        ("song.mid", "Give it bytes"),
        (Path("song.mid"), "Give it bytes"),
        (LFS_POINTER, "git lfs pull"),
        (b"<html>Not found</html>", "not MIDI"),
        (midi(note(60), division=0), "0 ticks"),
        (midi(note(60), division=0xE728), "SMPTE"),
        (midi(tempo(0) + note(60)), "no length"),
        (midi(note(200)), "damaged"),
    ],
)
def test_a_bad_file_says_why(data, message):
    with pytest.raises(DataError, match=message):
        read_midi(data)


def test_files_past_the_limits():
    with pytest.raises(LimitError, match="ticks"):
        read_midi(midi(note(60, wait=2**28 - 1) * 17))
    with pytest.raises(LimitError, match="bytes"):
        read_midi(midi(note(60)).ljust(MAX_MIDI_BYTES + 1))


def test_messages_pickle():
    read = read_midi(midi(tune()))
    assert pickle.loads(pickle.dumps((read, read.notes[0]))) == (read, read.notes[0])


def test_the_declared_fields_are_the_real_ones():
    stub = ast.parse(Path(messages.__file__).with_suffix(".pyi").read_text())
    declared = {
        node.name: [argument.arg for argument in node.body[-1].args.kwonlyargs]
        for node in stub.body
        if isinstance(node, ast.ClassDef)
    }
    assert declared == {name: list(real.fields_by_name) for name, real in messages._descriptors.items()}


@pytest.mark.parametrize(
    "events",
    [
        b"\0\xf0\3\x43\x12\xf7",
        b"\0\xf0\3\x43\x12\0" + b"\0\xf7\3\x43\x12\xf7",
        b"\0\xf7\1\xfa",
        b"\0\xf7\x81\0" + bytes(range(128)),
        b"\0\xff\1\3\0\xf7\1" + b"\0\xf2\1\2" + b"\0\xd0\1\0\2" + b"\0\xf7\2\xf3\1",
        b"\0\xb0\7\x40" + b"\0\xf0\2\1\xf7" + b"\0\7\x41",
    ],
    ids=["whole", "two packets", "escape", "long escape", "after other events", "running status"],
)
def test_sysex_moves_no_note(events):
    # The first wait is written with the byte F7.
    start = note(60, wait=0x77 * 128)
    assert read_midi(midi(start + events + note(62))) == read_midi(midi(start + note(62)))


def test_the_wait_before_a_sysex_packet_counts():
    assert read_midi(midi(b"\x60\xf7\1\xfa" + note(60))).notes[0].start_time == 0.5

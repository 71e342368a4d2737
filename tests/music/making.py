"""Small MIDI files and sequences, built byte by byte."""

import struct

from typedflow.music.messages import Note, NoteSequence, Tempo, TimeSignature

TICKS_PER_QUARTER = 96
SCALE = [60, 62, 64, 65, 67, 69, 71, 72]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def delta(ticks):
    groups = [ticks & 0x7F]
    while ticks := ticks >> 7:
        groups.insert(0, ticks & 0x7F | 0x80)
    return bytes(groups)


def note(pitch, ticks=TICKS_PER_QUARTER, wait=0, channel=0):
    return delta(wait) + bytes([0x90 | channel, pitch, 80]) + delta(ticks) + bytes([0x80 | channel, pitch, 0])


def tempo(microseconds):
    return b"\0\xff\x51\3" + microseconds.to_bytes(3)


def metre(numerator, power):
    return b"\0\xff\x58\4" + bytes([numerator, power, 24, 8])


def midi(*tracks, division=TICKS_PER_QUARTER):
    ended = [track + b"\0\xff\x2f\0" for track in tracks]
    chunks = [b"MTrk" + struct.pack(">I", len(track)) + track for track in ended]
    return b"MThd" + struct.pack(">IHHH", 6, 1, len(tracks), division) + b"".join(chunks)


def riff(data):
    body = b"RMID" + b"DISP\3\0\0\0odd\0" + b"data" + struct.pack("<I", len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


def tune(turn=0):
    """Eight bars of a scale in quarter notes."""
    return b"".join(note(SCALE[(index + turn) % 8]) for index in range(32))


def sequence(notes, metres=(), tempos=()):
    return NoteSequence(
        notes=[Note(pitch=pitch, start_time=start, end_time=end, velocity=80) for pitch, start, end in notes],
        time_signatures=[TimeSignature(time=at, numerator=top, denominator=low) for at, top, low in metres],
        tempos=[Tempo(time=at, qpm=qpm) for at, qpm in tempos],
    )

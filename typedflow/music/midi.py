"""MIDI bytes to a NoteSequence."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.music.messages import NoteSequence
from typedflow.schema.errors import DataError, LimitError
from typedflow.support.extras import needs_extra
from typedflow.support.files import HEAD_BYTES, placeholder_fault

MAX_MIDI_BYTES = 16 * 2**20
MAX_MIDI_TICKS = 2**31 - 1

_MICROSECONDS_PER_MINUTE = 60_000_000
_DEFAULT_MICROSECONDS_PER_QUARTER = 500_000
_SYSEX, _ESCAPE, _META = 0xF0, 0xF7, 0xFF
_SEQUENCER_SPECIFIC = bytes([_META, 0x7F])
_SYSTEM_DATA_BYTES = {0xF1: 1, 0xF2: 2, 0xF3: 1}


def read_midi(data: bytes) -> NoteSequence:
    """Parse `data`, the bytes of a standard or RIFF-wrapped MIDI file.

    Each combination of track, channel and program is an instrument. Metres and tempos count on every track.
    Where notes of one pitch overlap, each note-off ends the oldest. SysEx events are skipped.

    Raises:
        DataError: The file is damaged, or is timed in SMPTE frames and so has no bars.
        LimitError: The file is too large or too long.
    """
    if not isinstance(data, bytes | bytearray):
        raise DataError(f"read_midi got a {type(data).__name__}. Give it bytes, as from Path.read_bytes().")
    score = _parse(bytes(data))
    sequence = NoteSequence(ticks_per_quarter=score.ticks_per_quarter)
    tempos = _tempo_changes(score)
    clock = _Clock(tempos, score.ticks_per_quarter)
    for time, (_, microseconds) in zip(clock.seconds([tick for tick, _ in tempos]), tempos, strict=True):
        sequence.tempos.add(time=time, qpm=_MICROSECONDS_PER_MINUTE / microseconds)
    metres = list(score.time_signatures)
    for time, metre in zip(clock.seconds([metre.time for metre in metres]), metres, strict=True):
        sequence.time_signatures.add(time=time, numerator=metre.numerator, denominator=metre.denominator)

    add_note = sequence.notes.add
    for instrument, track in enumerate(track for track in score.tracks if len(track.notes)):
        notes, program, is_drum = track.notes.numpy(), track.program, track.is_drum
        starts = clock.seconds(notes["time"])
        ends = clock.seconds(notes["time"] + notes["duration"])
        for pitch, velocity, start, end in zip(
            notes["pitch"].tolist(), notes["velocity"].tolist(), starts, ends, strict=True
        ):
            add_note(
                pitch=pitch,
                velocity=velocity,
                start_time=start,
                end_time=end,
                instrument=instrument,
                program=program,
                is_drum=is_drum,
            )
        sequence.total_time = max(sequence.total_time, max(ends))
    return sequence


def _parse(data: bytes) -> Any:
    with needs_extra("music", "Reading MIDI"):
        from symusic import Score

    if len(data) > MAX_MIDI_BYTES:
        raise LimitError(f"The MIDI file is larger than the limit of {MAX_MIDI_BYTES:,} bytes.")
    midi = _unwrapped(data)
    _check_layout(midi)
    try:
        # In ticks, because symusic's seconds are float32, too coarse to quantize a long piece.
        return Score.from_midi(_without_sysex(midi), "tick")
    except (RuntimeError, ValueError, IndexError, OverflowError) as error:
        raise DataError(f"The MIDI data is damaged ({error}).") from error


def _chunks(data: bytes, offset: int, *, riff: bool = False) -> Iterator[tuple[bytes, bytes]]:
    """The (name, content) of each chunk, up to the first that is not whole."""
    while offset + 8 <= len(data):
        name, length = struct.unpack_from("<4sI" if riff else ">4sI", data, offset)
        end = offset + 8 + length
        if end > len(data):
            return
        yield name, data[offset + 8 : end]
        offset = end + (length % 2 if riff else 0)


def _unwrapped(data: bytes) -> bytes:
    if not (data.startswith(b"RIFF") and data[8:12] == b"RMID"):
        return data
    for name, content in _chunks(data, 12, riff=True):
        if name == b"data":
            return content
    raise DataError("The RIFF file is cut short: it has no whole data chunk.")


def _check_layout(midi: bytes) -> None:
    """Refuse what symusic would misread in silence, or refuse obscurely."""
    if fault := placeholder_fault(midi[:HEAD_BYTES]):
        raise DataError(fault[0].upper() + fault[1:])
    if not midi.startswith(b"MThd"):
        raise DataError('The file is not MIDI: it does not begin with "MThd".')
    if len(midi) < 14:
        raise DataError("The file is cut short inside its header.")
    declared, division = struct.unpack_from(">Hh", midi, 10)
    if division < 0:
        raise DataError("The file counts time in SMPTE frames, so it has no bars. Export it with beats.")
    if division == 0:
        raise DataError("The header gives 0 ticks per quarter note.")
    whole = sum(name == b"MTrk" for name, _ in _chunks(midi, 0))
    if whole < declared:
        raise DataError(f"The file is cut short: {whole} of its {declared} tracks are whole.")


def _without_sysex(midi: bytes) -> bytes:
    """With each SysEx packet or escape as a meta event. symusic takes the bytes after F7 for times."""
    if _SYSEX not in midi and _ESCAPE not in midi:
        return midi
    chunks = [
        (name, _track_without_sysex(data) if name == b"MTrk" else data) for name, data in _chunks(midi, 0)
    ]
    return b"".join(struct.pack(">4sI", name, len(data)) + data for name, data in chunks)


def _track_without_sysex(track: bytes) -> bytes:
    last = max(track.rfind(_SYSEX), track.rfind(_ESCAPE))
    parts: list[bytes] = []
    copied = at = running = 0
    # What is damaged is left for the parser to refuse.
    with suppress(IndexError):
        while at <= last:
            _, at = _number_at(track, at)
            status = track[at] if track[at] & 0x80 else running
            at += track[at] >> 7
            if status in (_SYSEX, _ESCAPE):
                parts += track[copied : at - 1], _SEQUENCER_SPECIFIC
                copied = at
            if status in (_SYSEX, _ESCAPE, _META):
                length, at = _number_at(track, at + (status == _META))
                at += length
            elif status > _SYSEX:
                at += _SYSTEM_DATA_BYTES.get(status, 0)
            else:
                running = status
                at += 1 if status >> 4 in (0xC, 0xD) else 2
    return b"".join([*parts, track[copied:]])


def _number_at(track: bytes, start: int) -> tuple[int, int]:
    """A variable-length quantity, which has at most four bytes, and the place after it."""
    number = 0
    for at in range(start, start + 4):
        number = number << 7 | track[at] & 0x7F
        if track[at] < 0x80:
            break
    return number, at + 1


def _tempo_changes(score: Any) -> list[tuple[int, int]]:
    """The (tick, microseconds per quarter) of each change, starting at tick 0."""
    changes = [(0, _DEFAULT_MICROSECONDS_PER_QUARTER)]
    for tempo in score.tempos:
        if tempo.mspq <= 0:
            raise DataError(f"The tempo at tick {tempo.time} gives a quarter note no length.")
        if tempo.time == 0:
            changes = [(0, tempo.mspq)]
        elif tempo.mspq != changes[-1][1]:
            changes.append((tempo.time, tempo.mspq))
    return changes


class _Clock:
    """Turns ticks into seconds under changing tempos."""

    def __init__(self, tempos: list[tuple[int, int]], ticks_per_quarter: int) -> None:
        self._ticks, microseconds = np.array(tempos, dtype=np.int64).T
        self._seconds_per_tick = 60.0 / (_MICROSECONDS_PER_MINUTE / microseconds * ticks_per_quarter)
        self._starts = np.cumsum([0.0, *(np.diff(self._ticks) * self._seconds_per_tick[:-1])])

    def seconds(self, ticks: list[int] | NDArray[np.int32]) -> list[float]:
        ticks = np.asarray(ticks, dtype=np.int32)
        # The parser counts in 32 bits, which wrap round.
        if (ticks < 0).any():
            raise LimitError(f"The MIDI file is longer than the limit of {MAX_MIDI_TICKS:,} ticks.")
        span = np.searchsorted(self._ticks, ticks, side="right") - 1
        seconds: list[float] = (
            self._starts[span] + self._seconds_per_tick[span] * (ticks - self._ticks[span])
        ).tolist()
        return seconds

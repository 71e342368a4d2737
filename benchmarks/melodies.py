"""The whole melody job, against the time that pretty_midi needs only to parse the same files."""

import importlib
import io
import tempfile
import warnings
from pathlib import Path

from benchmarks.timing import Job, medians, report
from typedflow.music.job import MIDI_ENDINGS, find_sources, melody_pipeline, write_melodies
from typedflow.runners.inputs import find_files

MIDI_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "midi"


def contenders(folder: Path = MIDI_FOLDER) -> dict[str, Job]:
    """Each reads the files from disk. typedflow also extracts, encodes, writes and syncs its output."""
    pretty_midi = importlib.import_module("pretty_midi")
    files = list(find_files(folder, MIDI_ENDINGS))
    scratch = tempfile.TemporaryDirectory()

    def parse_only() -> object:
        with warnings.catch_warnings(action="ignore"):
            # pretty_midi cannot unwrap RIFF, so it is handed the MIDI data inside.
            contents = (file.read_bytes() for file in files)
            return [pretty_midi.PrettyMIDI(io.BytesIO(data[data.index(b"MThd") :])) for data in contents]

    def whole_job(keep_most: bool) -> object:
        pipeline = melody_pipeline(seed=0, split_time_changes=keep_most, ignore_polyphonic_notes=keep_most)
        sources, _ = find_sources(folder)
        return write_melodies(pipeline, sources, Path(scratch.name), complain=lambda _: None)

    return {
        "pretty_midi, parsing only": parse_only,
        "Melodies": lambda: whole_job(keep_most=False),
        "Melodies, splitting and keeping chords": lambda: whole_job(keep_most=True),
    }


def main() -> None:
    if not MIDI_FOLDER.is_dir():
        print(f"Melodies: skipped, as {MIDI_FOLDER} is absent.")
        return
    parse_only, *jobs = contenders().items()
    for work, job in jobs:
        report(work, medians(dict([("typedflow", job), parse_only]), rounds=7))

"""The whole melody job, against the time that pretty_midi needs only to parse the same files.

Needs `pip install pretty_midi`, and the real MIDI files beside the project.
"""

import importlib
import io
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from typedflow.music.job import MIDI_ENDINGS, find_sources, melody_pipeline, write_melodies
from typedflow.runners.inputs import find_files

MIDI_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "midi"


def contenders(folder: Path = MIDI_FOLDER) -> dict[str, Callable[[], object]]:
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
        "typedflow melodies": lambda: whole_job(keep_most=False),
        "typedflow melodies, splitting and keeping chords": lambda: whole_job(keep_most=True),
    }


def main(rounds: int = 9) -> None:
    jobs = contenders()
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    reference = next(iter(medians.values()))
    for name, median in medians.items():
        print(f"{name}: {median * 1e3:.0f} ms, {median / reference:.2f} times")


if __name__ == "__main__":
    main()

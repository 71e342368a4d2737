import sys
from pathlib import Path
from typing import Annotated

import typer

from typedflow.cli.options import Scheduler, Workers, output_option
from typedflow.cli.progress import with_progress
from typedflow.support.files import user_path


def _ratio(value: float) -> float:
    # A range check by Typer would let NaN through.
    if not 0 <= value <= 1:
        raise typer.BadParameter("give a number from 0 to 1.")
    return value


def command(
    source: Annotated[
        Path,
        typer.Argument(
            parser=user_path, metavar="INPUT", help="A folder of MIDI files, or a TFRecord of NoteSequences."
        ),
    ],
    output: Annotated[Path, output_option("DIR", "The folder to write to.")],
    eval_ratio: Annotated[
        float, typer.Option(callback=_ratio, help="The chance that a song is for evaluation.")
    ] = 0.1,
    seed: Annotated[int, typer.Option(help="Another seed keeps other songs for evaluation.")] = 0,
    split_time_changes: Annotated[
        bool, typer.Option("--split-time-changes", help="Cut where metre or tempo changes; do not drop.")
    ] = False,
    ignore_polyphonic_notes: Annotated[
        bool, typer.Option("--ignore-polyphonic-notes", help="Keep a chord's highest note; do not drop.")
    ] = False,
    workers: Workers = 0,
    scheduler: Scheduler = None,
) -> None:
    """Extract melodies from MIDI, and write them as training and evaluation TFRecords.

    A folder is searched in depth for .mid, .midi and .rmi files. If no input gives a melody, or the input
    TFRecord is damaged, nothing is written and the exit code is 1.
    """
    from typedflow.music.job import find_sources, melody_pipeline, write_melodies
    from typedflow.runners.executors import open_executor

    pipeline = melody_pipeline(
        eval_ratio,
        seed,
        split_time_changes=split_time_changes,
        ignore_polyphonic_notes=ignore_polyphonic_notes,
    )
    sources, total = find_sources(source)
    with open_executor(workers, scheduler) as executor:
        summary = write_melodies(
            pipeline,
            with_progress(sources, "Extracting melodies", total),
            output,
            complain=lambda line: print(line, file=sys.stderr),
            executor=executor,
        )
    for statistic in sorted(summary.statistics, key=lambda statistic: statistic.name):
        print(statistic)
    print(
        f"Inputs: {summary.inputs}, of which {summary.unreadable} unreadable "
        f"and {summary.without_melody} without a melody"
    )
    for name, path in summary.paths.items():
        print(f"Melodies in {path}: {summary.melodies[name]}")
    if eval_ratio and not summary.melodies["eval_melodies"]:
        print("No song was drawn for evaluation. Try a larger --eval-ratio, or another --seed.")

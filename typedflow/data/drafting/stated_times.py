"""What the times that VTK files state say of the numbers in their names."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from typedflow.data.clocks import TIME_VALUE, Clock, time_value
from typedflow.data.config.dataset import TIME_IN_NAME
from typedflow.data.drafting.survey import Survey
from typedflow.data.formats import open_file
from typedflow.data.patterns import files_in_time
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# Each is read whole.
_FILES_READ = 4


def stated_times(series: Survey) -> dict[float, float]:
    """Of the first files by their numbers, if they are a run's. Whole ones may be steady runs' iterations."""
    for name in (each for each in series.cases[series.first] if TIME_IN_NAME in each):
        stated = {}
        with suppress(DataError):
            for number, path in islice(files_in_time(series.folder, glob.escape(name)).items(), _FILES_READ):
                if (time := time_value(open_file(path))) is None:
                    break
                stated[number] = time
        times = np.array([*stated.values()])
        if len(times) > 2 and (np.diff(times) > 0).all() and (times != times.round()).any():
            return stated
    return {}


def notes_on_times(stated: dict[float, float]) -> Iterator[str]:
    if stated:
        yield f"The files are steps, as their {quoted(TIME_VALUE)} rises."


def follow_their_names(folder: Path, file: str) -> bool:
    """Whether the numbers in a series' names serve as its times, by the first files and the last."""
    numbers, paths = zip(*files_in_time(folder, glob.escape(file)).items(), strict=True)
    try:
        first, last = open_file(paths[0]), open_file(paths[-1])
        if clock := Clock.of(np.array(numbers), time_value(first), time_value(last)):
            for step, path in islice(enumerate(paths), 1, _FILES_READ):
                clock.require_on_time(open_file(path), step, clock)
    except DataError:
        return False
    return True

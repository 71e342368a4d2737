"""Comparing the times that numbered VTK files state with the numbers in their names."""

import glob
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from typedflow.data.clocks import Clock, time_value
from typedflow.data.config.dataset import TIME_IN_NAME
from typedflow.data.drafting.survey import FolderSurvey
from typedflow.data.formats import open_file
from typedflow.data.patterns import files_in_time
from typedflow.schema.errors import DataError

# Only so many files of a series are asked for their time, since each must be read whole.
_FILES_READ = 4


def have_rising_times(series: FolderSurvey) -> bool:
    """Whether the first numbered files state a run's times. Whole numbers may be steady runs' iterations."""
    for name in (each for each in series.cases[series.first] if TIME_IN_NAME in each):
        stated = []
        with suppress(DataError):
            for path in islice(files_in_time(series.folder, glob.escape(name)).values(), _FILES_READ):
                if (time := time_value(open_file(path))) is None:
                    break
                stated.append(time)
        times = np.array(stated)
        if len(times) > 2 and (np.diff(times) > 0).all() and (times != times.round()).any():
            return True
    return False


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

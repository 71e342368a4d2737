"""What the times that VTK files state say of the numbers in their names."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from typedflow.data.clocks import TIME_VALUE, time_value
from typedflow.data.config.dataset import TIME_IN_NAME
from typedflow.data.drafting.survey import Survey
from typedflow.data.formats import open_file
from typedflow.data.patterns import files_in_time
from typedflow.data.series import shown_times
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

# Each is read whole.
_FILES_READ = 4
# Far more than the rounding of a time.
_UNEVEN = 0.02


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
    if not stated:
        return
    yield f"The files are steps, as their {quoted(TIME_VALUE)} rises. Their numbers are read as the times."
    rates = np.diff([*stated.values()]) / np.diff([*stated])
    if np.ptp(rates) > _UNEVEN * rates.mean():
        yield (
            f"But those do not follow the files' own, {shown_times(np.array([*stated.values()]))}, "
            f'so they are refused. Add "times: {TIME_VALUE}" to each source, and "uneven_steps: true" to '
            '"time".'
        )

"""A guess at which arrays are saved at each time step but never change, as a material's properties."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.axes import NamedArray
from typedflow.data.config.axes import TIME, grid_order
from typedflow.data.config.dataset import FieldSource
from typedflow.data.drafting.columns import Column
from typedflow.data.drafting.contents import Candidate
from typedflow.data.drafting.time_steps import step_readers
from typedflow.data.formats import open_file
from typedflow.data.formats.protocol import Reader
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed


def with_unchanging_inputs(domain: Candidate, folder: Path) -> Candidate:
    """Make features of the outputs that are the same at the first, the middle and the last time step."""
    steps = cache(partial(step_readers, folder, times=domain.times))
    still = [each for each in domain.columns if _stays(each, folder, steps)]
    if len(still) in (0, len(domain.columns)):
        return domain
    # The rows of a mesh that moves are those of each step.
    features = still if domain.position.varies else [each.at_time("last") for each in still]
    return replace(
        domain,
        columns=[each for each in domain.columns if each not in still],
        features=[*domain.features, *features],
        guesses=[*domain.guesses, f"Inputs, as they do not change in time: {listed(e.name for e in still)}."],
    )


def _stays(column: Column, folder: Path, steps: Callable[[str], list[Reader]]) -> bool:
    source = FieldSource.model_validate(column.keys)
    for name in source.arrays or [None]:
        try:
            first, *later = _at_some_steps(source, name, folder, steps)
        except DataError:
            # `run` and `audit` name a faulty step.
            return False
        if not later or not all(np.array_equal(first, each) for each in later):
            return False
    return True


def _at_some_steps(
    source: FieldSource, name: str | None, folder: Path, steps: Callable[[str], list[Reader]]
) -> Iterator[NDArray[Any]]:
    if TIME in source.axes:
        array = NamedArray(open_file(folder / (source.file or "")), name, source.axes)
        for step in _some(array.sizes()[TIME]):
            yield array.read(0, range(step, step + 1), grid_order([source.axes])).values
        return
    files = steps(source.file or "")
    for file in (files[step] for step in _some(len(files))):
        if name and (mesh := file.mesh(source.block)) and (found := mesh.associations(name)):
            yield mesh.array(name, source.at or found[0])
        else:
            yield np.asarray(file.array(name))


def _some(count: int) -> list[int]:
    return sorted({0, count // 2, count - 1})

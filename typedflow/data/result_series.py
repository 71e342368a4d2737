"""A result in time: a .pvd file that lists a folder of steps, and the times that they have."""

import math
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

from typedflow.data.config.structure import TimeConfig
from typedflow.data.formats.meshes.writing import mesh_bytes
from typedflow.data.formats.protocol import Floats
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.data.result_files import ResultFiles
from typedflow.data.timelines import shown_time, step_at, step_length
from typedflow.data.windows import Window, steps_after_history, still_values, training_times
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.files import atomic_path, write_text


class SeriesFiles:
    """The steps go to a new folder, so an earlier result stays whole until the .pvd file is replaced."""

    def __init__(self, results: ResultFiles, path: Path, sources: Sequence[Path]) -> None:
        results.require_free(path, sources)
        self.path, self._results = path, results
        names = (f"{path.stem}_steps{f'_{number}' * (number > 1)}" for number in count(1))
        self._folder = next(each for each in map(path.with_name, names) if not each.exists())
        self._partial = path.with_name(f".partial-{secrets.token_hex(6)}")
        self._steps: dict[float, str] = {}

    def __enter__(self) -> Self:
        return self

    def add(self, time: float, mesh: Any, suffix: str) -> None:
        if not math.isfinite(time) or time <= next(reversed(self._steps), -math.inf):
            raise DataError(
                f'step {len(self._steps)} has the time {shown_time(time)}. Give "times" that rise.'
            )
        name = f"{self.path.stem}_{len(self._steps):04}{suffix}"
        if not self._steps:
            self._results.require_free(self._folder / name, ())
        # VTK would write the time of the file that the mesh came from.
        if (facts := mesh.GetInformation()).Has(mesh.DATA_TIME_STEP()):
            facts.Set(mesh.DATA_TIME_STEP(), time)
        with atomic_path(self._partial / name) as partial:
            partial.write_bytes(mesh_bytes(mesh, suffix, self._results.mark))
        self._steps[time] = name

    def __exit__(self, error: object, *_: object) -> None:
        unlisted = self._partial
        try:
            if error is None:
                earlier = self._listed()
                unlisted = self._partial.rename(self._folder)
                write_text(self.path, self._text())
                unlisted = self._partial
                self._remove(earlier)
        finally:
            shutil.rmtree(unlisted, ignore_errors=True)

    def _text(self) -> str:
        root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
        steps = ElementTree.SubElement(root, "Collection")
        for time, name in self._steps.items():
            ElementTree.SubElement(steps, "DataSet", timestep=repr(time), file=f"{self._folder.name}/{name}")
        ElementTree.indent(root)
        return (
            f'<?xml version="1.0"?>\n<!--{self._results.mark}-->\n{ElementTree.tostring(root, "unicode")}\n'
        )

    def _listed(self) -> list[Path]:
        """The steps of an earlier result, unless their folder is gone and has left its name to these."""
        with suppress(FileNotFoundError, ElementTree.ParseError):
            files = (each.get("file", "") for each in ElementTree.parse(self.path).iter("DataSet"))
            steps = (
                self.path.parent / file for file in files if Path(file).parent.name.startswith(self.path.stem)
            )
            return [step for step in steps if step.is_file() and step.parent.parent == self.path.parent]
        return []

    def _remove(self, steps: list[Path]) -> None:
        """Delete the files of an earlier series. What a user has saved among them stays."""
        for step in filter(self._results.is_own, steps):
            step.unlink()
        for folder in {step.parent for step in steps}:
            if not any(folder.iterdir()):
                folder.rmdir()


class MeshSteps:
    """Which step's mesh stands for a time, where each step has its own positions."""

    def __init__(self, layout: Layout, case: str) -> None:
        self._layout, self._case = layout, case
        self._standing: set[str] = set()

    @cached_property
    def _times(self) -> Floats:
        return CaseReader(self._layout, self._case).times()

    def at(self, time: float, domain: str) -> int:
        if domain in self._standing:
            return 0
        with suppress(DataError):
            return step_at(self._times, time, self._case)
        if not still_values(self._layout, self._case, [key := self._layout.specs.position_key(domain)]):
            raise DataError(
                f"case {quoted(self._case)}: {quoted(domain)} moves, and the data does not say where it is "
                f"at the time {shown_time(time)}. Write only the steps that it has, up to "
                f"{shown_time(self._times[-1])}, or "
                f"give {quoted(key)} among the fields."
            )
        self._standing.add(domain)
        return 0


def times_after(layout: Layout, window: Window, time: TimeConfig) -> Iterator[float]:
    """The times that follow a window's history, a stride apart. Past the data, they keep its pace."""
    times = CaseReader(layout, window.case).times()
    later = steps_after_history(window.steps.start, len(times), time)
    yield from times[later].tolist()
    # A case that is only an initial state steps as the training cases do.
    lengths = map(step_length, chain([times], (each for _, each in training_times(layout))))
    if time.uneven_steps or (length := next(filter(None, lengths), None)) is None:
        raise DataError(
            f"case {quoted(window.case)}: its data ends at the time {shown_time(times[-1])}, and does not "
            'say how long the steps after that are. Pass "times", with one for each step.'
        )
    for step in count(later.start + len(later) * time.stride, time.stride):
        yield float(times[-1]) + (step - len(times) + 1) * length

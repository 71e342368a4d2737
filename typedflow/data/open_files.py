"""The open files of one case."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from typedflow.data.axes import NamedArray, lines_among
from typedflow.data.clocks import Clock, time_in, time_value
from typedflow.data.config.axes import TIME
from typedflow.data.config.dataset import EvenlySpaced, Time
from typedflow.data.faults import naming
from typedflow.data.formats.protocol import Floats, MeshRows, Reader, ReadOptions
from typedflow.data.layout import Layout
from typedflow.data.memos import KnownTimes
from typedflow.data.stamps import Stamp, file_stamp
from typedflow.data.timelines import Timeline, checked_times, shared_timeline, step_at
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed


class OpenFiles:
    """Opens each file of a case once, with only the arrays that `keys` need.

    Where each time step has its own file or mesh, those of one `step` are open.
    """

    def __init__(
        self, layout: Layout, case: str, keys: Sequence[str] = (), verify: bool = False, step: int = 0
    ) -> None:
        self.layout = layout
        self.case = case
        self.keys = keys
        self.step = step
        self._verify = verify
        self._by_key: dict[str, Reader] = {}
        self._by_file: dict[tuple[object, ...], Reader] = {}

    def array_names(self, key: str) -> tuple[str, ...]:
        """A key without a source has its own name in a case's one file."""
        layout = self.layout
        unlisted = layout.case_files and key not in layout.sources and layout.fields[key].role != "position"
        return (key,) if unlisted else layout.source(key).arrays

    def reader(self, key: str) -> Reader:
        if key not in self._by_key:
            self._by_key[key] = self._open(key)
        return self._by_key[key]

    def mesh(self, key: str) -> MeshRows | None:
        """For a key of a `grid`, the rows of a structured mesh come in that grid's order."""
        mesh = self.reader(key).mesh(self.layout.source(key).block)
        return (mesh and self.layout.is_on_grid(key) and mesh.as_grid) or mesh

    def named_arrays(self, key: str) -> list[NamedArray]:
        """The arrays of a key whose source has `axes`."""
        if isinstance(source := self.layout.source(key), EvenlySpaced):
            return self.named_arrays(source.like)
        return NamedArray.all_of(self.reader(key), key, source)

    def go_to(self, step: int) -> None:
        if step != self.step:
            source = self.layout.source
            self._by_key = {
                key: each for key, each in self._by_key.items() if not source(key).opens_each_step
            }
            self._by_file = {at: each for at, each in self._by_file.items() if each in self._by_key.values()}
            self.step = step

    def times(self) -> Floats:
        """The times of the case's time steps, on which all keys that vary must agree."""
        return self.layout.store.times(self.case) if self.layout.store else self._known_times().times

    def in_file(self, key: str, steps: range) -> range:
        """Time steps as a key's files number them, which includes those that `since` leaves out."""
        source = self.layout.source(key)
        skipped = 0 if source.since is None else self._known_times().by_source[source].skipped
        return range(steps.start + skipped, steps.stop + skipped, steps.step)

    def require_on_time(self, key: str) -> None:
        """Refuse the open file of a series if its own time belies the number in its name."""
        layout, source = self.layout, self.layout.source(key)
        if not (source.is_series and source.varies) or source.times:
            return
        clocks, place = layout.memos.clocks, (layout.holder(self.case), source.file)
        if place not in clocks:
            if time_value(self.reader(key)) is None:
                return
            times, paths = self._known_times().times, layout.series(self.case, key).paths
            steps = self.in_file(key, range(len(times)))
            ends = (self._open_once(paths[step]) for step in (steps[0], steps[-1]))
            clocks[place] = Clock.of(times, *map(time_value, ends))
        if clock := clocks[place]:
            usual = next(each for (_, file), each in clocks.items() if each and file == source.file)
            clock.require_on_time(self.reader(key), self.step, usual)

    def _open_once(self, path: Path) -> Reader:
        return self.layout.open(path, ReadOptions(trust_pt_files=self.layout.trust_pt_files))

    def _known_times(self) -> KnownTimes:
        layout = self.layout
        keys = [
            key for key, each in layout.sources.items() if each.varies and not layout.fields[key].describes
        ]
        has_own = any(layout.source(key).times and not layout.source(key).is_series for key in keys)
        owner = self.case if has_own else layout.holder(self.case)
        known = layout.memos.times.get(owner)
        if known is None or _stamps(known.stamps) != known.stamps:
            timelines, stamps = {}, dict[Path, Stamp]()
            for key in [key for key in keys if layout.has(self.case, key)] or keys[:1]:
                with naming(self.case, key):
                    stamps |= _stamps([path := layout.file(self.case, key)])
                    source = layout.source(key)
                    timelines[key] = self.timeline(key).between(source.since, source.until, path)
            by_source = {layout.source(key): each for key, each in timelines.items()}
            known = KnownTimes(shared_timeline(self.case, timelines).times, by_source, stamps)
            layout.memos.times[owner] = known
        return known

    def timeline(self, key: str) -> Timeline:
        layout, source = self.layout, self.layout.source(key)
        path = layout.file(self.case, key)
        if source.is_series:
            series = layout.series(self.case, key)
            if source.times is None:
                return Timeline(series.times)
            own = [time_in(self._open_once(each), source.times) for each in series.paths]
            return Timeline(checked_times(np.array(own), path))
        if TIME not in source.axes:
            file = self._reader(key, path, None)
            if not (times := file.times()):
                raise DataError(f'{path}: has no times. Name a series of files, as in "flow_{{time}}.vtu".')
            return Timeline(checked_times(np.unique(times), path))
        arrays = self.named_arrays(key)
        count = (lines_among(arrays) or arrays)[0].sizes()[TIME]
        if source.times is None:
            return Timeline(np.arange(count, dtype=np.float64), is_stated=False)
        return Timeline(checked_times(arrays[0].times(source.times, layout.number(self.case), count), path))

    def steps_of(self, key: str) -> range:
        """The one step that is read along an array's axis of time."""
        time = self.layout.source(key).one_time
        step = self.step if time is None else step_at(self.timeline(key).times, time, self.reader(key).path)
        return range(step, step + 1)

    def _open(self, key: str) -> Reader:
        path, source = self.layout.file(self.case, key), self.layout.source(key)
        time = None if source.is_series or TIME in source.axes else source.one_time
        if source.opens_each_step:
            time = float(self.times()[self.step])
            if source.is_series:
                [step] = self.in_file(key, range(self.step, self.step + 1))
                path, time = self.layout.series(self.case, key).paths[step], None
        return self._reader(key, path, time)

    def _reader(self, key: str, path: Path, time: Time) -> Reader:
        source, layout = self.layout.source(key), self.layout
        if (place := (path, time, source.decimal, bool(source.axes))) not in self._by_file:
            in_parts = bool(source.axes) and not source.is_series
            options = ReadOptions(
                time,
                self._wanted,
                layout.mmap,
                self._verify,
                source.decimal,
                layout.trust_pt_files,
                in_parts,
                in_trajectory=any(
                    each.time == "all" and each.file == source.file for each in layout.sources.values()
                ),
            )
            self._by_file[place] = layout.open(path, options)
        reader = self._by_file[place]
        of_meshes = (
            ("block", "derive") if source.is_series or TIME in source.axes else ("block", "time", "derive")
        )
        stray = [name for name in of_meshes if getattr(source, name) not in (None, ())]
        if stray and not reader.associations:
            fix = ' For the steps of an array, name "time" among its "axes".' * ("time" in stray)
            raise DataError(f"{path}: is no mesh. {listed(stray)} needs the file of a mesh.{fix}")
        if source.transpose and reader.associations:
            raise DataError(f'{path}: is a mesh, whose arrays have a row for each point. Remove "transpose".')
        return reader

    @cached_property
    def _wanted(self) -> set[str]:
        # Distances are derived at positions that need not be among the keys.
        positions = [key for key in self.layout.sources if self.layout.fields[key].role == "position"]
        return {name for key in (*self.keys, *positions) for name in self.array_names(key)}


def _stamps(paths: Iterable[Path]) -> dict[Path, Stamp]:
    """The stamp of each file that is still there."""
    stamps = {}
    for path in paths:
        with suppress(OSError):
            stamps[path] = file_stamp(path.stat())
    return stamps

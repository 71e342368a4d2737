"""A domain of arrays with more axes than rows and channels: grids, trajectories, and many cases in one."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.data.axes import NamedArray
from typedflow.data.config.axes import CASE, CHANNEL, ROW, SPACE, TIME, grid_order
from typedflow.data.drafting.axis_names import Names, axes_beside, guessed_axes, meaning_of
from typedflow.data.drafting.choices import Choices
from typedflow.data.drafting.columns import Column, SourceKeys, columns_of, is_bookkeeping
from typedflow.data.drafting.contents import POSITION, Candidate
from typedflow.data.formats import stem
from typedflow.data.formats.protocol import Reader, StoredArray
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted

_INPUT = re.compile(
    r"(.*_)?(x|a|k|f|nu|inputs?|coeff\w*|perm\w*|forc\w*|source|mask|sdf|[a-z]0|init\w*)", re.IGNORECASE
)
_FEWEST_GROUPS = 3


class _FileArray(NamedTuple):
    file: str
    reader: Reader
    stored: StoredArray
    axes: Names = ()

    @property
    def name(self) -> str:
        return self.stored.name.rpartition("/")[2] or stem(Path(self.file))

    @property
    def label(self) -> str:
        return f"{quoted(self.stored.name or self.file)} {list(self.stored.shape)}"

    @property
    def size(self) -> int:
        return math.prod(self.stored.shape)

    @property
    def sizes(self) -> dict[str, int]:
        return {
            name: size for name, size in zip(self.axes, self.stored.shape, strict=True) if name != CHANNEL
        }

    @property
    def width(self) -> int:
        return self.size // math.prod(self.sizes.values())

    @property
    def is_line(self) -> bool:
        return self.size == max(self.stored.shape, default=0)

    def first_values(self, grid: Sequence[str]) -> NDArray[Any]:
        return NamedArray(self.reader, self.stored.name or None, self.axes).read(0, range(1), grid).values


def stack_candidate(readers: dict[str, Reader], has_cases: bool, choices: Choices) -> Candidate | None:
    """The largest array and those that fit it. `has_cases` is whether each is likely to hold several."""
    arrays = [
        _FileArray(file, reader, each, tuple(map(meaning_of, each.axes)))
        for file, reader in readers.items()
        for each in reader.arrays()
        if all(each.shape) and each.shape and not is_bookkeeping(each.name)
    ]
    _refuse_a_group_for_each_case(arrays)
    places = next((each for each in arrays if _are_positions(each)), None)
    fields = [each for each in arrays if each is not places and not each.is_line]
    fields = [each for each in fields if len(choices.axes) in (0, len(each.stored.shape))]
    if not fields:
        return None
    largest = max(fields, key=lambda each: (each.size, not _INPUT.fullmatch(each.name)))
    is_stated = bool(largest.axes) and not choices.axes
    # In a file that names dimensions, an array without them only stands for one.
    arrays = [
        each for each in arrays if each is not largest and each is not places and (each.axes or not is_stated)
    ]
    lines = {meaning_of(each.name): each for each in arrays if each.is_line or each.axes == (CASE, TIME)}
    axes = choices.axes or largest.axes or _guessed(largest, places, lines, arrays, has_cases, choices)
    if not axes or len({*axes} - {CHANNEL}) < len(axes) - axes.count(CHANNEL):
        return None
    main = largest._replace(axes=axes)
    # Times that fit no step are still no values of the cases, however many they are.
    arrays = [each for each in arrays if TIME not in axes or each is not lines.get(TIME)]
    lines = {axis: each for axis, each in lines.items() if main.sizes.get(axis) == _length(each)}
    others = [_beside(each, main, is_stated) for each in arrays if each not in lines.values()]
    domain = _domain(main, places, lines, [each for each in others if each], choices)
    if domain:
        by = "given" if choices.axes else "as its file names them" if is_stated else "by their sizes"
        fix = "" if choices.axes else " `--axes` drafts with others."
        domain.guesses.insert(0, f'{main.label} has the axes "{" ".join(axes)}", {by}.{fix}')
    return domain


def _length(line: _FileArray) -> int:
    return line.size if line.is_line else line.stored.shape[-1]


def _are_positions(array: _FileArray) -> bool:
    shape = array.stored.shape
    is_named = POSITION.search(array.name) or array.name.lower() in ("grid", "nodes")
    return bool(is_named) and not array.is_line and not {shape[0], shape[-1]}.isdisjoint((2, 3))


def _without_channel(places: _FileArray) -> tuple[int, tuple[int, ...]]:
    """Which axis of positions has their coordinates, and the sizes of the others."""
    shape = places.stored.shape
    return (len(shape) - 1, shape[:-1]) if shape[-1] in (2, 3) else (0, shape[1:])


def _guessed(
    main: _FileArray,
    places: _FileArray | None,
    lines: dict[str, _FileArray],
    others: list[_FileArray],
    has_cases: bool,
    choices: Choices,
) -> Names | None:
    shape = main.stored.shape
    known = {axis: each.size for axis, each in lines.items() if axis in (TIME, *SPACE)}
    if places:
        channel, sizes = _without_channel(places)
        width = places.stored.shape[channel]
        is_grid = choices.grid or sizes[0] != shape[0] or not (has_cases or choices.time)
        space = dict(zip(SPACE, sizes[-width:], strict=False)) if is_grid and sizes[1:] else {ROW: sizes[-1]}
        known = {axis: size for axis, size in known.items() if axis == TIME} | space
    # Coordinates of one length are those of points, unless the array has that length for each.
    elif len(sizes := tuple(known[axis] for axis in SPACE if axis in known)) > 1 == shape.count(sizes[0]):
        known = known if len(set(sizes)) > 1 else {TIME: known.get(TIME, 0), ROW: sizes[0]}
    # That is PDEBench's name, and each of its files holds many cases.
    has_cases |= any(each.name == "x-coordinate" for each in others)
    axes = guessed_axes(shape, known, [each.stored.shape for each in others], has_cases, choices)
    # A lone table is more likely of points whose positions are missing.
    return None if {*(axes or ())} <= {SPACE[0], CHANNEL} and not (known or choices.grid) else axes


def _beside(array: _FileArray, main: _FileArray, is_stated: bool) -> _FileArray | None:
    axes = array.axes if is_stated else axes_beside(array.stored.shape, main.sizes)
    named = array._replace(axes=axes) if axes else None
    return named if named and named.sizes.items() <= main.sizes.items() else None


def _domain(
    main: _FileArray,
    places: _FileArray | None,
    lines: dict[str, _FileArray],
    others: list[_FileArray],
    choices: Choices,
) -> Candidate | None:
    grid, guesses = grid_order([main.axes]), list[str]()
    space = set(grid or [ROW])
    if not space <= set(main.axes):
        return None
    on_domain = [main, *(each for each in others if space <= set(each.axes))]
    # A network's input and output are often saved as "x" and "y".
    parts = [each for each in on_domain if meaning_of(each.name) in SPACE]
    parts = parts if 1 < len(parts) < len(on_domain) and len({(e.file, e.axes) for e in parts}) == 1 else []
    position = _position(main, places, lines, sorted(parts, key=lambda each: meaning_of(each.name)))
    if position is None:
        return None
    if not position.source:
        guesses.append(
            "No array has coordinates, so the points are evenly spaced from 0 to 1 along each axis."
        )
    on_domain = [each for each in on_domain if each not in parts]
    if TIME in main.axes and choices.time is not False:
        steady = [each for each in on_domain if TIME not in each.axes]
        starts = [each for each in steady if np.array_equal(each.first_values(grid), main.first_values(grid))]
        guesses += (f"{each.label} is the first step of {main.label}, and is not read." for each in starts)
        on_domain = [each for each in on_domain if each not in starts]
        inputs = [each for each in steady if each not in starts]
    else:
        shared = {CASE, TIME} & set(main.axes)
        inputs = [each for each in on_domain if _INPUT.fullmatch(each.name) or not shared <= set(each.axes)]
        inputs = [each for each in inputs if each is not main or len(inputs) < len(on_domain)]
    if inputs:
        guesses.append(f"Inputs, by their names or axes: {', '.join(each.label for each in inputs)}.")
    if of_case := [each for each in others if CASE in each.axes and set(each.axes) <= {CASE, CHANNEL}]:
        guesses.append(f"Conditioning, with values for each case: {', '.join(e.label for e in of_case)}.")
    times = lines.get(TIME)
    if TIME in main.axes and not times:
        guesses.append('No array has a time for each step, so they are 0, 1, 2. Name one under "times".')
    time = "last" if choices.time is False else None
    return Candidate(
        f"{quoted((places or main).name)} of {quoted((places or main).file)}",
        math.prod(main.sizes[axis] for axis in space),
        position._replace(source=position.source and _in_time(position.source, times, time)),
        list(_columns([each for each in on_domain if each not in inputs], times, time)),
        position.width if grid else 0,
        features=list(_columns(inputs, times, time)),
        conditioning=list(_columns(of_case, times, time)),
        grid=tuple(main.sizes[axis] for axis in grid),
        guesses=guesses,
    )


def _position(
    main: _FileArray, places: _FileArray | None, lines: dict[str, _FileArray], parts: list[_FileArray]
) -> Column | None:
    grid = grid_order([main.axes])
    if places:
        channel, sizes = _without_channel(places)
        axes = axes_beside(sizes, main.sizes) or ()
        if set(grid or [ROW]) <= set(axes) and CHANNEL not in axes:
            parts = [places._replace(axes=(*axes[:channel], CHANNEL, *axes[channel:]))]
    own = [lines[axis] for axis in grid if axis in lines]
    if not parts and grid and len(own) == len(grid) and len({each.file for each in own}) == 1:
        return Column("position", len(grid), _source(own, grid))
    if parts:
        return Column("position", sum(each.width for each in parts), _source(parts, parts[0].axes))
    return Column("position", len(grid), {}) if grid else None


def _source(parts: list[_FileArray], axes: Names) -> SourceKeys:
    names = [each.stored.name for each in parts]
    return {"file": parts[0].file, "array": names if names[1:] else names[0], "axes": " ".join(axes)}


def _in_time(source: SourceKeys, times: _FileArray | None, time: str | None) -> SourceKeys:
    if TIME not in str(source["axes"]).split():
        return source
    is_beside = times is not None and times.file == source["file"]
    return {**source, "times": times.stored.name if times and is_beside else None, "time": time}


def _columns(arrays: list[_FileArray], times: _FileArray | None, time: str | None) -> Iterator[Column]:
    """Arrays that are laid out alike may be the parts of one vector."""
    for file, axes in dict.fromkeys((each.file, each.axes) for each in arrays):
        alike = [each for each in arrays if (each.file, each.axes) == (file, axes)]
        stored = [each.stored._replace(width=each.width) for each in alike]
        source = _in_time({"file": file, "axes": " ".join(axes)}, times, time)
        for column in columns_of(stored, source):
            yield column._replace(name=column.name.rpartition("/")[2] or stem(Path(file)))


def _refuse_a_group_for_each_case(arrays: list[_FileArray]) -> None:
    groups = {each.stored.name.partition("/")[0] for each in arrays if len(each.stored.shape) > 2}
    if len(groups) >= _FEWEST_GROUPS and all(group.isdigit() for group in groups):
        raise DataError(
            f"{arrays[0].reader.path}: has a group for each case, {listed(sorted(groups))}, and cases can "
            "only be files, folders or an axis. Stack the arrays, as with h5py's VirtualLayout."
        )

"""The `dataset` section of a config: where the cases lie, and which file holds each field."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, JsonValue, model_validator

from typedflow.data.config.axes import CASE, ROW, TIME, Axes, grid_axes_among, grid_order
from typedflow.data.config.rescaling import rescaling_fault
from typedflow.data.config.splits import Patterns, Split
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.base import (
    ConfigModel,
    Integer,
    Keys,
    SampleKey,
    config_path,
    fault_at,
    forward_slashes,
    refuse_unknown,
)
from typedflow.specs.fields import SampleField
from typedflow.specs.forms import (
    EMPTY_IF_NULL,
    NULL,
    ONE_OR_MANY,
    TEXT,
    Form,
    Json,
    also,
    completed_as,
    either,
    empty_if_null,
    lone_or_listed,
    one_or_many,
)
from typedflow.specs.model import Name

Association = Literal["point", "cell"]
ASSOCIATIONS: tuple[Association, ...] = get_args(Association)
Time = float | Literal["last"] | None
# In a file's name, it stands for the number that tells the files of a series apart.
TIME_IN_NAME = "{time}"
DecimalMark = Literal[".", ","]
_OF_EDGES = {"file", "array", "at", "block", "time", "transpose"}


def _file_shorthand(value: object) -> object:
    return {"file": value} if isinstance(value, str) else empty_if_null(value)


def _array_names(value: object) -> object:
    names = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    if value is not None and not (names and all(isinstance(name, str) and name for name in names)):
        raise ValueError(
            "expected a name or a list of names (in quotes, if one looks like a number), "
            f"got {quoted(value)}. "
            'To take columns by number, write "columns".'
        )
    return names[0] if len(names) == 1 else tuple(names)


def _time(value: object) -> object:
    if value is None or value in ("last", "all"):
        return value
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError):
            if math.isfinite(time := float(value)):
                return time
    raise ValueError(f'expected a number, "last" or "all", got {quoted(value)}.')


def _written_blocks(schema: Json) -> Json:
    return lone_or_listed({**schema, "items": either(schema["items"], {"type": "integer"})})


def _block_names(value: object) -> object:
    """Blocks without a name go by their number, which needs no quotes."""
    names = one_or_many(value)
    if not isinstance(names, Sequence):
        return names
    return [str(name) if type(name) is int else name for name in names]


class FieldSource(ConfigModel):
    """Where one field lies: in a file of each case, or in a table with a row for each case."""

    file: Annotated[Name, AfterValidator(forward_slashes)] | None = None
    """A file in the case's folder, by its name or by a pattern that matches one file.

    The end of the name tells the format. `{case}` stands for the case's own name, and `{time}` for the time
    of a time step, as in `"flow_{time}.vtu"`. Under `dataset.files`, a source without `file` reads the case's
    own file, and any other file is looked for beside it.
    """
    array: Annotated[str | tuple[str, ...] | None, BeforeValidator(_array_names)] = None
    """The name of an array, an entry or a column in the file. A list makes one vector of its parts.

    A name that looks like a number needs quotes.
    """
    at: Association | None = None
    """Whether the rows of the whole domain are the mesh's points or its cells.

    It is needed only where an array exists as both. With it, a case that has the other kind is an error;
    without it, that case gets a warning.
    """
    derive: Literal["normals", "area", "sdf", "block"] | None = None
    """Computes the field from the mesh in `file`: unit normals, areas, signed distances, or each row's patch.

    `block` gives a row the number of the first entry of the key `block` that it lies on, from 1, or else 0.
    Deriving happens on every read, so convert such a data set before training.
    """
    block: Annotated[tuple[Name, ...], Form(_written_blocks, _block_names)] = ()
    """The blocks of a mesh file to read: names, paths such as `boundary/inlet`, or patterns such as
    `"*Wall"`.

    A block takes in those below it. Several are merged in the file's order, each once. A block without a name
    goes by its number, from 0, and siblings of one name are `wall#1` and `wall#2`.

    Positions without a `block` take that of their domain's arrays in the same file, if those agree.
    """
    time: Annotated[Time | Literal["all"], BeforeValidator(_time)] = None
    """Which time to read from a file that has several: a number, `last`, or `all` for a trajectory.

    Positions and derived fields without a `time` take that of their domain's arrays in the same file, if
    those agree. Runs may end at different times, so `last` does not notice one that stopped halfway. Give a
    number if all runs must reach it.
    """
    axes: Axes = ()
    """The names of an array's axes in the file's order, as in `"case time x y"`.

    `case` counts cases, `time` time steps, `row` the rows of a domain that is no grid, and `channel` the
    components of a value. Any other name is an axis of a grid. Every axis needs a name, even one of size 1.
    """
    times: Name | None = None
    """The array in the same file that holds the times. Without it, an axis `time` counts 0, 1, 2.

    For files with `{time}` in their names, it is the array with each file's own time, such as `TimeValue`.
    All those files are then read when the data set opens.
    """
    since: FiniteFloat | None = None
    """Leaves out the time steps before this time, such as a solver's initial state."""
    until: FiniteFloat | None = None
    """Leaves out the time steps after this time."""
    columns: Annotated[tuple[Annotated[Integer, Field(ge=0)], ...], ONE_OR_MANY] = ()
    """The columns to take of a wider array, counted from 0."""
    transpose: bool | None = None
    """Whether the array has a column for each point, as MATLAB and Fortran write it.

    With `columns`, an array that is far wider than long is refused unless this is stated as `true` or
    `false`.
    """
    table: Annotated[Path, AfterValidator(config_path)] | None = None
    """In place of `file`: a table with a row for each case. The path is relative to the config.

    It needs `key`, and `array` for the columns to read. Each case must have exactly one row. Rows that match
    no case, such as units or totals, may hold anything.
    """
    key: Name | None = None
    """The column of `table` that has each case's name, or the number in that name."""
    decimal: DecimalMark | None = None
    """The decimal mark of a CSV file whose numbers, such as `1,234`, do not show it."""
    scale: Annotated[tuple[FiniteFloat, ...], ONE_OR_MANY] = ()
    """Multiplies the values, as to change their unit. It is one number, or one for each column.

    A sample has `value * scale + offset`, computed in float64 and before `dataset.origin` is subtracted.
    Statistics, stores and predictions have the rescaled values.

    A derived field follows the positions that are read from the same file. For a mesh in another file, such
    as an STL in millimetres beside a volume in metres, `scale` and `offset` place that mesh. A negative
    `scale` there turns normals and distances to the other side, as for a duct.
    """
    offset: Annotated[tuple[FiniteFloat, ...], ONE_OR_MANY] = ()
    """Is added after `scale`. It is one number, or one for each column. Under `derive` it moves the mesh."""

    @property
    def sign(self) -> Literal[1, -1]:
        """Under `derive`, -1 takes the other side of the mesh for its outside."""
        return -1 if self.scale and self.scale[0] < 0 else 1

    @property
    def varies(self) -> bool:
        """Whether it gives a value for each time step."""
        return self.time == "all" or (self.time is None and (TIME in self.axes or self.is_series))

    @property
    def is_series(self) -> bool:
        """Whether each time step has a file of its own."""
        return TIME_IN_NAME in (self.file or "")

    @property
    def opens_each_step(self) -> bool:
        """Whether its time steps are files or meshes, and not an axis of one array."""
        return self.varies and TIME not in self.axes

    @property
    def one_time(self) -> Time:
        """The `time` that it names; None for a whole trajectory."""
        return None if self.time == "all" else self.time

    @property
    def arrays(self) -> tuple[str, ...]:
        """The names under `array`, whether it has none, one or several."""
        return (self.array,) if isinstance(self.array, str) else self.array or ()

    def portable(self) -> dict[str, JsonValue]:
        """Its keys, with nothing that changes when the project moves."""
        keys = self.model_dump(mode="json", exclude_defaults=True)
        return keys | ({"table": self.table.name} if self.table else {})

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if self.array and self.derive:
            raise ConfigError(
                'a field is read from an "array" or made by "derive". Keep one of the two.'
            )._at("derive")
        if self.key and not self.table:
            raise ConfigError('"key" is the column of a "table" that names the cases. Add the "table".')._at(
                "key"
            )
        if self.table and not (self.key and self.array):
            raise ConfigError(
                'a "table" needs "key", the column that names the cases, and "array", the columns to read.'
            )._at("table")
        self._check_axes()
        stray = [
            key
            for key in ("file", "at", "block", "time", "transpose", "axes")
            if getattr(self, key) not in (None, ())
        ]
        if self.table and stray:
            raise ConfigError(f'{listed(stray)} cannot go with "table". Keep one or the other.')._at(stray[0])
        return self

    def _check_axes(self) -> None:
        of_meshes = [
            key for key in ("at", "block", "derive", "transpose") if getattr(self, key) not in (None, ())
        ]
        if self.axes and of_meshes:
            raise ConfigError(f'{listed(of_meshes)} cannot go with "axes". Keep one or the other.')._at(
                "axes"
            )
        if re.search(rf"[*?]{re.escape(TIME_IN_NAME)}|{re.escape(TIME_IN_NAME)}[*?]", self.file or ""):
            raise ConfigError(
                f'a wildcard next to "{TIME_IN_NAME}" could take some of its digits. Write what stands '
                "between."
            )._at("file")
        if (self.since, self.until) != (None, None) and not self.varies:
            raise ConfigError('"since" and "until" need a source with steps, such as "time: all".')._at(
                "until" if self.since is None else "since"
            )
        if self.times and TIME not in self.axes and not (self.is_series and self.varies):
            raise ConfigError(
                '"times" are those along an axis "time", or of all files with "{time}" in their name.'
            )._at("times")
        if TIME in self.axes and self.is_series:
            raise ConfigError(
                "the steps are files or an axis, not both. Join the files, or drop the axis."
            )._at("axes")


class EvenlySpaced(FieldSource):
    """The source of the positions of a grid whose files have none: evenly spaced from 0 to 1."""

    like: str
    """The key of another array on that grid, whose file this names too."""

    @property
    def varies(self) -> bool:
        """Never: the grid stands still, even where its `axes` include time."""
        return False


def declared_grid_axes(
    sources: Mapping[str, FieldSource], fields: Mapping[str, SampleField], domain: str | None
) -> tuple[str, ...]:
    """The axes of the grid that a domain's sources name under `axes`; none for plain rows."""
    on_domain = (each for key, each in sources.items() if key in fields and fields[key].domain == domain)
    return grid_order(each.axes for each in on_domain)


class DatasetConfig(ConfigModel):
    """Where the cases lie, how they are split, and which file holds each field."""

    root: Annotated[Path, AfterValidator(config_path)]
    """The folder above the cases, or a store. The path is relative to the config."""
    cases: Patterns = ("*",)
    """One pattern or several for the folders that are a case each, such as `"run_*"` or `"param*/*"`.

    A case's name is its path below `root`. Cases come in natural order, so `run_2` is before `run_10`. Files,
    hidden folders and system litter are passed over. A pattern that matches nothing is an error.
    """
    splits: Annotated[dict[Name, Split], EMPTY_IF_NULL] = Field(default_factory=dict)
    """The cases of each split, by its name: patterns, a `file` that lists them, or a `fraction`.

    Unless it is listed, `train` has every case that no other split has. Every other split is held out of
    training. The name `all` is taken: it stands for every case.
    """
    fields: Annotated[
        dict[SampleKey, Annotated[FieldSource, also(TEXT, NULL, read=_file_shorthand)]], EMPTY_IF_NULL
    ] = Field(default_factory=dict)
    """The source of each sample key. A key that is not listed is read from `<key>.npy` or `<key>.pt`.

    A source is a mapping, or just the name of a file.
    """
    files: Patterns = ()
    """In place of `cases`: patterns of files that are a case each, such as `"*.vtp"`.

    Splits and tables may leave out the suffix of such a case. A key that `fields` does not list is the array
    of its own name, and positions are those of the mesh. An optional key is read only if it is listed.
    """
    exclude: Patterns = ()
    """Patterns of cases to leave out of every split. A pattern that matches no case is an error."""
    mmap: bool = True
    """Whether large arrays are memory-mapped and read on demand. Set `false` for files that change while in
    use.

    A sample outlasts a mapped file that is deleted or replaced. If the file is written to while its field is
    unread, reading that field is a `DataError`.
    """
    origin: tuple[FiniteFloat, ...] | None = None
    """A point near the body, which is subtracted from all positions before they are rounded to float32.

    It keeps the digits of a body that lies far from 0. `write_vtk` adds it again. It cannot help points that
    are float32 in their files already.
    """
    allow_rounding: Keys = ()
    """Sample keys that are read although float32 harms their values, as for a model that was trained on them.

    A store needs no such key, since its values were judged when they were converted.
    """
    allow_other_places: Annotated[tuple[Annotated[str, completed_as("domain")], ...], ONE_OR_MANY] = ()
    """Domains whose fields come from moved, scaled or deformed copies of one mesh, with the same order of
    rows.

    For any other domain, two meshes whose points lie in other places are an error.
    """
    trust_pt_files: bool = False
    """Reads `.pt` files under a torch before 2.10, where a crafted file can run code."""
    overlapping_splits: bool = False
    """Allows held-out splits to share cases. None ever shares a case with `train`."""

    @model_validator(mode="after")
    def _check_cases(self) -> Self:
        if not self.cases:
            raise ConfigError('"cases" is empty. Give a pattern for the folders, such as "run_*".')._at(
                "cases"
            )
        if "all" in self.splits:
            raise fault_at(("splits",), '"all" stands for every case. Give that split another name.', "all")
        if self.files and self.cases != ("*",):
            raise ConfigError(
                'a case is a folder ("cases") or a file ("files"). Keep one of the two; '
                'a pattern of "files" may include folders, as in "run_*/*.vtp".'
            )._at("files")
        return self

    def check_fields(self, known: Mapping[str, SampleField], position_dim: int) -> None:
        """Refuse sources that contradict the data spec or each other."""
        domains = {field.domain: None for field in known.values() if field.domain is not None}
        for name, choices in {
            "fields": known,
            "allow_rounding": known,
            "allow_other_places": domains,
        }.items():
            refuse_unknown(
                getattr(self, name),
                list(choices),
                ("dataset", name),
                ' If it is new, declare it under "data_specs".',
            )
        if self.origin is not None and len(self.origin) != position_dim:
            raise fault_at(
                ("dataset", "origin"), f"expected {position_dim} coordinates, got {len(self.origin)}."
            )
        declared: dict[str | None, tuple[str, Association]] = {}
        for key, source in self.fields.items():
            field = known[key]
            fault = self._source_fault(source, field, position_dim) or self._axes_fault(key, known)
            if fault := fault or rescaling_fault(key, self.fields, known):
                raise fault_at(("dataset", "fields", key), fault)
            if source.at and field.domain is not None:
                other, at = declared.setdefault(field.domain, (key, source.at))
                if at != source.at:
                    raise fault_at(
                        ("dataset", "fields"),
                        f'{listed([other, key])} share their rows, but differ in "at". '
                        "Give point data and cell data a domain each.",
                        key,
                    )

    def _axes_fault(self, key: str, known: Mapping[str, SampleField]) -> str | None:
        axes, domain = self.fields[key].axes, known[key].domain
        own, grid = grid_axes_among(axes), declared_grid_axes(self.fields, known, domain)
        if domain is None:
            has_rows = own or ROW in axes
            return (
                f'it lies on no domain, so its axes are among "{CASE}", "time" and "channel".'
                if has_rows
                else None
            )
        if axes and not own and ROW not in axes:
            return f'it lies on {quoted(domain)}, so one of its axes is "row", or some are those of a grid.'
        if own and set(own) != set(grid):
            return f"the fields of {quoted(domain)} have the axes {listed(grid)}. Name the same in each."
        [position] = [
            name for name, each in known.items() if (each.role, each.domain) == ("position", domain)
        ]
        if own and position not in self.fields and self.origin:
            return f'a grid without positions lies from 0 to 1. Remove "origin", or add {quoted(position)}.'
        if own and position not in self.fields and len(grid) != known[position].width:
            return (
                f"a grid without positions has a coordinate for each of its axes, {listed(grid)}, but "
                f'"position_dim" is {known[position].width}. Correct one, or add {quoted(position)}.'
            )
        return None

    def _source_fault(self, source: FieldSource, field: SampleField, position_dim: int) -> str | None:
        if not (source.file or source.table or self.files):
            return 'the key "file" is missing. Add it, or set "dataset.files" if each case is one file.'
        if field.role == "edges" and (stray := [*source.portable().keys() - _OF_EDGES]):
            return f"edges are a mesh's, or one array of each case. Remove {listed(sorted(stray))}."
        if source.derive == "block" and (source.scale or source.offset or source.columns):
            return (
                'the numbers of patches follow the order of "block". Remove "scale", "offset" and "columns".'
            )
        if source.table and field.domain is not None:
            return (
                'a "table" has one row for each case. For a CSV file with a row for each point, write "file".'
            )
        if source.derive and (field.role == "position" or field.domain is None):
            return 'only outputs and features can be derived, on the rows of a domain. Remove "derive".'
        if source.columns and len(source.columns) != field.width:
            return f'"columns" gives width {len(source.columns)}, but the data spec says {field.width}.'
        width = position_dim if source.derive == "normals" else 1
        if source.derive and not source.columns and field.width != width:
            return f'"derive: {source.derive}" gives width {width}, but the data spec says {field.width}.'
        return None

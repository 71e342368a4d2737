"""A source's `scale` and `offset`, and what they mean for the fields that are derived from its mesh."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField


class _Source(Protocol):
    """A `FieldSource`, whose module imports this one."""

    @property
    def file(self) -> str | None: ...
    @property
    def derive(self) -> str | None: ...
    @property
    def scale(self) -> tuple[float, ...]: ...
    @property
    def offset(self) -> tuple[float, ...]: ...


class Rescaling(NamedTuple):
    """Leads from a file's numbers to a sample's. Each part has one number, or one for each column."""

    scale: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)

    @classmethod
    def of(cls, source: _Source) -> "Rescaling":
        return cls(source.scale or UNCHANGED.scale, source.offset or UNCHANGED.offset)

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        """In float64, so that an offset gains digits. Without a change, the array is not even read."""
        return values if self == UNCHANGED else values * np.array(self.scale) + np.array(self.offset)

    def undo(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self == UNCHANGED else (values - np.array(self.offset)) / np.array(self.scale)

    def on_axes(self, axes: tuple[int, ...], width: int) -> "Rescaling":
        """For points of `width` coordinates, of which a sample keeps only `axes`."""
        scale, offset = np.full(width, self.scale[0] if len(self.scale) == 1 else 1.0), np.zeros(width)
        scale[list(axes)], offset[list(axes)] = self.scale, self.offset
        return Rescaling(tuple(scale.tolist()), tuple(offset.tolist()))


UNCHANGED = Rescaling()


def mesh_rescaling(key: str, sources: Mapping[str, _Source], fields: Mapping[str, SampleField]) -> Rescaling:
    """What places the mesh that `key` is derived from: the positions in the same file, or its own source."""
    if sharing := _positions_in_file(key, sources, fields):
        return Rescaling.of(sources[sharing]) if sharing in sources else UNCHANGED
    scale, offset = Rescaling.of(sources[key])
    return Rescaling(tuple(map(abs, scale)), offset)


def rescaling_fault(
    key: str, sources: Mapping[str, _Source], fields: Mapping[str, SampleField]
) -> str | None:
    source, field = sources[key], fields[key]
    if 0 in source.scale:
        return 'a "scale" of 0 would erase the values. To leave out a column, write "columns".'
    if source.derive:
        return _derived_fault(key, sources, fields)
    for name, numbers in {"scale": source.scale, "offset": source.offset}.items():
        if len(numbers) not in (0, 1, field.width):
            return (
                f'"{name}" has {len(numbers)} numbers, but the width is {field.width}. Give one, or one each.'
            )
    return None


def _derived_fault(key: str, sources: Mapping[str, _Source], fields: Mapping[str, SampleField]) -> str | None:
    source, placed = sources[key], mesh_rescaling(key, sources, fields)
    own = next(name for name, each in fields.items() if _places(each, fields[key].domain))
    sharing = _positions_in_file(key, sources, fields)
    if len(source.scale) > 1 or len(set(placed.scale)) > 1 or placed.scale[0] < 0:
        return (
            f"the mesh would be stretched or mirrored by the scale of {quoted(sharing or key)}. Give that "
            "one positive number, or store this field in a file."
        )
    if len(source.offset) not in (0, 1, fields[own].width):
        return f'"offset" moves the mesh, so it needs one number or {fields[own].width}.'
    if source.derive == "area" and source.scale and source.scale[0] < 0:
        return 'an area has no side to turn. Remove the sign of "scale".'
    if sharing:
        agreeing = (), (-1,), (placed.scale[0],), (-placed.scale[0],)
        if source.scale not in agreeing or source.offset not in ((), placed.offset):
            return (
                f'"scale" and "offset" place the mesh that a field is derived from, and {quoted(sharing)} '
                "has placed this one already. Remove them here: the field follows the positions."
            )
    elif own in sources and Rescaling.of(sources[own]) != UNCHANGED and not (source.scale or source.offset):
        return (
            f'{quoted(own)} has a "scale" or an "offset", and this mesh is in another file. Repeat them here '
            'if it has the same coordinates, or write "scale: 1" if it needs none.'
        )
    return None


def _positions_in_file(
    key: str, sources: Mapping[str, _Source], fields: Mapping[str, SampleField]
) -> str | None:
    """The key of the positions that are read from the same file, those of its own domain first."""
    # Under `dataset.files`, positions without a source are read from the case's own file.
    files = {name: each.file for name, each in sources.items()}
    found = [
        name for name, each in fields.items() if each.role == "position" and files.get(name) == files[key]
    ]
    return min(found, key=lambda name: fields[name].domain != fields[key].domain, default=None)


def _places(field: SampleField, domain: str | None) -> bool:
    return field.role == "position" and field.domain == domain

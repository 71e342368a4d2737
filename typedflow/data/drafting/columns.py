"""What solvers' names say about arrays: which are parts of one vector, and what they hold."""

import re
from typing import NamedTuple, Self

from typedflow.data.config.dataset import FieldSource
from typedflow.data.formats.protocol import StoredArray

SourceKeys = dict[str, object]
"""The keys of one entry of `dataset.fields`."""

_UNIT = re.compile(r"\s+(\(.*\)|\[.*\])$|(?<=^[xyzXYZ])(\(\w+\)|\[\w+\])$")
_BOOKKEEPING = re.compile(
    r"^vtk|^avt|^Points_Magnitude$|(ID|Id|_id)s?$|(?i:^ids?$|^(node|cell|point) ?(number|index)$)"
)
# Each has the vector's name and the axis, as in "x-velocity", "U_x", "Velocity[i]", "U:0" and "SV_U".
_COMPONENTS = [
    re.compile(form)
    for form in (
        r"(?P<axis>[xyzXYZ])[- ](?P<name>.+)",
        r"(?P<name>.*?)[_:. ]?(?P<axis>[xyzXYZ])",
        r"(?P<name>.+)\[(?P<axis>[ijkxyzXYZ012])\]",
        r"(?P<name>.+):(?P<axis>[012])",
        r"(?P<name>Points|U|UMean|[Vv]elocity|Normals)_(?P<axis>[012])",
        r"(?P<name>[Vv]elocity) (?P<axis>[uvwUVW])",
        r"(?P<prefix>|.*_)(?P<axis>[UVWuvw])",
    )
]
_USUAL_NAMES = {
    "pressure": "p|pmean|sv_p|press",
    "velocity": "u|umean|sv_velocity|vel",
    "friction": "wallshearstress|wallshearstressmean",
}
# OpenFOAM gives the stress with which the wall pulls on the fluid.
_OPPOSITE = ("wallShearStress", "wallShearStressMean")


class Column(NamedTuple):
    """An array, or several that are the parts of one vector."""

    name: str
    width: int
    source: SourceKeys
    flat: bool = False
    """Whether it has a third channel that a 2-D case goes without."""

    @property
    def arrays(self) -> list[str]:
        array = self.source["array"]
        return array if isinstance(array, list) else [str(array)]

    @property
    def keys(self) -> SourceKeys:
        """The keys of its source that are set."""
        return {key: value for key, value in self.source.items() if value or value == 0}

    @property
    def varies(self) -> bool:
        return FieldSource.model_validate(self.keys).varies

    def at_time(self, time: str | None) -> Self:
        return self._replace(source={**self.source, "time": time})

    def width_in(self, position_dim: int) -> int:
        return 2 if self.flat and position_dim == 2 else self.width


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.search(name))


def columns_of(arrays: list[StoredArray], source: SourceKeys) -> list[Column]:
    vectors: dict[str, dict[int, str]] = {}
    for each in arrays:
        # COMSOL starts its header with "%".
        if each.width == 1 and (component := _component(_UNIT.sub("", each.name.removeprefix("% ")))):
            vectors.setdefault(component[0], {})[component[1]] = each.name
    whole = {name: [axes[at] for at in sorted(axes)] for name, axes in vectors.items() if {0, 1} <= set(axes)}
    joined = {part for parts in whole.values() for part in parts}
    alone = [(_UNIT.sub("", each.name), each.width, each.name) for each in arrays if each.name not in joined]
    return [
        Column(name, width, {**source, "array": array, **({"scale": -1} if name in _OPPOSITE else {})})
        for name, width, array in (*alone, *((name, len(parts), parts) for name, parts in whole.items()))
    ]


def by_key_name(domain: str, columns: list[Column]) -> dict[str, Column]:
    """The outputs, under names that make good keys."""
    found: dict[str, Column] = {}
    for column in columns:
        name = re.sub(r"[\W_]+", "_", column.name.lower()).strip("_").removeprefix(f"{domain}_") or "values"
        name = next((usual for usual, forms in _USUAL_NAMES.items() if re.fullmatch(forms, name)), name)
        while name in found or name == "position" or name.endswith("_target"):
            name += "_2"
        found[name] = column
    return found


def _component(name: str) -> tuple[str, int] | None:
    """The vector that an array may be a part of, and its axis."""
    if not (found := next(filter(None, (form.fullmatch(name) for form in _COMPONENTS)), None)):
        return None
    parts = found.groupdict()
    vector = f"{parts['prefix']}velocity" if "prefix" in parts else parts["name"]
    return "position" if vector in ("", "Location") else vector, "xyz012uvwijk".index(
        parts["axis"].lower()
    ) % 3

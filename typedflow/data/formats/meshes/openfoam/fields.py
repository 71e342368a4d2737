"""The values that the file of a field holds."""

import re
from functools import cached_property

import numpy as np

from typedflow.data.faults import damaged
from typedflow.data.formats.meshes.filling import DIAGONAL_FIRST
from typedflow.data.formats.meshes.openfoam.dictionaries import Dictionary, FoamFile, matches, words
from typedflow.data.formats.meshes.openfoam.polymesh import FoamPatch
from typedflow.data.formats.meshes.openfoam.streams import EXPAND, WIDTHS, LazyList, bracketed_numbers
from typedflow.data.geometry.cells import Floats
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_CLASS = re.compile(
    r"(vol|point|surface|)((?i:scalar|vector|(?:spherical|symm)?tensor|label))Field(::Internal)?"
)


def field_class(name: str) -> tuple[str, str] | None:
    """Where a class lies ("vol", "point", "surface", or "" on particles), and the kind of its items."""
    found = _CLASS.fullmatch(name)
    return (found[1], found[2][0].lower() + found[2][1:]) if found else None


def in_vtk_order(values: Floats) -> Floats:
    return values[:, DIAGONAL_FIRST] if values.shape[1] == len(DIAGONAL_FIRST) else values


class FoamField:
    """A field's file. It gives values as `[rows, width]`, to which the caller must add `level`."""

    def __init__(self, file: FoamFile) -> None:
        self.path = file.path
        if (found := field_class(file.kind)) is None or not found[0]:
            raise DataError(f"{file.path}: is of the class {file.kind}, which is no field of the mesh.")
        self.place, self.width = found[0], WIDTHS[found[1]]
        self._is_internal = file.kind.endswith("::Internal")
        self._entries = file.dictionary()
        if not self._is_internal and "boundaryField" not in self._entries:
            raise damaged(self.path, "it has no boundaryField")

    def internal(self, rows: int) -> Floats:
        return self.values(self._entries, "value" if self._is_internal else "internalField", rows)

    @cached_property
    def level(self) -> Floats | None:
        """What the solver adds to every value as it reads the file."""
        return self.values(self._entries, "referenceLevel", 1) if "referenceLevel" in self._entries else None

    def condition(self, patch: FoamPatch) -> Dictionary:
        """The entry of the patch's name, else the last of its groups, else the last pattern that fits."""
        if not isinstance(boundary := self._entries.get("boundaryField"), dict):
            raise DataError(
                f"{self.path}: has values in the cells only, and none on {quoted(patch.name)}. "
                "Read it from the block internalMesh."
            )
        entries = {key: entry for key, entry in reversed(boundary.items()) if isinstance(entry, dict)}
        groups = patch.groups
        for key in (patch.name, *(key for key in entries if key in groups)):
            if key in entries:
                return entries[key]
        if patch.kind == "empty":
            return {"type": ["empty"]}
        for key, entry in entries.items():
            if matches(self.path, key, patch.name):
                return entry
        raise DataError(
            f"{self.path}: its boundaryField has no entry for {quoted(patch.name)}. "
            "Add one, or copy the mesh that the field was written on."
        )

    def values(self, entries: Dictionary, key: str, rows: int, width: int | None = None) -> Floats:
        """An entry that is one value for all rows, or a list."""
        width = width or self.width
        if isinstance(tokens := entries.get(key), dict):
            # A function of time, in its long form.
            tokens = [*words(tokens, "type"), *words(tokens, "value")]
        if not tokens:
            raise DataError(f"{self.path}: lacks the entry {key}, as a value or a list. Add it.")
        if isinstance(tokens[-1], LazyList):
            values = tokens[-1].rows()
        else:
            values = self._typed(key, [token for token in tokens if isinstance(token, str)], rows, width)
        if values.shape != (rows, width):
            raise DataError(
                f"{self.path}: {key} has {len(values)} values of width {values.shape[1]}, but the mesh needs "
                f"{rows} of width {width}. Copy the mesh that the field was written on."
            )
        return in_vtk_order(values)

    def _typed(self, key: str, tokens: list[str], rows: int, width: int) -> Floats:
        is_list = tokens[0] == "nonuniform"
        if is_list:
            tokens = tokens[tokens.index("(") :] if "(" in tokens else []
        elif tokens[0] in ("uniform", "constant"):
            tokens = tokens[1:]
        for token in tokens:
            if token[0] in "#$" or (token[0].isalpha() and token.lower() not in ("nan", "inf")):
                remedy = EXPAND if token[0] in "#$" else "Read a time that the solver has written."
                raise DataError(f"{self.path}: only OpenFOAM can work out {token} in {key}. {remedy}")
        values = bracketed_numbers(self.path, " ".join(tokens).encode())
        if len(values) % width if is_list else len(values) != width:
            raise damaged(self.path, f"{key} has {len(values)} numbers for values of width {width}")
        return values.reshape(-1, width) if is_list else np.broadcast_to(values, (rows, width))

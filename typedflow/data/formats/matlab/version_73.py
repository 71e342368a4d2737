"""Version 7.3, which is HDF5 with each array's axes in reverse order."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.formats.hdf5 import member, open_hdf5, stored_values
from typedflow.data.formats.matlab.variables import NUMBER_CLASSES, NumericVariable, Refused, Struct
from typedflow.support.extras import needs_extra

with needs_extra("hdf5", "Reading MATLAB files of version 7.3"):
    import h5py


@contextmanager
def opened(path: Path) -> Iterator[object]:
    with open_hdf5(path) as file:
        yield _struct(file)


def _struct(group: h5py.Group) -> Struct:
    # "#refs#" and "#subsystem#" hold the insides of cells and objects.
    names = [name for name in group if not name.startswith("#")]
    return Struct(lambda: names, lambda name: _variable(member(group, name)))


def _variable(node: object) -> object:
    if not isinstance(node, h5py.Group | h5py.Dataset):
        return Refused.OBJECT
    kind = _class_of(node)
    if "MATLAB_sparse" in node.attrs:
        return Refused.SPARSE
    if isinstance(node, h5py.Group):
        if kind not in ("struct", ""):
            return Refused.OBJECT
        return Refused.STRUCTS if any(_is_field_of_many(node.get(name)) for name in node) else _struct(node)
    # An empty array is stored as the list of its sizes.
    if node.attrs.get("MATLAB_empty") or node.shape is None:
        return Refused.EMPTY
    # What h5write has added to a file has no class.
    if kind and kind not in NUMBER_CLASSES:
        return Refused.of_class(kind)
    if node.dtype.kind not in "fiub":
        return Refused.COMPLEX if node.dtype.names == ("real", "imag") else Refused.OBJECT

    def read(part: tuple[slice, ...]) -> NDArray[Any]:
        values = stored_values(node, part[::-1], may_be_sparse=True).T
        return values.astype(bool) if kind == "logical" else values

    return NumericVariable(node.shape[::-1], read)


def _class_of(node: h5py.HLObject) -> str:
    return str(np.asarray(node.attrs.get("MATLAB_class", "")).astype(str))


def _is_field_of_many(node: object) -> bool:
    """In an array of structs, a field has no class, and a reference to each struct's value."""
    return isinstance(node, h5py.Dataset) and node.dtype.hasobject and not _class_of(node)

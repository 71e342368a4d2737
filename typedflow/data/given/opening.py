"""A reader for what a caller gives: a file, a mesh or an array."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from typedflow.data.config.dataset import Time
from typedflow.data.formats import open_file, reader_for
from typedflow.data.formats.protocol import Reader
from typedflow.data.given.layout import GivenArray, GivenMesh
from typedflow.data.tensors import real_array
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import user_path

# Imported on first use, since this module needs VTK and a caller with arrays does not.
MESHES = "typedflow.data.given.meshes"


@dataclass(frozen=True)
class FileAt:
    """One of a file's times."""

    path: Path
    time: float

    def __fspath__(self) -> str:
        return str(self.path)


def is_mesh(value: object) -> bool:
    if isinstance(value, str | os.PathLike):
        return bool(reader_for(user_path(value)).associations)
    # Every object of VTK has it, and so has a mesh's array of points. Other arrays need no VTK.
    return hasattr(value, "IsA") and not isinstance(value, np.ndarray)


def open_given(name: Path, value: object, time: Time) -> Reader:
    if not isinstance(value, str | os.PathLike):
        if not is_mesh(value):
            return GivenArray(name, np.array(real_array(value, name)))
        in_memory: Reader = unseen_by_mypy(MESHES).MemoryReader(name, value)
        return in_memory
    if not (path := user_path(value).absolute()).exists():
        raise DataError(f"{path}: there is no such file. Correct the path.")
    if not (source := open_file(path)).associations:
        return GivenArray(path, real_array(source.array(None), path))
    if isinstance(value, FileAt):
        return open_file(path, value.time, in_trajectory=True)
    return open_file(path, time if time in source.times() else "last") if len(source.times()) > 1 else source


def open_rows(name: Path, value: object, block: tuple[str, ...], time: Time) -> Reader:
    """Opens a value, and picks training's `block` and `time` where it has several."""
    if not (source := open_given(name, value, time)).associations:
        return source
    blocks = source.blocks()
    try:
        mesh = source.mesh(block if blocks else ())
    except DataError as error:
        then = listed(block) if block else "one mesh"
        raise DataError(
            f"{source.path}: has the blocks {listed(blocks)}, and training read {then}. "
            "Give one mesh, such as a block of pyvista.read(file), or all of them by its combine()."
        ) from error
    assert mesh is not None
    return GivenMesh(mesh, source)

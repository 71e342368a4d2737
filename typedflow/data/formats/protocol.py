"""What a file of any format can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import Association, DecimalMark, Time
from typedflow.data.mapped_rows import MappedFile

Floats = NDArray[np.float64]
Index = tuple[slice, ...]
ShapeCheck = Callable[[Sequence[int]], object]
BlockKind = Literal["wall", "boundary"]
FluidSide = Literal["undeclared", "outside", "inside", "unclear"]
"""Whether a file has the fluid outside or inside the shape that its faces enclose. Most files do not say."""


class Geometry(Protocol):
    """What `derive` computes from a surface mesh."""

    @property
    def fluid_side(self) -> FluidSide: ...
    def normals(self, at: Association) -> Floats: ...
    def areas(self, at: Association) -> Floats: ...
    def distances(self, positions: Floats) -> tuple[Floats, Floats]: ...


class MeshRows(Protocol):
    """A `Mesh` without VTK's types, which would have mypy read VTK in every project that opens a data set."""

    path: Path

    @property
    def points(self) -> NDArray[Any]: ...
    @property
    def dimension(self) -> int: ...
    @property
    def surface(self) -> Geometry: ...
    @property
    def knows_fluid(self) -> bool: ...
    @property
    def as_grid(self) -> "MeshRows | None": ...
    def grid_shape(self, at: Association, axes: int) -> tuple[int, ...]: ...
    def names(self, at: Association) -> list[str]: ...
    def associations(self, name: str) -> list[Association]: ...
    def rows(self, at: Association) -> int: ...
    def array(self, name: str, at: Association) -> NDArray[Any]: ...
    def positions(self, at: Association) -> Floats: ...
    def on_faces(self, count: int) -> Floats: ...
    def of_rows(self, values: Floats, at: Association) -> Floats: ...
    def shares_of_rows(self, shares: Floats, at: Association) -> Floats: ...


class StoredArray(NamedTuple):
    """An array of numbers that a file holds."""

    name: str
    """Its name, which is empty for a file's one unnamed array."""
    width: int
    rows: int
    at: Association | None = None
    """Whether it is point data or cell data; None for an array that lies on no mesh."""
    shape: tuple[int, ...] = ()
    """Its stored shape, for an array that lies on no mesh."""
    axes: tuple[str, ...] = ()
    """What its file calls each of those axes, if it names them."""


@dataclass(frozen=True)
class ReadOptions:
    time: Time = None
    wanted: Collection[str] | None = None
    """The arrays that will be asked for, or None for all. Others may be left unread."""
    mmap: bool = True
    verify: bool = False
    """Whether to compare checksums, which takes a pass over the file."""
    decimal: DecimalMark | None = None
    trust_pt_files: bool = False
    in_parts: bool = False
    """Whether only `shape` and `part` are asked, as for the many cases or windows of one file."""
    in_trajectory: bool = False
    """Whether other times of the file are read too, so that all must have their rows in one order."""


class Reader(ABC):
    """One file at one time. It is parsed when first needed, and once.

    `block` chooses among the blocks of a mesh, by names, paths or patterns. Every fault is a `DataError`.
    """

    associations: ClassVar[tuple[Association, ...]] = ()
    """Where on a mesh the arrays of this format can lie."""
    revision: ClassVar[int] = 0
    """Increase it when a file gives other values than before, so that stores and statistics notice."""
    may_crash: ClassVar[bool] = False
    """Whether a bad file can end the process, inside a library that trusts what it declares."""
    mapped_file: MappedFile | None = None
    """The file, if the arrays that were asked for may lie in a mapping of it."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.options = options

    def files(self) -> list[Path]:
        """Every file that the content is made of, `path` first."""
        return [self.path]

    def times(self) -> list[float]:
        return []

    def is_unsolved(self) -> bool:
        """Whether the time that is read, though not asked for by number, is a run's initial state."""
        return False

    def blocks(self) -> list[str]:
        """The paths of the blocks, such as "boundary/inlet", if there are several."""
        return []

    def block_kinds(self) -> dict[str, BlockKind]:
        """For each block whose file says so, whether it is a wall or another boundary, such as an inflow."""
        return {}

    def mesh(self, block: Sequence[str] = ()) -> MeshRows | None:
        return None

    @abstractmethod
    def arrays(self, block: Sequence[str] = ()) -> list[StoredArray]: ...

    @abstractmethod
    def array(self, name: str | None, block: Sequence[str] = ()) -> object:
        """An array that lies on no mesh, in the stored dtype and shape."""

    def shape(self, name: str | None, rank: int | None = None) -> tuple[int, ...]:
        """The shape of `array(name)`. Like `part`, it reads no more than the format demands.

        `rank` is the number of axes that is expected, for a format that does not keep it, as MATLAB's.
        """
        return np.shape(np.asarray(self.array(name)))

    def part(self, name: str | None, index: Index, check: ShapeCheck) -> object:
        """`array(name)[index]`, once `check` has passed its shape. Only a `mapped_file` shares its memory."""
        values = np.asarray(self.array(name))
        check(values.shape)
        return values[index].copy()


def files_below(folder: Path) -> list[Path]:
    """The files of a format that is a folder, without what a file browser leaves there."""
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.name != ".DS_Store")

"""What a variable of any version is: numbers, a struct, or something that is refused."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from numpy.typing import NDArray

NUMBER_CLASSES = {
    "double": "f8",
    "single": "f4",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")},
    "logical": "bool",
}
"""NumPy's dtype for each of MATLAB's classes of numbers."""


@dataclass(frozen=True)
class NumericVariable:
    shape: tuple[int, ...]
    read: Callable[[tuple[slice, ...]], NDArray[Any]]
    """Gives a private copy of a part, which has a slice for each axis."""


class Refused(Enum):
    """Each says what a variable is, and what to save in its place."""

    CELL = "is a cell array. Save its cells as one array, as with cat(3, c{:}), or as variables."
    STRUCTS = "is an array of structs. Save each field as one array, as with cat(3, s.p)."
    SPARSE = "is sparse. Save full() of it."
    COMPLEX = 'is complex. Save real() and imag() of it, and name both under "array".'
    TEXT = "is text. Name an array of numbers."
    EMPTY = "is empty. Name another array, or save the case again."
    OBJECT = "is an object, such as a table, a string or a function. Save numbers, as table2array() gives."

    @classmethod
    def of_class(cls, name: str) -> "Refused":
        known = {"cell": cls.CELL, "struct": cls.STRUCTS, "sparse": cls.SPARSE, "char": cls.TEXT}
        return known.get(name, cls.OBJECT)


class Struct(Mapping[str, object]):
    """A struct, or a file's variables. A field is looked at only when it is asked for."""

    def __init__(self, names: Callable[[], Iterable[str]], field: Callable[[str], object]) -> None:
        self._names = names
        self._field = field

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(list(self._names()))

    def __getitem__(self, name: str) -> object:
        if name not in self._names():
            raise KeyError(name)
        return self._field(name)

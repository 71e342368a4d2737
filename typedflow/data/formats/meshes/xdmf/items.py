"""The elements of an XDMF document, with its includes and references followed, and their arrays."""

import ast
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.faults import damaged, file_head, reading, require_part, require_room
from typedflow.data.formats.hdf5 import (
    member,
    open_hdf5,
    require_linked_file,
    stored_values,
    with_linked_files,
)
from typedflow.data.formats.meshes.text_files import whole_numbers
from typedflow.data.geometry.cells import Indices
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.extras import needs_extra, unseen_by_mypy

with needs_extra("vtk", "Reading XDMF files"):
    # The standard library lacks the XPath that includes and references are written in.
    etree = unseen_by_mypy("lxml.etree")

# Each include or reference can double the elements of the one before.
_DEEPEST_LINKS = 8
_NUMBERS = {"float": "f", "int": "i", "uint": "u", "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"}
_OPERATORS: dict[object, Callable[..., Any]] = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply}
_OPERATORS |= {ast.Div: np.divide, ast.USub: np.negative, "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp}
_OPERATORS |= {"log": np.log, "sin": np.sin, "cos": np.cos, "tan": np.tan}


class Element:
    def __init__(self, node: Any, file: Path, documents: dict[Path, Any], links: int = 0) -> None:
        """`links` counts the elements around it, itself too, that an include or a reference has led to."""
        self._node = node
        self._links = links
        self.file = file
        self._documents = documents

    @classmethod
    def root(cls, path: Path) -> "Element":
        documents: dict[Path, Any] = {}
        return cls(_document(path, documents).getroot(), path, documents)

    def __str__(self) -> str:
        return f"the {self.tag} in line {self._node.sourceline}"

    @property
    def tag(self) -> str:
        return str(self._node.tag).rpartition("}")[2]

    def get(self, *names: str, default: str = "") -> str:
        """The first of some attributes that it has. Most have an older name too."""
        return next((str(self._node.get(name)).strip() for name in names if self._node.get(name)), default)

    def kind(self, *names: str, default: str = "") -> str:
        return self.get(*names, default=default).lower()

    def integers(self, *names: str) -> list[int]:
        return [int(word) for word in self.get(*names).split()]

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self._children if child.tag == tag]

    def one(self, tag: str) -> "Element":
        if not (found := self.all(tag)):
            raise damaged(self.file, f"{self} has no {tag}")
        return found[0]

    def unsupported(self, feature: str, remedy: str = "Export it without that.") -> DataError:
        return DataError(f"{self.file}: {self} has {feature}, which typedflow does not read. {remedy}")

    def files(self) -> list[Path]:
        """Its document, those that it includes, and the files of all their arrays."""
        documents, heavy = [self.file], dict[Path, None]()
        for document in (each for each in documents if each.exists()):
            for node in _document(document, self._documents).iter("{*}include", "{*}DataItem"):
                each = Element(node, document, self._documents)
                if each.get("href") and each.get("parse") == "text":
                    heavy[document.parent / each.get("href")] = None
                elif each.get("href") and (path := document.parent / each.get("href")) not in documents:
                    documents.append(path)
                elif each._is_heavy:
                    heavy[each._heavy[0]] = None
        return list(
            dict.fromkeys([*documents, *(each for path in heavy for each in with_linked_files(path))])
        )

    def values(self, part: tuple[slice, ...] = ()) -> NDArray[Any]:
        """A DataItem's array, or a part of it."""
        kind, form = self.kind("ItemType", "Type", default="uniform"), self.kind("Format", default="xml")
        declared = self.integers("Dimensions")
        if kind == "uniform" and form == "hdf":
            return self._from_hdf5(declared, part)
        if kind == "hyperslab":
            values = self._slab()
        elif kind == "function":
            values = self._computed()
        elif kind != "uniform" or form not in ("xml", "binary"):
            raise self.unsupported(f"the kind {quoted(form if kind == 'uniform' else kind)}")
        else:
            values = self._from_text() if form == "xml" else self._from_binary(math.prod(declared))
        return values.reshape(self._shape(declared, values.shape))[part]

    def indices(self) -> Indices:
        """A DataItem's array of whole numbers, whatever type it is stored in."""
        return whole_numbers(self.file, self.values())

    @cached_property
    def _children(self) -> list["Element"]:
        if self._links > _DEEPEST_LINKS:
            raise DataError(
                f"{self.file}: {self} lies within more than {_DEEPEST_LINKS} includes or references, as one "
                "that includes itself does. Make them lead to other elements."
            )
        nodes = self._node.iterchildren(etree.Element)
        children = (Element(node, self.file, self._documents, self._links) for node in nodes)
        return [found for child in children for found in child._resolved(self._links + 1)]

    def _resolved(self, links: int) -> Iterator["Element"]:
        file, reference = self.file, self.get("Reference")
        if self.tag == "include" and self.get("parse") != "text":
            file = require_linked_file(file, self.get("href", default="."))
            pointer = self.get("xpointer", default="element(/1)")
            query = pointer.partition("(")[2].removesuffix(")")
            query = re.sub(r"\d+", r"*[\g<0>]", query) if pointer.startswith("element") else query
        elif reference:
            query = self._text if reference.lower() == "xml" else reference
        else:
            yield self
            return
        if not (found := _document(file, self._documents).xpath(query)):
            raise DataError(f"{self.file}: {self} refers to {query}, which {file} lacks. Export it again.")
        for node in found[:1] if reference else found:
            yield from Element(node, file, self._documents, links)._resolved(links)

    @property
    def _text(self) -> str:
        return "".join(self._node.xpath("text()")).strip()

    @property
    def _is_heavy(self) -> bool:
        return self.kind("Format") in ("hdf", "binary") and not self.get("Reference") and bool(self._text)

    @property
    def _heavy(self) -> tuple[Path, str]:
        """The file of an array, and its entry there. The path may start at any of the documents."""
        name, entry = self._text, ""
        if self.kind("Format") == "hdf":
            name, _, entry = name.removeprefix("FILE:").rpartition(":")
        places = [document.parent / name.strip() for document in (self.file, next(iter(self._documents)))]
        return next(filter(Path.exists, places), places[0]), entry.strip()

    def _shape(self, declared: Sequence[int], stored: Sequence[int]) -> Sequence[int]:
        """The more detailed of two shapes, of which one must be the other with some axes merged."""
        if declared and not (merges(stored, declared) or merges(declared, stored)):
            raise DataError(
                f"{self.file}: {self} has the Dimensions {list(declared)}, but its values have the shape "
                f"{list(stored)}. Make the two agree; an array is stored with its last axis running fastest."
            )
        return declared if declared and merges(declared, stored) else stored

    def _from_hdf5(self, declared: Sequence[int], part: tuple[slice, ...]) -> NDArray[Any]:
        with open_hdf5(path := require_part(self.file, self._heavy[0])) as file:
            dataset: Any = member(file, entry := self._heavy[1])
            if not hasattr(dataset, "shape"):
                raise DataError(
                    f"{self.file}: its values lie in {quoted(entry)} of {path}, which has no such array."
                )
            if tuple(shape := self._shape(declared, dataset.shape)) == dataset.shape:
                return stored_values(dataset, part)
            return stored_values(dataset).reshape(shape)[part]

    def _from_text(self) -> NDArray[Any]:
        included = [
            require_linked_file(self.file, each.get("href")).read_text() for each in self.all("include")
        ]
        try:
            values = np.array(" ".join([self._text, *included]).split(), np.float64)
        except ValueError as error:
            raise DataError(f"{self.file}: {self} holds more than plain numbers ({error}).") from None
        is_whole = self._dtype.kind != "f" and (values % 1 == 0).all()
        return values.astype(np.int64) if is_whole else values

    @property
    def _dtype(self) -> np.dtype[Any]:
        if (code := _NUMBERS.get(kind := self.kind("NumberType", "DataType", default="float"))) is None:
            raise self.unsupported(f"numbers of the type {quoted(kind)}")
        order = {"big": ">", "little": "<"}.get(self.kind("Endian"), "=")
        return np.dtype(order + code + (self.get("Precision", default="4") if len(code) == 1 else ""))

    def _from_binary(self, count: int) -> NDArray[Any]:
        if self.kind("Compression", default="raw") != "raw":
            raise self.unsupported("compressed binary values", "Store them raw, or in HDF5.")
        path, start = require_part(self.file, self._heavy[0]), int(self.get("Seek", default="0"))
        size = count * self._dtype.itemsize
        held = path.stat().st_size - start
        users = self._node.xpath("//DataItem[normalize-space() = $name]", name=self._text)
        # Room for the array twice over means that it has another precision or shape than is declared.
        if held < size or (held >= 2 * size and len(users) == 1 and not self.get("Seek")):
            file_head(path)
            raise DataError(
                f"{self.file}: {self} declares {size:,} bytes, but {path} has {held:,} for it. Correct its "
                'Dimensions or Precision, add Seek="0" if only the start is meant, or copy the file again.'
            )
        require_room(path, "its array", size)
        return np.fromfile(path, self._dtype, count, offset=start)

    def _slab(self) -> NDArray[Any]:
        selection, source = self.all("DataItem")
        starts, steps, counts = selection.indices().reshape(3, -1).tolist()
        part = tuple(
            slice(at, at + step * count, step) for at, step, count in zip(starts, steps, counts, strict=True)
        )
        if min(starts) < 0 or list((values := source.values(part)).shape) != counts:
            raise damaged(
                self.file, f"{self} selects {counts} values from {starts} on, which its array lacks"
            )
        return values

    def _computed(self) -> NDArray[Any]:
        formula, items = self.get("Function"), self.all("DataItem")

        def value(term: ast.expr) -> Any:
            match term:
                case ast.Constant(int() | float() as number):
                    return float(number)
                case ast.Name(name) if name[:1] == "_":
                    return items[int(name[1:])].values().astype(np.float64).squeeze()
                case ast.Call(ast.Name("join"), parts) | ast.Tuple(parts):
                    return np.stack(_alike([value(part) for part in parts]), axis=-1)
                case ast.Call(ast.Name(name), [part]) if name in _OPERATORS:
                    return _OPERATORS[name](value(part))
                case ast.UnaryOp(sign, part) if type(sign) in _OPERATORS:
                    return _OPERATORS[type(sign)](value(part))
                case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                    return _OPERATORS[type(sign)](*_alike([value(left), value(right)]))
            raise SyntaxError

        def _alike(operands: list[Any]) -> list[Any]:
            shape = max((np.shape(each) for each in operands), key=len)
            for each in filter(np.ndim, operands):
                self._shape(shape, each.shape)
            return [each.reshape(shape) if np.ndim(each) else np.full(shape, each) for each in operands]

        text = formula.lower().replace("$", "_")
        try:
            # Semicolons put arrays one after the other.
            if ";" in text:
                pieces = re.sub(r"^join\s*\((.*)\)$", r"\1", text).split(";")
                return np.concatenate([np.ravel(value(_parsed(piece))) for piece in pieces])
            return np.asarray(value(_parsed(text)))
        except SyntaxError:
            raise self.unsupported(f"the function {quoted(formula)}", "Store its result.") from None


def merges(fine: Sequence[int], coarse: Sequence[int]) -> bool:
    """Whether merging neighbouring axes makes one shape of the other, as [2, 3, 4] gives [6, 4]."""
    cuts = {1, *accumulate(fine, mul)}
    return math.prod(fine) == math.prod(coarse) and cuts >= set(accumulate(coarse, mul))


def _parsed(formula: str) -> ast.expr:
    return ast.parse(formula.strip(), mode="eval").body


def _document(path: Path, documents: dict[Path, Any]) -> Any:
    if path not in documents:
        file_head(path)
        with reading(path, "an XDMF file"):
            parser = etree.XMLParser(huge_tree=True, resolve_entities="internal")
            documents[path] = etree.fromstring(path.read_bytes().lstrip(), parser).getroottree()
    return documents[path]

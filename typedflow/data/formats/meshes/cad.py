"""Surfaces from CAD and scans: STL, PLY and OBJ."""

import re
from pathlib import Path

from typedflow.data.faults import file_head, unreadable
from typedflow.data.formats.meshes.reader import ANY_WARNING, MeshReader
from typedflow.data.formats.meshes.text_files import refuse_fortran_numbers, start_of

_STL_HEADER_BYTES = 84
_STL_TRIANGLE_BYTES = 50
_PLY_BYTES = {b"char": 1, b"short": 2, b"int": 4, b"float": 4, b"double": 8}


class StlReader(MeshReader):
    fatal_warnings = ANY_WARNING

    def _check(self, file: Path) -> None:
        """VTK reads a cut file as a smaller mesh, and a cut text file as binary."""
        file_head(file)
        size = file.stat().st_size
        with file.open("rb") as stream:
            head = stream.read(_STL_HEADER_BYTES)
            stream.seek(max(size - 1024, 0))
            last_line = stream.read().rstrip(b"\0\x1a \t\r\n").lower().rpartition(b"\n")[2]
        if b"endsolid" in last_line:
            refuse_fortran_numbers(file)
        elif size < _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * int.from_bytes(head[80:], "little"):
            raise unreadable(file, self._kind)


class PlyReader(MeshReader):
    def _check(self, file: Path) -> None:
        """VTK makes up the rest of a cut text file, and crashes on a cut binary one."""
        file_head(file)
        header, end, _ = start_of(file).partition(b"end_header")
        if not (header.startswith(b"ply") and end):
            raise unreadable(file, self._kind)
        elements = re.findall(rb"(?m)^element\s+(\w+)\s+(\d+)((?:\s+(?:property|comment).*)*)", header)
        if re.search(rb"format\s+ascii", header):
            refuse_fortran_numbers(file)
            with file.open("rb") as stream:
                found = sum(1 for _ in stream) - header.count(b"\n") - 1
            least = sum(int(count) for _, count, _ in elements)
        else:
            found = file.stat().st_size - len(header + end) - 1
            least = sum(int(count) * _least_bytes(name, properties) for name, count, properties in elements)
        if found < least:
            raise unreadable(file, self._kind)


def _least_bytes(element: bytes, properties: bytes) -> int:
    """Of one vertex or face of a binary PLY file. A face has three corners or more."""
    total = 0
    for words in (line.split() for line in re.findall(rb"(?m)^\s*property\s+(.*)", properties)):
        if words[0] == b"list":
            corners = 3 if element == b"face" and words[-1].startswith(b"vertex_ind") else 0
            total += _type_bytes(words[1]) + corners * _type_bytes(words[2])
        else:
            total += _type_bytes(words[0])
    return total


def _type_bytes(name: bytes) -> int:
    bits = re.search(rb"\d+", name)
    return int(bits[0]) // 8 if bits else _PLY_BYTES.get(name.removeprefix(b"u"), 0)


class ObjReader(MeshReader):
    def _check(self, file: Path) -> None:
        file_head(file)
        refuse_fortran_numbers(file)

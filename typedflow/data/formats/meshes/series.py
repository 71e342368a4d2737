"""Files that list other VTK files by time: .pvd and .series.

The files of one time are blocks, and those of one `name` or `group` are one block. A file that is listed
twice is read once.
"""

import json
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from typedflow.data.faults import file_head, reading, require_part
from typedflow.data.formats import reader_for
from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.blocks import block_path
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.meshes.vtk.xml_files import xml_elements
from typedflow.schema.errors import DataError
from typedflow.specs.base import forward_slashes


class _Member(NamedTuple):
    time: float
    file: str
    name: str | None = None


class _ListReader(MeshReader):
    """Each listed file has its own reader, and so all of that reader's guards."""

    @abstractmethod
    def _list(self) -> list[_Member]: ...

    def times(self) -> list[float]:
        return sorted({member.time for member in self._members})

    def files(self) -> list[Path]:
        return [self.path, *(file for _, reader in self._readers for file in reader.files())]

    def _read(self) -> list[Piece]:
        return [
            piece._replace(block=block_path(name, piece.block))
            for name, reader in self._readers
            for piece in reader._read()
        ]

    @cached_property
    def _members(self) -> list[_Member]:
        file_head(self.path)
        with reading(self.path, self._kind):
            # A run that is restarted lists some files again.
            return list(dict.fromkeys(self._list()))

    @cached_property
    def _readers(self) -> list[tuple[str, MeshReader]]:
        """Each file of the time that is read, and its block. Files of one name are its partitions."""
        members = [member for member in self._members if member.time == self.time]
        return [
            (member.name or (str(number) if len(members) > 1 else ""), self._reader_of(member))
            for number, member in enumerate(members)
        ]

    def _reader_of(self, member: _Member) -> MeshReader:
        path = require_part(self.path, self.path.parent / forward_slashes(member.file))
        if not issubclass(reader := reader_for(path), MeshReader) or issubclass(reader, _ListReader):
            raise DataError(f"{self.path}: lists {path}, which is not one mesh. List the meshes themselves.")
        return reader(path, replace(self.options, time=None))


class PvdReader(_ListReader):
    def is_unsolved(self) -> bool:
        """A list without times only groups its files."""
        return super().is_unsolved() and any(each.get("timestep") for each in xml_elements(self.path))

    def _list(self) -> list[_Member]:
        return [
            _Member(
                float(each.get("timestep") or 0), each.attrib["file"], each.get("name") or each.get("group")
            )
            for each in xml_elements(self.path)
            if each.tag == "DataSet"
        ]


class SeriesReader(_ListReader):
    def _list(self) -> list[_Member]:
        return [
            _Member(float(each["time"]), each["name"]) for each in json.loads(self.path.read_bytes())["files"]
        ]

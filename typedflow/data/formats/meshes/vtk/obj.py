"""OBJ files, which VTK reads. Its source was not read for this format; it was only tried on faulty files."""

import re
from pathlib import Path

from typedflow.data.faults import file_head
from typedflow.data.formats.mesh import Piece
from typedflow.data.formats.meshes.vtk.fortran import refuse_fortran_numbers
from typedflow.data.formats.meshes.vtk.reader import VtkReader, without_refused
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted


class ObjReader(VtkReader):
    revision = 1

    def _check(self, file: Path) -> None:
        file_head(file)
        refuse_fortran_numbers(file)
        if re.search(rb"\nsurf[ \t]", file.read_bytes()):
            raise DataError(f"{file}: has free-form surfaces, which are not read. Export it as polygons.")

    def _read(self) -> list[Piece]:
        """VTK makes up the normals and texture coordinates that some corners lack."""
        pieces, wanted, refused = super()._read(), self.options.wanted, {}
        for name, keyword, place in (("TCoords", b"vt", 1), ("Normals", b"vn", 2)):
            if (wanted is None or name in wanted) and any(name in each.data.point_data for each in pieces):
                text = self.path.read_bytes()
                corners = b" ".join(re.findall(rb"\nf[ \t]([^#\n]*)", text)).replace(b"\\", b"").split()
                given = [(corner + b"//").split(b"/")[place] for corner in corners]
                if not all(given) or max((abs(int(each)) for each in given), default=0) > text.count(keyword):
                    refused[name] = DataError(
                        f"{self.path}: some corners have no {quoted(name)}. Export them for all faces."
                    )
        return without_refused(pieces, refused)

"""Formats that are left to PyVista, with guards for those in which its readers make values up.

They are read with PyVista's defaults, and their cells are checked as those of VTK's own formats are. Only AVS
UCD, Fluent's older .cas, NIfTI and NRRD were examined. NIfTI's positions are the voxels' own, without `qform`
or `sform`.
"""

import re
from pathlib import Path

import numpy as np

from typedflow.data.faults import damaged, file_head
from typedflow.data.formats.mesh import Piece, put
from typedflow.data.formats.meshes.text_files import PADDING, mapped
from typedflow.data.formats.meshes.vtk.fortran import refuse_fortran_numbers
from typedflow.data.formats.meshes.vtk.reader import VtkReader
from typedflow.schema.errors import DataError


class PyVistaReader(VtkReader):
    revision = 1
    fatal_warnings = "File operation failed"

    def files(self) -> list[Path]:
        # A header and its data, or a mesh and its results, share their stem.
        stem = self.path.name.partition(".")[0]
        beside = (path for path in self.path.parent.iterdir() if path.name.partition(".")[0] == stem)
        return [self.path, *sorted(path for path in beside if path != self.path and path.is_file())]

    def _check(self, file: Path) -> None:
        if file == self.path:
            file_head(file)
            if check := _CHECKS.get(file.suffix.lower()):
                check(file)

    def _read(self) -> list[Piece]:
        pieces, reader = super()._read(), self._informed
        # NIfTI stores integers with a scale, which VTK leaves to its caller. A slope of 0 means none.
        if hasattr(reader, "GetNIFTIHeader") and np.nan_to_num(slope := reader.GetRescaleSlope()):
            for piece in pieces if (slope, reader.GetRescaleIntercept()) != (1, 0) else ():
                for name, values in piece.data.point_data.items():
                    put(piece.data, "point", name, np.asarray(values) * slope + reader.GetRescaleIntercept())
        return pieces


def _check_avs(path: Path) -> None:
    """VTK crashes on a text file that has fewer lines than it declares."""
    if file_head(path).startswith(b"\x07"):
        return
    with path.open("rb") as file:
        lines = (words for line in file if (words := line.split()) and not line.startswith(b"#"))
        if len(counts := next(lines, [])) != 5 or not all(each.isdigit() for each in counts):
            raise DataError(f"{path}: is not AVS UCD of one step, the only kind of .inp file that is read.")
        points, cells, point_data, cell_data, _ = map(int, counts)

        def skip(count: int) -> None:
            if sum(1 for _ in zip(range(count), lines, strict=False)) < count:
                raise damaged(path, "it has fewer lines than it declares")

        skip(points + cells)
        for rows in [points] * bool(point_data) + [cells] * bool(cell_data):
            labels = next(lines, [b"1"])[0]
            skip(rows + int(labels) if labels.isdigit() else rows)
    refuse_fortran_numbers(path)


def _check_fluent(path: Path) -> None:
    """VTK puts the points that a cut file lacks at the origin."""
    with mapped(path) as content:
        if not content[-256:].rstrip(PADDING).endswith(b")"):
            raise damaged(path, "its last section is not closed")


def _check_nrrd(path: Path) -> None:
    """VTK takes any short first axis for the components of a vector."""
    with mapped(path) as content:
        header = re.split(rb"\r?\n\r?\n", content[: 1 << 16], maxsplit=1)[0]
    sizes = re.search(rb"(?m)^sizes: *(\d+)", header)
    is_vector = re.search(rb"(?m)^(kinds: *+(?!domain|space)|space directions: *none)", header)
    if sizes and 1 < int(sizes[1]) < 10 and not is_vector:
        raise DataError(
            f"{path}: its first axis has under 10 points, which VTK reads as a vector's components. "
            'If they are, say so under "kinds:" in its header. If not, export it as .vti.'
        )


_CHECKS = {".inp": _check_avs, ".cas": _check_fluent, ".nrrd": _check_nrrd, ".nhdr": _check_nrrd}

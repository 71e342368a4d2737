"""EnSight cases: a case file that names the files of the geometry and of each variable."""

import glob
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules import vtkIOEnSight

from typedflow.data.faults import unreadable
from typedflow.data.formats.mesh import Piece, attributes
from typedflow.data.formats.meshes.reader import MeshReader
from typedflow.data.formats.meshes.text_files import start_of

_WORD = r'"[^"\n]+"|[^\s:]+'
_VARIABLE = re.compile(rf"(?im)^\s*(?:scalar|vector|tensor \w+) per (node|element):.*?(\S+)\s+({_WORD})\s*$")


class EnSightReader(MeshReader):
    fatal_warnings = "read array failed|line was not read|could not be"

    def files(self) -> list[Path]:
        found = {path for word in set(re.findall(_WORD, self._case)) for path in self._named(word)}
        return [self.path, *sorted(found - {self.path})]

    def _vtk_reader(self) -> Any:
        # The older reader, which EnSight 6 and older VTK need, crashes on a geometry that is cut short.
        newer = self._is_gold and getattr(vtkIOEnSight, "vtkEnSightGoldCombinedReader", None)
        reader = newer() if newer else vtkIOEnSight.vtkGenericEnSightReader()
        reader.SetCaseFileName(str(self.path))
        return reader

    def _read(self) -> list[Piece]:
        pieces, times = super()._read(), self.times()
        for kind, name, word in _VARIABLE.findall(self._case) if self._is_gold else ():
            held = [attributes(piece.data, "point" if kind.lower() == "node" else "cell") for piece in pieces]
            # NaN stands where the file defines no value.
            count = sum(int(np.count_nonzero(~np.isnan(each[name]))) for each in held if name in each)
            steps = self._named(word)
            if "*" in word and self.time is not None and len(steps) == len(times):
                steps = [steps[times.index(self.time)]]
            if len(steps) == 1 and _lacks_values(steps[0], count):
                raise unreadable(steps[0], "an EnSight variable")
        return pieces

    @cached_property
    def _case(self) -> str:
        return self.path.read_text(encoding="utf-8", errors="replace")

    @property
    def _is_gold(self) -> bool:
        return bool(re.search(r"(?i)type:\s*ensight\s+gold", self._case))

    def _named(self, word: str) -> list[Path]:
        """The files that a word of the case file names. Each * stands for a digit of the time step."""
        pattern = glob.escape(word.strip('"')).replace("[*]", "[0-9]")
        found = (self.path.parent / name for name in glob.glob(pattern, root_dir=self.path.parent))  # noqa: PTH207
        return sorted(path for path in found if path.is_file())


def _lacks_values(path: Path, count: int) -> bool:
    """Whether a variable in text form has fewer values than were read. VTK makes up the rest."""
    if not re.match(rb"[^\0\n]*\n\s*part\s", start_of(path, 256)):
        return False
    text = path.read_bytes().partition(b"\n")[2]
    if b"partial" in text:
        return False
    numbers = sum(
        1 for _ in re.finditer(rb"(?i)(?<![a-z\d.])(?:[\d.]+(?:e[-+]?\d{2,3})?|nan|inf)(?![\w.])", text)
    )
    return numbers - text.count(b"part") < count

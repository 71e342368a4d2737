"""Noticing that a series of meshes numbers its rows anew, as a restart on other processors does."""

from collections.abc import Mapping
from typing import NamedTuple

from typedflow.data.config.dataset import Association
from typedflow.data.faults import naming
from typedflow.data.formats.protocol import Floats, MeshRows
from typedflow.data.graph_fields import cells_checksum
from typedflow.data.open_files import OpenFiles
from typedflow.data.places import have_jumped
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted


class _Seen(NamedTuple):
    step: int
    cells: int
    places: Floats


class RowNumbering:
    """Rows may move, and cells may change. Where both happen at once, nothing shows which row is which."""

    def __init__(self, files: OpenFiles) -> None:
        self._files = files
        self._before: dict[object, _Seen] = {}

    def check(self, domain: str, meshes: Mapping[MeshRows, str], at: Association) -> None:
        """Compare the meshes of the open step, each with a key that it gave, with the step's before."""
        layout, step = self._files.layout, self._files.step
        if domain in layout.allow_other_places or not layout.varies(layout.specs.position_key(domain)):
            return
        for mesh, key in meshes.items():
            source, now = layout.source(key), _Seen(step, cells_checksum(mesh), mesh.positions(at))
            before = self._before.get(series := (domain, source.file, source.block), now)
            self._before[series] = now
            if now.cells != before.cells and have_jumped(before.places, now.places):
                with naming(self._files.case, key):
                    raise DataError(
                        f"the mesh has other cells at step {step} than at step {before.step}, and its rows "
                        "lie elsewhere, so they seem to be numbered anew. Map the results onto one mesh. If "
                        f"each row is still the same point, list {quoted(domain)} under "
                        '"dataset.allow_other_places".'
                    )

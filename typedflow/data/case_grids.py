"""The grids that the domains of one case lie on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from typedflow.data.axes import LaidRows, NamedArray, lines_among, spanned
from typedflow.data.config.dataset import Association
from typedflow.data.formats import KEY_SUFFIXES
from typedflow.data.open_files import OpenFiles
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted


class CaseGrids:
    def __init__(self, files: OpenFiles, association: Callable[[str], Association]) -> None:
        self._files, self._layout, self._case = files, files.layout, files.case
        self._association = association
        self._grids: dict[str, tuple[str, tuple[int, ...]]] = {}
        """By domain, the first key that was read on a grid, and the sizes of its axes."""

    def parts(self, key: str, arrays: Sequence[NamedArray], steps: range) -> list[NDArray[Any]]:
        """The rows of a key's arrays, which must lie on the same grid as the domain's others."""
        layout = self._layout
        domain, case = layout.fields[key].domain, layout.number(self._case)
        grid = layout.grid_axes(domain)
        parts: list[LaidRows]
        if layout.fields[key].role == "position" and (lines := lines_among(arrays)):
            parts = [spanned(lines, case, steps, grid)]
        else:
            parts = [array.read(case, steps, grid) for array in arrays]
        for part in parts if domain and parts[0].grid else ():
            first, shape = self._grids.setdefault(domain or "", (key, part.grid))
            if part.grid != shape:
                raise DataError(
                    f'its grid has the shape {list(part.grid)} along "{" ".join(grid)}", but that of '
                    f'{quoted(first)} has {list(shape)}. See that both name their "axes" in the right order.'
                )
        return [part.values for part in parts]

    def shape(self, key: str) -> tuple[int, ...]:
        layout = self._layout
        domain = layout.fields[key].describes or layout.fields[key].domain or ""
        if domain in self._grids:
            return self._grids[domain][1]
        if not (grid := layout.grid_axes(domain)):
            if mesh := self._files.mesh(layout.specs.position_key(domain)):
                return mesh.grid_shape(self._association(domain), layout.fields[key].width)
            raise DataError(f'{quoted(domain)} lies on no grid. Name the "axes" of its arrays, as in "x y".')
        arrays = self._files.named_arrays(key)
        sizes = {axis: size for each in lines_among(arrays) or arrays for axis, size in each.sizes().items()}
        return tuple(sizes[axis] for axis in grid)

    def even_shape(self, key: str) -> tuple[int, ...]:
        """The shape of a grid that gets evenly spaced positions. A case that has its own is refused."""
        layout = self._layout
        if (holder := (layout.holder(self._case), key)) not in layout.memos.without_positions:
            files = [layout.folder(self._case) / (key + suffix) for suffix in KEY_SUFFIXES]
            if any(map(Path.exists, files)) or key in (
                each.name for each in self._files.reader(key).arrays()
            ):
                raise DataError(
                    'the case has these positions. List them under "dataset.fields", with their "axes".'
                )
            layout.memos.without_positions.add(holder)
        return self.shape(key)

    def require_known_order(self, key: str) -> None:
        """Plain rows beside a structured mesh may be in its file's order, or in the grid's."""
        layout, domain = self._layout, self._layout.fields[key].domain
        if domain and layout.is_on_grid(key) and self.is_reordered(layout.specs.position_key(domain)):
            raise DataError(
                f"{quoted(domain)} is the grid of a mesh, and the order of these rows on it is not known. "
                'Save the array in the mesh\'s file, or remove "grid" to pair the rows by their number.'
            )

    def is_reordered(self, key: str) -> bool:
        """Whether a key's rows come from a structured mesh, in a grid's order and not in the file's."""
        if not self._layout.is_on_grid(key) or self._layout.source(key).table:
            return False
        return bool((mesh := self._files.mesh(key)) and mesh.as_grid)

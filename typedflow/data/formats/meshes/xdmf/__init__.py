"""XDMF files of version 2 or 3, with their includes and references.

- An array may be text, HDF5 or a raw file, a hyperslab of those, or a function made of `JOIN`, arithmetic,
  `ABS`, `SQRT`, `EXP`, `LOG`, `SIN`, `COS` and `TAN`.
- `Dimensions` must be the stored shape, up to merging axes: "4 3" may stand for `[12]` or `[2, 2, 3]`, but
  not for `[3, 4]`.
- `ORIGIN_DXDYDZ` is listed from z to x, as `Dimensions` are. A 2-D grid lies in the xy plane, or across x if
  its origin has three numbers.
- Refused are grids of the type `Subset`, items of the type `Coordinates`, compressed raw files, several
  domains, and entities that stand for other files. Sets of faces or edges are not read.

Block names and the points of structured grids were compared once with VTK's reader. The layout of a FEniCS
checkpoint follows DOLFIN's source.
"""

from typedflow.data.formats.meshes.xdmf.reader import XdmfReader

__all__ = ["XdmfReader"]

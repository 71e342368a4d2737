"""CGNS files, read from their own tree of nodes, with their links to other files.

- A zone's pointers choose the solution, the grid and the rigid motion of each time step. Without pointers, a
  solution belongs to the last time step, and several grids or motions are refused.
- A name that several solutions have at one time and location must be given whole, as in `Init/Pressure`. A
  vertex solution beside a cell-centre one is point data beside cell data.
- A patch's faces take their values from `BCDataSet`, `ZoneSubRegion` and `FaceCenter` solutions.
  `NeumannData` may be a derivative, so it is read only by its whole name.
- A condition that lists points has the faces between them, unless one of those could be another condition's.
  It then has only points. A patch is a wall if its type, or its family's, starts with `BCWall`.
- Elements of third and higher order give all their nodes as points. Most are drawn through their corners
  alone, which decides their centres.
- Coordinates that are not Cartesian, and ADF files with Cray's numbers, are refused.

The order of rigid rotations and the formula of `DataConversion` are those of the standard (SIDS). Block names
and the order of nodes follow the source of VTK's reader. The tests' two ADF files were written by the CGNS
library 4.3.
"""

from typedflow.data.formats.meshes.cgns.reader import CgnsReader

__all__ = ["CgnsReader"]

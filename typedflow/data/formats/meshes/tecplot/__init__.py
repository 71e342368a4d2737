"""Tecplot files in text form, read in float64.

Zones may be ordered, or have lines, triangles, quadrilaterals, tetrahedra, bricks, polygons or polyhedra.
Cell-centred, shared and passive variables, shared cells, the older `F=`, `ET=` and `D=`, repeats such as
`3*0.0` and Fortran's exponents are read. A passive variable is absent from its zone, and a passive coordinate
is 0. ParaView's spelling of a name, such as `p [Pa]` for `p (Pa)`, works too.

Refused are binary files, a solution whose grid is in another file, `NV`, `FEMIXED` zones and polygons with
holes. So is a zone without `DATAPACKING` or without a size, unless each point's values end with a line.

Block names and the order of rows follow the source of VTK's reader, and the names of the aux data Tecplot's
TecIO headers. The forms of headers were taken from public solvers' writers, and not from Tecplot's guide.
"""

from typedflow.data.formats.meshes.tecplot.reader import TecplotReader

__all__ = ["TecplotReader"]

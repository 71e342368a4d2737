"""EnSight cases, in the Gold format or that of EnSight 6.

Files may be text, C binary or Fortran binary, in either byte order. Only the variables that are asked for are
read.

- A value is NaN if `undef` marks it, if `partial` leaves it out, or if the variable omits its kind of
  element.
- Ghost elements and blanked nodes are no rows. A part of EnSight 6 has the nodes that its elements use.
- An asymmetric tensor comes row by row. A complex vector `U` is the two arrays `U_r` and `U_i`. `constant per
  part` is not offered.
- The times are those of all time sets. One that two time steps have is refused, unless it is read as `last`.

The layout of the files, the order of a tensor's components and the middle node of `bar3` follow the source of
VTK's readers, and not Ansys's manual.
"""

from typedflow.data.formats.meshes.ensight.reader import EnSightReader

__all__ = ["EnSightReader"]

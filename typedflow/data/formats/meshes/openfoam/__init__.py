"""OpenFOAM cases, read without VTK's reader, which fills in the values that the files leave to the solver.

By its source, that reader gives a patch without a `value` its cells' values, names arrays by their headers,
and rounds to float32. The rules here follow the source of OpenFOAM v2412.

- An array has the name of its file. Copies such as `U.orig` and `U_0` are read only if a source names them. A
  field's `referenceLevel` is added.
- The mesh is the last one that was written up to the time that is read.
- A time that is not reconstructed is read from the processors, in the order of their numbers, and points on
  the cuts between them stay two rows. A time that is reconstructed in part has only those fields. A
  trajectory takes every time from the processors until all are reconstructed, so its rows keep one order.
- With `last` or no `time`, a case counts as unsolved if its only time is 0, or the `startTime` that
  `controlDict` starts from.
- Macros, `#include`, `#includeIfPresent`, `#remove` and `#includeEtc "caseDicts/setConstraintTypes"` are
  followed. `convert` watches included files, unless the field's file is over 1 MB or a processor's.

The tests compare patch values with those that v2412 samples, for every condition in `conditions.py` but
`empty`, `cyclicSlip`, `extrapolatedCalculated` and `uniformFixedValue`. Compared once with VTK 9.7's reader,
on nine tutorials and a case of six regions, blocks, order and values were the same but for the patches that
VTK fills in. Of other versions of OpenFOAM, only one public cavity case was tried.
"""

from typedflow.data.formats.meshes.openfoam.reader import OpenFoamReader

__all__ = ["OpenFoamReader"]

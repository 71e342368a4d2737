"""OpenFOAM cases, read without VTK's reader, which fills in the values that the files leave to the solver."""

from typedflow.data.formats.meshes.openfoam.reader import OpenFoamReader

__all__ = ["OpenFoamReader"]

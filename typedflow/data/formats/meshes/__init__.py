"""Readers of meshes. All need the `vtk` extra."""

from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Reading and writing meshes"):
    import pyvista  # noqa: F401

"""CGNS files, read from their own tree."""

from typedflow.data.formats.meshes.cgns.reader import CgnsReader

__all__ = ["CgnsReader"]

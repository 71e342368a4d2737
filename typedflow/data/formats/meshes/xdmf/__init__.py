"""XDMF files, read from their own arrays."""

from typedflow.data.formats.meshes.xdmf.reader import XdmfReader

__all__ = ["XdmfReader"]

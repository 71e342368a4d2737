"""EnSight cases, in the Gold format or that of EnSight 6."""

from typedflow.data.formats.meshes.ensight.reader import EnSightReader

__all__ = ["EnSightReader"]

"""Looking into a call: the values on its edges, and a failed stage run again."""

from typedflow.inspection.inspecting import Inspection, inspect
from typedflow.inspection.replaying import replay

__all__ = ["Inspection", "inspect", "replay"]

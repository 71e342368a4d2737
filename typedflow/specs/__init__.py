"""Data specs, and the TypedDicts derived from them."""

from typedflow.specs.fields import sample_type
from typedflow.specs.model import DomainSpec, ModelDataSpecs

__all__ = ["DomainSpec", "ModelDataSpecs", "sample_type"]

"""Data specs, and the TypedDicts derived from them."""

from typedflow.specs.model import DomainSpec, ModelDataSpecs
from typedflow.specs.samples import sample_type

__all__ = ["DomainSpec", "ModelDataSpecs", "sample_type"]

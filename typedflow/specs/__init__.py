"""Data specs, and the TypedDicts derived from them."""

from typedflow.specs.model import DomainSpec, ModelDataSpecs

__all__ = ["DomainSpec", "ModelDataSpecs"]

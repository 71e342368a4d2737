"""The type of a sample, derived from a data spec."""

from collections.abc import Mapping
from typing import Any

from typedflow.core.translate.from_schema import annotation_of
from typedflow.core.translate.to_schema import schema_of
from typedflow.schema import dtypes
from typedflow.schema.axes import BATCH, Axis, fixed
from typedflow.schema.nodes import TENSOR, Array, Record, Schema
from typedflow.specs.fields import SampleField, spec_fields
from typedflow.specs.model import ModelDataSpecs

BOOKKEEPING = ("index", "epoch")


def sample_record(fields: Mapping[str, SampleField]) -> Record:
    """Each domain is one axis, so its keys must have equal rows."""
    domains = list(dict.fromkeys(field.domain for field in fields.values()))
    schemas: dict[str, Schema] = {}
    for key, field in fields.items():
        rows = () if field.domain is None else (Axis(_axis_name(field.domain, domains.index(field.domain))),)
        schemas[key] = Array(TENSOR, dtypes.FLOAT32, (*rows, fixed(field.width)))
    optional = frozenset({*BOOKKEEPING, *(key for key, field in fields.items() if field.optional)})
    return Record({**schemas, **dict.fromkeys(BOOKKEEPING, schema_of(int))}, optional, name="Sample")


def sample_type(specs: ModelDataSpecs) -> Any:
    """The TypedDict that `typedflow generate` writes as `Sample`, made at run time. Editors cannot see it."""
    return annotation_of(sample_record(spec_fields(specs)))


def _axis_name(domain: str, position: int) -> str:
    usable = domain.isidentifier() and not domain.startswith("_") and domain != BATCH.name
    return domain if usable else f"domain_{position}"

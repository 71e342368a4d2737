"""The keys of a sample and their types, as a data spec defines them."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from typedflow.core.translate.from_schema import annotation_of
from typedflow.core.translate.to_schema import schema_of
from typedflow.schema import dtypes
from typedflow.schema.axes import BATCH, Axis, fixed, named
from typedflow.schema.marks import Kind, KindName, Spans, Unit
from typedflow.schema.nodes import BOOKKEEPING, TENSOR, Array, IndexInto, Record, Schema
from typedflow.specs.model import DTypeName, ModelDataSpecs

Role = Literal[
    "position",
    "output",
    "feature",
    "auxiliary",
    "conditioning",
    "global_output",
    "shape",
    "edges",
    "time_step",
]
TIME_STEP = "time_step"


class SampleField(NamedTuple):
    """One key of a sample: `[rows, width]` on a domain, or `[width]` where it has none.

    An output in time has its `time_steps` before its width. Edges are `[2, edges]`.
    """

    domain: str | None
    width: int
    role: Role
    optional: bool = False
    unit: str | None = None
    kind: KindName | None = None
    dtype: DTypeName = "float32"
    time_steps: int = 0
    describes: str | None = None
    """For a grid's shape and a mesh's edges, the domain whose rows they arrange."""
    axes: tuple[str, ...] = ()
    """For a grid's shape, the names of its axes."""

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row, or of a case's one value."""
        return (self.time_steps, self.width) if self.time_steps else (self.width,)

    @property
    def is_structure(self) -> bool:
        """Whether it tells how rows or time steps are arranged, and is no quantity of the data spec."""
        return self.role in ("shape", "edges", "time_step")

    @property
    def is_target(self) -> bool:
        return self.role in ("output", "global_output")

    def in_rows(self) -> "SampleField":
        """The field with rows even where it has no domain, as a case's one value has in a window."""
        return self._replace(domain=self.domain or "")


def spec_fields(specs: ModelDataSpecs) -> dict[str, SampleField]:
    """Every key that the spec names, each domain's position first."""
    fields = {}
    for domain in specs.domains:
        fields[specs.position_key(domain)] = SampleField(domain, specs.position_dim, "position")
        for key, width in specs.outputs(domain).items():
            fields[key] = SampleField(domain, width, "output")
        for key, width in specs.features(domain).items():
            # A surface is at distance 0 from itself, so the pipeline can make this one.
            fields[key] = SampleField(domain, width, "feature", optional=key == "surface_sdf")
        for key, width in specs.domains[domain].auxiliary_dims.items():
            fields[key] = SampleField(domain, width, "auxiliary")
    for key, width in specs.conditioning_dims.items():
        fields[key] = SampleField(None, width, "conditioning")
    for key, width in specs.global_output_dims.items():
        fields[key] = SampleField(None, width, "global_output")
    return {
        key: field._replace(
            unit=specs.units.get(key), kind=specs.kinds.get(key), dtype=specs.dtypes.get(key, "float32")
        )
        for key, field in fields.items()
    }


def shape_key(domain: str) -> str:
    """Holds the sizes of a grid's axes. The domain's rows are its points, with the last axis fastest."""
    return f"{domain}_shape"


def edges_key(domain: str) -> str:
    return f"{domain}_edge_index"


def scalable_keys(fields: Mapping[str, SampleField]) -> list[str]:
    """The keys that are normalized by their moments."""
    return [
        key
        for key, field in fields.items()
        if field.role not in ("position", "auxiliary") and field.dtype == "float32" and not field.is_structure
    ]


def weight_keys(fields: Mapping[str, SampleField], domain: str) -> list[str]:
    """The keys whose values can weight the draws from a domain."""
    return [key for key, field in fields.items() if (field.domain, field.row_shape) == (domain, (1,))]


def sample_record(fields: Mapping[str, SampleField]) -> Record:
    """Each domain is one axis, so its keys must have equal rows."""
    domains = list(dict.fromkeys(field.domain for field in fields.values()))
    rows_of = {
        domain: Axis(_axis_name(domain, at)) for at, domain in enumerate(domains) if domain is not None
    }
    schemas: dict[str, Schema] = {}
    for key, field in fields.items():
        rows = () if field.domain is None else (rows_of[field.domain],)
        described = rows_of.get(field.describes or "")
        unit = None if field.unit is None else Unit(field.unit)
        shape = (*rows, *([named("time", field.time_steps)] if field.time_steps else []), fixed(field.width))
        schemas[key] = Array(
            TENSOR,
            dtypes.FLOAT32 if field.dtype == "float32" else dtypes.INT64,
            (fixed(2), Axis("edges")) if field.role == "edges" else shape,
            unit=unit,
            kind=field.kind and Kind(field.kind),
            index=IndexInto(described) if described and field.role == "edges" else None,
            spans=Spans(described.name, *field.axes) if described and field.axes else None,
        )
    optional = frozenset({*BOOKKEEPING, *(key for key, field in fields.items() if field.optional)})
    return Record({**schemas, **dict.fromkeys(BOOKKEEPING, schema_of(int))}, optional, name="Sample")


def sample_type(specs: ModelDataSpecs) -> Any:
    """The TypedDict that `typedflow generate` writes as `Sample`, made at run time. Editors cannot see it.

    Args:
        specs: The data spec whose keys it has.
    """
    return annotation_of(sample_record(spec_fields(specs)))


def _axis_name(domain: str, position: int) -> str:
    usable = (
        domain.isidentifier() and not domain.startswith("_") and domain not in (BATCH.name, "time", "edges")
    )
    return domain if usable else f"domain_{position}"

"""How a data set makes positions and derived fields of meshes, said without naming a file."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, FiniteFloat

from typedflow.data.cases import find_cases
from typedflow.data.config.dataset import Association, DatasetConfig, EvenlySpaced, Time
from typedflow.data.config.protocol import DataConfig
from typedflow.data.formats import reader_for
from typedflow.data.formats.protocol import FluidSide
from typedflow.data.graph_fields import are_implied
from typedflow.data.grid_directions import trained_directions
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.data.store.history import before_converting
from typedflow.data.store.reading import OpenStore
from typedflow.data.trajectory_sources import TrajectorySources, trajectory_sources
from typedflow.schema.errors import TypedflowError
from typedflow.specs.base import ConfigModel
from typedflow.specs.fields import shape_key


class DomainRows(ConfigModel):
    """Which points of a mesh are a domain's rows."""

    at: Association | None = "point"
    """None if no case was there to show it."""
    columns: tuple[int, ...] = ()
    block: tuple[str, ...] = ()
    time: Time = None
    even_grid: tuple[int, ...] | None = None
    """For a grid without positions, the first case's shape; empty if no case was there to show it."""
    directions: tuple[int, ...] = ()
    """For each axis of a grid, the coordinate along it, from 1 and negative if it falls; 0 if unclear."""


class Derivation(ConfigModel):
    derive: Literal["normals", "area", "sdf", "block"]
    mesh: str | int
    """The domain whose mesh it is made of, or the number of a mesh that gives no domain its rows."""
    columns: tuple[int, ...] = ()
    block: tuple[str, ...] = ()
    sign: Literal[1, -1] = 1
    fluid_side: FluidSide | None = "undeclared"
    """None if no case was there to show it."""


class GeometrySources(ConfigModel):
    """The same for a source and for its store. Scales and offsets are left out, as they mend files."""

    origin: tuple[FiniteFloat, ...] | None = None
    rows: dict[str, DomainRows] = Field(default_factory=dict)
    derived: dict[str, Derivation] = Field(default_factory=dict)
    optional_keys: tuple[str, ...] = ()
    """Those that a sample may lack, and that the training cases have."""
    has_own_edges: bool = False
    """Whether a graph's edges were read from an array, and so need not be those of any mesh."""
    trajectory: TrajectorySources | None = None


def geometry_sources(config: DataConfig) -> GeometrySources:
    """Learnt from the first training cases. Where the data is not there, only the config is asked."""
    if (section := config.dataset) is None:
        return GeometrySources()
    specs, needed = config.data_specs, config.sample_fields()
    cases: list[str] = []
    with suppress(TypedflowError, OSError):
        cases = find_cases(section)["train"]
    layout = Layout.of_section(
        section if cases else _without_tables(section), specs, cases, config.case_fields()
    )
    sources = before_converting(layout)
    inputs = [key for key, field in needed.items() if not (field.is_target or field.is_structure)]
    derived = [key for key in inputs if sources.source(key).derive]
    readers = {case: CaseReader(layout, case) for case in layout.examples}
    rows = {}
    for domain in dict.fromkeys(field.domain for field in needed.values() if field.domain):
        source = sources.source(specs.position_key(domain))
        rows[domain] = DomainRows(
            at=sources.declared_association(domain) or _association(layout, readers, domain),
            columns=() if source.array else source.columns,
            block=source.block,
            time=source.one_time,
            even_grid=_grid_shape(layout, domain) if isinstance(source, EvenlySpaced) else None,
            directions=trained_directions(layout, domain),
        )
    optional = [key for key, field in needed.items() if field.optional]
    return GeometrySources(
        origin=origin if any(origin := layout.total_origin or ()) else None,
        rows=rows,
        derived=_derivations(sources, {key: _fluid_side(layout, readers, key) for key in derived}),
        optional_keys=tuple(
            key for key in optional if key in sources.sources or _is_in_training(layout, key)
        ),
        has_own_edges=any(
            _are_own_edges(layout, sources, key) for key in needed if needed[key].role == "edges"
        ),
        trajectory=trajectory_sources(config.time, layout, sources, needed) if config.time else None,
    )


def _without_tables(section: DatasetConfig) -> DatasetConfig:
    fields = {key: source for key, source in section.fields.items() if not source.table}
    return section.model_copy(update={"fields": fields})


def _association(layout: Layout, readers: dict[str, CaseReader], domain: str) -> Association | None:
    def association(case: str) -> Association:
        if layout.store:
            mesh = layout.store.case(case).record.meshes.get(domain)
        else:
            mesh = readers[case].provenance.source_mesh(domain)
        return mesh.at if mesh else "point"

    return next(layout.ask_examples(association), None)


def _grid_shape(layout: Layout, domain: str) -> tuple[int, ...]:
    if (key := shape_key(domain)) not in layout.fields:
        return ()
    shapes = layout.ask_examples(lambda case: CaseReader(layout, case, [key]).opened()[key].read().tolist())
    return tuple(next(shapes, ()))


def _are_own_edges(layout: Layout, sources: Layout, key: str) -> bool:
    domain = layout.fields[key].describes or ""
    is_implied = are_implied(sources, key)
    for case in layout.examples:
        with suppress(TypedflowError, OSError):
            files, store = [layout.file(case, key)], layout.store
            # A store may have been converted from another.
            while store and (stored := store.case(case).record.fields.get(key)):
                files = [Path(case, each.file) for each in stored.inputs.files]
                store = OpenStore.of(store.root / source) if (source := store.manifest.source) else None
            if files and not (is_implied and sources.grid_axes(domain)):
                return not reader_for(files[0]).associations or bool(
                    sources.source(key).array and not is_implied
                )
    return False


def _fluid_side(layout: Layout, readers: dict[str, CaseReader], key: str) -> FluidSide | None:
    return next(layout.ask_examples(lambda case: readers[case].provenance.fluid_side(key)), None)


def _is_in_training(layout: Layout, key: str) -> bool:
    return any(layout.ask_examples(lambda case: layout.has(case, key)))


def _derivations(layout: Layout, sides: dict[str, FluidSide | None]) -> dict[str, Derivation]:
    def mesh_of(key: str) -> object:
        source = layout.source(key)
        return (source.file, source.block, source.time) if key in layout.sources else key

    of_domains = {domain: mesh_of(layout.specs.position_key(domain)) for domain in layout.specs.domains}
    others: dict[object, int] = {}
    found = {}
    for key, side in sides.items():
        source, own = layout.source(key), layout.fields[key].domain
        if source.derive is None or own is None:
            continue
        owners = [domain for domain, mesh in of_domains.items() if mesh == mesh_of(key)]
        mesh: str | int
        has_own_patches = (
            source.derive == "block" and source.file == layout.source(layout.specs.position_key(own)).file
        )
        if own in owners or source.derive == "area" or has_own_patches:
            mesh = own
        else:
            mesh = owners[0] if owners else others.setdefault(mesh_of(key), len(others))
        found[key] = Derivation(
            derive=source.derive,
            mesh=mesh,
            columns=source.columns,
            block=source.block,
            sign=source.sign,
            fluid_side=side,
        )
    return found

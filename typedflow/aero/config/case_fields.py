"""The keys of a sample: those of the data spec, as `time`, `graph` and `grid` extend them."""

from typedflow.data.config.axes import SPACE
from typedflow.data.config.dataset import declared_grid_axes
from typedflow.data.config.protocol import DataConfig
from typedflow.specs.fields import TIME_STEP, SampleField, edges_key, shape_key, spec_fields


def case_fields(config: DataConfig) -> dict[str, SampleField]:
    fields = spec_fields(config.data_specs)
    for key, source in config.dataset.fields.items() if config.dataset else ():
        if source.derive == "block" and key in fields:
            fields[key] = fields[key]._replace(dtype="int64")
    if time := config.time:
        fields |= {
            key: each._replace(time_steps=time.length) for key, each in fields.items() if each.is_target
        }
    return fields | section_fields(config)


def grid_axes(config: DataConfig) -> tuple[str, ...]:
    if config.grid is None:
        return ()
    return config.grid.axes or axes_of_sources(config) or SPACE[: config.data_specs.position_dim]


def section_fields(config: DataConfig) -> dict[str, SampleField]:
    """The keys that the sections add: a grid's shape, a mesh's edges, and the time steps' lengths."""
    fields = {}
    if grid := config.grid:
        axes = grid_axes(config)
        fields[shape_key(grid.domain)] = SampleField(
            None, len(axes), "shape", dtype="int64", describes=grid.domain, axes=axes
        )
    if (graph := config.graph) and graph.edges == "mesh":
        fields[edges_key(graph.domain)] = SampleField(None, 2, "edges", dtype="int64", describes=graph.domain)
    if (time := config.time) and time.uneven_steps:
        fields[TIME_STEP] = SampleField(None, time.length - 1, "time_step")
    return fields


def axes_of_sources(config: DataConfig) -> tuple[str, ...]:
    """The grid's axes as the sources of its fields name them, if they do."""
    fields, sources = spec_fields(config.data_specs), config.dataset.fields if config.dataset else {}
    return declared_grid_axes(sources, fields, config.grid.domain if config.grid else None)

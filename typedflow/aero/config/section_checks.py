"""Refusing a config whose `time`, `graph` or `grid` contradicts its counts, fields or sources."""

from collections.abc import Collection, Mapping

from typedflow.aero.config.case_fields import axes_of_sources, case_fields, grid_axes, section_fields
from typedflow.aero.config.counts import count_keys
from typedflow.data.config.protocol import DataConfig
from typedflow.data.config.statistics import delta_stem
from typedflow.schema.wording import listed, quoted
from typedflow.specs.base import fault_at, refuse_unknown
from typedflow.specs.fields import TIME_STEP, SampleField, spec_fields
from typedflow.surrogate.point_sets import history_keys_of


def check_sections(config: DataConfig, counts: Mapping[str, object], weighted: Collection[str]) -> None:
    """`counts` are those that are set, and `weighted` the domains that have sampling weights."""
    specs, fields = config.data_specs, spec_fields(config.data_specs)
    for name, section in (("graph", config.graph), ("grid", config.grid)):
        if section is None:
            continue
        refuse_unknown([section.domain], specs.domains, (name, "domain"))
        points, *others = count_keys(section.domain)
        others += ["num_geometry_points"] * (section.domain == "surface")
        for key in (*others, points) if name == "grid" else others:
            if counts.get(key, 0) not in ((0, "all") if key == points else (0,)):
                raise fault_at(
                    (key,), f"{quoted(section.domain)} is a {name}, which has no such count. Remove it."
                )
    if config.grid:
        _check_grid(config.grid.domain, counts, weighted)
    if config.graph and config.grid and config.graph.domain == config.grid.domain:
        raise fault_at(
            ("graph",), f"{quoted(config.grid.domain)} is a grid or a graph. Remove one of the two."
        )
    if config.grid and (declared := axes_of_sources(config)) not in ((), grid_axes(config)):
        raise fault_at(("grid", "axes"), f'the fields lie on the axes "{" ".join(declared)}". Remove "axes".')
    for key, field in section_fields(config).items():
        if key in fields:
            section_name = {"shape": "grid", "edges": "graph"}.get(field.role, "time")
            raise fault_at(
                (section_name,), f"it adds the key {quoted(key)}, which the data spec has. Rename that."
            )
    _check_time(config, fields)
    _check_integers(config)


def _check_integers(config: DataConfig) -> None:
    for key, field in case_fields(config).items():
        if field.dtype == "float32" or field.is_structure:
            continue
        place = (
            ("data_specs", "dtypes", key) if key in config.data_specs.dtypes else ("dataset", "fields", key)
        )
        if field.is_target:
            raise fault_at(
                place,
                "an output is normalized, predicted and scored as a real number. List labels under "
                '"auxiliary_dims", which reach a batch as they are, at the rows of the targets.',
            )
        if field.role == "position" or field.kind not in (None, "scalar"):
            raise fault_at(
                place, f"a {field.kind or 'position'} moves with its case, so it must hold floats."
            )


def _check_grid(domain: str, counts: Mapping[str, object], weighted: Collection[str]) -> None:
    cause = f"{quoted(domain)} is a grid, which keeps all its rows in their order."
    if domain in weighted:
        raise fault_at(("sampling_weights", domain), f"{cause} Remove the weights, or weight the loss.")
    if domain == "surface" and "num_supernodes" in counts:
        raise fault_at(("num_supernodes",), f"{cause} Remove the supernodes.")


def _check_time(config: DataConfig, fields: dict[str, SampleField]) -> None:
    sources = config.dataset.fields if config.dataset else {}
    if config.time is None:
        if varying := [key for key, source in sources.items() if source.varies]:
            raise fault_at(
                ("dataset", "fields", varying[0]),
                'it has a value for each time step. Add a section "time: {}" to the config, or choose one, '
                'as with "time: last".',
            )
        return
    outputs = [key for key, field in fields.items() if field.is_target]
    if not outputs:
        raise fault_at(("time",), "the data spec has no output that could step in time. Name one.")
    if TIME_STEP in fields:
        raise fault_at(
            ("time",), f"{quoted(TIME_STEP)} is the key for the time steps' lengths. Rename the data spec's."
        )
    taken = set(fields)
    for output in outputs:
        if clashes := taken.intersection(keys := (*history_keys_of(output), delta_stem(output))):
            raise fault_at(
                ("time",),
                f"it needs the name {quoted(min(clashes))} for {quoted(output)}, but another key of the data "
                "spec has or needs that too. Rename one.",
            )
        taken.update(keys)
    if isinstance(config.time.noise, dict):
        refuse_unknown(config.time.noise, outputs, ("time", "noise"))
    if steady := [key for key in outputs if key in sources and not sources[key].varies]:
        raise fault_at(
            ("dataset", "fields", steady[0]),
            f'under "time" every output has a value for each step, but not {listed(steady)}. Write '
            '"time: all", "{time}" in the name of the file, or "time" among the "axes".',
        )

"""What the default structured seeds must reach between them."""

from ..reference.trajectories import StructuredScenario
from .scenarios import ARRAY_FORMATS

_KINDS = ["points", "grid", "mesh", "nearest", "radius"]
_SETTINGS = ["is_stacked", "has_cell_data", "debug", "chunk_size", "measures_store", "normalize"]
_OF_TIME = ["noise", "uneven_steps"]
_STEPS = [
    "Center", "Nondimensionalize", "DropZone", "GridCrop", "GridStride", "RandomGridCrop", "GridMirror",
    "RandomRotation", "RandomMirror",
]  # fmt: skip

ALL_TRAITS = {
    *(f"{kind} with deltas" for kind in _KINDS),
    *(f"{kind} in a store" for kind in _KINDS),
    *ARRAY_FORMATS,
    *_SETTINGS,
    *_OF_TIME,
    *_STEPS,
    *("vtu", "pvd", "vts", "channels_first", "channels_last", "shuffled", "state", "steady", "a stride"),
    *("moving positions", "a grid beside a graph", "queries", "anchors", "a drawn graph"),
}


def traits_of(scenario: StructuredScenario) -> set[str]:
    options, time = scenario.options, scenario.time
    edges = options.get("graph", {}).get("edges", {})
    kinds = [*([edges] if edges == "mesh" else edges), *["grid"] * ("grid" in options)] or ["points"]
    names = {points.name.partition("_")[2] for points in scenario.point_sets}
    is_there = {
        **{f"{kind} with deltas": scenario.has_deltas for kind in kinds},
        **{f"{kind} in a store": scenario.store for kind in kinds},
        **{name: (vars(scenario) | options | time).get(name) for name in (*_SETTINGS, *_OF_TIME)},
        "a stride": scenario.stride > 1,
        "moving positions": "volume_position" in scenario.varying,
        "a grid beside a graph": len(kinds) > 1,
        "queries": "query" in names,
        "anchors": "anchor" in names,
        "a drawn graph": any(
            scenario.is_a("graph", each.domain) and each.count != "all" for each in scenario.point_sets
        ),
    }
    choices = [
        scenario.file_format,
        scenario.store,
        time.get("target", "steady"),
        options.get("grid", {}).get("layout"),
    ]
    steps = [type(step).__name__ for step in scenario.steps]
    return {*(name for name in is_there if is_there[name]), *choices, *steps} & ALL_TRAITS

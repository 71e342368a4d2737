"""Draws the structured scenario of a seed."""

import math
from random import Random

from ..reference.arrangements import GridCrop, GridMirror, GridStride, RandomGridCrop
from ..reference.fields import describe
from ..reference.steps import MOTIONS, Center, DropZone, Nondimensionalize, SortSurface, Step, TiltRoughness
from ..reference.trajectories import StructuredScenario
from ..scenarios import draw_normalizing

ARRAY_FORMATS = ["npy", "npz", "pt", "h5", "zarr"]
_CHOSEN_KEYS = {
    "volume": ["volume_vorticity", "volume_gradient", "volume_sdf", "volume_history"],
    "surface": ["surface_shear", "surface_roughness"],
    None: ["u_inf", "wind", "cd", "lift"],
}


def draw_scenario(seed: int) -> StructuredScenario:
    random = Random(seed)
    dim, volume = random.choice([2, 2, 3]), random.choice(["points", "graph", "graph", "grid", "grid"])
    surface = random.choice([None, None, "points", "points" if volume == "graph" else "graph"])
    options = _draw_sections(random, volume, surface)
    domains = ["volume", "surface"] if surface else ["volume"]
    transforms, augmentations = _draw_steps(random, dim, volume == "grid", domains)
    keys = {
        "volume_position",
        "volume_velocity",
        *(["surface_position", "surface_pressure"] if surface else []),
    }
    keys |= {key for each in (*domains, None) for key in _CHOSEN_KEYS[each] if random.random() < 0.4}
    keys |= {key for step in (*transforms, *augmentations) for key in step.needs}
    scenario = StructuredScenario(seed, dim, sorted(keys), [], options, transforms, augmentations)
    _draw_files(random, scenario)
    _draw_cases(random, scenario)
    options |= _draw_counts(random, scenario)
    options["use_physics_features"] = random.random() < 0.8
    if random.random() < 0.7:
        options |= draw_normalizing(random, scenario)
        if GridMirror in map(type, augmentations):
            turning = [key for key in keys if describe(key).kind not in ("scalar", "position")]
            spared = {*options.get("by_magnitude", []), *options.get("unnormalized", [])}
            options["per_channel"] = sorted(set(turning) - spared)
    scenario.store = random.choice([None, "plain", "plain" if volume == "grid" else "shuffled"])
    scenario.measures_store = scenario.store is not None and random.random() < 0.5
    scenario.batch_size = random.choice([1, 2, 3])
    scenario.workers = random.choice([0] * 7 + [1])
    scenario.debug = random.random() < 0.25
    scenario.chunk_size = random.choice([None, 17]) if volume == "points" else None
    return scenario


def _draw_sections(random: Random, volume: str, surface: str | None) -> dict:
    options: dict = {}
    if volume == "points" or random.random() < 0.7:
        options["time"] = {
            "history": random.choice([1, 2, 3]),
            "horizon": random.choice([1, 1, 2]),
            "stride": random.choice([1, 1, 2]),
            "target": random.choice(["state", "delta"]),
            "noise": random.choice([0, 0, 0.05]),
        }
    neighbours = [{"nearest": random.choice([1, 4])}, {"radius": 1.25}]
    if volume == "graph":
        options["graph"] = {"domain": "volume", "edges": random.choice(["mesh", "mesh", "mesh", *neighbours])}
    if surface == "graph":
        options["graph"] = {"domain": "surface", "edges": random.choice(neighbours)}
    if volume == "grid":
        options["grid"] = {"domain": "volume", "layout": random.choice(["channels_first", "channels_last"])}
    return options


def _draw_steps(random: Random, dim: int, is_grid: bool, domains: list[str]) -> tuple[list[Step], list[Step]]:
    divided = ["volume_velocity", *(["surface_pressure"] if "surface" in domains else ["cd"])]
    transforms = [Center("volume_position"), Nondimensionalize(divided, "u_inf", 2, 0.5)]
    either = [SortSurface(), TiltRoughness()] if "surface" in domains else []
    if is_grid:
        transforms.append(GridCrop(random.choice([0, 1]), {"y": -1}))
        either.append(GridStride([2, 1, 1][:dim]))
        augmentations = [RandomGridCrop(3), GridMirror(random.choice("xyz"[:dim]), random.choice([0.5, 1.0]))]
    else:
        either.append(DropZone())
        augmentations = [motion.draw(random, dim) for motion in MOTIONS]
    for step in either:
        # A stride of a random crop would be too small to mirror.
        (transforms if isinstance(step, GridStride) else random.choice([transforms, augmentations])).append(
            step
        )
    chosen = ([step for step in steps if random.random() < 0.4] for steps in (transforms, augmentations))
    first, second = (random.sample(steps, len(steps)) for steps in chosen)
    # A grid's mirror is refused after a random crop.
    return first, sorted(second, key=lambda step: not isinstance(step, GridMirror))


def _draw_files(random: Random, scenario: StructuredScenario) -> None:
    is_grid = scenario.is_a("grid", "volume")
    formats = [*ARRAY_FORMATS, *["vts" if is_grid else "vtu"] * 2]
    if scenario.options.get("graph", {}).get("edges") == "mesh":
        formats = ["vtu", "pvd"] if scenario.time else ["vtu"]
    scenario.file_format = random.choice(formats)
    scenario.has_cell_data = scenario.is_mesh and random.random() < 0.4
    if not scenario.is_mesh:
        scenario.names_grid_axes = is_grid or random.random() < 0.5
        scenario.has_positions = not is_grid or random.random() < 0.5
        scenario.is_stacked = random.random() < 0.4
    if not scenario.time:
        return
    if (
        scenario.file_format not in ("npy", "pt", "zarr")
        and not scenario.is_stacked
        and random.random() < 0.25
    ):
        scenario.time["uneven_steps"] = True
    # A still field that is made from a moving centre has no one weight in the statistics.
    moves = not is_grid and not {Center, TiltRoughness} <= {*map(type, scenario.transforms)}
    changing = ["volume_sdf", "volume_history", "wind", *["volume_position"] * moves]
    scenario.varying = [key for key in changing if key in scenario.keys and random.random() < 0.35]


def _draw_cases(random: Random, scenario: StructuredScenario) -> None:
    is_grid = scenario.is_a("grid", "volume")
    sides = [(7, 9), (5, 7), (4, 5)] if is_grid else [(6, 8), (7, 9)] if scenario.dim == 2 else [(4, 5)] * 3
    least = (scenario.history + scenario.horizon - 1) * scenario.stride + 1

    def case() -> tuple[tuple[int, ...], int, int]:
        shape = tuple(random.randint(*side) for side in sides[: scenario.dim])
        return shape, random.randint(30, 40), least + random.randint(0, 3) if scenario.time else 1

    cases = [case()] * 3 if scenario.is_stacked else [case() for _ in range(3)]
    if is_grid and not scenario.is_stacked:
        # Training cases are stacked. The held-out one has another resolution.
        cases[1] = (cases[0][0], *cases[1][1:])
    scenario.shapes, on_surface, scenario.lengths = map(list, zip(*cases, strict=True))
    for shape, count in zip(scenario.shapes, on_surface, strict=True):
        rows = {"volume": math.prod(shape), "surface": count}
        scenario.rows.append({domain: rows[domain] for domain in scenario.domains})


def _draw_counts(random: Random, scenario: StructuredScenario) -> dict:
    options, names = {}, random.choice([["points"], ["points"], ["points", "queries"], ["anchor_points"]])
    is_mixed = "graph" in scenario.options or "grid" in scenario.options
    for domain in scenario.domains:
        if scenario.is_a("graph", domain):
            options |= {f"num_{domain}_points": 18} if random.random() < 0.3 else {}
        elif not scenario.is_a("grid", domain):
            names = ["points"] if is_mixed and names == ["anchor_points"] else names
            options |= {f"num_{domain}_{name}": random.randint(10, 16) for name in names}
    return options

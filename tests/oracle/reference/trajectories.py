"""The oracle for time, graphs and grids. A window is a list of cases: one for each of its steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .arrangements import Edges, cell_corners, lattice, lattice_edges, neighbour_edges
from .fields import Case, describe, is_output, make_case
from .motions import Chance
from .oracle import Oracle, run_steps
from .scaling import Scaling, measure
from .scenario import PointSet, Scenario

Window = list[Case]


@dataclass
class StructuredScenario(Scenario):
    """The volume's rows are those of a lattice. Without `time`, a case has one step."""

    shapes: list[tuple[int, ...]] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    # The keys beside the outputs that have a value for each step.
    varying: list[str] = field(default_factory=list)
    has_cell_data: bool = False
    has_positions: bool = True
    names_grid_axes: bool = False
    is_stacked: bool = False

    @property
    def time(self) -> dict:
        return self.options.get("time", {})

    @property
    def history(self) -> int:
        return self.time.get("history", 0)

    @property
    def horizon(self) -> int:
        return self.time.get("horizon", 1)

    @property
    def stride(self) -> int:
        return self.time.get("stride", 1)

    @property
    def has_deltas(self) -> bool:
        return self.time.get("target") == "delta"

    @property
    def is_mesh(self) -> bool:
        return self.file_format in ("vtu", "pvd", "vts")

    def is_a(self, section: str, domain: str) -> bool:
        return self.options.get(section, {}).get("domain") == domain

    def has_steps(self, key: str) -> bool:
        """In its files. Each step's mesh has all fields of the volume, but may be told to stand still."""
        in_mesh = self.is_mesh and describe(key).domain == "volume" and key != "volume_position"
        return bool(self.time) and (is_output(key) or key in self.varying or in_mesh)

    @property
    def point_sets(self) -> list[PointSet]:
        whole = [each for each in self.domains if self.is_a("graph", each) or self.is_a("grid", each)]
        counts = [self.options.get(f"num_{each}_points", "all") for each in whole]
        sets = [
            PointSet(each, each, count, has_targets=True) for each, count in zip(whole, counts, strict=True)
        ]
        return sets + [points for points in super().point_sets if points.domain not in whole]


class StructuredOracle(Oracle):
    def __init__(self, scenario: StructuredScenario) -> None:
        self.scenario = scenario
        *self.training, self.held_out = numbers = range(len(scenario.rows))
        self.sources = [
            [self._case(each, step) for step in range(scenario.lengths[each])] for each in numbers
        ]

    def times(self, number: int) -> np.ndarray:
        steps = np.arange(self.scenario.lengths[number])
        if self.scenario.time.get("uneven_steps"):
            return steps * (steps + 3 + number) / 4
        return steps if self.scenario.file_format in ("npy", "pt", "zarr") else steps / 2

    def mesh_points(self, number: int, step: int) -> np.ndarray:
        """As `[*shape, dim]`. A grid is evenly spaced. Others are jittered, so no distances tie."""
        scenario = self.scenario
        shape = tuple(size + scenario.has_cell_data for size in scenario.shapes[number])
        points = lattice(shape)
        if not scenario.has_positions:
            return points
        if not scenario.is_a("grid", "volume"):
            rng = np.random.default_rng(
                [scenario.seed, number, step * ("volume_position" in scenario.varying)]
            )
            jitter = rng.uniform(-0.2, 0.2, points.shape) / shape
            if scenario.has_cell_data:
                # Whole planes move, so that a cell stays a box, whose centroid is the mean of its corners.
                jitter = np.stack(
                    np.meshgrid(*(rng.uniform(-0.3, 0.3, n) / n for n in shape), indexing="ij"), -1
                )
            points = points + jitter
        return (points * [4, 3, 2][: scenario.dim] - 0.5 - number / 4).astype(np.float32).astype(np.float64)

    def _case(self, number: int, step: int) -> Case:
        scenario = self.scenario
        changing = [key for key in scenario.keys if is_output(key) or key in scenario.varying]
        rows, dim = scenario.rows[number], scenario.dim
        case = make_case(scenario.seed, number, scenario.keys, rows, dim)
        case |= make_case(scenario.seed + 1_000_000 * step, number, changing, rows, dim)
        points = self.mesh_points(number, step)
        positions = points.reshape(-1, dim)
        if scenario.has_cell_data:
            positions = positions[cell_corners(points.shape[:-1])].mean(1)
        return case | {"volume_position": positions, "volume_shape": np.array(scenario.shapes[number])}

    def starts(self, number: int, *, targets: bool = True) -> range:
        """A window starts at every step. Without targets it needs no horizon."""
        scenario = self.scenario
        needs_horizon = targets or not scenario.time
        length = scenario.history + scenario.horizon * needs_horizon
        return range(scenario.lengths[number] - (length - 1) * scenario.stride)

    def steps_of(self, start: int) -> range:
        scenario = self.scenario
        return range(start, start + (scenario.history + scenario.horizon) * scenario.stride, scenario.stride)

    def present(self, start: int) -> int:
        return self.steps_of(start)[max(self.scenario.history - 1, 0)]

    def window(self, number: int, start: int) -> Window:
        """Each step has its own outputs, and all else as it is at the present."""
        steps, wanted = self.sources[number], self.steps_of(start)
        return [steps[self.present(start)] | outputs_of(steps[each]) for each in wanted if each < len(steps)]

    def step_lengths(self, number: int, start: int) -> np.ndarray:
        return np.diff(self.times(number)[self.steps_of(start)])

    def transform(self, case: Case) -> Case:
        return run_steps(self.scenario.transforms, case, Chance())

    def prepare(self, window: Window, chance: Chance | None = None) -> Window:
        """Transformed, and with a chance also augmented: all steps alike."""
        scenario = self.scenario
        cases = map(self.transform, window)
        first = len(scenario.transforms)
        return [run_steps(scenario.augmentations, each, chance, first) if chance else each for each in cases]

    @cached_property
    def statistics(self) -> dict[str, np.ndarray]:
        scenario, entries = self.scenario, {}
        cases = [[*map(self.transform, self.sources[number])] for number in self.training]
        for key in scenario.keys:
            counted = [cases[number][step] for number in self.training for step in self._counted(number, key)]
            entries |= measure(counted, ["volume_position", key])
        counted = [
            cases[each][step] for each in self.training for step in self._counted(each, "volume_position")
        ]
        entries |= measure(counted, [f"{domain}_position" for domain in scenario.domains])
        for key in filter(is_output, scenario.keys if scenario.time else ()):
            deltas = np.vstack(
                [
                    cases[number][step + scenario.stride][key] - cases[number][step][key]
                    for number in self.training
                    for step in self._counted(number, key)
                    if step + scenario.stride in self._counted(number, key)
                    if step >= (scenario.history - 1) * scenario.stride
                ]
            )
            entries |= {f"{key}_delta_mean": deltas.mean(0), f"{key}_delta_std": deltas.std(0)}
        return entries

    def _counted(self, number: int, key: str) -> Sequence[int]:
        """The steps that the statistics count. What a transform changes counts only where a window has it."""
        first = self.sources[number][0]
        if not self.scenario.has_steps(key):
            return [0]
        if self.transform(first)[key] is first[key]:
            return range(self.scenario.lengths[number])
        if is_output(key):
            return sorted({step for start in self.starts(number) for step in self.steps_of(start)})
        return [*map(self.present, self.starts(number))]

    def target_scaling(self, key: str) -> Scaling:
        options = self.scenario.options
        if (
            not self.scenario.has_deltas
            or not options.get("normalize")
            or key in options.get("unnormalized", [])
        ):
            return self.scaling(key)
        mean, std = (self.statistics[f"{key}_delta_{moment}"] for moment in ("mean", "std"))
        is_whole = key in options.get("by_magnitude", [])
        if not is_whole and key not in options.get("logscale", []):
            std = np.where(std, std, self.statistics[f"{key}_std"])
        return Scaling(divisor=math.sqrt((mean**2 + std**2).sum())) if is_whole else Scaling(mean, std)

    def edges(self, number: int, case: Case, rows: np.ndarray) -> Edges:
        """Between these rows of the graph's domain, by their places among them."""
        graph = self.scenario.options["graph"]
        if graph["edges"] == "mesh":
            return lattice_edges(self.scenario.shapes[number], case["volume_row"][rows])
        return neighbour_edges(case[f"{graph['domain']}_position"][rows], **graph["edges"])


def outputs_of(case: Case) -> Case:
    return {key: values for key, values in case.items() if is_output(key)}


def stacked(window: Window, key: str) -> np.ndarray:
    """With the steps before the width."""
    return np.stack([case[key] for case in window], axis=-2)

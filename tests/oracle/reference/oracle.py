"""A scenario's cases at each point of their way into a batch, and back."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from .fields import Case, describe, make_case
from .motions import Chance, fit_motion, rotation_degrees
from .scaling import Scaling, choose_scaling, measure
from .scenario import PointSet, Scenario
from .steps import Motion, RandomMirror, RandomRotation, RandomTranslation, Step


def run_steps(steps: list[Step], case: Case, chance: Chance, start: int = 0) -> Case:
    for number, step in enumerate(steps, start):
        # An earlier step's inverse may need the value that this one overwrites.
        earlier = {
            f"{key}@{number}": case[key] for key in step.changes if describe(key).role == "conditioning"
        }
        case = case | earlier | step.apply(case, chance)
    return case


class Oracle:
    """Cases go by their numbers."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.sources = [
            make_case(scenario.seed, number, scenario.stored_keys, rows, scenario.dim)
            for number, rows in enumerate(scenario.rows)
        ]
        *self.training, self.held_out = range(len(self.sources))
        self.transformed = [self._transform(source) for source in self.sources]
        self._trees: dict[tuple[int, str], KDTree] = {}

    def _transform(self, source: Case) -> Case:
        case = run_steps(self.scenario.transforms, source, Chance())
        if "surface_sdf" in self.scenario.keys:
            case = case | {"surface_sdf": np.zeros((len(case["surface_row"]), 1))}
        return case

    def augment(self, number: int, chance: Chance) -> Case:
        scenario = self.scenario
        return run_steps(scenario.augmentations, self.transformed[number], chance, len(scenario.transforms))

    def undo(self, case: Case, *, augmented: bool) -> Case:
        """What an augmentation without an inverse did to a field stays. The `lost_keys` mean nothing."""
        steps = self.scenario.steps if augmented else self.scenario.transforms
        for number, step in reversed(list(enumerate(steps))):
            if step.undo:
                case = case | step.undo(case)
            case = case | {key: case[f"{key}@{number}"] for key in step.changes if f"{key}@{number}" in case}
        return case

    def lost_keys(self, *, augmented: bool) -> set[str]:
        """Those that a transform changes, and that no inverse restores."""
        lost = set()
        for step in reversed(self.scenario.transforms):
            if (
                not step.undo
                or lost & set(step.undo_needs)
                or (augmented and not self._holds_when_moved(step))
            ):
                lost |= set(step.changes)
        return lost

    def _holds_when_moved(self, step: Step) -> bool:
        """Whether it is all the same if the step is undone before or after each motion."""
        scenario = self.scenario
        few_rows = dict.fromkeys(scenario.domains, 9)
        case = self._transform(make_case(scenario.seed, 0, scenario.stored_keys, few_rows, scenario.dim))

        def commutes(motion: Motion) -> bool:
            chance = Chance(7.0, True, np.divide(getattr(motion, "distance", 0), 2))
            moved_first = step.undo(case | motion.apply(case, chance))
            undone = case | step.undo(case)
            moved_last = undone | motion.apply(undone, chance)
            return all(np.allclose(moved_first[key], moved_last[key]) for key in step.changes)

        return step.frame_free or all(map(commutes, scenario.motions))

    @cached_property
    def statistics(self) -> dict[str, np.ndarray]:
        keys = [key for key in self.scenario.keys if key != "surface_sdf"]
        return measure([self.transformed[number] for number in self.training], keys)

    def scaling(self, key: str) -> Scaling:
        return choose_scaling(key, self.scenario, self.statistics)

    def weights(self, case: Case, domain: str) -> np.ndarray | None:
        key = self.scenario.options.get("sampling_weights", {}).get(domain)
        return case[key][:, 0] if key else None

    def rows_to_draw_from(self, case: Case, points: PointSet) -> int:
        weights = self.weights(case, points.domain)
        if weights is None or points.count == "all":
            return len(case[f"{points.domain}_row"])
        return np.count_nonzero(weights)

    def size_of_draw(self, count: int | str, available: int) -> int | None:
        """None if the draw is refused."""
        if count == "all":
            return available
        when_short = self.scenario.options.get("when_short", "error")
        return count if count <= available else {"error": None, "all": available, "repeat": count}[when_short]

    def size_of(self, case: Case, points: PointSet) -> int | None:
        return self.size_of_draw(points.count, self.rows_to_draw_from(case, points))

    def rows_at(self, number: int, domain: str, positions: np.ndarray, chance: Chance) -> np.ndarray:
        """The source's rows that the transforms and the motions take nearest to these positions."""
        case = self.transformed[number]
        if (number, domain) not in self._trees:
            self._trees[number, domain] = KDTree(case[f"{domain}_position"], balanced_tree=False)
        for motion in reversed(self.scenario.motions):
            if isinstance(motion, RandomTranslation):
                positions = positions - chance.shift
            positions = positions @ motion.matrix(chance, self.scenario.dim)
        return case[f"{domain}_row"][self._trees[number, domain].query(positions)[1]]

    def infer_chance(self, before: np.ndarray, after: np.ndarray) -> Chance:
        """What the motions drew to take the points `before` to `after`. Each kind of motion comes once."""
        motions, dim = self.scenario.motions, self.scenario.dim
        matrix, shift = fit_motion(before, after)
        kinds = [type(motion) for motion in motions]
        chance = Chance(mirrored=bool(np.linalg.det(matrix) < 0))
        if RandomRotation in kinds:
            place = kinds.index(RandomRotation)
            for other, motion in enumerate(motions):
                if isinstance(motion, RandomMirror):
                    mirror = motion.matrix(chance, dim)
                    matrix = matrix @ mirror if other < place else mirror @ matrix
            chance = Chance(rotation_degrees(motions[place].axis, matrix), chance.mirrored)
        if RandomTranslation in kinds:
            for motion in reversed(motions[kinds.index(RandomTranslation) :]):
                shift = shift @ motion.matrix(chance, dim)
            chance = Chance(chance.degrees, chance.mirrored, shift)
        return chance


def find_rows(case: Case, domain: str, source_rows: np.ndarray) -> np.ndarray:
    """Where the source's rows now lie in the case."""
    present = case[f"{domain}_row"]
    places = np.full(max(present.max(), source_rows.max()) + 1, -1)
    places[present] = np.arange(len(present))
    found = places[source_rows]
    assert (found >= 0).all(), f"{domain} has rows that a step left out: {source_rows[found < 0][:5]}"
    return found

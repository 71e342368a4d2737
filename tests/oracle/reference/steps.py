"""A twin for each step that a config may name. Its name and its dataclass fields are the config's entry."""

from dataclasses import asdict, dataclass
from random import Random
from typing import ClassVar

import numpy as np

from .fields import FIELDS, Case, take_rows
from .motions import Chance, mirror_matrix, move, rotation_matrix, turn

POSITIONS = tuple(key for key, field in FIELDS.items() if field.role == "position")

TRANSFORMS: list[type["Step"]] = []
AUGMENTATIONS: list[type["Step"]] = []


def transform(step):
    TRANSFORMS.append(step)
    return step


def augmentation(step):
    AUGMENTATIONS.append(step)
    return step


@dataclass
class Step:
    needs: ClassVar[tuple[str, ...]] = ()
    changes: ClassVar[tuple[str, ...]] = ()
    makes: ClassVar[tuple[str, ...]] = ()
    # The keys of a domain that `undo` reads, beside those that it restores.
    undo_needs: ClassVar[tuple[str, ...]] = ()
    # Whether it declares that `undo` holds in any frame.
    frame_free: ClassVar[bool] = False
    # What it makes from an output, and so cannot make for a case without targets.
    makes_from_targets: ClassVar[tuple[str, ...]] = ()
    filters: ClassVar[bool] = False
    undo = None

    @classmethod
    def draw(cls, random: Random, dim: int) -> "Step":
        return cls()

    def entry(self, keys: list[str]) -> dict:
        """Its entry in the config of a scenario that has these keys."""
        return {"stage": type(self).__name__, **asdict(self)}

    def apply(self, case: Case, chance: Chance) -> Case:
        """The keys that get new values."""
        raise NotImplementedError


# Built-in steps.


@transform
@dataclass
class Center(Step):
    of: str
    changes = POSITIONS
    makes = ("center",)
    frame_free = True

    @classmethod
    def draw(cls, random, dim):
        return cls(random.choice(["surface_position", "surface_position", "volume_position"]))

    @property
    def needs(self):
        return (self.of,)

    def apply(self, case, chance):
        center = (case[self.of].min(0) + case[self.of].max(0)) / 2
        return {**move(case, -center), "center": center}

    def undo(self, case):
        return move(case, case["center"])


@transform
@dataclass
class Nondimensionalize(Step):
    items: list[str]
    by: str
    power: int
    factor: float
    frame_free = True

    @classmethod
    def draw(cls, random, dim):
        items = random.sample(["surface_pressure", "surface_shear", "volume_velocity", "volume_sdf", "cd"], 2)
        return cls(items, "u_inf", random.choice([1, 2]), random.choice([0.5, 1.0]))

    @property
    def needs(self):
        return (*self.items, self.by)

    @property
    def changes(self):
        return tuple(self.items)

    def apply(self, case, chance):
        return {key: case[key] / (self.factor * case[self.by] ** self.power) for key in self.items}

    def undo(self, case):
        return {key: case[key] * self.factor * case[self.by] ** self.power for key in self.items}


@transform
@dataclass
class DefaultTensor(Step):
    item_key_name: str = "surface_coating"
    feature_dim: int = 1
    matching_item_key: str = "surface_position"
    default_value: float = 0.75
    needs = ("surface_position",)
    makes = ("surface_coating",)

    def apply(self, case, chance):
        default = np.full((len(case[self.matching_item_key]), 1), self.default_value)
        return {self.item_key_name: case.get(self.item_key_name, default)}


@transform
class DuplicateKeys(Step):
    needs = ("surface_roughness",)
    makes = ("surface_copy",)

    def entry(self, keys):
        return {**super().entry(keys), "key_map": {"surface_roughness": "surface_copy"}}

    def apply(self, case, chance):
        return {"surface_copy": case["surface_roughness"]}


@augmentation
@dataclass
class DropOutliers(Step):
    item: str = "volume_zone"
    min_value: float = 1.0
    needs = ("volume_zone",)
    filters = True

    def entry(self, keys):
        affected = [key for key in keys if FIELDS[key].domain == "volume" and key != self.item]
        return {**super().entry(keys), "affected_items": affected}

    def apply(self, case, chance):
        return take_rows(case, "volume", case[self.item][:, 0] >= self.min_value)


class Motion(Step):
    """A random step that moves the case as a rigid body."""

    def matrix(self, chance: Chance, dim: int) -> np.ndarray:
        return np.eye(dim)

    def apply(self, case, chance):
        dim = next(case[key] for key in POSITIONS if key in case).shape[1]
        return turn(case, self.matrix(chance, dim))


@dataclass
class RandomRotation(Motion):
    axis: str
    degrees: float

    @classmethod
    def draw(cls, random, dim):
        return cls(random.choice("xyz" if dim == 3 else "z"), random.choice([10, 60, 180]))

    def matrix(self, chance, dim):
        return rotation_matrix(self.axis, chance.degrees, dim)


@dataclass
class RandomMirror(Motion):
    axis: str
    probability: float

    @classmethod
    def draw(cls, random, dim):
        return cls(random.choice("xyz"[:dim]), random.choice([0.5, 1.0]))

    def matrix(self, chance, dim):
        return mirror_matrix(self.axis, chance.mirrored, dim)


@dataclass
class RandomTranslation(Motion):
    distance: float | list[float]

    @classmethod
    def draw(cls, random, dim):
        return cls(random.choice([0.5, [1.0, 0.0, 0.25][:dim]]))

    def apply(self, case, chance):
        return move(case, chance.shift)


MOTIONS = [RandomRotation, RandomMirror, RandomTranslation]


# A user's steps that change outputs.


class PressureStep(Step):
    needs = changes = ("surface_pressure",)


@transform
@augmentation
@dataclass
class ShiftPressure(PressureStep):
    by: float

    @classmethod
    def draw(cls, random, dim):
        return cls(random.choice([-1.5, 2.0]))

    def apply(self, case, chance):
        return {"surface_pressure": case["surface_pressure"] + self.by}

    def undo(self, case):
        return {"surface_pressure": case["surface_pressure"] - self.by}


@transform
class UntypedHalvePressure(PressureStep):
    def apply(self, case, chance):
        return {"surface_pressure": case["surface_pressure"] / 2}

    def undo(self, case):
        return {"surface_pressure": case["surface_pressure"] * 2}


@transform
@augmentation
class ClipPressure(PressureStep):
    def apply(self, case, chance):
        return {"surface_pressure": case["surface_pressure"].clip(max=0.25)}


@transform
class UntypedDampVelocity(Step):
    needs = changes = ("volume_velocity",)

    def apply(self, case, chance):
        return {"volume_velocity": np.tanh(case["volume_velocity"])}


@transform
class RemoveMeanPressure(PressureStep):
    makes = makes_from_targets = ("mean_pressure",)

    def apply(self, case, chance):
        mean = case["surface_pressure"].mean(0)
        return {"surface_pressure": case["surface_pressure"] - mean, "mean_pressure": mean}

    def undo(self, case):
        return {"surface_pressure": case["surface_pressure"] + case["mean_pressure"]}


@transform
class PressurePerLength(PressureStep):
    needs = ("surface_pressure", "surface_position")
    makes = ("length",)

    def apply(self, case, chance):
        length = np.ptp(case["surface_position"][:, :1], axis=0)
        return {"surface_pressure": case["surface_pressure"] / length, "length": length}

    def undo(self, case):
        return {"surface_pressure": case["surface_pressure"] * case["length"]}


@transform
class AddHydrostatic(PressureStep):
    needs = ("surface_pressure", "surface_position")
    undo_needs = ("surface_position",)

    def apply(self, case, chance):
        return {"surface_pressure": case["surface_pressure"] + case["surface_position"][:, 1:2]}

    def undo(self, case):
        return {"surface_pressure": case["surface_pressure"] - case["surface_position"][:, 1:2]}


@transform
class pressure_over_inflow(PressureStep):
    needs = ("surface_pressure", "u_inf")

    def apply(self, case, chance):
        return {"surface_pressure": case["surface_pressure"] / case["u_inf"]}

    def undo(self, case):
        return {"surface_pressure": case["surface_pressure"] * case["u_inf"]}


@transform
class Disturbance(Step):
    needs = ("volume_velocity", "u_inf")
    changes = ("volume_velocity",)

    def apply(self, case, chance):
        return {"volume_velocity": case["volume_velocity"] - self._stream(case)}

    def undo(self, case):
        return {"volume_velocity": case["volume_velocity"] + self._stream(case)}

    def _stream(self, case):
        return case["u_inf"] * np.eye(case["volume_velocity"].shape[1])[0]


@transform
class RelativeToWind(Step):
    needs = ("volume_velocity", "wind")
    changes = ("volume_velocity",)
    frame_free = True

    def apply(self, case, chance):
        return {"volume_velocity": case["volume_velocity"] - case["wind"]}

    def undo(self, case):
        return {"volume_velocity": case["volume_velocity"] + case["wind"]}


@transform
class DragOverInflow(Step):
    needs = ("cd", "u_inf")
    changes = ("cd",)

    def apply(self, case, chance):
        return {"cd": case["cd"] / case["u_inf"]}

    def undo(self, case):
        return {"cd": case["cd"] * case["u_inf"]}


# A user's steps that change a model's inputs.


@transform
class StretchSurface(Step):
    needs = changes = ("surface_position",)

    def apply(self, case, chance):
        return {"surface_position": case["surface_position"] * 1.5 + 0.25}

    def undo(self, case):
        return {"surface_position": (case["surface_position"] - 0.25) / 1.5}


@transform
class DoubleInflow(Step):
    needs = changes = ("u_inf",)

    def apply(self, case, chance):
        return {"u_inf": case["u_inf"] * 2}

    def undo(self, case):
        return {"u_inf": case["u_inf"] / 2}


@transform
@augmentation
class RootOfInflow(Step):
    needs = changes = ("u_inf",)

    def apply(self, case, chance):
        return {"u_inf": np.sqrt(case["u_inf"])}


@transform
class CalmWind(Step):
    needs = changes = ("wind",)

    def apply(self, case, chance):
        return {"wind": case["wind"] / 2}


@transform
class surface_height(Step):
    needs = ("surface_position",)
    makes = ("surface_height",)

    def apply(self, case, chance):
        return {"surface_height": case["surface_position"][:, 1:2] - case["surface_position"][:, 1].min()}


@transform
@augmentation
class TiltRoughness(Step):
    needs = ("surface_roughness", "surface_position")
    changes = ("surface_roughness",)

    def apply(self, case, chance):
        return {"surface_roughness": case["surface_roughness"] + case["surface_position"][:, :1]}


@transform
@augmentation
class RoughnessBelowPeak(Step):
    needs = changes = ("surface_roughness",)

    def apply(self, case, chance):
        return {"surface_roughness": case["surface_roughness"].max() - case["surface_roughness"]}


@transform
@augmentation
class SquareWeights(Step):
    needs = changes = ("surface_weight",)

    def apply(self, case, chance):
        return {"surface_weight": case["surface_weight"].clip(max=3) ** 2}


@transform
@augmentation
class UntypedRaiseDistance(Step):
    needs = changes = ("volume_sdf",)

    def apply(self, case, chance):
        return {"volume_sdf": case["volume_sdf"] + 1}


# A user's steps that pick rows.


@transform
@augmentation
class SortSurface(Step):
    needs = ("surface_position",)

    def apply(self, case, chance):
        return take_rows(case, "surface", np.argsort(case["surface_position"][:, 0]))


@transform
@augmentation
class DropZone(Step):
    needs = ("volume_zone",)
    filters = True

    def apply(self, case, chance):
        return take_rows(case, "volume", case["volume_zone"][:, 0] != 2)


@transform
@augmentation
class KeepUpstream(Step):
    needs = ("surface_position",)
    filters = True

    def apply(self, case, chance):
        along = case["surface_position"][:, 0]
        return take_rows(case, "surface", np.argsort(along)[: len(along) * 2 // 3])

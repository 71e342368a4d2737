"""Made-up ellipsoids in a flow, which differ as the cases of a sound data set do."""

from dataclasses import dataclass

import numpy as np

from typedflow.aero import AeroConfig

POINTS, PRESSURE, FRICTION = "surface_position", "surface_pressure", "surface_friction"


def body(seed, speed=None, angle=None, count=500, radii=(2, 1, 0.5)):
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points, drag, drawn = (
        directions * radii * rng.uniform(0.9, 1.1, 3),
        rng.uniform(0.25, 0.35),
        rng.uniform(20, 40),
    )
    speed, stream = (
        speed or drawn,
        np.array([np.cos(np.radians(angle or 0)), 0, np.sin(np.radians(angle or 0))]),
    )
    facing = directions @ stream[:, None]
    return {
        POINTS: points,
        PRESSURE: speed**2 * (np.exp(-3 * facing) / 20 - 0.3),
        FRICTION: speed * (stream - facing * directions),
        "speed": np.array([speed]),
        "drag": np.array([drag]),
        **({} if angle is None else {"angle": np.array([angle])}),
    }


def bodies(count):
    return [body(seed) for seed in range(count)]


def rows(case, chosen):
    return {key: values[chosen] if values.ndim > 1 else values for key, values in case.items()}


def specs_of(case):
    return {
        "position_dim": 3,
        "surface_output_dims": {"pressure": 1, "friction": 3},
        "conditioning_dims": {key: 1 for key in ("speed", "angle") if key in case},
        "global_output_dims": {"drag": 1},
    }


@dataclass
class Cases:
    cases: list

    def __len__(self):
        return len(self.cases)

    def __getitem__(self, index):
        return {key: values.astype(np.float32) for key, values in self.cases[index].items()}

    def config(self, test=(), exclude=(), **keys):
        splits = {"test": list(map(str, test))} if test else {}
        dataset = {"root": "nowhere", "splits": splits, "exclude": exclude}
        return AeroConfig.model_validate({"data_specs": specs_of(self.cases[0]), "dataset": dataset, **keys})

"""How many seeded defects `audit` finds, and how often it blames a sound case, in sets made of real bodies.

The thresholds were chosen on the first group of sets and defects. The second was set aside, but
its first result has led to one more check. A fair figure for a further change needs a new group.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from typedflow.aero import AeroConfig, audit
from typedflow.data.formats import open_file

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "cfd"
Random = np.random.Generator
Values = NDArray[Any]
Case = dict[str, Values]
POINTS, PRESSURE, FRICTION = "surface_position", "surface_pressure", "surface_friction"
VELOCITY = "volume_velocity"


def _read(path: Path, domain: str, axes: int, **arrays: str) -> Case:
    mesh = open_file(path, None).mesh()
    assert mesh is not None
    found = {"position": mesh.points, **{key: mesh.array(name, "point") for key, name in arrays.items()}}
    return {
        f"{domain}_{key}": np.array(each, float).reshape(len(each), -1)[:, :axes]
        for key, each in found.items()
    }


@cache
def _bodies() -> list[Case]:
    files = sorted(DATA.glob("ahmedml/run_*/*.vtp"))
    return [_read(each, "surface", 3, pressure="pMean", friction="wallShearStressMean") for each in files]


@cache
def _cars() -> list[Case]:
    cars = torch.load(DATA / "shapenet_car" / "mini_car.pt", weights_only=True)
    return [
        {POINTS: each["vertices"].double().numpy(), PRESSURE: each["press"].double().numpy().T}
        for each in cars
    ]


@cache
def _airfoils() -> list[Case]:
    cases = [
        _read(each / "surface.vtp", "surface", 2, pressure="Pressure_Coefficient")
        | _read(each / "volume.vtu", "volume", 2, pressure="Pressure_Coefficient", velocity="Velocity")
        for each in [*sorted(DATA.glob("su2_naca0012_pitching/*")), DATA / "su2_naca0012_euler" / "transonic"]
    ]
    # One run has its velocity in m/s, and the others have it without a dimension.
    return [each | {VELOCITY: each[VELOCITY] / np.median(each[VELOCITY][:, 0])} for each in cases]


def _varied(rng: Random, bases: list[Case], speeds: tuple[float, float], stretch: float = 0.1) -> Case:
    """One of `bases`, stretched, at another speed, and with a smooth change to its fields."""
    case, speed = dict(bases[rng.integers(len(bases))]), np.exp(rng.uniform(*np.log(speeds)))
    factors = rng.uniform(1 - stretch, 1 + stretch, int(case[POINTS].shape[1]))
    for key, values in case.items():
        points = case[f"{key.split('_')[0]}_position"]
        if key.endswith("position"):
            case[key] = values * factors
        else:
            wave = np.sin(points @ rng.normal(size=len(factors)) * 3 + rng.uniform(0, 6))[:, None]
            case[key] = values * (1 + 0.08 * wave) * (speed if key == VELOCITY else speed**2)
    return case | {"speed": np.array([speed])}


def _rows(case: Case, chosen: Values, domain: str = "surface") -> Case:
    return {key: values[chosen] if key.startswith(domain) else values for key, values in case.items()}


def _without(case: Case, *keys: str) -> Case:
    return {key: values for key, values in case.items() if key not in keys}


def _turned(case: Case, degrees: float) -> Case:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    return {
        key: values @ turn[: values.shape[1], : values.shape[1]] if values.shape[1:] > (1,) else values
        for key, values in case.items()
    }


def ahmed(rng: Random, speeds: tuple[float, float] = (20, 40)) -> Case:
    return _varied(rng, _bodies(), speeds)


def cars(rng: Random) -> Case:
    return _without(_varied(rng, _cars(), (0.9, 1.1)), "speed")


def yawed(rng: Random) -> Case:
    angle = rng.uniform(-10, 15)
    case = _turned(ahmed(rng), angle)
    side = case["speed"] ** 2 * angle
    return case | {
        "angle": np.array([angle]),
        "drag": case["speed"] ** 2 * rng.uniform(0.2, 0.35),
        "lift": side,
    }


def thinned(rng: Random) -> Case:
    case = ahmed(rng)
    return _rows(case, rng.permutation(len(case[POINTS]))[: int(10 ** rng.uniform(2, 3.9))])


def two_families(rng: Random) -> Case:
    if rng.random() < 0.7:
        return _without(ahmed(rng), FRICTION)
    case = _varied(rng, _cars(), (20, 40))
    return case | {
        POINTS: (case[POINTS][:, [2, 0, 1]] - [1, 0.5, 0]) * [4, 1.8, 1.4],
        PRESSURE: case[PRESSURE] / 8,
    }


def heavy_tailed(rng: Random) -> Case:
    case = ahmed(rng)
    return case | {FRICTION: case[FRICTION] * np.abs(rng.standard_t(2.5, (len(case[FRICTION]), 1)))}


def airfoils(rng: Random) -> Case:
    angle = rng.uniform(-8, 12)
    return _turned(_varied(rng, _airfoils(), (30, 90)), angle) | {"angle": np.array([angle])}


def one_mesh(rng: Random) -> Case:
    return _without(_varied(rng, _airfoils()[:5], (10, 100), stretch=0), "speed")


def absolute(rng: Random) -> Case:
    case = _varied(rng, _cars(), (10, 40), stretch=0.25)
    return case | {PRESSURE: case[PRESSURE] / 5 + rng.normal(101325, 300)}


def two_speeds(rng: Random) -> Case:
    case = _varied(rng, _bodies(), (10, 10) if rng.random() < 0.75 else (60, 60), stretch=0.2)
    return case | {POINTS: case[POINTS] * rng.lognormal(0, 0.3)}


Defect = Callable[[Case, Case, Random], Case]
"""From a case and another of its set."""


def _changed(key: str, change: Callable[[Values], Values]) -> Defect:
    """Of every key that ends so."""
    return lambda case, *_: {
        name: change(each) if name.endswith(key) else each for name, each in case.items()
    }


def _patch(share: float, change: Callable[[Values], Values | float]) -> Defect:
    def defect(case: Case, _: Case, rng: Random) -> Case:
        near, values = _near(case, rng, share), case[PRESSURE].copy()
        values[near] = change(values[near])
        return case | {PRESSURE: values}

    return defect


def _near(case: Case, rng: Random, share: float) -> Values:
    distances = np.linalg.norm(case[POINTS] - rng.choice(case[POINTS]), axis=1)
    return np.asarray(distances <= np.quantile(distances, share))


def _cut(axis: int, kept: float) -> Defect:
    def defect(case: Case, *_: object) -> Case:
        along = case[POINTS][:, axis]
        return _rows(case, along <= along.min() + kept * np.ptp(along))

    return defect


def _copied(change: Callable[[Values, Random], Values]) -> Defect:
    def defect(_: Case, other: Case, rng: Random) -> Case:
        shuffled = _rows(other, rng.permutation(len(other[POINTS])))
        return {key: change(each, rng) if each.ndim > 1 else each for key, each in shuffled.items()}

    return defect


def _swapped(values: Values, first: int = -2) -> Values:
    order = np.arange(values.shape[1])
    order[[first, -1]] = order[[-1, first]]
    return values[:, order]


def _mirrored(values: Values) -> Values:
    along = np.ptp(values, axis=0).argmax()
    return np.where(np.arange(values.shape[1]) == along, -values, values)


class Group(NamedTuple):
    sets: Mapping[str, Callable[[Random], Case]]
    defects: Mapping[str, Defect]


TUNED_ON = Group(
    {
        "Ahmed bodies": ahmed,
        "speeds over a decade": partial(ahmed, speeds=(5, 50)),
        "the same, not in the spec": lambda rng: _without(ahmed(rng, (5, 50)), "speed"),
        "angles of both signs": yawed,
        "100 to 6,700 points": thinned,
        "two families": two_families,
        "heavy tails": heavy_tailed,
        "cars": cars,
    },
    {
        "NaN": _patch(0.001, lambda _: np.nan),
        "millimetres": _changed("position", lambda each: each * 1000),
        "kPa": _changed(PRESSURE, lambda each: each / 1000),
        "absolute pressure": _changed(PRESSURE, lambda each: each + 101325),
        "y and z swapped": _changed("position", _swapped),
        "moved by a length": _changed(POINTS, lambda each: each + np.ptp(each, axis=0).max()),
        "sign flipped": _changed(PRESSURE, np.negative),
        "constant": _changed(PRESSURE, np.zeros_like),
        "blow-up, 100 times": _patch(0.005, lambda each: 100 * np.abs(each).max() + each),
        "half missing": _cut(1, 0.5),
        "30% cut off": _cut(0, 0.7),
        "values shuffled": lambda case, _, rng: case | {PRESSURE: rng.permutation(case[PRESSURE])},
        "a fifth unwritten": _patch(0.2, lambda _: 0),
        "near the initial state": _changed(PRESSURE, lambda each: each / 30),
        "copy in another order": _copied(lambda each, _: each),
        "copy with noise of 1e-5": _copied(lambda each, rng: each * rng.normal(1, 1e-5, each.shape)),
    },
)
SET_ASIDE = Group(
    {
        "airfoils with volumes": airfoils,
        "one mesh for all": one_mesh,
        "cars in absolute pressure": absolute,
        "two speeds, many sizes": two_speeds,
    },
    {
        "infinity": _patch(0.001, lambda _: np.inf),
        "inches": _changed("position", lambda each: each * 39.37),
        "psi": _changed(PRESSURE, lambda each: each / 6895),
        "ten times the pressure": _changed(PRESSURE, lambda each: each * 10),
        "an atmosphere less": _changed(PRESSURE, lambda each: each - 101325),
        "first and last axis swapped": _changed("position", partial(_swapped, first=0)),
        "facing backwards": _changed("position", _mirrored),
        "every pressure negated": _changed("pressure", np.negative),
        "its mean everywhere": _changed(PRESSURE, lambda each: np.full_like(each, each.mean())),
        "one value of 1e9": _patch(0, lambda _: 1e9),
        "a hole of a quarter": lambda case, _, rng: _rows(case, ~_near(case, rng, 0.25)),
        "the last 40% of rows lost": lambda case, *_: _rows(case, np.arange(int(0.6 * len(case[POINTS])))),
        "values in reverse": _changed(PRESSURE, lambda each: each[::-1]),
        "values sorted": _changed(PRESSURE, lambda each: np.sort(each, axis=0)),
        "copy with six digits": _copied(lambda each, _: np.char.mod("%.6g", each).astype(float)),
    },
)


@dataclass
class Cases:
    cases: list[Case]

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> Case:
        return {key: values.astype(np.float32) for key, values in self.cases[index].items()}

    def config(self, rng: Random) -> AeroConfig:
        """With a random fifth for testing."""
        widths = {key: values.shape[-1] for key, values in self.cases[0].items()}
        specs: dict[str, Any] = {"position_dim": widths[POINTS]}
        for key, width in widths.items():
            domain, _, name = key.partition("_")
            section = (
                f"{domain}_output" if name else "global_output" if key in ("drag", "lift") else "conditioning"
            )
            if name != "position":
                specs.setdefault(f"{section}_dims", {})[name or key] = width
        test = [str(each) for each in rng.permutation(len(self))[: len(self) // 5]]
        section_of_data = {"root": "nowhere", "splits": {"test": test} if test else {}}
        return AeroConfig.model_validate({"data_specs": specs, "dataset": section_of_data})


def blamed(cases: list[Case], rng: Random) -> dict[int, list[str]]:
    dataset, found = Cases(cases), dict[int, list[str]]()
    for each in audit(dataset.config(rng), dataset=dataset).findings:
        found.setdefault(int(each.case), []).append(f"{each.key} {each.kind}: {each.message}")
    return found


def sound_trials(group: Group, seeds: range) -> Iterator[tuple[str, int, dict[int, list[str]]]]:
    for name, make in group.sets.items():
        for seed in seeds:
            for count in (3, 5, 10, 30, *[300] * (seed % 10 == 0)):
                rng = np.random.default_rng([seed, count])
                yield name, count, blamed([make(rng) for _ in range(count)], rng)


def seeded_trials(group: Group, seeds: range) -> Iterator[tuple[str, str | None, list[str]]]:
    """Sets of 30 cases, 4 of them bad. For each case, its set, its defect, and its findings."""
    for name, make in group.sets.items():
        for seed in seeds:
            rng = np.random.default_rng(seed)
            shuffled = [list(group.defects)[at] for at in rng.permutation(len(group.defects))]
            for start in range(0, len(shuffled), 4):
                cases, defects = (
                    [make(rng) for _ in range(30)],
                    dict(enumerate(shuffled[start : start + 4], 26)),
                )
                for at, defect in defects.items():
                    cases[at] = group.defects[defect](cases[at], cases[at - 26], rng)
                found = blamed(cases, rng)
                for at in defects:
                    # Either of two copies may be named.
                    if defects[at].startswith("copy") and at not in found:
                        found[at] = found.pop(at - 26, [])
                yield from ((name, defects.get(at), found.get(at, [])) for at in range(30))


def main(seeds: range = range(1000, 1020)) -> None:
    if not DATA.is_dir():
        sys.exit(f"The real bodies are not in {DATA}.")
    for title, group in {"Tuned on": TUNED_ON, "Set aside": SET_ASIDE}.items():
        alarms = [(name, bool(found)) for name, _, found in sound_trials(group, seeds)]
        print(f"{title}: {sum(each for _, each in alarms)} of {len(alarms)} sound sets have a finding")
        print(
            *(
                f"    {name}: {count}\n"
                for name, count in Counter(name for name, each in alarms if each).items()
            ),
            end="",
            sep="",
        )
        tried, found = Counter[str | None](), Counter[str | None]()
        for _, defect, findings in seeded_trials(group, seeds[:10]):
            tried[defect] += 1
            found[defect] += bool(findings)
        print(f"{title}: {found.pop(None)} of {tried.pop(None)} sound cases among bad ones are blamed")
        print(f"{title}: {found.total()} of {tried.total()} defects are found")
        for defect in group.defects:
            print(f"    {defect}: {found[defect]} of {tried[defect]}", flush=True)

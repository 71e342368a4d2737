"""The fields that a scenario chooses from, and made-up cases that have them."""

import math
from dataclasses import dataclass

import numpy as np

Case = dict[str, np.ndarray]

DOMAINS = ("surface", "volume", "inlet")


@dataclass(frozen=True)
class Field:
    role: str
    domain: str | None = None
    kind: str = "scalar"
    parts: int = 1

    def width(self, dim: int) -> int:
        widths = {
            "scalar": 1,
            "position": dim,
            "vector": dim,
            "pseudovector": dim * (dim - 1) // 2,
            "tensor": dim * dim,
            "symmetric_tensor": dim * (dim + 1) // 2,
        }
        return self.parts * widths[self.kind]


FIELDS = {
    **{f"{domain}_position": Field("position", domain, "position") for domain in DOMAINS},
    **{f"{domain}_label": Field("output", domain, parts=2) for domain in DOMAINS},
    **{f"{domain}_weight": Field("auxiliary", domain) for domain in DOMAINS},
    "surface_pressure": Field("output", "surface"),
    "surface_shear": Field("output", "surface", "vector"),
    "surface_stress": Field("output", "surface", "symmetric_tensor"),
    "surface_roughness": Field("feature", "surface"),
    "surface_normals": Field("feature", "surface", "vector"),
    "surface_sdf": Field("feature", "surface"),
    "surface_height": Field("feature", "surface"),
    "surface_coating": Field("feature", "surface"),
    "surface_copy": Field("feature", "surface"),
    "volume_velocity": Field("output", "volume", "vector"),
    "volume_vorticity": Field("output", "volume", "pseudovector"),
    "volume_gradient": Field("output", "volume", "tensor"),
    "volume_sdf": Field("feature", "volume"),
    "volume_history": Field("feature", "volume", "vector", parts=2),
    "volume_zone": Field("auxiliary", "volume"),
    "inlet_flux": Field("output", "inlet"),
    "inlet_profile": Field("feature", "inlet"),
    "u_inf": Field("conditioning"),
    "wind": Field("conditioning", kind="vector"),
    "design": Field("conditioning", parts=3),
    "cd": Field("global"),
    "lift": Field("global", kind="vector"),
}

# No file has these: a step makes them, or for `surface_sdf` the pipeline does.
NEVER_STORED = {"surface_sdf", "surface_height", "surface_copy"}


def describe(key: str) -> Field:
    """The field of a key, or of its earlier value `key@<number of a step>`. Others are plain values."""
    name = key.partition("@")[0]
    if name.endswith("_row"):
        return Field("row", name.removesuffix("_row"))
    return FIELDS.get(name, Field("added"))


def is_output(key: str) -> bool:
    return describe(key).role in ("output", "global")


def take_rows(case: Case, domain: str, rows: np.ndarray) -> Case:
    return {key: value[rows] if describe(key).domain == domain else value for key, value in case.items()}


_LABEL_BASE = 32


def rows_of_labels(labels: np.ndarray) -> np.ndarray:
    """The rows of the source file that have these labels."""
    high, low = np.floor(labels).astype(int).T - 1
    return high * _LABEL_BASE + low


def make_case(seed: int, number: int, keys: list[str], rows: dict[str, int], dim: int) -> Case:
    """Values that float32 holds exactly. `<domain>_row` numbers the rows, through all steps."""
    case = {f"{domain}_row": np.arange(count) for domain, count in rows.items()}
    for key in keys:
        field = FIELDS[key]
        rng = np.random.default_rng([seed, number, *key.encode()])
        values = _make_values(key, rng, number, rows.get(field.domain), dim)
        case[key] = values.astype(np.float32).astype(np.float64)
    return case


def _make_values(key: str, rng: np.random.Generator, number: int, rows: int | None, dim: int) -> np.ndarray:
    field = FIELDS[key]
    channels = np.arange(field.width(dim))
    if field.domain is None:
        return 1.5 + 0.5 * number + 0.3 * channels + rng.uniform(0, 0.2, len(channels))
    if field.role == "position":
        size = np.array([4.0, 2.0, 1.0])[:dim] * (1 + DOMAINS.index(field.domain) / 2)
        return (_scatter(rng, rows, dim) - 0.4) * size * rng.uniform(0.8, 1.2) + rng.uniform(-0.5, 0.5, dim)
    if key.endswith("_label"):
        return np.stack(np.divmod(np.arange(rows), _LABEL_BASE), axis=1) + 1.3 + 0.1 * number
    if key.endswith("_weight"):
        weights = rng.uniform(0.5, 2, (rows, 1)) * (rng.random((rows, 1)) > 0.3)
        weights[rng.integers(rows)] = 8
        return weights
    if key == "volume_zone":
        return rng.integers(0, 4, (rows, 1))
    return rng.uniform(-2, 3, (rows, len(channels))) * (1 + channels / 2) + channels + 0.2 * number


def _scatter(rng: np.random.Generator, rows: int, dim: int) -> np.ndarray:
    """Points in the unit cube, each in a cell of its own, so that rounding never makes two of them alike."""
    side = math.ceil(rows ** (1 / dim))
    cells = np.unravel_index(rng.permutation(side**dim)[:rows], (side,) * dim)
    return (np.stack(cells, axis=1) + rng.uniform(0.2, 0.8, (rows, dim))) / side

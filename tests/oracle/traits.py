"""The default seeds, and what they must reach between them."""

from collections.abc import Callable
from itertools import islice

from .reference.fields import FIELDS
from .reference.scenario import Scenario
from .reference.steps import AUGMENTATIONS, MOTIONS, TRANSFORMS
from .scenarios import FILE_FORMATS, draw_scenario, is_large

_OPTIONS = [
    "num_surface_points", "num_volume_queries", "num_supernodes", "num_volume_anchor_points",
    "num_geometry_points", "num_geometry_supernodes", "sampling_weights", "use_physics_features", "normalize",
    "logscale", "by_magnitude", "unnormalized", "per_channel",
]  # fmt: skip
_SETTINGS = ["origin", "measures_store", "draw_blocks", "workers", "debug", "chunk_size"]
_CHOICES = {
    "dim": [2, 3],
    "file_format": FILE_FORMATS,
    "store": [None, "plain", "shuffled"],
    "when_short": ["error", "all", "repeat"],
    "position_scaling": ["isotropic", "per_axis"],
    "sample_query_points": [False],
}

ALL_TRAITS = {
    *FIELDS,
    *_OPTIONS,
    *_SETTINGS,
    *(f"{name}={value}" for name, values in _CHOICES.items() for value in values),
    *(f"transform {step.__name__}" for step in TRANSFORMS),
    *(f"augmentation {step.__name__}" for step in [*AUGMENTATIONS, *MOTIONS]),
    "a count of all",
    "large files",
    "a large store",
}


def traits_of(scenario: Scenario) -> set[str]:
    values = vars(scenario) | scenario.options
    traits = {*scenario.keys, *(name for name in [*_OPTIONS, *_SETTINGS] if values.get(name))}
    traits |= {f"{name}={values[name]}" for name in _CHOICES if name in values}
    traits |= {f"transform {type(step).__name__}" for step in scenario.transforms}
    traits |= {f"augmentation {type(step).__name__}" for step in scenario.augmentations}
    if any(points.count == "all" for points in scenario.point_sets):
        traits.add("a count of all")
    if is_large(scenario):
        traits.add("a large store" if scenario.store else "large files")
    return traits


def seeds_reaching(traits: set[str], traits_at: Callable[[int], set[str]]) -> list[int]:
    """The first seeds that each add one of the traits."""
    missing, adding = set(traits), []
    for seed in range(1000):
        if found := missing & traits_at(seed):
            missing -= found
            adding.append(seed)
        if not missing:
            break
    return adding


def choose_default_seeds(count: int) -> list[int]:
    """Those that reach every trait, filled up with the first small ones. Large ones are slow."""
    adding = seeds_reaching(ALL_TRAITS, lambda seed: traits_of(draw_scenario(seed)))
    small = (seed for seed in range(1000) if seed not in adding and not is_large(draw_scenario(seed)))
    return sorted([*adding, *islice(small, max(count - len(adding), 0))])

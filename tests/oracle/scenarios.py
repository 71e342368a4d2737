"""Draws the scenario of a seed."""

from random import Random

from .reference.fields import DOMAINS, FIELDS, NEVER_STORED, describe
from .reference.scenario import Scenario
from .reference.steps import AUGMENTATIONS, MOTIONS, TRANSFORMS, KeepUpstream, Motion, Step

FILE_FORMATS = ["npy", "npy_float64", "npz", "pt", "vtp_points", "vtp_cells"]
STORES = [None, "plain", "shuffled"]
MODES = ["points", "queries", "shared_queries", "anchors"]

# A field of over 2 MB is read lazily. The first size makes vectors that large. The second makes every field
# so, and is over one block of `predict`.
LARGE_ROWS = (270_000, 540_000)
_SEEDS_FOR_EACH_LARGE = 16


def draw_scenario(seed: int) -> Scenario:
    random = Random(seed)
    while True:
        scenario = _draw(random, seed, is_large=seed % _SEEDS_FOR_EACH_LARGE == _SEEDS_FOR_EACH_LARGE - 1)
        if can_be_judged(scenario):
            return scenario


def is_large(scenario: Scenario) -> bool:
    return any(count in LARGE_ROWS for rows in scenario.rows for count in rows.values())


def can_be_judged(scenario: Scenario) -> bool:
    """Whether the manual, and not rounding or chance, decides every result."""
    if sum(step.filters for step in scenario.steps) > 2:
        return False  # Too few rows may be left to tell the motion from.
    if KeepUpstream in map(type, scenario.steps) and is_large(scenario):
        return False  # Rounding decides which of two close rows is the last to be kept.
    if KeepUpstream in map(type, scenario.augmentations) and scenario.motions:
        # The motion decides how many rows of weight 0 are kept, and so whether a draw is short.
        return "surface" not in scenario.options.get("sampling_weights", {})
    return True


def _draw(random: Random, seed: int, is_large: bool) -> Scenario:
    dim = random.choice([2, 3, 3])
    domains = random.choice([DOMAINS[:1], DOMAINS[1:2], DOMAINS[:2], DOMAINS[:2], DOMAINS[:2], DOMAINS])
    transforms = _draw_steps(random, TRANSFORMS, random.choice([0, 1, 2, 3, 4, 6]), domains, dim)
    augmentations = _draw_steps(random, AUGMENTATIONS, random.choice([0, 0, 1, 2]), domains, dim)
    augmentations += _draw_steps(random, MOTIONS, random.choice([0, 0, 1, 2, 3]), domains, dim)
    random.shuffle(augmentations)
    keys = _draw_keys(random, domains, [*transforms, *augmentations], 0.15 if is_large else 0.45)
    rows = _draw_rows(random, domains, is_large)
    scenario = Scenario(
        seed, dim, keys, rows, _draw_counts(random, domains, is_large), transforms, augmentations
    )

    # An untyped step cannot say what it needs, so the batch must have a use for it.
    is_untyped = any(type(step).__name__.startswith("Untyped") for step in scenario.steps)
    if is_untyped and {points.domain for points in scenario.point_sets if points.has_targets} != set(domains):
        return _draw(random, seed, is_large)
    scenario.options["use_physics_features"] = is_untyped or random.random() < 0.7
    scenario.options["when_short"] = random.choice(["error", "all", "all", "repeat", "repeat"])
    weighted = [domain for domain in domains if f"{domain}_weight" in keys and random.random() < 0.6]
    scenario.options["sampling_weights"] = {domain: f"{domain}_weight" for domain in weighted}
    if random.random() < 0.7:
        scenario.options |= draw_normalizing(random, scenario)

    if is_large:
        scenario.options["uneven_scales"] = [f"{domain}_label" for domain in domains]

    scenario.has_coating_files = random.random() < 0.5
    if random.random() < 0.25:
        scenario.origin = [500_000.0, 5_000_000.0, -300.0][:dim]
    scenario.file_format = random.choice(["npy", "pt"] if is_large else FILE_FORMATS)
    scenario.store = random.choice(STORES)
    if scenario.store == "shuffled":
        scenario.draw_blocks = random.choice([None, 0, 1, 4])
    scenario.measures_store = scenario.store is not None and random.random() < 0.5
    scenario.batch_size = random.choice([1, 2, 3])
    scenario.workers = random.choice([0, 0, 0, 0, 1, 2])
    scenario.debug = random.random() < 0.25
    scenario.chunk_size = random.choice([None, 100_000] if is_large else [None, None, 17, 1000])
    return scenario


def _draw_steps(random: Random, kinds: list[type[Step]], count: int, domains: tuple, dim: int) -> list[Step]:
    # Most real configs have these two, so they come more often than the others.
    common = [
        kind for kind in kinds if kind.__name__ in ("Center", "Nondimensionalize") and random.random() < 0.4
    ]
    rest = [kind for kind in random.sample(kinds, len(kinds)) if kind not in common]
    steps = [kind.draw(random, dim) for kind in [*common, *rest]]
    steps = [step for step in steps if all(describe(key).domain in (*domains, None) for key in step.needs)]
    return random.sample(steps[:count], len(steps[:count]))


def _draw_keys(random: Random, domains: tuple, steps: list[Step], share: float) -> list[str]:
    keys = {f"{domain}_{name}" for domain in domains for name in ("position", "label")}
    keys |= {key for step in steps for key in (*step.needs, *step.makes) if key in FIELDS}
    for key, field in FIELDS.items():
        is_free = key not in NEVER_STORED and key != "surface_coating" and field.domain in (*domains, None)
        if is_free and random.random() < (0.5 if key.endswith("_weight") else share):
            keys.add(key)
    if "volume_sdf" in keys and "surface" in domains and random.random() < 0.5:
        keys.add("surface_sdf")
    return random.sample(sorted(keys), len(keys))


def _draw_rows(random: Random, domains: tuple, is_large: bool) -> list[dict[str, int]]:
    rows = [{domain: random.randint(60, 120) for domain in domains} for _ in range(random.choice([3, 4]))]
    if random.random() < 0.3:
        rows = [dict(rows[0]) for _ in rows]
    if is_large:
        domain = random.choice(domains)
        rows[0][domain] = rows[-1][domain] = random.choice(LARGE_ROWS)
    return rows


def _draw_counts(random: Random, domains: tuple, is_large: bool) -> dict:
    def count() -> int | str:
        if is_large:
            return random.choice([random.randint(5_000, 20_000)] * 5 + ["all"])
        return random.choice([random.randint(10, 24)] * 6 + [random.randint(25, 150), "all"])

    def counts(name: str, among: tuple) -> dict:
        chosen = [domain for domain in among if random.random() < 0.8] or [random.choice(among)]
        return {f"num_{domain}_{name}": count() for domain in chosen}

    mode = random.choice(MODES)
    supernodes = random.choice([0, 0, 1, 6, 6, "all"])
    if mode == "anchors":
        options = counts("anchor_points", domains)
        if "surface" in domains and random.random() < 0.7:
            options |= {"num_geometry_points": count(), "num_geometry_supernodes": supernodes}
        return options
    options = counts("points", domains)
    if "num_surface_points" in options:
        options["num_supernodes"] = supernodes
    if mode == "queries":
        options |= counts("queries", domains)
    if mode == "shared_queries":
        options["sample_query_points"] = False
    return options


def draw_normalizing(random: Random, scenario: Scenario) -> dict:
    options: dict = {"normalize": True}
    if scaling := random.choice([None, "isotropic", "per_axis"]):
        options["position_scaling"] = scaling
    turns = any(
        isinstance(step, Motion) and type(step).__name__ != "RandomTranslation" for step in scenario.steps
    )
    for key in scenario.keys:
        field = FIELDS[key]
        if field.role in ("position", "auxiliary"):
            continue
        forms = [
            None,
            None,
            "logscale",
            "unnormalized",
            *(["by_magnitude"] if field.kind != "scalar" else []),
        ]
        form = random.choice([None, "unnormalized"] if key == "surface_sdf" else forms)
        if form:
            options.setdefault(form, []).append(key)
        if turns and field.kind != "scalar" and form in (None, "logscale"):
            options.setdefault("per_channel", []).append(key)
    return options

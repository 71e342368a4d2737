"""Configs with one fault each, which is written between « and », and the word that was meant."""

SPEC = """\
data_specs:
  position_dim: 3
  domains:
    surface: {output_dims: {pressure: 1}, auxiliary_dims: {surface_area: 1}}
    volume: {output_dims: {velocity: 3}}
  conditioning_dims: {speed: 1}
  kinds: {volume_velocity: vector}
"""
BASE = SPEC + "num_surface_points: 8\n"
SCALED = BASE + "normalize: true\ndataset_statistics:\n  raw_pos_min: 0\n  raw_pos_max: 1\n"
MOMENTS = "  surface_pressure_mean: 0\n  surface_pressure_std: 1\n"
FLAT = "position_dim: 3\nsurface_output_dims: {p: 1}\n"
STEPS = BASE + "transforms:\n  - Center\n"

FAULTS = {
    "setting": (BASE + "«normalise»: false", "normalize"),
    "count": (BASE + "«num_volume_pionts»: 8", "num_volume_points"),
    "namesake further down": (BASE + "dataset: {root: a}\n«root»: a", None),
    "nested setting": (BASE + "dataset:\n  root: a\n  '«casse»': a", "cases"),
    "missing setting": (BASE + "«dataset»:\n  cases: a", None),
    "kind of edges": (BASE + "graph: {domain: volume, edges: {«nearst»: 3}}", "nearest"),
    "word for edges": (BASE + "graph: {domain: volume, edges: «meshh»}", "mesh"),
    "noisy output": (BASE + "time: {noise: {«volume_velocty»: 0.1}}", "volume_velocity"),
    "noise": (BASE + "time: {noise: {volume_velocity: «-1»}}", None),
    "grid's domain": (BASE + "grid: {domain: «volum»}", "volume"),
    "value": (BASE + "seed: «many»", None),
    "choice": (BASE + "when_short: «repaet»", "repeat"),
    "missing value": (BASE + "dataset:\n  root: «???»", None),
    "reference": (BASE + 'seed: "«${sed}»"', None),
    "width": (BASE.replace("velocity: 3", "velocity: «0»"), None),
    "short form": (FLAT + "volume_output_dims: {p: «0»}", None),
    "key twice": (FLAT + "conditioning_dims: {«surface_p»: 1}", None),
    "kind's key": (BASE.replace("{volume_velocity:", "{«volume_velocty»:"), "volume_velocity"),
    "kind's width": (FLAT + "kinds:\n  «surface_p»: vector", None),
    "logscale": (SCALED + MOMENTS + "unnormalized:\n  - speed\n  - «surface_presure»", "surface_pressure"),
    "lone key": (BASE + "uneven_scales: «sped»", "speed"),
    "idle logscale": (BASE + "«logscale»: [speed]", None),
    "two lists": (BASE + "logscale: [speed]\nunnormalized: [«speed»]", None),
    "counts": (BASE + "«num_supernodes»: 9", None),
    "weights": (BASE + "sampling_weights:\n  surface: «surface_aera»", "surface_area"),
    "field": (BASE + "dataset:\n  root: a\n  fields:\n    «sped»: a.npy", "speed"),
    "source": (BASE + "dataset:\n  root: a\n  fields:\n    «speed»: {array: a}", None),
    "split": (BASE + "dataset:\n  root: a\n  splits:\n    test:\n      fraction: «2»", None),
    "step": (STEPS.replace("Center", "«Centre»"), "Center"),
    "lone step": (BASE + "transforms: {stage: «Centre»}", "Center"),
    "no stage": (BASE + "transforms:\n  - «stag»: Center", "stage"),
    "argument": (STEPS + "  - stage: RandomMirror\n    «axs»: x", "axis"),
    "missing argument": (STEPS + "  - stage: «RandomMirror»", None),
    "argument's choice": (STEPS + "  - stage: RandomMirror\n    axis: «w»", None),
    "argument's range": (STEPS + "  - stage: RandomMirror\n    axis: x\n    probability: «2»", None),
    "argument left empty": (STEPS + "  - stage: ConcatTensor\n    items: speed\n    «target_key»:", None),
    "argument's type": (STEPS + "  - {stage: ConcatTensor, items: speed, target_key: a, dim: «1.5»}", None),
    "axis of no tensor": (STEPS + "  - {stage: ConcatTensor, items: speed, target_key: a, dim: «999»}", None),
    "argument for the spec": (STEPS + "  - stage: RandomTranslation\n    «distance»: [1, 2]", None),
    "items": (
        STEPS + "  - stage: Nondimensionalize\n    by: speed\n    items:\n      - «surface_presure»",
        "surface_pressure",
    ),
    "edge": (STEPS + "  - {stage: Nondimensionalize, items: surface_area, by: «sped»}", "speed"),
    "edge's shape": (STEPS + "  - {stage: Nondimensionalize, items: speed, by: «surface_area»}", None),
    "half of a step": (BASE + "transforms: [{stage: Center, of: «volume_positon»}]", "volume_position"),
    "augmentation": (
        STEPS + "augmentations:\n  - {stage: RandomMirror, axis: x, kinds: {«sped»: scalar}}",
        "speed",
    ),
    "second of a name": (STEPS + "  - stage: «Center»", None),
    "key that the batch needs": (STEPS + "  - {stage: RenameKeys, key_map: {«speed»: u}}", None),
    "path": (BASE + f"dataset_statistics: «{'a' * 300}»", None),
    "statistic": (SCALED + MOMENTS.replace("std: 1", "std: «-1»"), None),
    "statistic's width": (SCALED + "  «surface_pressure_mean»: [0, 0]\n  surface_pressure_std: [1, 1]", None),
}


def marked_place(marked):
    """The text without its marks, and the line, the column and the text between them."""
    before, _, rest = marked.partition("«")
    word, _, after = rest.partition("»")
    lines = before.split("\n")
    return before + word + after, len(lines), len(lines[-1]) + 1, word

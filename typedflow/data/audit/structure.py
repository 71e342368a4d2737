"""The checks of a grid's shape and of a graph's edges."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from torch import Tensor

from typedflow.data.audit.findings import CaseFinding
from typedflow.data.audit.outliers import few
from typedflow.data.audit.sketch import Float32s
from typedflow.data.config.axes import grid_order
from typedflow.data.config.protocol import DataConfig
from typedflow.data.formats.protocol import Floats
from typedflow.data.statistics.moments import Moments
from typedflow.specs.fields import edges_key, shape_key

Shape = tuple[int, ...]

# The most rows that a picture marks with a cross.
MARKED_ROWS = 40
_PROJECTIONS = 4


class Isolated(NamedTuple):
    """The rows of a graph that have no edge."""

    number: int
    first: int
    rows: int
    points: Float32s
    """The positions of the first few."""


def grid_domains(config: DataConfig) -> set[str | None]:
    """The domains whose rows lie on a grid, even if they serve as points."""
    fields, sources = config.case_fields(), config.dataset.fields if config.dataset else {}
    declared = {fields[key].domain for key, source in sources.items() if grid_order([source.axes])}
    return declared | ({config.grid.domain} if config.grid else set())


def projections(field: Tensor, moments: Moments) -> Floats:
    """Sums with random signs, in spreads. Unlike moments, they tell a wave from itself further on."""
    sums = (_signs(len(field)) @ (field.numpy() - moments.mean.astype(np.float32))).astype(np.float64)
    return np.asarray(sums / np.sqrt(len(field)) / (np.linalg.norm(moments.std) or 1))


@lru_cache(maxsize=2)
def _signs(rows: int) -> Float32s:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (_PROJECTIONS, rows))


def grid_shape(config: DataConfig, tensors: Mapping[str, Tensor]) -> Shape:
    shape = tensors.get(shape_key(config.grid.domain)) if config.grid else None
    return () if shape is None else tuple(shape.tolist())


def find_other_grids(
    key: str, shapes: Mapping[str, Shape], split_of: Mapping[str, str]
) -> Iterator[CaseFinding]:
    """Grids unlike the rest of their split. A split may have its own resolution, and so may many cases."""
    counts: dict[str | None, Counter[Shape]] = {None: Counter()}
    for case, shape in shapes.items():
        counts.setdefault(split_of.get(case), Counter())[shape] += 1
    trained = next(iter(counts[None].most_common(1)), ((), 0))[0]
    for case, shape in shapes.items():
        own = counts[split_of.get(case)]
        usual, most = own.most_common(1)[0]
        if shape != trained and sorted(shape) == sorted(trained):
            usual, cause = trained, "Are its axes in another order?"
        elif shape != trained and own[shape] < most and own[shape] <= max(few(own.total()), own.total() // 5):
            cause = "A batch needs one shape."
        else:
            continue
        sizes, usual_sizes = (" by ".join(map(str, each)) for each in (shape, usual))
        yield CaseFinding(
            case, key, "shape", f"Its grid is {sizes}, and the usual one {usual_sizes}. {cause}"
        )


def isolated_rows(
    config: DataConfig, read: Mapping[str, Tensor], transformed: Mapping[str, Tensor]
) -> Isolated | None:
    """A mesh is judged as it was read, since a crop leaves single rows at its rim.

    With a radius, the search takes about 0.1 s for 50,000 rows.
    """
    if (graph := config.graph) is None or (key := config.data_specs.position_key(graph.domain)) not in read:
        return None
    if graph.edges == "mesh":
        points = read[key].numpy()
        alone = np.ones(len(points), bool)
        alone[read[edges_key(graph.domain)].numpy()[0]] = False
    elif radius := graph.edges.radius:
        points = transformed[key].numpy()
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        alone = np.asarray(tree.query(points, [2], distance_upper_bound=1.001 * radius)[0])[:, 0] > radius
    else:
        return None
    return Isolated(int(alone.sum()), int(alone.argmax()), len(alone), points[alone][:MARKED_ROWS])


def find_isolated(config: DataConfig, cases: Mapping[str, Isolated]) -> Iterator[CaseFinding]:
    if (graph := config.graph) is None:
        return
    key, cause = config.data_specs.position_key(graph.domain), "Has its mesh points that no cell uses?"
    # Particles may well drift apart, and then do so in many cases.
    is_common = False
    if graph.edges != "mesh" and graph.edges.radius:
        cause = f"No other lies within the radius of {graph.edges.radius:g}."
        is_common = sum(each.number > 0 for each in cases.values()) > max(1, len(cases) // 2)
    for case, (number, first, rows, _) in cases.items():
        if number and (not is_common or 2 * number > rows):
            which = (
                f"Row {first} has"
                if number == 1
                else f"{number:,} of its {rows:,} rows, such as row {first}, have"
            )
            yield CaseFinding(case, key, "isolated", f"{which} no edge. {cause}")

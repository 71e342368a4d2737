"""A scenario: all that one trial combines, as plain data whose `repr` makes it again."""

from dataclasses import dataclass, field

from .fields import DOMAINS, FIELDS, NEVER_STORED
from .steps import Motion, Step


@dataclass
class PointSet:
    """The rows of one draw in a batch. Their keys start with `name`."""

    name: str
    domain: str
    count: int | str
    has_targets: bool = False
    has_features: bool = True
    # For a set that is joined across the batch: the prefix of its indices, and the count of its supernodes.
    index_prefix: str | None = None
    supernodes: int | str = 0
    same_as: str | None = None


@dataclass
class Scenario:
    seed: int
    dim: int
    keys: list[str]
    # For each case, the rows of each domain. The last case is held out.
    rows: list[dict[str, int]]
    # The config's keys, but for the spec, the steps and the data set.
    options: dict
    transforms: list[Step] = field(default_factory=list)
    augmentations: list[Step] = field(default_factory=list)
    origin: list[float] | None = None
    has_coating_files: bool = False
    file_format: str = "npy"
    store: str | None = None
    draw_blocks: int | None = None
    measures_store: bool = False
    batch_size: int = 1
    workers: int = 0
    debug: bool = False
    chunk_size: int | None = None

    @property
    def steps(self) -> list[Step]:
        return [*self.transforms, *self.augmentations]

    @property
    def motions(self) -> list[Motion]:
        return [step for step in self.augmentations if isinstance(step, Motion)]

    @property
    def domains(self) -> list[str]:
        return [domain for domain in DOMAINS if f"{domain}_position" in self.keys]

    @property
    def stored_keys(self) -> list[str]:
        absent = NEVER_STORED if self.has_coating_files else {*NEVER_STORED, "surface_coating"}
        return [key for key in self.keys if key not in absent]

    def keys_of(self, role: str, domain: str | None = None) -> list[str]:
        return [key for key in self.keys if (FIELDS[key].role, FIELDS[key].domain) == (role, domain)]

    def features_of(self, points: PointSet) -> list[str]:
        is_packed = points.has_features and self.options.get("use_physics_features")
        return self.keys_of("feature", points.domain) if is_packed else []

    @property
    def outputs(self) -> list[str]:
        """Those that a batch has."""
        domains = [points.domain for points in self.point_sets if points.has_targets]
        return [key for domain in domains for key in self.keys_of("output", domain)] + self.keys_of("global")

    @property
    def made_from_targets(self) -> list[str]:
        return [key for step in self.transforms for key in step.makes_from_targets]

    @property
    def is_point_model(self) -> bool:
        return all(points.name == points.domain for points in self.point_sets)

    @property
    def point_sets(self) -> list[PointSet]:
        def count(name: str) -> int | str:
            return self.options.get(f"num_{name}", 0)

        shares_queries = not self.options.get("sample_query_points", True)
        has_queries = shares_queries or any(count(f"{domain}_queries") for domain in DOMAINS)
        sets = []
        for domain in self.domains:
            inputs = PointSet(domain, domain, count(f"{domain}_points"), has_targets=not has_queries)
            if domain == "surface" and count("supernodes"):
                inputs.index_prefix, inputs.supernodes = "surface_position", count("supernodes")
            queries = PointSet(f"{domain}_query", domain, count(f"{domain}_queries"), has_targets=True)
            if shares_queries:
                queries.count, queries.same_as = inputs.count, domain
            anchors = PointSet(f"{domain}_anchor", domain, count(f"{domain}_anchor_points"), has_targets=True)
            sets += [inputs, queries, anchors]
        geometry = PointSet("geometry", "surface", count("geometry_points"), has_features=False)
        geometry.index_prefix, geometry.supernodes = "geometry", count("geometry_supernodes")
        return [points for points in [*sets, geometry] if points.count]

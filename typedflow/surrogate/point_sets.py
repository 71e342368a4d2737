"""The point sets of a batch, and the keys that each has."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from typedflow.data.config.structure import Neighbours
from typedflow.stages.rows import Count

Role = Literal["input", "query", "anchor", "geometry"]


class Cloud(NamedTuple):
    """For positions that are joined rather than stacked, as a graph encoder takes them."""

    batch_idx_key: str
    supernode_idx_key: str
    supernodes: Count


@dataclass(frozen=True)
class PointSet:
    """Rows of a domain, under keys of their own."""

    domain: str
    role: Role
    count: Count
    # The sample's keys that go with the points. Outputs and auxiliary keys keep their names.
    features: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    auxiliary: tuple[str, ...] = ()
    weights: str | None = None
    cloud: Cloud | None = None
    # Whether it has the rows of the domain's inputs, and no draw of its own.
    at_inputs: bool = False
    # For a graph, how its rows are connected. It is a cloud whose other keys are joined too.
    edges: Literal["mesh"] | Neighbours | None = None

    @property
    def prefix(self) -> str:
        return {"input": self.domain, "geometry": "geometry"}.get(self.role, f"{self.domain}_{self.role}")

    @property
    def draw(self) -> str:
        """The prefix of the set whose draw gives its rows."""
        return self.domain if self.at_inputs else self.prefix

    @property
    def position_key(self) -> str:
        return f"{self.prefix}_position"

    @property
    def packed_key(self) -> str:
        return f"{self.prefix}_features"

    @property
    def feature_keys(self) -> dict[str, str]:
        """Each feature's key in the sample, and in this set."""
        if self.role == "input":
            return {key: key for key in self.features}
        return {key: f"{self.prefix}_{key.removeprefix(f'{self.domain}_')}" for key in self.features}

    @property
    def key_map(self) -> dict[str, str]:
        """The keys of the position and the features in the sample, and in this set."""
        return {f"{self.domain}_position": self.position_key, **self.feature_keys}

    @property
    def sample_keys(self) -> dict[str, str]:
        """The same, with the keys that keep their names."""
        return {**self.key_map, **{key: key for key in (*self.outputs, *self.auxiliary)}}

    @property
    def batch_keys(self) -> tuple[str, ...]:
        """The keys that a batch may have on these rows."""
        return (self.position_key, self.packed_key, *map(target_key, self.outputs), *self.auxiliary)


def target_key(output: str) -> str:
    return f"{output}_target"


def batch_idx_key(domain: str) -> str:
    """Holds the case of each row of a graph."""
    return f"{domain}_batch_idx"


def edge_features_key(domain: str) -> str:
    return f"{domain}_edge_features"

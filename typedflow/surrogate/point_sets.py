"""The point sets of a batch, and the keys that each has."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from typedflow.data.config.structure import Neighbours
from typedflow.stages.rows import Count

SetRole = Literal["input", "query", "anchor", "geometry"]


class Cloud(NamedTuple):
    """For positions that are joined rather than stacked, as a graph encoder takes them."""

    batch_idx_key: str
    supernode_idx_key: str
    supernodes: Count


@dataclass(frozen=True)
class PointSet:
    """Rows of a domain, under keys of their own."""

    domain: str
    role: SetRole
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
    # The features of whole numbers, which are neither normalized nor packed.
    integers: tuple[str, ...] = ()
    # The outputs whose histories go with the points.
    histories: tuple[str, ...] = ()
    # The role that those histories have in their keys, if another set carries the targets.
    history_role: SetRole | None = None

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
        return self._under_prefix(self.features)

    @property
    def integer_keys(self) -> dict[str, str]:
        return self._under_prefix(self.integers)

    @property
    def history_keys(self) -> dict[str, str]:
        """For each output, the key of its history at these rows."""
        return {key: history_key(key, self.history_role) for key in self.histories}

    @property
    def key_map(self) -> dict[str, str]:
        """The keys of the position and the features in the sample, and in this set."""
        return {f"{self.domain}_position": self.position_key, **self.feature_keys, **self.integer_keys}

    @property
    def sample_keys(self) -> dict[str, str]:
        """`key_map`, with the outputs and auxiliary keys. A set without targets has only their histories."""
        return {**self.key_map, **self.history_keys, **{key: key for key in (*self.outputs, *self.auxiliary)}}

    @property
    def batch_keys(self) -> tuple[str, ...]:
        """The keys that a batch may have on these rows."""
        return (*self.input_keys, *map(target_key, self.outputs), *self.auxiliary)

    @property
    def input_keys(self) -> tuple[str, ...]:
        """The keys of `batch_keys` that are a model's inputs."""
        return (self.position_key, self.packed_key, *self.integer_keys.values(), *self.history_keys.values())

    def as_queries(self) -> Self:
        """For anchors, the queries that `predict` puts beside them."""
        return replace(self, role="query", history_role="query")

    def _under_prefix(self, keys: tuple[str, ...]) -> dict[str, str]:
        if self.role == "input":
            return {key: key for key in keys}
        return {key: f"{self.prefix}_{key.removeprefix(f'{self.domain}_')}" for key in keys}


def history_key(output: str, role: SetRole | None = None) -> str:
    return f"{output}_{role}_history" if role else f"{output}_history"


def history_keys_of(output: str) -> tuple[str, ...]:
    """Every key that an output's history may have in a batch, in any mode."""
    return history_key(output), history_key(output, "input"), history_key(output, "query")


def target_key(output: str) -> str:
    return f"{output}_target"


def batch_idx_key(domain: str) -> str:
    """Holds the case of each row of a graph."""
    return f"{domain}_batch_idx"


def edge_features_key(domain: str) -> str:
    return f"{domain}_edge_features"

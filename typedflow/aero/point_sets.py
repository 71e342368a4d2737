"""The point sets that a config asks for, and the keys that each has."""

from dataclasses import dataclass
from typing import Literal

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.counts import Count

Role = Literal["input", "query", "anchor"]


@dataclass(frozen=True)
class PointSet:
    """One draw from a domain."""

    domain: str
    role: Role
    count: Count
    # The sample's keys that go with the points.
    features: tuple[str, ...]
    outputs: tuple[str, ...]
    auxiliary: tuple[str, ...] = ()

    @property
    def prefix(self) -> str:
        return self.domain if self.role == "input" else f"{self.domain}_{self.role}"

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
    def batch_keys(self) -> tuple[str, ...]:
        """The keys that a batch may have on these rows."""
        return (
            self.position_key,
            self.packed_key,
            *(f"{key}_target" for key in self.outputs),
            *self.auxiliary,
        )

    @property
    def key_map(self) -> dict[str, str]:
        """The keys of the position and the features in the sample, and in this set."""
        return {f"{self.domain}_position": self.position_key, **self.feature_keys}


def point_sets(config: AeroConfig) -> tuple[PointSet, ...]:
    specs = config.data_specs
    carrier = {"points": "input", "queries": "query", "anchors": "anchor"}[config.mode]
    roles: tuple[Role, ...] = ("input", "query", "anchor")
    return tuple(
        PointSet(
            domain,
            role,
            count,
            tuple(specs.features(domain)) if config.use_physics_features else (),
            tuple(specs.outputs(domain)) if role == carrier else (),
            tuple(specs.domains[domain].auxiliary_dims) if role == carrier else (),
        )
        for domain in specs.domains
        for role, count in zip(roles, config.counts(domain), strict=True)
        if count
    )

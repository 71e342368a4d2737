"""Data specs: which fields a data set has on which point sets, and how wide they are."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from typedflow.schema.effects.frames import channels_of_kind, is_width_of
from typedflow.schema.errors import ConfigError
from typedflow.schema.marks import KindName
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.base import ConfigModel, Integer, fault_at, refuse_unknown
from typedflow.specs.forms import (
    EMPTY_IF_NULL,
    Json,
    also,
    completed_as,
    either,
)

Name = Annotated[str, Field(min_length=1)]
Width = Annotated[Integer, Field(gt=0)]
Widths = Annotated[dict[Name, Width], EMPTY_IF_NULL]
# YAML reads the unit of a pure number, 1, as an integer.
UnitName = Annotated[
    Name, also({"const": 1}, read=lambda given: "1" if type(given) is int and given == 1 else given)
]
DTypeName = Literal["float32", "int64"]
KeyName = Annotated[Name, completed_as("key")]

FLAT_KEYS = {
    f"{domain}_{part}": (domain, part)
    for domain in ("surface", "volume")
    for part in ("output_dims", "feature_dim")
}


class DomainSpec(ConfigModel):
    """The fields of one domain, each with its width. A sample has each as `[rows, width]`."""

    output_dims: Widths = Field(default_factory=dict)
    """What a model predicts on the domain, as widths by name. The sample key is `<domain>_<name>`."""
    feature_dim: Widths = Field(default_factory=dict)
    """What a model may be given besides the positions, as widths by sample key.

    Features are read and batched only with `use_physics_features: true`. `surface_sdf` needs no file, since
    the pipeline can make it.
    """
    auxiliary_dims: Widths = Field(default_factory=dict)
    """Fields such as loss weights, as widths by sample key.

    A batch has them at the targets' rows under their own key, neither normalized nor packed.
    """


class ModelDataSpecs(ConfigModel):
    """A data spec: the domains of a data set with their fields, and the vectors that each case has once.

    No two fields may share a sample key, and `index` and `epoch` are taken. Noether's flat keys
    (`surface_output_dims`, `surface_feature_dim`, `volume_output_dims`, `volume_feature_dim`) may stand in
    place of `domains`. Its `kind` and `use_physics_features` are ignored here.

    >>> specs = ModelDataSpecs.model_validate({"position_dim": 3, "surface_output_dims": {"pressure": 1}})
    >>> specs.outputs("surface")
    {'surface_pressure': 1}
    """

    position_dim: Width
    """The number of coordinates of a position. Each domain has the sample key `<domain>_position`."""
    conditioning_dims: Widths = Field(default_factory=dict)
    """What a model is given once for each case, such as the inflow speed, as widths by sample key."""
    domains: dict[Name, DomainSpec]
    """The domains by name. A domain is a set of rows, such as the points of a surface."""
    global_output_dims: Widths = Field(default_factory=dict)
    """What a model predicts once for each case, such as the drag coefficient, as widths by sample key.

    They are normalized like any output, and a batch has them as `<key>_target`, of shape `[batch, width]`.
    """
    units: Annotated[dict[KeyName, UnitName], EMPTY_IF_NULL] = Field(default_factory=dict)
    """The unit of some sample keys, as in `{surface_pressure: Pa}`. Generated types carry it.

    It converts nothing: for that, give the key's source a `scale`. Statistics that were measured under other
    units are refused.
    """
    kinds: Annotated[dict[KeyName, KindName], EMPTY_IF_NULL] = Field(default_factory=dict)
    """How some sample keys change when the case is rotated or mirrored, as in `{volume_velocity: vector}`.

    A `tensor` is given row by row, and a `symmetric_tensor` as xx yy zz xy yz xz, or in 2-D as xx yy xy.
    Positions and derived normals are known without this key.
    """
    dtypes: Annotated[dict[KeyName, DTypeName], EMPTY_IF_NULL] = Field(default_factory=dict)
    """`int64` for the sample keys that hold whole numbers, such as node types. All others become `float32`.

    Such a key is neither normalized nor packed, and a batch has it under its own name. A feature is named by
    its point set, as positions are: `volume_type`, `volume_query_type` or `volume_anchor_type`.
    """
    # Noether's specs have them. The pipeline's own `use_physics_features` decides.
    _foreign_keys = ("kind", "use_physics_features")

    def position_key(self, domain: str) -> str:
        """The sample key of a domain's positions."""
        self._domain(domain)
        return f"{domain}_position"

    def outputs(self, domain: str) -> dict[str, int]:
        """The width of each output by its sample key, in the spec's order."""
        return {f"{domain}_{name}": width for name, width in self._domain(domain).output_dims.items()}

    def features(self, domain: str) -> dict[str, int]:
        """The width of each feature by its sample key, in the spec's order."""
        return dict(self._domain(domain).feature_dim)

    def _domain(self, name: str) -> DomainSpec:
        if name not in self.domains:
            fix = did_you_mean(name, self.domains) or f" It has {listed(self.domains)}."
            raise ConfigError(f"The data spec has no domain {quoted(name)}.{fix}")
        return self.domains[name]

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        refuse_unknown(given, [*cls.model_fields, *FLAT_KEYS, *cls._foreign_keys])
        standard = {key: value for key, value in given.items() if key in cls.model_fields}
        flat: dict[str, dict[str, object]] = {}
        for key, (domain, part) in FLAT_KEYS.items():
            if given.get(key) is not None:
                if given.get("domains"):
                    cause = f'{quoted(key)} cannot stand beside "domains". Move it in there.'
                    raise fault_at((), cause, key)
                flat.setdefault(domain, {})[part] = given[key]
        return {**standard, "domains": flat} if flat else standard

    @classmethod
    def _extend_schema(cls, schema: Json) -> None:
        super()._extend_schema(schema)
        settings = schema["properties"]
        for key, (domain, part) in FLAT_KEYS.items():
            settings[key] = {
                **settings["conditioning_dims"],
                "description": f"Short for `domains.{domain}.{part}`.",
            }
        schema["required"].remove("domains")
        schema["allOf"] = [either(*({"required": [key]} for key in ("domains", *FLAT_KEYS)))]
        settings["domains"] |= {"type": ["object", "null"]}

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if not self.domains:
            raise ConfigError('"domains" is empty. Name at least one, such as "surface".')._at("domains")
        meanings = {"index": "the sample's index", "epoch": "the loader's epoch"}
        widths = {}
        for key, width, meaning, place in self._sample_keys():
            if key in meanings:
                cause = f"{quoted(key)} would be both {meanings[key]} and {meaning}. Rename one."
                raise ConfigError(cause)._at(*place, word=place[-1])
            meanings[key], widths[key] = meaning, width
        for section, keys in (("units", self.units), ("kinds", self.kinds), ("dtypes", self.dtypes)):
            refuse_unknown(keys, widths, (section,))
        for key, kind in self.kinds.items():
            self._check_kind(key, kind, widths[key])
        return self

    def _check_kind(self, key: str, kind: KindName, width: int) -> None:
        if kind != "position" and key in map(self.position_key, self.domains):
            raise fault_at(("kinds",), f"{quoted(key)} is a position, not a {kind}. Remove it.", key)
        if not is_width_of(width, kind, self.position_dim):
            usual = channels_of_kind(kind, self.position_dim)
            raise fault_at(("kinds",), f"{quoted(key)} has the width {width}, but a {kind} has {usual}.", key)

    def _sample_keys(self) -> Iterator[tuple[str, int, str, tuple[str, ...]]]:
        """Each key with its width, its meaning, and the place that declares it."""
        for name, domain in self.domains.items():
            place, of = ("domains", name), f"of {quoted(name)}"
            yield self.position_key(name), self.position_dim, f"the position {of}", place
            for output, (key, width) in zip(domain.output_dims, self.outputs(name).items(), strict=True):
                yield key, width, f"an output {of}", (*place, "output_dims", output)
            for part, meaning in (("feature_dim", "a feature"), ("auxiliary_dims", "an auxiliary field")):
                for key, width in getattr(domain, part).items():
                    yield key, width, f"{meaning} {of}", (*place, part, key)
        for key, width in self.conditioning_dims.items():
            yield key, width, "a conditioning vector", ("conditioning_dims", key)
        for key, width in self.global_output_dims.items():
            yield key, width, "a global output", ("global_output_dims", key)

"""Data specs: which fields a data set has on which point sets, and how wide they are."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.base import ConfigModel, Integer, empty_if_null, refuse_unknown

Name = Annotated[str, Field(min_length=1)]
Width = Annotated[Integer, Field(gt=0)]
Widths = Annotated[dict[Name, Width], BeforeValidator(empty_if_null)]

_FLAT_KEYS = {
    f"{domain}_{part}": (domain, part)
    for domain in ("surface", "volume")
    for part in ("output_dims", "feature_dim")
}


class DomainSpec(ConfigModel):
    """The fields on one point set, as widths by name."""

    output_dims: Widths = Field(default_factory=dict)
    feature_dim: Widths = Field(default_factory=dict)


class ModelDataSpecs(ConfigModel):
    """The domains of a data set, and the vectors that each case has once."""

    position_dim: Width
    conditioning_dims: Widths = Field(default_factory=dict)
    domains: dict[Name, DomainSpec]
    # Noether's specs have them. The pipeline's own `use_physics_features` decides.
    _foreign_keys = ("kind", "use_physics_features")

    def position_key(self, domain: str) -> str:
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
        refuse_unknown(given, [*cls.model_fields, *_FLAT_KEYS, *cls._foreign_keys])
        standard = {key: value for key, value in given.items() if key in cls.model_fields}
        flat: dict[str, dict[str, object]] = {}
        for key, (domain, part) in _FLAT_KEYS.items():
            if given.get(key) is not None:
                if given.get("domains"):
                    raise ValueError(f'{quoted(key)} cannot stand beside "domains". Move it in there.')
                flat.setdefault(domain, {})[part] = given[key]
        return {**standard, "domains": flat} if flat else standard

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if not self.domains:
            raise ValueError('"domains" is empty. Name at least one, such as "surface".')
        meanings = {"index": "the sample's index", "epoch": "the loader's epoch"}
        for key, meaning in self._sample_keys():
            if key in meanings:
                raise ValueError(f"{quoted(key)} would be both {meanings[key]} and {meaning}. Rename one.")
            meanings[key] = meaning
        return self

    def _sample_keys(self) -> Iterator[tuple[str, str]]:
        for domain in self.domains:
            yield self.position_key(domain), f"the position of {quoted(domain)}"
            yield from ((key, f"an output of {quoted(domain)}") for key in self.outputs(domain))
            yield from ((key, f"a feature of {quoted(domain)}") for key in self.features(domain))
        yield from ((key, "a conditioning vector") for key in self.conditioning_dims)

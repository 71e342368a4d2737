"""The keys of a sample, as a data spec defines them."""

from typing import Literal, NamedTuple

from typedflow.specs.model import ModelDataSpecs


class SampleField(NamedTuple):
    """One key of a sample: `[rows, width]` on a domain, or `[width]` for conditioning."""

    domain: str | None
    width: int
    role: Literal["position", "output", "feature", "conditioning"]
    optional: bool = False


def spec_fields(specs: ModelDataSpecs) -> dict[str, SampleField]:
    """Every key that the spec names, each domain's position first."""
    fields = {}
    for domain in specs.domains:
        fields[specs.position_key(domain)] = SampleField(domain, specs.position_dim, "position")
        for key, width in specs.outputs(domain).items():
            fields[key] = SampleField(domain, width, "output")
        for key, width in specs.features(domain).items():
            # A surface is at distance 0 from itself, so the pipeline can make this one.
            fields[key] = SampleField(domain, width, "feature", optional=key == "surface_sdf")
    for key, width in specs.conditioning_dims.items():
        fields[key] = SampleField(None, width, "conditioning")
    return fields

"""Which keys a data set gives."""

from typing import Annotated, NotRequired, get_args, get_origin

from typing_extensions import ReadOnly, get_type_hints, is_typeddict

from typedflow.aero.config import AeroConfig
from typedflow.aero.fields import SampleField, spec_fields
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, listed, quoted


def sample_keys(sample: type[object]) -> dict[str, bool]:
    """The keys of a TypedDict that are to be read, and for each whether it is optional."""
    if not is_typeddict(sample):
        raise ConfigError(f"`sample` must be a TypedDict class, such as a generated Sample, not {sample!r}.")
    # Under `from __future__ import annotations`, `__optional_keys__` misses the NotRequired ones.
    optional: frozenset[str] = getattr(sample, "__optional_keys__", frozenset())
    hints = get_type_hints(sample, include_extras=True)
    return {
        key: key in optional or _not_required(hint)
        for key, hint in hints.items()
        if key not in ("index", "epoch")
    }


def _not_required(hint: object) -> bool:
    origin = get_origin(hint)
    return _not_required(get_args(hint)[0]) if origin in (Annotated, ReadOnly) else origin is NotRequired


def select_fields(config: AeroConfig, sample: type[object] | None, targets: bool) -> dict[str, SampleField]:
    fields = config.sample_fields() if sample is None else _declared_fields(config, sample)
    return {key: field for key, field in fields.items() if targets or field.role != "output"}


def _declared_fields(config: AeroConfig, sample: type[object]) -> dict[str, SampleField]:
    known, keys = spec_fields(config.data_specs), sample_keys(sample)
    for key, optional in keys.items():
        if key not in known and not optional:
            fix = did_you_mean(key, known) or f" It has {listed(known)}."
            raise ConfigError(
                f"{sample.__name__} has the key {quoted(key)}, which the data spec lacks.{fix} "
                "If the spec has changed, run `typedflow generate` again."
            )
    return {key: field._replace(optional=keys[key]) for key, field in known.items() if key in keys}

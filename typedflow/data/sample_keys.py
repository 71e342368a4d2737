"""Which keys a data set gives."""

from typedflow.core.translate.to_schema import schema_of
from typedflow.data.config.protocol import DataConfig
from typedflow.schema.errors import ConfigError
from typedflow.schema.fit import fit
from typedflow.schema.nodes import BOOKKEEPING, Record
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField, sample_record

_REGENERATE = "If the spec has changed, run `typedflow generate` again."


def sample_keys(sample: type[object]) -> dict[str, bool]:
    """The keys of a TypedDict that are to be read, and for each whether it is optional."""
    record = _record(sample)
    return {key: key in record.optional for key in record.fields if key not in BOOKKEEPING}


def select_fields(config: DataConfig, sample: type[object] | None, targets: bool) -> dict[str, SampleField]:
    fields = config.sample_fields() if sample is None else _declared_fields(config, sample)
    # In time, the outputs' past is what a model is given.
    return {key: field for key, field in fields.items() if targets or field.time_steps or not field.is_target}


def _record(sample: type[object]) -> Record:
    record = schema_of(sample) if isinstance(sample, type) else None
    if not isinstance(record, Record):
        raise ConfigError(f"`sample` must be a TypedDict class, such as a generated Sample, not {sample!r}.")
    return record


def _declared_fields(config: DataConfig, sample: type[object]) -> dict[str, SampleField]:
    known, keys, declared = config.case_fields(), sample_keys(sample), _record(sample)
    for key, optional in keys.items():
        if key not in known and not optional:
            fix = did_you_mean(key, known) or f" It has {listed(known)}."
            raise ConfigError(
                f"{sample.__name__} has the key {quoted(key)}, which the data spec lacks.{fix} {_REGENERATE}"
            )
    fields = {key: field._replace(optional=keys[key]) for key, field in known.items() if key in keys}
    wanted = Record({key: declared.fields[key] for key in fields}, declared.optional & set(fields))
    if mismatch := fit(sample_record(fields), wanted).mismatch:
        cause = mismatch.describe(f"The data spec -> {sample.__name__}", f"{sample.__name__} needs")
        raise ConfigError(f"{cause} {_REGENERATE}")
    return fields

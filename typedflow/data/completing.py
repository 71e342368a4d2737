"""The sources that are read: those that a config states or implies, less what a store has done."""

from typedflow.data.config.axes import grid_axes_among
from typedflow.data.config.dataset import DatasetConfig, EvenlySpaced, FieldSource
from typedflow.data.store.reading import OpenStore
from typedflow.schema.errors import ConfigError
from typedflow.specs.fields import SampleField

UNLISTED = FieldSource()


def left_to_do(dataset: DatasetConfig, store: OpenStore) -> DatasetConfig:
    """`dataset` less the sources and the origin that the store has applied, which must not apply twice."""
    done = store.manifest
    if done.origin and dataset.origin not in (None, done.origin):
        raise ConfigError(
            f"The store {store.root} was converted with the origin {list(done.origin)}. Write that as "
            '"dataset.origin", or convert again with this one.'
        )
    fields = {key: each for key, each in dataset.fields.items() if each.portable() != done.fields.get(key)}
    origin = None if done.origin else dataset.origin
    return dataset.model_copy(update={"fields": fields, "origin": origin, "files": ()})


def completed(
    given: dict[str, FieldSource], fields: dict[str, SampleField], case_files: bool
) -> dict[str, FieldSource]:
    """A source of geometry takes the `block` and `time` that it lacks from its domain's arrays in that file.

    An array never does: the time of a mesh that stands still would give it the initial values.
    """
    sources = dict(given)
    positions = {field.domain: key for key, field in fields.items() if field.role == "position"}
    for key, source in given.items():
        if grid_axes_among(source.axes):
            spaced = EvenlySpaced(like=key, file=source.file, axes=source.axes, decimal=source.decimal)
            sources.setdefault(positions[fields[key].domain], spaced)
    if case_files:
        domains = {fields[key].domain for key in given}
        for key, field in fields.items():
            if field.role == "position" and field.domain in domains:
                sources.setdefault(key, UNLISTED)
    for key, source in sources.items():
        domain = fields[key].domain
        if source.array or source.axes or domain is None:
            continue
        others = [
            other
            for name, other in given.items()
            if fields[name].domain == domain and other.array and other.file == source.file
        ]
        # The surface that a field is derived from need not be the domain's own block.
        for setting in ("time", "times", "since", "until", *["block"] * (not source.derive)):
            values = {getattr(other, setting) for other in others}
            is_open = getattr(source, setting) in (None, ()) and (
                setting in ("time", "block") or sources[key].varies
            )
            if len(values) == 1 and is_open:
                sources[key] = sources[key].model_copy(update={setting: values.pop()})
    for key, field in fields.items():
        if field.describes and key not in given and positions[field.describes] in sources:
            sources[key] = sources[positions[field.describes]]
    return sources

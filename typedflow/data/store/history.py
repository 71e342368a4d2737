"""How a store's fields were made of the source's files."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from typedflow.data.completing import completed
from typedflow.data.config.dataset import FieldSource
from typedflow.data.layout import Layout
from typedflow.data.store.manifest import read_manifest
from typedflow.data.store.record import file_name

_POWERS_OF_LENGTH = {"normals": 0, "sdf": 1, "area": 2, "block": 0}


def before_converting(layout: Layout) -> Layout:
    """For a store, a layout with the sources that it was converted from, as later configs have left them."""
    if layout.store is None:
        return layout
    earlier, *later = *reversed([*_conversions(layout)]), layout.sources
    sources = dict(earlier)
    for given in later:
        # A source's config may be pointed at its store.
        new = {key: each for key, each in given.items() if each != earlier.get(key)}
        length = _length(layout, new)
        sources = {key: _after(each, key, new.get(key), length) for key, each in sources.items()}
        sources |= {key: each for key, each in new.items() if each.derive}
        earlier = given
    are_files = any(source.file is None for source in sources.values())
    return replace(layout, sources=completed(sources, layout.fields, are_files))


def derived_keys(layout: Layout) -> set[str]:
    """In a store, those that were derived when it was converted."""
    return {key for key, source in before_converting(layout).sources.items() if source.derive}


def _conversions(layout: Layout) -> Iterator[dict[str, FieldSource]]:
    """The sources of each conversion, the latest first. A store may have been converted from another."""
    root, visited = layout.root, set()
    manifest = layout.store.manifest if layout.store else None
    while manifest is not None and root not in visited:
        visited.add(root)
        yield {
            key: FieldSource.model_validate(each)
            for key, each in manifest.fields.items()
            if key in layout.fields and isinstance(each, dict) and "table" not in each
        }
        root = (root / (manifest.source or "")).resolve()
        manifest = read_manifest(root)


def _after(source: FieldSource, key: str, later: FieldSource | None, length: float) -> FieldSource:
    """A stored field is still that of its mesh if it is only turned, or scaled along with the positions."""
    if source.derive is None:
        return source
    own = _factor(key, later)
    if length > 0 and math.isclose(abs(own), length ** _POWERS_OF_LENGTH[source.derive]):
        return source if own > 0 else source.model_copy(update={"scale": (-1.0 * source.sign,)})
    return FieldSource(file=file_name(key))


def _length(layout: Layout, later: Mapping[str, FieldSource]) -> float:
    """The factor on the stored positions. NaN unless all domains are placed alike."""
    keys = map(layout.specs.position_key, layout.specs.domains)
    ways = {(_factor(key, later.get(key), True), later[key].offset if key in later else ()) for key in keys}
    return ways.pop()[0] if len(ways) == 1 else math.nan


def _factor(key: str, source: FieldSource | None, may_move: bool = False) -> float:
    """The factor by which a source multiplies a stored field. NaN if it does anything else."""
    if source is None:
        return 1
    others = source.portable().keys() - {"file", "at", "scale", *["offset"] * may_move}
    scales = set(source.scale or (1,))
    return math.nan if others or len(scales) > 1 or source.file != file_name(key) else scales.pop()

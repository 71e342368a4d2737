"""What debug mode remembers of the tensors that a stage hands out: no value shows that it is a delta."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from typedflow.core.runtime.snapshots import versions_of
from typedflow.core.translate.values import is_tensor
from typedflow.schema.messages import Path
from typedflow.schema.nodes import Array, Record, Schema, Tuple
from typedflow.schema.shapes import require_meaning


class _Meaning(NamedTuple):
    tensor: "weakref.ref[Any]"
    # A write in place may have made anything of the values.
    version: int | None
    array: Array


_by_id: dict[int, _Meaning] = {}


def remember_meanings(value: object, declared: Schema) -> None:
    for _, tensor, array in _tensors(value, declared, ()):
        (version,) = versions_of([tensor])
        has_meaning = array.is_delta is not None or any(axis.keeps_name for axis in array.shape or ())
        # A stage that hands a tensor on mostly says less of it than its maker did.
        is_known = (known := _known(tensor)) and array.is_delta in (None, known.is_delta)
        if has_meaning and version is not None and not is_known:
            _by_id[id(tensor)] = _Meaning(_forgetting(tensor), version, array)


def _forgetting(tensor: object) -> "weakref.ref[Any]":
    key = id(tensor)
    return weakref.ref(tensor, lambda _: _by_id.pop(key, None))


def check_meanings(value: object, wanted: Schema) -> None:
    """Raise `Mismatch` if a remembered delta is wanted as a state or the reverse, or its axes are swapped."""
    for path, tensor, array in _tensors(value, wanted, ()) if _by_id else ():
        if known := _known(tensor):
            require_meaning(known, array, path)


def _known(tensor: object) -> Array | None:
    meaning = _by_id.get(id(tensor))
    return meaning.array if meaning and versions_of([tensor]) == [meaning.version] else None


def _tensors(value: object, schema: Schema, path: Path) -> Iterator[tuple[Path, Any, Array]]:
    match schema:
        case Array() if is_tensor(value):
            yield path, value, schema
        case Record() if isinstance(value, Mapping):
            for key, each in schema.fields.items():
                if key in value:
                    yield from _tensors(value[key], each, (*path, key))
        case Tuple() if isinstance(value, tuple):
            for at, each in enumerate(schema.spread(len(value)) or ()):
                yield from _tensors(value[at], each, (*path, at))

"""Checking a model's annotations for what no value shows: the order of axes, and deltas or states."""

from collections.abc import Iterator, Mapping

from typedflow.schema.errors import TypeMismatchException
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import Array, Record, Schema, Tuple, Union, fields_in
from typedflow.schema.shapes import require_meaning


def require_as_annotated(batch: Schema, declared: Schema | None, names: Mapping[str, str], verb: str) -> None:
    """`declared` is what a model takes or returns, and `names` leads from the batch's keys to its own."""
    fields = fields_in(batch)
    for key, name in names.items():
        if not isinstance(had := fields.get(key), Array):
            continue
        for meant in _arrays_under(name, declared):
            # An output may leave out axes of size 1, and its shape is checked by its value.
            shape = meant.shape or ()
            is_aligned = len(shape) == len(had.shape or ()) or any(axis.variadic for axis in shape)
            try:
                require_meaning(had, meant if is_aligned else meant.changed(shape=None), (key,))
            except Mismatch as mismatch:
                message = mismatch.describe("predict", f"The model {verb}")
                raise TypeMismatchException(message, mismatch.code) from None


def _arrays_under(name: str, schema: Schema | None) -> Iterator[Array]:
    match schema:
        case Record(fields=fields) if name in fields:
            members = field.members if isinstance(field := fields[name], Union) else (field,)
            arrays = [each for each in members if isinstance(each, Array)]
            # Of several forms, the model may mean any.
            yield from arrays if len(arrays) == 1 else ()
        case Tuple(items=items):
            for each in items:
                yield from _arrays_under(name, each)

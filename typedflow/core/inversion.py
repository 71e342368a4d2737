"""Undoing a pipeline's normalizing, renaming and packing."""

import inspect
from collections.abc import Mapping
from typing import Any

from typedflow.core.composite import Composite
from typedflow.core.stage import Stage
from typedflow.core.untyped import Wrapped
from typedflow.schema.edges import Edge


def inverted(stage: Stage[Any, Any], edge: Edge, record: Mapping[str, Any]) -> dict[str, Any]:
    """`record` as it was before the stage, as far as its keys are there and the stage can be undone."""
    if isinstance(stage, Composite):
        for child, inner in reversed(list(zip(stage._children(), edge.inner, strict=True))):
            record = inverted(child, inner, record)
        return dict(record)
    if unpack := getattr(stage, "_unpack", None):
        return dict(unpack(record, edge.produced))
    inverse = getattr(stage.function if isinstance(stage, Wrapped) else stage, "inverse", None)
    if inverse is None:
        return dict(record)
    if stage._may_write and len(inspect.signature(inverse).parameters) == 2:
        # Untyped processors may undo one entry at a time: `inverse(key, value) -> (key, value)`.
        return dict(inverse(key, value) for key, value in record.items())
    return dict(inverse(record))

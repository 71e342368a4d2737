"""Undoing a pipeline's normalizing, renaming and packing."""

import inspect
from collections.abc import Mapping
from typing import Any

from typedflow.core.adapters import Wrapped
from typedflow.core.stage import Stage
from typedflow.schema.edges import Edge
from typedflow.schema.errors import CheckError
from typedflow.schema.nodes import Record
from typedflow.schema.wording import did_you_mean, listed


def inverted(stage: Stage[Any, Any], edge: Edge, record: Mapping[str, Any]) -> dict[str, Any]:
    """`record` as it was before the stage, as far as its keys are there and the stage can be undone."""
    _require_known_key(stage.name, edge, record)
    return _undone(stage, edge, record)


def _require_known_key(name: str, edge: Edge, record: Mapping[str, Any]) -> None:
    """Otherwise values under a wrong key would come back still normalized."""
    edges = list(edge.walk())
    if not all(isinstance(each.output, Record) and not each.output.open for each in edges):
        return
    ends = (end for each in edges for end in (each.produced, each.output) if isinstance(end, Record))
    known = {key: None for end in ends for key in end.fields}
    if record and known.keys().isdisjoint(record):
        hint = did_you_mean(next(iter(record)), known) or f" Its keys are {listed(known)}."
        raise CheckError(f"{name} has nothing to undo for {listed(record)}.{hint}")


def _undone(stage: Stage[Any, Any], edge: Edge, record: Mapping[str, Any]) -> dict[str, Any]:
    if hasattr(stage, "_children"):
        for child, inner in reversed(list(zip(stage._children(), edge.inner, strict=True))):
            record = _undone(child, inner, record)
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

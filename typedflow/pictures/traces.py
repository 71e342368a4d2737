"""The trace of a stage."""

from typing import Any

from typedflow.schema.trace import Trace


def traced(stage: Any) -> Trace:
    if isinstance(stage, Trace):
        return stage
    getattr(stage, "_current_plan", tuple)()
    return Trace(stage._contract, stage._edge)

"""Key effects: a stage declares them once, and both mypy and the run time read them."""

from typedflow.schema.effects.anchors import DrawsAnchors, DrawsIndices
from typedflow.schema.effects.base import Const, Default, Effect, Resamples
from typedflow.schema.effects.collation import Concatenates, Offsets, Pads, Stacks
from typedflow.schema.effects.draws import Draws, DrawsUpTo, Filters
from typedflow.schema.effects.keys import Adds, Copies, Drops, Joins, Needs, Renames, Replaces, Scales

__all__ = [
    "Adds",
    "Concatenates",
    "Const",
    "Copies",
    "Default",
    "Draws",
    "DrawsAnchors",
    "DrawsIndices",
    "DrawsUpTo",
    "Drops",
    "Effect",
    "Filters",
    "Joins",
    "Needs",
    "Offsets",
    "Pads",
    "Renames",
    "Replaces",
    "Resamples",
    "Scales",
    "Stacks",
]

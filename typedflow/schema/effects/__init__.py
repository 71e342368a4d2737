"""Key effects: a stage declares them once, and both mypy and the run time read them."""

from typedflow.schema.effects.anchors import DrawsAnchors, DrawsIndices
from typedflow.schema.effects.base import Const, Default
from typedflow.schema.effects.base import Effect as Effect
from typedflow.schema.effects.base import Resamples as Resamples
from typedflow.schema.effects.collation import Concatenates, Offsets, Pads, Stacks
from typedflow.schema.effects.draws import Draws, DrawsUpTo, Filters
from typedflow.schema.effects.keys import Adds, Copies, Drops, Joins, Needs, Renames, Replaces
from typedflow.schema.effects.values import Changes, HasChannels, Normalizes, Scales, SetsColumns, SetsUnit

# What `typedflow.effects` offers.
__all__ = [
    "Adds",
    "Changes",
    "Concatenates",
    "Const",
    "Copies",
    "Default",
    "Draws",
    "DrawsAnchors",
    "DrawsIndices",
    "DrawsUpTo",
    "Drops",
    "Filters",
    "HasChannels",
    "Joins",
    "Needs",
    "Normalizes",
    "Offsets",
    "Pads",
    "Renames",
    "Replaces",
    "Scales",
    "SetsColumns",
    "SetsUnit",
    "Stacks",
]

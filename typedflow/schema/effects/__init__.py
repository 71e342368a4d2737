"""Key effects: a stage declares them once, and both mypy and the run time read them."""

from typedflow.schema.effects.anchors import (
    DrawsAnchors,
    DrawsIndices,
    DrawsIndicesUpTo,
)
from typedflow.schema.effects.anchors import DrawsSplitAnchors as DrawsSplitAnchors
from typedflow.schema.effects.base import Const, Default
from typedflow.schema.effects.base import Effect as Effect
from typedflow.schema.effects.base import Resamples as Resamples
from typedflow.schema.effects.collation import Concatenates, Offsets, OffsetsAlong, Pads, PadsWithMask, Stacks
from typedflow.schema.effects.draws import Connects, Draws, DrawsUpTo, DrawsWeighted, Filters
from typedflow.schema.effects.frames import Divides as Divides
from typedflow.schema.effects.frames import FindsCenter as FindsCenter
from typedflow.schema.effects.frames import Turns as Turns
from typedflow.schema.effects.keys import (
    Adds,
    Copies,
    Drops,
    Joins,
    Needs,
    Renames,
    Replaces,
)
from typedflow.schema.effects.keys import Overwrites as Overwrites
from typedflow.schema.effects.values import Changes, HasChannels, Normalizes, Scales, SetsColumns, SetsUnit

# What `typedflow.effects` offers.
__all__ = [
    "Adds",
    "Changes",
    "Concatenates",
    "Connects",
    "Const",
    "Copies",
    "Default",
    "Draws",
    "DrawsAnchors",
    "DrawsIndices",
    "DrawsIndicesUpTo",
    "DrawsUpTo",
    "DrawsWeighted",
    "Drops",
    "Filters",
    "HasChannels",
    "Joins",
    "Needs",
    "Normalizes",
    "Offsets",
    "OffsetsAlong",
    "Pads",
    "PadsWithMask",
    "Renames",
    "Replaces",
    "Scales",
    "SetsColumns",
    "SetsUnit",
    "Stacks",
]

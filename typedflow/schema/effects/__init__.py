"""Key effects: a stage declares them once, and both mypy and the run time read them."""

from typedflow.schema.effects.anchors import DrawsAnchors, DrawsIndices
from typedflow.schema.effects.base import Const, Default, OnTensors
from typedflow.schema.effects.base import Effect as Effect
from typedflow.schema.effects.base import Resamples as Resamples
from typedflow.schema.effects.collation import Concatenates, Offsets, Pads, PadsWithMask, Stacks
from typedflow.schema.effects.draws import Connects, Draws, DrawsUpTo, Filters
from typedflow.schema.effects.frames import Divides, FindsCenter, Shifts, Turns
from typedflow.schema.effects.keys import Adds, Copies, Drops, Joins, Needs, Overwrites, Renames, Replaces
from typedflow.schema.effects.values import (
    Changes,
    HasChannels,
    Normalizes,
    Scales,
    SetsColumns,
    SetsUnit,
    Unmarks,
)

__all__ = [
    "Adds",
    "Changes",
    "Concatenates",
    "Connects",
    "Const",
    "Copies",
    "Default",
    "Divides",
    "Draws",
    "DrawsAnchors",
    "DrawsIndices",
    "DrawsUpTo",
    "Drops",
    "Filters",
    "FindsCenter",
    "HasChannels",
    "Joins",
    "Needs",
    "Normalizes",
    "Offsets",
    "OnTensors",
    "Overwrites",
    "Pads",
    "PadsWithMask",
    "Renames",
    "Replaces",
    "Scales",
    "SetsColumns",
    "SetsUnit",
    "Shifts",
    "Stacks",
    "Turns",
    "Unmarks",
]

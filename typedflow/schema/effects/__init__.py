"""Key effects: a stage declares them once, and both mypy and the run time read them."""

from typedflow.schema.effects.anchors import (
    DrawsAnchors,
    DrawsIndices,
)
from typedflow.schema.effects.anchors import DrawsIndicesUpTo as DrawsIndicesUpTo
from typedflow.schema.effects.anchors import DrawsSplitAnchors as DrawsSplitAnchors
from typedflow.schema.effects.base import Const, Default
from typedflow.schema.effects.base import Effect as Effect
from typedflow.schema.effects.base import Resamples as Resamples
from typedflow.schema.effects.collation import (
    Concatenates,
    Offsets,
    Pads,
    Stacks,
)
from typedflow.schema.effects.collation import OffsetsAlong as OffsetsAlong
from typedflow.schema.effects.collation import PadsWithMask as PadsWithMask
from typedflow.schema.effects.draws import Connects as Connects
from typedflow.schema.effects.draws import (
    Draws,
    DrawsUpTo,
    Filters,
)
from typedflow.schema.effects.draws import DrawsWeighted as DrawsWeighted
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
from typedflow.schema.effects.values import (
    Changes,
    Normalizes,
    Scales,
    SetsColumns,
    SetsUnit,
)
from typedflow.schema.effects.values import HasChannels as HasChannels
from typedflow.schema.effects.values import Unmarks as Unmarks

# What `typedflow.effects` offers. The others serve single built-in stages; the plugin finds them here too.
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

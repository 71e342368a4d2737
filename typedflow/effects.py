"""Key effects, with which a `KeyStage` or a `KeyCollator` declares what it does to a record."""

from typedflow.schema.effects import *  # noqa: F403
from typedflow.schema.effects import __all__ as __all__

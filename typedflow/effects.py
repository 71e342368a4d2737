"""Key effects, with which a `KeyStage` or a `KeyCollator` declares what it does to a record.

Each type argument of an effect names a constructor parameter, as in `Drops[Literal["keys"]]`. `Default` adds
the parameter's default, and `Const` gives a value that is no parameter.
"""

from typedflow.schema.effects import *  # noqa: F403
from typedflow.schema.effects import __all__ as __all__

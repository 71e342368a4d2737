"""The names of Magenta's module `pipelines_common`."""

from typing import TYPE_CHECKING

from typedflow.compat import magenta
from typedflow.compat.magenta import RandomPartition

__all__ = ["MonophonicMelodyExtractor", "Quantizer", "RandomPartition", "TimeChangeSplitter"]

if TYPE_CHECKING:
    from typedflow.compat.magenta import MonophonicMelodyExtractor, Quantizer, TimeChangeSplitter
else:

    def __getattr__(name: str) -> object:
        """The music names load on first use, so that RandomPartition works without the music extra."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(magenta, name)

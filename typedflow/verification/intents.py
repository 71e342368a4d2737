"""How a stage says that it breaks a property on purpose."""

from collections.abc import Callable
from typing import Literal, TypeAlias, TypeVar, get_args

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, listed

Intent: TypeAlias = Literal[
    "unpaired_rows",
    "unturned_vectors",
    "reshape",
    "broadcast",
    "mixed_samples",
    "padding",
    "randomness",
    "memory",
    "overflow",
    "blended_labels",
    "scale",
    "limited_input",
]
Marked = TypeVar("Marked")

_ATTRIBUTE = "_typedflow_intents"


def intends(*intents: Intent) -> Callable[[Marked], Marked]:
    """Declare that a stage means what `verify` would report. Each such report names the word to give.

    It marks a class, a function, a stage or a model, and returns it. The mark of a chain holds for all its
    stages. It changes nothing but the report.

    Args:
        *intents: What is meant, such as "mixed_samples" or "overflow".

    >>> from jaxtyping import UInt8
    >>> from torch import Tensor
    >>> from typedflow import stage, verify
    >>> @stage
    ... @intends("overflow")
    ... def turned(hue: UInt8[Tensor, "h w"]) -> UInt8[Tensor, "h w"]:
    ...     return hue + 64
    >>> verify(turned).warnings
    []
    """
    known = get_args(Intent)
    for intent in intents or (None,):
        if intent not in known:
            hint = did_you_mean(intent, known) if isinstance(intent, str) else ""
            raise ConfigError(f"intends takes some of {listed(known)}, not {intent!r}.{hint}")

    def mark(author: Marked) -> Marked:
        try:
            setattr(author, _ATTRIBUTE, tuple(sorted({*intents_of(author), *intents})))
        except (AttributeError, TypeError):
            raise ConfigError(f"intends cannot mark {author!r}. Mark its class, or its stage.") from None
        return author

    return mark


def intents_of(author: object) -> tuple[Intent, ...]:
    return getattr(author, _ATTRIBUTE, ())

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
    """Declare that a stage does on purpose what `verify` would report. It changes nothing but the report.

    It marks a class, a function, a stage or a model, and returns it. Write it as a decorator, or as
    `intends("mixed_samples")(model)`. The mark of a chain holds for all its stages, and that of a layer for
    its model. Each report of `verify` names the word to give.

    Each word waives one of these properties:

    - `"unpaired_rows"`: Arrays on one axis stay paired, `Indexes` keep pointing to the same rows, and the
      samples of a batch are sorted, shuffled and blended alike in all keys.
    - `"unturned_vectors"`: A key of `Kind("vector")` turns with one of `Kind("position")`.
    - `"reshape"`: A reshape splits and merges axes, and moves none.
    - `"broadcast"`: An `[n]` does not meet an `[n, 1]` in an elementwise operation.
    - `"mixed_samples"`: A sample's result depends neither on the other samples nor on its place in the batch.
      A random stage, such as mixup, is exempt. The samples lie along an axis that a collator has made, one
      called `batch` or `batch_size`, or a first axis called `b`.
    - `"padding"`: A sample's result does not depend on its padding.
    - `"randomness"`: The seed fixes the result, a model in evaluation mode needs no seed, and a stage with
      `augments = True` changes with the epoch.
    - `"memory"`: A call leaves nothing behind that changes another call.
    - `"overflow"`: Integers do not wrap around in a way that reaches the result.
    - `"blended_labels"`: A resized label map holds only its labels. A label map has one integer for each
      pixel, and is int64 or stands beside a picture.
    - `"scale"`: A colour picture of bytes that is scaled spans between 0.025 and 500 from black to white.
    - `"limited_input"`: A stage that passes on the usual input also passes on unusual input, such as a batch
      of one, and a model also runs in evaluation mode.

    A broken property is a fault where the stage's own types rule it out, and a warning otherwise.

    Args:
        *intents: One or more of those words.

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

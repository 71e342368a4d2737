"""Checking the code inside stages, by running it on values that are made from their types."""

from collections.abc import Callable, Mapping
from typing import Any

from typedflow.core.adapters import as_stage
from typedflow.core.stage import Stage
from typedflow.verification.examples import example
from typedflow.verification.intents import intends
from typedflow.verification.report import Remark, VerificationError, VerificationReport

__all__ = ["Remark", "VerificationError", "VerificationReport", "example", "intends", "verify"]


def verify(
    stage: Stage[Any, Any] | Callable[..., Any], sizes: Mapping[str, int] | None = None, example: Any = None
) -> VerificationReport:
    """Run a stage, a chain, a MultiStagePipeline or a DAG on made-up values, with every value checked.

    A fault raises `VerificationError`, which names the stage and its line. Models and the global
    generators are left as they were.

    Args:
        stage: What to run. To try a model too, give `pipeline >> model`.
        sizes: Plausible sizes by axis name. A crash at sizes that had to be guessed is not judged.
        example: An input to run in place of made-up values; for a collator, a sample or a list of them.

    >>> from jaxtyping import Float
    >>> from torch import Tensor
    >>> from typedflow import stage
    >>> @stage
    ... def centred(x: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    ...     return x - x.mean(dim=0)
    >>> verify(centred, sizes={"n": 512}).unverified
    []
    """
    # This loads NumPy, which `import typedflow` does not.
    from typedflow.verification.verifier import Verifier

    return Verifier(as_stage(stage), sizes).report_on(example)

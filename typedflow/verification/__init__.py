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
    """Run a pipeline on made-up values, to find mistakes in the code of its stages. It needs no data.

    Every stage runs in debug mode, on small tensors that are made from the declared types. Its `inverse`
    must undo it to within 1% of the largest value, and a `RowWise` stage must treat each row by itself.
    The properties that `intends` lists are tested too.

    A pipeline that passes is then given what real data brings: a batch of one, ragged samples, odd and long
    axes, constant fields, the ends of integer ranges, the rare branches of `self.rng()`, and an input
    without its optional keys.

    A stage that crashes is run again on other values and sizes. If those might cure it, the crash is listed
    as unverified. Otherwise it is a fault.

    A model needs no annotations if it follows a typed pipeline. It runs in its present mode, and then in
    evaluation mode. Afterwards its weights, buffers and mode are as before, and so are the global generators
    of torch, NumPy and Python. Other side effects do happen, and each stage runs many times.

    Args:
        stage: A stage, a chain, a `MultiStagePipeline`, a DAG or a model. To try a model on a pipeline's
            batches, give `pipeline >> model`.
        sizes: Plausible sizes by axis name, such as `{"n": 512}`. `batch` is the number of samples for a
            collator. An axis that a sampler draws from gets at least twice the largest draw, and any other
            gets a guess. A name that no stage has is skipped.
        example: A real input, to run in place of made-up values. Any failure on it is a fault. For a
            collator, give one sample or a list of them.

    Returns:
        What could not be judged, and what is probably a mistake. The pipeline's own `unverified_edges()`
            are not repeated there.

    Raises:
        VerificationError: A stage has a fault. The message names the stage and its line.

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

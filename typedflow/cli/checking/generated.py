"""Whether generated schemas still match the configs that they were made from."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from typedflow.cli.checking.findings import STALE, Finding, shortest
from typedflow.schema.errors import TypedflowError


def stale_findings(files: Iterable[Path]) -> Iterator[Finding]:
    from typedflow.aero.schemas import generated_from, staleness

    for file in files:
        try:
            config = generated_from(file)
            reason = config and staleness(file, shortest(config))
        except (TypedflowError, OSError) as error:
            reason = f"it cannot be compared with its config\n{error}"
        if reason:
            yield Finding(STALE, reason, file, 1)

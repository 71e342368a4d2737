"""Whether generated schemas still match the configs that they were made from."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from typedflow.cli.checking.findings import STALE, Finding, shortest
from typedflow.schema.errors import TypedflowError
from typedflow.specs.headers import generated_from


def stale_findings(files: Iterable[Path]) -> Iterator[Finding]:
    for file in files:
        try:
            reason = _staleness(file)
        except (TypedflowError, OSError) as error:
            reason = f"it cannot be compared with its config\n{error}"
        if reason:
            yield Finding(STALE, reason, file, 1)


def _staleness(file: Path) -> str | None:
    if (config := generated_from(file)) is None:
        return None
    # This loads torch, which takes longer than mypy does from its cache.
    from typedflow.aero.schemas import staleness

    return staleness(file, shortest(config))

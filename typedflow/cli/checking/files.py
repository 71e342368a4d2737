"""Checks of Python files: mypy's, and whether generated schemas still match their configs."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from typedflow.analysis.findings import STALE, TARGET, Finding, short_path
from typedflow.schema.errors import TypedflowError
from typedflow.specs.headers import generated_from

# -P keeps the user's modules from standing in for the standard library's.
_COMMAND = (sys.executable, "-P", "-m", "typedflow.analysis.process")


def file_findings(paths: list[Path], modules: Sequence[str]) -> tuple[list[Finding], int]:
    """The findings, and the number of files that mypy took."""
    request = json.dumps([str(path) for path in paths])
    done = subprocess.run(_COMMAND, input=request, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip() or f"It ended with status {done.returncode}."
        return [Finding(TARGET, f"mypy could not run\n{reason}")], 0
    sys.stderr.write(done.stderr)
    reply = json.loads(done.stdout)
    findings = [Finding(**each | {"file": each["file"] and Path(each["file"])}) for each in reply["findings"]]
    stale = (each for file in reply["files"] for each in _stale(Path(file), modules))
    return [*stale, *findings], len(reply["files"])


def _stale(file: Path, modules: Sequence[str]) -> Iterator[Finding]:
    try:
        if (source := generated_from(file)) is not None:
            # This loads the run time, which most checks do without.
            from typedflow.cli.generating import generated_module

            text = source if isinstance(source, str) else str(short_path(source))
            if reason := generated_module(file, text, modules).staleness():
                yield Finding(STALE, reason, file, 1)
    except (TypedflowError, OSError) as error:
        yield Finding(STALE, f"it cannot be compared with what it was generated from\n{error}", file, 1)

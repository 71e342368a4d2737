"""Checks of Python files: mypy's, and whether generated schemas still match their configs."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from typedflow.analysis.findings import STALE, TARGET, UNVERIFIED, Finding, shortest
from typedflow.cli.generating import generated_module
from typedflow.schema.errors import TypedflowError
from typedflow.specs.headers import generated_from

# mypy changes the interpreter's settings, so it runs in a process of its own.
# -P keeps the user's modules from standing in for the standard library's.
_COMMAND = (sys.executable, "-P", Path(__file__).with_name("mypy_process.py"))


def file_findings(paths: list[Path], modules: Sequence[str]) -> list[Finding]:
    request = json.dumps([str(path) for path in paths])
    done = subprocess.run(_COMMAND, input=request, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip() or f"It ended with status {done.returncode}."
        return [Finding(TARGET, f"mypy could not run\n{reason}")]
    sys.stderr.write(done.stderr)
    reply = json.loads(done.stdout)
    findings = [_finding(message) for message in reply["messages"]]
    if reply["blocked"] and all(each.severity != "error" for each in findings):
        findings.append(Finding(TARGET, "mypy stopped early. Run it on the same paths to see why."))
    for file, line, reason in reply["unchecked"]:
        findings.append(Finding(UNVERIFIED, f"not checked: {reason}", Path(file), line))
    return [*(each for file in reply["files"] for each in _stale(Path(file), modules)), *findings]


def _finding(message: str) -> Finding:
    if not message.startswith("{"):
        # mypy words some faults of its set-up as plain text, whatever the format.
        return Finding(TARGET, message)
    error = json.loads(message)
    return Finding(
        error["code"] or "misc",
        "\n".join(filter(None, [error["message"], error["hint"]])),
        Path(error["file"]),
        error["line"] if error["line"] > 0 else None,
        error["column"] + 1 if error["line"] > 0 and error["column"] >= 0 else None,
        error["severity"],
    )


def _stale(file: Path, modules: Sequence[str]) -> Iterator[Finding]:
    try:
        if (source := generated_from(file)) is not None:
            text = source if isinstance(source, str) else str(shortest(source))
            if reason := generated_module(file, text, modules).staleness():
                yield Finding(STALE, reason, file, 1)
    except (TypedflowError, OSError) as error:
        yield Finding(STALE, f"it cannot be compared with what it was generated from\n{error}", file, 1)

"""Checks by mypy, which runs in a process of its own, as it changes the interpreter's settings."""

import json
import subprocess
import sys
from pathlib import Path

from typedflow.cli.checking.findings import TARGET, Finding

# -P keeps the user's modules from standing in for the standard library's.
_COMMAND = (sys.executable, "-P", "-m", f"{__package__}.mypy_process")


def run_mypy(paths: list[Path]) -> tuple[list[Path], list[Finding]]:
    """The files that mypy has found under the paths, and its findings."""
    request = json.dumps([str(path) for path in paths])
    done = subprocess.run(_COMMAND, input=request, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip() or f"It ended with status {done.returncode}."
        return [], [Finding(TARGET, f"mypy could not run\n{reason}")]
    sys.stderr.write(done.stderr)
    reply = json.loads(done.stdout)
    findings = [_finding(message) for message in reply["messages"]]
    if reply["blocked"] and all(each.severity != "error" for each in findings):
        findings.append(Finding(TARGET, "mypy stopped early. Run it on the same paths to see why."))
    return [Path(file) for file in reply["files"]], findings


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

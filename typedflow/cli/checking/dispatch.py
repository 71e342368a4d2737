"""Giving each target its checks. A fault in one does not stop the others."""

from pathlib import Path

from typedflow.cli.checking.building import build_findings
from typedflow.cli.checking.files import file_findings
from typedflow.cli.checking.findings import TARGET, Finding
from typedflow.cli.progress import with_progress
from typedflow.cli.targets import PythonFiles, read_target
from typedflow.schema.errors import ConfigError


def findings_for(targets: list[str]) -> list[Finding]:
    findings: list[Finding] = []
    paths: list[Path] = []
    for text in dict.fromkeys(targets):
        try:
            target = read_target(text)
        except (ConfigError, OSError) as error:
            findings.append(Finding(TARGET, str(error)))
            continue
        if isinstance(target, PythonFiles):
            paths.append(target.path)
        else:
            findings += build_findings(target)
    for batch in with_progress([paths] if paths else [], "Running mypy"):
        findings += file_findings(batch)
    return findings

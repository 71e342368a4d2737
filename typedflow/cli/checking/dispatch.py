"""Giving each target its checks. A fault in one does not stop the others."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from typedflow.analysis.findings import RUN, TARGET, Finding
from typedflow.cli.checking.building import build_findings
from typedflow.cli.checking.files import file_findings
from typedflow.cli.progress import with_progress
from typedflow.cli.targets import PythonFiles, read_target
from typedflow.schema.errors import ConfigError


def findings_for(
    targets: list[str], modules: Sequence[str] = (), sizes: Mapping[str, int] | None = None
) -> list[Finding]:
    """`modules` offer stages to configs. With `sizes`, even empty ones, the pipelines are also run."""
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
            findings += build_findings(target, modules, sizes)
    for batch in with_progress([paths] if paths else [], "Running mypy"):
        findings += file_findings(batch, modules)
    if paths and sizes is not None and len(paths) == len(set(targets)):
        findings.append(
            Finding(
                RUN, "nothing was run: --run needs a config, module:name or file.py:name", severity="note"
            )
        )
    return findings

"""Giving each target its checks. A fault in one does not stop the others."""

from collections.abc import Mapping, Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from typedflow.analysis.findings import TARGET, Finding
from typedflow.analysis.project import PYTHON, Project, configs_in, files_in
from typedflow.cli.checking.files import file_findings
from typedflow.cli.checking.reports import Outcome
from typedflow.cli.importing import NamedStage
from typedflow.cli.progress import with_progress
from typedflow.cli.targets import ConfigFile, PythonFiles, read_target
from typedflow.schema.errors import ConfigError


def check_project(project: Project, modules: Sequence[str], sizes: Mapping[str, int] | None) -> Outcome:
    """Check a project's targets from its own folder, where mypy's config and the imports are found."""
    modules = [str(Path(each).absolute()) if Path(each).is_file() else each for each in modules]
    with chdir(project.root):
        outcome = check_targets(project.targets(), modules, sizes)
    outcome.findings = [
        replace(each, file=each.file and project.root / each.file) for each in outcome.findings
    ]
    return outcome


def check_targets(texts: list[str], modules: Sequence[str], sizes: Mapping[str, int] | None) -> Outcome:
    """`modules` offer stages to configs. With `sizes`, even empty ones, the pipelines are also run."""
    outcome = Outcome()
    paths: list[Path] = []
    seen: set[Path] = set()
    for text in dict.fromkeys(texts):
        try:
            target = read_target(text)
        except (ConfigError, OSError) as error:
            outcome.findings.append(Finding(TARGET, str(error)))
            continue
        if isinstance(target, NamedStage):
            outcome.pipelines += 1
            _build(target, modules, sizes, outcome)
            continue
        if isinstance(target, PythonFiles) and _holds_sources(target.path):
            paths.append(target.path)
        for config in [target.path] if isinstance(target, ConfigFile) else configs_in(target.path):
            if config.resolve() not in seen:
                seen.add(config.resolve())
                _build(ConfigFile(config), modules, sizes, outcome)
    # The loop runs at most once, and is there to show the progress bar.
    for batch in with_progress([paths] if paths else [], "Running mypy"):
        findings, outcome.files = file_findings(batch, modules)
        outcome.findings += findings
    outcome.configs = len(seen)
    return outcome


def _holds_sources(path: Path) -> bool:
    return any(each.suffix in PYTHON for each in (files_in(path) if path.is_dir() else [path]))


def _build(
    target: ConfigFile | NamedStage, modules: Sequence[str], sizes: Mapping[str, int] | None, outcome: Outcome
) -> None:
    # A check of Python files alone starts without the run time.
    from typedflow.cli.checking.building import build_findings

    findings, was_run = build_findings(target, modules, sizes)
    outcome.findings += findings
    outcome.run += was_run
